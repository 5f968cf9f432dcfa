//! What the daemons say on the record. `docs/formats.md` describes each kind.
//!
//! A record holds names and digests only. Whatever an agent or a tool wrote is a [`crate::Payload`] beside it.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use crate::decision::{Alarms, Basis, Decision, Extent, Grant, Release, Transform};
use crate::{
    ActionId, Digest, Fate, Instance, Millis, Name,
    catalogue::Catalogue,
    erasure::Erasure,
    halt::{Halt, Resume},
    host::{Hosted, Reported, Runner},
    key::Signature,
    pin::Acceptance,
    proposal::{Endorsement, Proposal},
    request::Vote,
    resolution::{Contradiction, Resolution},
    roster::Role,
    session::{SessionId, Turn},
    verdict::spelled,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Record {
    Intent(Intent),
    Refusal(Refusal),
    Decision(Box<Decision>),
    Vote(Box<Vote>),
    Withdrawal(Withdrawal),
    Claim(Claim),
    Outcome(Outcome),
    Reported(Reported),
    Release(Release),
    Resolution(Resolution),
    Contradiction(Contradiction),
    Lapse(Lapse),
    Session(Turn),
    Proposal(Proposal),
    Endorsement(Endorsement),
    Amendment(Amendment),
    Catalogue(Catalogue),
    Acceptance(Acceptance),
    Halt(Halt),
    Resume(Resume),
    Erasure(Erasure),
    Start(Start),
}

impl Record {
    /// The one role that may seal this record.
    pub fn author(&self) -> Role {
        match self {
            Self::Intent(_) | Self::Refusal(_) | Self::Reported(_) | Self::Session(_) => Role::Observer,
            Self::Decision(_)
            | Self::Resolution(_)
            | Self::Vote(_)
            | Self::Resume(_)
            | Self::Withdrawal(_)
            | Self::Release(_)
            | Self::Amendment(_) => Role::Governor,
            Self::Proposal(_) | Self::Endorsement(_) => Role::Governor,
            Self::Claim(_) | Self::Outcome(_) | Self::Catalogue(_) | Self::Acceptance(_) => Role::Executor,
            Self::Lapse(_) | Self::Halt(_) | Self::Contradiction(_) => Role::Ledger,
            Self::Erasure(_) => Role::Ledger,
            Self::Start(start) => start.role,
        }
    }

    pub fn action(&self) -> Option<ActionId> {
        match self {
            Self::Intent(Intent { action, .. })
            | Self::Refusal(Refusal { action, .. })
            | Self::Withdrawal(Withdrawal { action, .. })
            | Self::Claim(Claim { action, .. })
            | Self::Outcome(Outcome { action, .. })
            | Self::Reported(Reported { action, .. })
            | Self::Release(Release { action, .. })
            | Self::Resolution(Resolution { action, .. })
            | Self::Contradiction(Contradiction { action })
            | Self::Session(Turn { action, .. })
            | Self::Lapse(Lapse { action, .. }) => Some(*action),
            Self::Decision(decision) => Some(decision.action),
            Self::Vote(vote) => Some(vote.action),
            Self::Proposal(_) | Self::Endorsement(_) | Self::Acceptance(_) | Self::Erasure(_) => None,
            Self::Amendment(_) | Self::Catalogue(_) | Self::Halt(_) | Self::Resume(_) | Self::Start(_) => None,
        }
    }

    /// Whether the record changes the [`crate::control::Control`] that every daemon follows.
    pub fn is_control(&self) -> bool {
        if let Self::Erasure(erasure) = self {
            return erasure.is_signed();
        }
        matches!(
            self,
            Self::Proposal(_)
                | Self::Endorsement(_)
                | Self::Amendment(_)
                | Self::Catalogue(_)
                | Self::Acceptance(_)
                | Self::Halt(_)
                | Self::Resume(_)
        )
    }

    /// The names and digests of the payloads that travel and are stored with this record, in their order.
    pub fn payloads(&self) -> Vec<(&'static str, Digest)> {
        let present = |named: &[(&'static str, Option<Digest>)]| {
            named.iter().filter_map(|&(name, digest)| Some((name, digest?))).collect()
        };
        match self {
            Self::Intent(intent) => vec![("arguments", intent.arguments), ("context", intent.context)],
            Self::Refusal(Refusal { reason, .. }) | Self::Withdrawal(Withdrawal { reason, .. }) => {
                vec![("reason", *reason)]
            }
            Self::Decision(decision) => present(&[
                ("reason", decision.reason),
                ("arguments", decision.transform.map(|transform| transform.to)),
                ("values", decision.values),
                ("charges", decision.grant.as_ref().and_then(|grant| grant.charges)),
            ]),
            Self::Release(release) => {
                present(&[("output", release.output), ("reason", release.reason), ("trusted", release.trusted)])
            }
            Self::Session(turn) => vec![("goal", turn.goal)],
            Self::Outcome(Outcome { output, .. }) | Self::Reported(Reported { output, .. }) => {
                vec![("output", *output)]
            }
            Self::Vote(vote) => present(&[("reason", vote.reason)]),
            Self::Resolution(resolution) => present(&[("reason", resolution.reason)]),
            _ => Vec::new(),
        }
    }

    pub fn encode(&self) -> Bytes {
        // Room for a decision, so that the buffer seldom grows.
        let mut bytes = Vec::with_capacity(1024);
        crate::write_json(&mut bytes, self);
        bytes.into()
    }

    /// Serde buffers a tagged enum whole before it reads it. The common kinds, as we write them, need not be.
    pub fn decode(text: &str) -> serde_json::Result<Self> {
        use serde_json::from_str;
        let tagged = text.strip_prefix(r#"{"kind":""#).and_then(|rest| rest.split_once(r#"",""#));
        let (kind, fields) = tagged.unwrap_or_default();
        let untagged = || [r#"{""#, fields].concat();
        match kind {
            "intent" => from_str(&untagged()).map(Self::Intent),
            "decision" => from_str(&untagged()).map(Self::Decision),
            "claim" => from_str(&untagged()).map(Self::Claim),
            "outcome" => from_str(&untagged()).map(Self::Outcome),
            "reported" => from_str(&untagged()).map(Self::Reported),
            "release" => from_str(&untagged()).map(Self::Release),
            _ => from_str(text),
        }
    }
}

/// An agent asked for a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Intent {
    pub action: ActionId,
    pub tenant: Name,
    pub agent: Name,
    pub tool: Name,
    #[serde(default, skip_serializing_if = "Runner::is_executor")]
    pub runner: Runner,
    pub arguments: Digest,
    /// The digest of a [`Context`].
    pub context: Digest,
    /// Nothing can be granted or claimed after this, so an intent cannot be held back for a better moment.
    pub expires: Millis,
    /// The leaf hash of the decision that asked for review, if the agent is asking for that action again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renews: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
}

/// The payload that holds everything in a request but its tool and arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Context {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub goal: String,
    #[serde(skip_serializing_if = "Map::is_empty", serialize_with = "crate::canonical::write_sorted")]
    pub context: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub idempotency_key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub retry_key: String,
    /// Present exactly if the host runs the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Hosted>,
}

impl Context {
    pub fn runner(&self) -> Runner {
        if self.host.is_some() { Runner::Host } else { Runner::Executor }
    }
}

/// A known agent sent a request that could not become an intent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    pub action: ActionId,
    pub tenant: Name,
    pub agent: Name,
    pub reason: Digest,
}

/// The Governor takes back an action that nobody has claimed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Withdrawal {
    pub action: ActionId,
    pub reason: Digest,
}

/// An Executor is about to run a grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    pub action: ActionId,
    /// The leaf hash of the allowing decision.
    pub grant: Digest,
    pub instance: Instance,
    /// Tells two attempts on one grant apart, so that the outcome of one cannot close the claim of the other.
    pub attempt: uuid::Uuid,
    /// When the run will have been ended, at the latest.
    pub deadline: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outcome {
    pub action: ActionId,
    /// The leaf hash of the claim.
    pub claim: Digest,
    pub status: Fate,
    pub output: Digest,
}

/// An action's time ran out with no next step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lapse {
    pub action: ActionId,
    /// It was a halt, and not time, that ended its wait for approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub halted: bool,
    /// Likewise the end of its session.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
}

spelled! {
    /// What an amendment replaces.
    Subject {
        Roster = "roster",
        Constitution = "constitution",
    }
}

/// A new version of the roster or the constitution, with the signatures of the admins who enacted it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Amendment {
    pub subject: Subject,
    pub version: u64,
    /// The digest of the document in force before; for version 1, of the empty text.
    pub replaces: Digest,
    pub document: String,
    pub signatures: BTreeMap<Name, Signature>,
}

impl Amendment {
    /// An unsigned first version.
    pub fn first(subject: Subject, document: String) -> Self {
        Self { subject, version: 1, replaces: Digest::of([]), document, signatures: BTreeMap::new() }
    }

    /// The name of this very change to this very version, in this log.
    pub fn id(&self, origin: &str) -> Digest {
        Digest::of(self.statement(origin))
    }

    /// What an admin signs.
    pub fn statement(&self, origin: &str) -> Vec<u8> {
        let Self { subject, version, replaces, document, .. } = self;
        format!("{origin}\n{subject}\n{version}\n{replaces}\n{}\n", Digest::of(document)).into()
    }
}

/// A daemon came up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    pub role: Role,
    pub instance: Instance,
    pub version: String,
    pub uid: u32,
    /// Whether it runs under the same Unix user as the other daemons.
    pub shared_uid: bool,
}
