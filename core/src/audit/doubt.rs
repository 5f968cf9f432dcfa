//! A seal's root cannot tell which of its records was changed. Later records often can, since they name earlier ones by
//! their hashes. They are taken unverified: the log has failed whatever they say.

use std::collections::{BTreeSet, HashMap};

use super::{
    AuditError,
    scan::{Content, Part},
};
use crate::{ActionId, Rejection, record::Record, seal::Signed};

/// How many further lines are worth reading.
const LOOK_AHEAD: usize = 100_000;

pub struct Doubt {
    suspects: BTreeSet<u64>,
    /// The suspects whose actions' next records are still to come.
    waiting: HashMap<ActionId, (u64, Signed)>,
    lines: usize,
}

impl Doubt {
    /// What a seal omits is not signed, so the seal's own entry is then a suspect too.
    pub fn new(seal_index: u64, omits: bool, records: impl Iterator<Item = Signed>) -> Self {
        let (mut suspects, mut waiting) = (BTreeSet::from_iter(omits.then_some(seal_index)), HashMap::new());
        for (index, signed) in (seal_index + 1..).zip(records) {
            suspects.insert(index);
            waiting.extend(signed.record.action().map(|action| (action, (index, signed))));
        }
        Self { suspects, waiting, lines: 0 }
    }

    pub fn follow(&mut self, line: Result<Content, Rejection>) -> Result<(), AuditError> {
        self.lines += 1;
        if let Content::Entry { part: Part::Record { signed: later, .. }, .. } = line.map_err(|_| self.verdict())?
            && let Some((index, suspect)) = later.record.action().and_then(|action| self.waiting.remove(&action))
        {
            let named = match (suspect.record, later.record) {
                (Record::Intent(_), Record::Decision(decision)) => decision.intent,
                (Record::Decision(_), Record::Claim(claim)) => claim.grant,
                (Record::Decision(_), Record::Reported(reported)) => reported.grant,
                (Record::Claim(_), Record::Outcome(outcome)) => outcome.claim,
                (Record::Outcome(_), Record::Release(release)) => release.outcome,
                _ => return self.goes_on(),
            };
            self.suspects.retain(|&other| (other == index) != (named == suspect.hash));
        }
        self.goes_on()
    }

    /// Ends the audit once there is no more to learn.
    pub fn goes_on(&self) -> Result<(), AuditError> {
        let may_learn = self.suspects.len() > 1 && !self.waiting.is_empty() && self.lines < LOOK_AHEAD;
        if may_learn { Ok(()) } else { Err(self.verdict()) }
    }

    pub fn verdict(&self) -> AuditError {
        match [self.suspects.first(), self.suspects.last()].map(|index| index.copied().unwrap_or_default()) {
            [index, last] if index == last => AuditError::BadEntry { index, cause: Rejection::NotSealed },
            [first, last] => AuditError::BadBatch { first, last },
        }
    }
}
