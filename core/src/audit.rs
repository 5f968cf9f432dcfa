//! Verifies a log line by line: hashes, signatures, the roster chain and each action's story.
//!
//! Memory follows the number of actions and sessions open at one time, never the length of the log. The costly work needs no
//! history, so lines can be [`Scanned`] on other threads.

mod doubt;
mod scan;
mod seen;

use std::collections::HashMap;

use crate::{
    ActionId, Digest, Millis, Rejection,
    action::{self, Action},
    checkpoint::{CheckpointError, Note},
    control::Control,
    entry::{Omitted, batch_leaves},
    limits::{BATCH_RECORDS, QUOTED_CHARS},
    merkle::Frontier,
    record::Record,
    seal::{Seal, Signed},
    session::Sessions,
};
use doubt::Doubt;
pub use scan::Scanned;
use scan::{Content, Part};
use seen::{RecentlyClosed, SealNumbers};

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error("entry {index} is bad: {cause}")]
    BadEntry { index: u64, cause: Rejection },
    #[error("one of entries {first} to {last} is bad: together they are not the records that were sealed")]
    BadBatch { first: u64, last: u64 },
    #[error("the payload `{name}` of entry {index} is bad: its record names no such payload with that digest")]
    BadPayload { index: u64, name: String },
    #[error("the log ends after {size} entries, but the checkpoint covers {expected}: its tail was cut")]
    Cut { size: u64, expected: u64 },
    #[error("the first {0} entries do not hash to the checkpoint's root: history was rewritten")]
    Rewritten(u64),
    #[error("the log ends inside the batch that entry {0} seals")]
    Unfinished(u64),
    #[error("the log is empty")]
    Empty,
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
}

/// What a log that verified holds.
#[derive(Debug)]
pub struct Summary {
    pub entries: u64,
    pub actions: u64,
    pub payloads: u64,
    /// Those that its records name and that it does not hold.
    pub absent_payloads: u64,
    pub root: Digest,
    pub control: Control,
}

pub struct Audit {
    origin: String,
    checkpoints: Vec<Note>,
    frontier: Frontier,
    time: Millis,
    control: Option<Control>,
    batch: Option<Batch>,
    open: HashMap<ActionId, Action>,
    closed: RecentlyClosed,
    sessions: Sessions,
    seals: SealNumbers,
    actions: u64,
    /// The payloads of the latest entry that may still follow it.
    expected: Vec<(&'static str, Digest)>,
    named_payloads: u64,
    payloads: u64,
    /// The log has failed, and is read on only to learn where.
    doubt: Option<Doubt>,
}

/// A seal and those of its records that have been read so far.
struct Batch {
    index: u64,
    seal: Seal,
    is_signed: bool,
    omitted: Omitted,
    /// None of them is believed until the batch is whole.
    records: Vec<(Millis, Signed)>,
}

impl Audit {
    /// The log must extend every checkpoint, and each must be signed with the key that the Ledger had at its size.
    pub fn new(origin: &str, checkpoints: Vec<Note>) -> Self {
        Self {
            origin: origin.to_owned(),
            checkpoints,
            frontier: Frontier::default(),
            time: 0,
            control: None,
            batch: None,
            open: HashMap::new(),
            closed: RecentlyClosed::default(),
            sessions: Sessions::default(),
            seals: SealNumbers::default(),
            actions: 0,
            expected: Vec::new(),
            named_payloads: 0,
            payloads: 0,
            doubt: None,
        }
    }

    /// Takes the next line, without its line ending.
    pub fn push(&mut self, line: &[u8]) -> Result<(), AuditError> {
        self.take(Scanned::lines([line]))
    }

    /// Takes the next lines.
    pub fn take(&mut self, Scanned(lines): Scanned) -> Result<(), AuditError> {
        for line in lines {
            if let Some(doubt) = &mut self.doubt {
                doubt.follow(line)?;
                continue;
            }
            let index = self.frontier.size();
            match line.map_err(bad(index))? {
                Content::Payload { of, name, digest } => self.check_payload(of, &name, digest)?,
                Content::Entry { index: stated, time, leaf, part } => {
                    self.read(stated, time, part).map_err(bad(index))?;
                    if let Some(batch) = self.batch.take_if(|batch| batch.is_whole()) {
                        self.check_batch(batch)?;
                    }
                    self.grow(leaf)?;
                }
            }
        }
        Ok(())
    }

    fn grow(&mut self, leaf: Digest) -> Result<(), AuditError> {
        if self.doubt.is_some() {
            return Ok(());
        }
        self.frontier.push(leaf, |_, _| ());
        let size = self.frontier.size();
        for note in self.checkpoints.iter().filter(|note| note.claim.size == size) {
            let control = self.control.as_ref().ok_or(CheckpointError::Unsigned)?;
            if control.open_checkpoint(&note.text)?.root != self.frontier.root() {
                return Err(AuditError::Rewritten(size));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Summary, AuditError> {
        if let Some(doubt) = self.doubt {
            return Err(doubt.verdict());
        }
        let size = self.frontier.size();
        for Note { claim, .. } in &self.checkpoints {
            if claim.origin != self.origin {
                return Err(CheckpointError::OtherLog.into());
            } else if claim.size == 0 {
                return Err(CheckpointError::Unsigned.into());
            } else if claim.size > size {
                return Err(AuditError::Cut { size, expected: claim.size });
            }
        }
        if let Some(batch) = self.batch {
            return Err(AuditError::Unfinished(batch.index));
        }
        let control = self.control.ok_or(AuditError::Empty)?;
        let (payloads, absent_payloads) = (self.payloads, self.named_payloads - self.payloads);
        Ok(Summary {
            entries: size,
            actions: self.actions,
            payloads,
            absent_payloads,
            root: self.frontier.root(),
            control,
        })
    }

    fn read(&mut self, index: u64, time: Millis, part: Part) -> Result<(), Rejection> {
        if index != self.frontier.size() {
            return Err(Rejection::malformed(format_args!("entry {index} stands in its place")));
        }
        if time < self.time {
            return Err(Rejection::malformed("its time is before the previous entry's"));
        }
        self.time = time;
        self.expected.clear();
        match (part, &mut self.batch) {
            (Part::Seal { seal, is_signed, omitted }, None) => {
                // The first seal must wait for the roster that it covers.
                self.control.iter().try_for_each(|control| seal.check(control, || is_signed))?;
                let fits = omitted.keys().all(|&position| position < seal.size) && seal.size <= BATCH_RECORDS as u64;
                if !fits || omitted.len() as u64 >= seal.size {
                    return Err(Rejection::malformed("its size or its omitted positions cannot be"));
                }
                self.batch = Some(Batch { index, seal, is_signed, omitted, records: Vec::new() });
            }
            (Part::Record { signed, seal_index }, Some(batch)) if seal_index == batch.index => {
                self.expected = signed.record.payloads();
                self.named_payloads += self.expected.len() as u64;
                batch.records.push((time, signed));
            }
            _ => return Err(Rejection::malformed("a seal is followed by its records and no others")),
        }
        Ok(())
    }

    fn check_payload(&mut self, index: u64, name: &str, digest: Digest) -> Result<(), AuditError> {
        let follows = self.frontier.size().checked_sub(1) == Some(index);
        let place = self.expected.iter().position(|&expected| follows && expected == (name, digest));
        let wrong = || AuditError::BadPayload { index, name: name.escape_default().take(QUOTED_CHARS).collect() };
        self.expected.swap_remove(place.ok_or_else(wrong)?);
        self.payloads += 1;
        Ok(())
    }

    fn check_batch(&mut self, Batch { index, seal, is_signed, omitted, records }: Batch) -> Result<(), AuditError> {
        let first = || records.first().map(|(_, signed)| signed.record.encode()).unwrap_or_default();
        let control = self.control.take().map_or_else(|| Control::before(&self.origin, &first()), Ok);
        let mut control = control.map_err(bad(index + 1))?;
        seal.check(&control, || is_signed).map_err(bad(index))?;
        if seal.check_leaves(&batch_leaves(records.iter().map(|(_, signed)| signed.hash), &omitted)).is_err() {
            let doubt = Doubt::new(index, !omitted.is_empty(), records.into_iter().map(|(_, signed)| signed));
            return self.doubt.insert(doubt).goes_on();
        }
        // The Governor may hand in a seal of intents again. An intent that is replayed fails in its own story.
        let is_intent = |(_, signed): &(_, Signed)| matches!(signed.record, Record::Intent(_));
        if !self.seals.insert(&seal) && !records.iter().all(is_intent) {
            return Err(bad(index)(Rejection::malformed("it replays the number of an earlier seal")));
        }
        for (index, (time, signed)) in (index + 1..).zip(&records) {
            seal.check_kind(&signed.record).map_err(bad(index))?;
            self.check_story(signed, &mut control, index, *time).map_err(bad(index))?;
        }
        self.control = Some(control);
        Ok(())
    }

    fn check_story(
        &mut self,
        signed: &Signed,
        control: &mut Control,
        index: u64,
        time: Millis,
    ) -> Result<(), Rejection> {
        if signed.record().is_control() {
            return control.apply(signed);
        }
        if let crate::record::Record::Erasure(scheduled) = signed.record() {
            return scheduled.check(control, time);
        }
        let Some(id) = signed.record().action() else { return Ok(()) };
        let before = self.open.remove(&id);
        if before.is_none() && self.closed.contains(&id) {
            return Err(Rejection::malformed("its action has already ended"));
        }
        let after = action::step(before.as_ref(), signed, control, time)?;
        self.sessions.check(signed.record(), before.as_ref().unwrap_or(&after), control, time)?;
        self.sessions.apply(signed.record(), before.as_ref(), &after, control, index, time);
        self.actions += u64::from(before.is_none());
        if after.is_closed() {
            self.closed.insert(id, time);
        } else {
            self.open.insert(id, after);
        }
        Ok(())
    }
}

impl Batch {
    fn is_whole(&self) -> bool {
        (self.records.len() + self.omitted.len()) as u64 >= self.seal.size
    }
}

fn bad(index: u64) -> impl Fn(Rejection) -> AuditError {
    move |cause| AuditError::BadEntry { index, cause }
}
