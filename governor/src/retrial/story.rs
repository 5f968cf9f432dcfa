//! The records and payloads that a decision or a release rests on, each held to the digest by which it is named.

use std::collections::BTreeMap;

use interlock_core::{
    Digest, Fate, Millis, Payload, Rejection, Salt,
    merkle::leaf_hash,
    record::{Decision, Intent, Record, Release},
    session::Known,
};
use interlock_proto::PastRecord;

use super::Sides;
use crate::{inquiry::Belief, judge::Asked};

pub struct Story {
    pub intent: Intent,
    pub intent_hash: Digest,
    /// The time of the action's first entry.
    pub asked_at: Millis,
    pub decision: Decision,
    pub output: Option<(Digest, Fate)>,
    belief: Belief,
    pub release: Option<Release>,
    payloads: Vec<(Digest, Payload)>,
}

/// Why a record was not found to be the same.
pub enum Flaw {
    Erased,
    Fields(BTreeMap<String, Sides>),
    /// The Ledger sent what no log can hold.
    Log(Rejection),
}

impl From<Rejection> for Flaw {
    fn from(rejection: Rejection) -> Self {
        Self::Log(rejection)
    }
}

impl Story {
    /// The records come newest first.
    pub fn read(records: &[PastRecord]) -> Result<Self, Rejection> {
        let (mut intent, mut decision, mut output, mut release) = (None, None, None, None::<Release>);
        let mut payloads = Vec::new();
        for past in records {
            let record: Record = serde_json::from_slice(&past.record).map_err(Rejection::malformed)?;
            for ((_, digest), salted) in record.payloads().into_iter().zip(&past.payloads) {
                let payload = Payload::from_salted(salted.clone());
                if !salted.is_empty() {
                    (payload.digest() == digest).then_some(()).ok_or(Rejection::WrongPayload)?;
                    payloads.push((digest, payload));
                }
            }
            match record {
                Record::Intent(it) => intent = Some((it, leaf_hash(&past.record), past.time)),
                Record::Decision(it) => decision = Some(*it),
                Record::Outcome(it) if release.as_ref().is_some_and(|by| by.outcome == leaf_hash(&past.record)) => {
                    output = Some((it.output, it.status));
                }
                Record::Release(it) => release = Some(it),
                _ => (),
            }
        }
        let ((intent, intent_hash, asked_at), decision) = intent.zip(decision).ok_or(Rejection::UnknownAction)?;
        let listed = payloads.iter().find(|(digest, _)| Some(*digest) == decision.values);
        let values =
            listed.map(|(_, list)| serde_json::from_slice(list.content())).transpose().map_err(Rejection::malformed)?;
        let belief = Belief::recorded(
            intent.session,
            Known { facts: decision.facts.clone(), values: values.unwrap_or_default() },
        );
        Ok(Self { intent, intent_hash, asked_at, decision, output, belief, release, payloads })
    }

    pub fn asked(&self) -> Result<Asked<'_>, Flaw> {
        let Intent { tenant, agent, tool, arguments, context, .. } = &self.intent;
        let (arguments, context) = (self.payload(*arguments)?.content(), self.payload(*context)?.content());
        Ok(Asked { tenant, agent, tool, arguments, context, over: &[], belief: &self.belief })
    }

    pub fn payload(&self, digest: Digest) -> Result<&Payload, Flaw> {
        self.payloads.iter().find(|(named, _)| *named == digest).map(|(_, payload)| payload).ok_or(Flaw::Erased)
    }

    /// The salt of a recorded payload, with which the same content has the same digest.
    pub fn salt(&self, digest: Option<Digest>) -> Result<Salt, Flaw> {
        let payload = digest.map(|digest| self.payload(digest)).transpose()?;
        Ok(payload.and_then(|payload| payload.salted().first_chunk().copied()).unwrap_or_default())
    }
}

pub fn digest(salt: Salt, content: &str) -> Digest {
    Payload::new(salt, content.as_bytes()).digest()
}
