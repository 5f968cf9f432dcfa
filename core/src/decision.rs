//! What the Governor says of a call before it runs, and of its output afterwards.

use serde::{Deserialize, Serialize};

use crate::{
    ActionId, Controls, Digest, Millis, Name, Rejection, Verdict,
    approval::Matter,
    control::Control,
    host::Runner,
    request::{Approval, Review},
    session::{Facts, Marking, Usage},
    verdict::spelled,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub action: ActionId,
    /// The leaf hash of the intent record.
    pub intent: Digest,
    pub decision: Verdict,
    /// The refusal that shadow mode did not enforce.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow: Option<Verdict>,
    pub rules: Vec<String>,
    pub basis: Basis,
    /// The time at which the rules were read.
    pub judged_at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transform: Option<Transform>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    #[serde(default, skip_serializing_if = "Alarms::is_quiet")]
    pub alarms: Alarms,
    #[serde(default, skip_serializing_if = "Facts::is_empty")]
    pub facts: Facts,
    /// The digest of the [`crate::session::Values`] that the rules asked about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Digest>,
    /// What it adds to the usage of its session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses: Option<Usage>,
}

/// What a decision sets off besides its answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alarms {
    /// A `halt` rule fired, so the Ledger halts the agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub halt: bool,
    /// On a refusal: the Ledger puts the agent in safe-hold if this makes that many in a row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_after: Option<u32>,
    /// A rule with `notify: true` fired.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub notify: bool,
}

impl Alarms {
    fn is_quiet(&self) -> bool {
        *self == Self::default()
    }
}

/// The digests of the intent's arguments, and of what the rules made of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transform {
    pub from: Digest,
    pub to: Digest,
}

/// The constitution, and the versions of the roster and the catalogue, that a decision rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Basis {
    pub constitution: Digest,
    pub roster: u64,
    pub catalogue: u64,
}

/// What an allowing decision lets its runner run, once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub tenant: Name,
    pub agent: Name,
    pub tool: Name,
    #[serde(default, skip_serializing_if = "Runner::is_executor")]
    pub runner: Runner,
    pub definition: Digest,
    pub arguments: Digest,
    pub context: Digest,
    pub controls: Controls,
    /// Whether the agent reads the output only as a [`Release`] allows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub screen: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The digest of the [`crate::budget::Charge`]s that it reserves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charges: Option<Digest>,
    #[serde(default, skip_serializing_if = "Marking::is_empty")]
    pub marks: Marking,
    pub expires: Millis,
}

/// The Governor has screened an outcome's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub action: ActionId,
    /// The leaf hash of the outcome.
    pub outcome: Digest,
    pub extent: Extent,
    pub rules: Vec<String>,
    /// The masked output, exactly if it is redacted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Digest>,
    /// The digest of the list of values that the output makes trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<Digest>,
}

spelled! {
    /// How much of a screened output its agent may read.
    Extent {
        Whole = "whole",
        Redacted = "redacted",
        Withheld = "withheld",
    }
}

impl Decision {
    /// Demands that the parts agree, and that a grant is for the arguments `asked` or the declared change to them.
    pub fn check_form(&self, asked: Digest) -> Result<(), Rejection> {
        if self.grant.is_some() != self.decision.allows() {
            return Err(Rejection::malformed("a decision carries a grant exactly when it allows"));
        }
        let asks = self.decision == Verdict::StructuredReviewRequired;
        if self.review.as_ref().map(|review| !review.needs.is_empty()) != asks.then_some(true) {
            return Err(Rejection::malformed("a decision names reviews exactly when it asks for them"));
        }
        if self.shadow.is_some_and(|shadow| shadow.allows() || self.decision > Verdict::StructuredReviewRequired) {
            return Err(Rejection::malformed("a shadow is a refusal that was not enforced"));
        }
        let Transform { from, to } = self.transform.unwrap_or(Transform { from: asked, to: asked });
        Rejection::unless_same("arguments", from, asked)?;
        let Some(grant) = &self.grant else { return Ok(()) };
        if self.transform.is_some() != (self.decision == Verdict::TransformRequired) {
            return Err(Rejection::malformed("a grant changes the arguments exactly under TRANSFORM_REQUIRED"));
        }
        Rejection::unless_same("arguments", grant.arguments, to)
    }
}

impl Grant {
    pub fn matter(&self, action: ActionId) -> Matter {
        let Self { tenant, agent, tool, definition, arguments, .. } = self.clone();
        Matter { action, tenant, agent, tool, definition, arguments }
    }

    /// Demands the signatures of `min_approvals` people, and of whoever the grant says had to approve.
    pub fn check_approval(
        &self,
        action: ActionId,
        min_approvals: u32,
        control: &Control,
        now: Millis,
    ) -> Result<(), Rejection> {
        match &self.approval {
            Some(approval) => approval.check(&self.matter(action), min_approvals, control, now),
            None if min_approvals > 0 => Err(Rejection::NotApproved),
            None => Ok(()),
        }
    }
}
