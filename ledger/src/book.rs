//! Sequencing: checks each record's preconditions inside the open transaction, and writes the ones that hold.

use std::{
    collections::{BTreeSet, HashMap, hash_map},
    sync::Arc,
};

use interlock_core::{
    ActionId, Digest, Millis, Payload, Rejection, action,
    control::Control,
    entry::{Body, Entry, Omitted},
    limits::BATCH_RECORDS,
    merkle::{Frontier, leaf_hash},
    record::{Intent, Lapse, Record},
    seal::{Opened, Sealed, Signed},
};
use interlock_proto::Batch;

use crate::{
    alarms::Alarms,
    budgets::Budgets,
    proofs::{self, STORED_HEIGHT},
    repeats::Repeats,
    requests::Requests,
    sessions::{Keeper, Step},
    store::{Progress, Result, Store, StoreError, Stored},
    terms::Index,
};

/// A batch whose seal and payloads have been verified.
pub struct Checked {
    sealed: Sealed,
    pub opened: Opened,
    payloads: Vec<Vec<Payload>>,
}

impl Checked {
    pub fn new(batch: &Batch, control: &Control) -> Result<Self, Rejection> {
        let sealed = batch.sealed()?;
        let opened = sealed.open(control)?;
        Ok(Self { payloads: batch.payloads_of(&opened)?, sealed, opened })
    }

    pub fn payload_bytes(&self) -> usize {
        self.payloads.iter().flatten().map(|payload| payload.salted().len()).sum()
    }

    pub fn without_payloads(sealed: Sealed, control: &Control) -> Result<Self, Rejection> {
        Self::new(&Batch::new(sealed, []), control)
    }
}

/// The index and leaf hash of a record's entry, or why it has none.
pub type Placed = Result<(u64, Digest), Rejection>;

/// After any error the book no longer matches the disk, and must be reloaded.
pub struct Book {
    store: Store,
    frontier: Frontier,
    time: Millis,
    control: Arc<Control>,
    /// The actions that await a next step, and those changed since the last commit.
    actions: HashMap<ActionId, Stored>,
    changed: BTreeSet<ActionId>,
    alarms: Alarms,
    sessions: Keeper,
    index: Index,
    line: Vec<u8>,
}

/// Why one record was not taken.
pub enum NotTaken {
    Rejected(Rejection),
    Broken(StoreError),
}

impl From<Rejection> for NotTaken {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}

impl From<StoreError> for NotTaken {
    fn from(error: StoreError) -> Self {
        Self::Broken(error)
    }
}

impl Book {
    pub fn new(store: Store, control: Control) -> Result<Self> {
        let size = store.size()?;
        let frontier = Frontier::load(0..size, |leaves| proofs::complete_subtree(&store, leaves))?;
        let time = match size.checked_sub(1) {
            Some(last) => Entry::parse(store.line(last)?.as_bytes())?.time,
            None => 0,
        };
        let (actions, changed, line) = Default::default();
        Ok(Self {
            alarms: Alarms::load(&store)?,
            sessions: Keeper::load(&store)?,
            index: Index::load(&store)?,
            store,
            frontier,
            time,
            control: control.into(),
            actions,
            changed,
            line,
        })
    }

    /// Reads the control records and the tree's right edge, and nothing else.
    pub fn recover(store: Store, origin: &str) -> Result<Self> {
        let control = proofs::control(&store, origin)?;
        Self::new(store, control)
    }

    /// Forgets whatever was not committed.
    pub fn reload(self) -> Result<Self> {
        Self::recover(self.store, self.control.origin())
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn control(&self) -> &Arc<Control> {
        &self.control
    }

    pub fn frontier(&self) -> &Frontier {
        &self.frontier
    }

    /// That of the latest entries.
    pub fn time(&self) -> Millis {
        self.time
    }

    pub fn has_uncommitted(&self) -> bool {
        self.store.in_transaction()
    }

    /// One batch's worth of the committed actions whose time is up.
    pub fn due(&self, now: Millis) -> Result<Vec<ActionId>> {
        self.store.due_actions(now, BATCH_RECORDS)
    }

    /// Whether the session of a waiting request may have ended.
    pub fn may_void(&self, now: Millis) -> bool {
        self.sessions.next_end <= now
    }

    /// The lapses of the requests that wait though a halt or the end of their session has voided them.
    pub fn voided(&mut self, now: Millis) -> Result<Vec<Lapse>> {
        let (mut voided, mut next_end) = (Vec::new(), Millis::MAX);
        for id in self.store.requests()? {
            let loaded = if self.actions.contains_key(&id) { None } else { self.store.action(id)? };
            let Some(Stored { action, .. }) = self.actions.get(&id).or(loaded.as_ref()) else { continue };
            let (halted, end) = (action.is_void(&self.control), self.sessions.register().end_of(action, now));
            if action.state.is_waiting() && (halted || end == Some(0)) {
                voided.push(Lapse { action: id, halted, closed: !halted });
            } else {
                next_end = next_end.min(end.filter(|&end| end > 0).unwrap_or(Millis::MAX));
            }
        }
        self.sessions.next_end = next_end;
        Ok(voided)
    }

    /// A record that those appended so far have set off. It must be appended before anything else.
    pub fn owed(&mut self) -> Option<Record> {
        self.alarms.next(&self.control)
    }

    pub fn append(&mut self, Checked { sealed, opened, payloads }: Checked, now: Millis) -> Result<Vec<Placed>> {
        // The roster may have changed while the batch waited.
        if let Err(rejection) = opened.seal.check_key(&self.control) {
            return Ok(vec![Err(rejection); opened.records.len()]);
        }
        if !self.store.in_transaction() {
            self.store.begin()?;
        }
        self.time = self.time.max(now);
        let seal_index = self.frontier.size();

        let (mut verdicts, mut omitted) = (Vec::with_capacity(payloads.len()), Omitted::new());
        for (position, (signed, payloads)) in (0..).zip(opened.records.iter().zip(&payloads)) {
            let index = seal_index + 1 + position - omitted.len() as u64;
            verdicts.push(match self.admit(signed, payloads, index) {
                Ok(()) => Ok(index),
                Err(NotTaken::Broken(error)) => return Err(error),
                Err(NotTaken::Rejected(rejection)) => {
                    omitted.insert(position, signed.hash());
                    Err(rejection)
                }
            });
        }

        if omitted.len() < verdicts.len() {
            self.write(Body::Seal { bytes: &sealed.seal, signature: sealed.signature, omitted })?;
        }
        let place = |(verdict, bytes): (Result<u64, Rejection>, &bytes::Bytes)| match verdict {
            Ok(index) => Ok(Ok((index, self.write(Body::Record { bytes, seal_index })?))),
            Err(rejection) => Ok(Err(rejection)),
        };
        verdicts.into_iter().zip(&sealed.records).map(place).collect()
    }

    pub fn catch_up_index(&mut self) -> Result<()> {
        self.index.catch_up(&self.store)
    }

    /// Makes everything appended so far durable, and returns the actions that it changed.
    pub fn commit(&mut self) -> Result<BTreeSet<ActionId>> {
        let changed = std::mem::take(&mut self.changed);
        for &id in &changed {
            let hash_map::Entry::Occupied(stored) = self.actions.entry(id) else { continue };
            self.store.put_action(id, stored.get())?;
            if stored.get().action.due.is_none() {
                stored.remove();
            }
        }
        if self.store.in_transaction() {
            self.index.write(&self.store, self.frontier.size())?;
            self.store.commit()?;
        }
        Ok(changed)
    }

    fn admit(&mut self, signed: &Signed, payloads: &[Payload], index: u64) -> Result<(), NotTaken> {
        if let Record::Erasure(erasure) = signed.record() {
            erasure.check(&self.control, self.time)?;
            self.store.put_erasure(index, &Progress { next: Some(0), ..Progress::default() })?;
        }
        if signed.record().is_control() {
            let position = self.control.position();
            Arc::make_mut(&mut self.control).apply(signed)?;
            self.store.put_control(position, index)?;
        } else if let Some(id) = signed.record().action() {
            let loaded = if self.actions.contains_key(&id) { None } else { self.store.action(id)? };
            let before = self.actions.get(&id).or(loaded.as_ref());
            let stepped = action::step(before.map(|stored| &stored.action), signed, &self.control, self.time);
            // Before `repeats`, which stores the keys of an intent that it lets by.
            if let Ok(after) = &stepped {
                let subject = before.map_or(after, |stored| &stored.action);
                self.sessions.check(&self.store, signed.record(), payloads, subject, &self.control, self.time)?;
            }
            let repeats = Repeats { store: &self.store, control: &self.control, now: self.time };
            if let Record::Intent(intent @ Intent { renews: None, .. }) = signed.record()
                && (stepped.is_ok() || before.is_some())
            {
                repeats.check(intent, payloads, before)?;
            }
            let action = stepped?;
            let entries = before.iter().flat_map(|stored| &stored.entries).copied().chain([index]).collect();
            let requests = Requests { store: &self.store, control: &self.control, now: self.time };
            let (budgets, earlier) =
                (Budgets { store: &self.store, now: self.time }, before.map(|stored| &stored.action));
            let charges = budgets.check(signed.record(), payloads, earlier)?;
            requests.follow(id, signed.record(), payloads, before, &action)?;
            repeats.follow(id, signed.record(), before, &action)?;
            if let Record::Decision(decision) = signed.record() {
                self.alarms.follow(decision, &action, &self.store, &self.control)?;
            }
            budgets.follow(id, signed.record(), earlier, &action, &charges)?;
            self.alarms.contradicted.extend(action.is_contradicted().then_some(id));
            let earlier = || Ok(before.map(|stored| stored.entries.clone()).unwrap_or_default());
            self.index.note(&self.store, id, signed.record(), index, earlier)?;
            // A host's report or a late outcome can follow an erasure, and falls under it.
            let ended = before.filter(|before| before.action.due.is_none());
            let is_erased = ended.map_or(Ok(false), |before| self.store.is_erased(&before.entries))?;
            let step = Step { record: signed.record(), payloads, control: &self.control, index, now: self.time };
            self.sessions.follow(&self.store, step, before.map(|stored| &stored.action), &action)?;
            self.actions.insert(id, Stored { action, entries });
            self.changed.insert(id);
            if is_erased {
                return Ok(());
            }
        }
        Ok((0..).zip(payloads).try_for_each(|(place, payload)| self.store.put_payload(index, place, payload))?)
    }

    fn write(&mut self, body: Body) -> Result<Digest> {
        let index = self.frontier.size();
        self.line.clear();
        Entry { index, time: self.time, body }.write(&mut self.line)?;
        self.store.put_line(index, &self.line)?;
        let (leaf, mut nodes) = (leaf_hash(&self.line), Vec::new());
        self.frontier.push(leaf, |height, hash| nodes.extend((height >= STORED_HEIGHT).then_some((height, hash))));
        nodes.into_iter().try_for_each(|(height, hash)| self.store.put_node(index + 1, height, hash))?;
        Ok(leaf)
    }
}
