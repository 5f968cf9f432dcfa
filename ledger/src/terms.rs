//! The index of a filtered tail: for each block of entries, the distinct sets of terms that its actions had.
//!
//! A set is kept whole, so an agent and a rule that are both common, but never meet, lead to no block. The rows are
//! appended in order, one for each full block. They hold hashes, so whoever reads a block checks its records again.

use std::collections::{BTreeMap, HashMap, HashSet};

use interlock_core::{ActionId, Verdict, entry::Entry, record::Record};

use crate::store::{Result, Store, StoreError};

pub const BLOCK_ENTRIES: u64 = 128;
/// For how many entries an action's terms stay in memory, at least. It is more than a batch, whose lines come last.
const REMEMBERED_ENTRIES: u64 = 16_384;
/// How many blocks of an older ledger are indexed between two commits.
const CATCH_UP_BLOCKS: u64 = 16;
const END_OF_SET: Hash = [0; 4];

type Hash = [u8; 4];

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Tenant = 1,
    Agent = 2,
    Tool = 3,
    Decision = 4,
    Rule = 5,
}

/// What a record says of its action.
pub fn terms(record: &Record) -> Vec<(Field, &str)> {
    let (mut terms, rules) = match record {
        Record::Intent(it) => {
            return vec![(Field::Tenant, &it.tenant), (Field::Agent, &it.agent), (Field::Tool, &it.tool)];
        }
        Record::Refusal(it) => {
            let verdict = Verdict::HardDeny.as_str();
            return vec![(Field::Tenant, &it.tenant), (Field::Agent, &it.agent), (Field::Decision, verdict)];
        }
        Record::Session(it) => return vec![(Field::Tenant, &it.tenant), (Field::Agent, &it.agent)],
        Record::Decision(it) => (vec![(Field::Decision, it.decision.as_str())], &it.rules),
        Record::Release(it) => (Vec::new(), &it.rules),
        _ => return Vec::new(),
    };
    terms.extend(rules.iter().map(|rule| (Field::Rule, rule.as_str())));
    terms
}

/// A test of whether a block's row may have an action with one of the values of each field.
pub fn sieve(wanted: &[(Field, Vec<String>)]) -> impl Fn(&[u8]) -> bool + use<> {
    let hashes = |(field, values): &(Field, Vec<String>)| values.iter().map(|value| hash((*field, value))).collect();
    let wanted: Vec<Vec<_>> = wanted.iter().map(hashes).collect();
    move |row| {
        let mut sets = row.as_chunks().0.split(|hash| *hash == END_OF_SET);
        sets.any(|set| wanted.iter().all(|either| either.iter().any(|hash| set.contains(hash))))
    }
}

#[derive(Default)]
pub struct Index {
    /// The blocks from `lacking` up to `written` have their rows.
    lacking: u64,
    written: u64,
    unwritten: BTreeMap<u64, HashSet<Vec<Hash>>>,
    /// The terms of the actions with a record since `turned`, and in the span before.
    newer: HashMap<ActionId, Vec<Hash>>,
    older: HashMap<ActionId, Vec<Hash>>,
    turned: u64,
}

impl Index {
    /// Reads the block that is not full yet, and no other.
    pub fn load(store: &Store) -> Result<Self> {
        let size = store.size()?;
        let mut index = Self::read(store, size / BLOCK_ENTRIES, size)?;
        index.lacking = store.first_block()?.unwrap_or(index.written);
        Ok(index)
    }

    /// Gives a few more blocks their rows, newest first, if the ledger is from before the index. It does not commit.
    pub fn catch_up(&mut self, store: &Store) -> Result<()> {
        if self.lacking > 0 {
            let (first, end) = (self.lacking.saturating_sub(CATCH_UP_BLOCKS), self.lacking * BLOCK_ENTRIES);
            if !store.in_transaction() {
                store.begin()?;
            }
            Self::read(store, first, end)?.write(store, end)?;
            self.lacking = first;
            if first == 0 {
                tracing::info!("the tail's index covers the whole ledger");
            }
        }
        Ok(())
    }

    fn read(store: &Store, first_block: u64, end: u64) -> Result<Self> {
        let mut next = first_block * BLOCK_ENTRIES;
        let mut index = Self { written: first_block, turned: next, ..Self::default() };
        while next < end {
            for line in store.page(next..end)? {
                // Naming a damaged entry is the verifier's job, and it needs the Ledger to be up.
                let record = Entry::parse(line.as_bytes()).and_then(|entry| entry.record()).ok().flatten();
                if let Some((id, record)) = record.as_ref().and_then(|record| Some((record.action()?, record))) {
                    let entries = || Ok(store.action(id)?.map(|stored| stored.entries).unwrap_or_default());
                    index.note(store, id, record, next, entries)?;
                }
                next += 1;
            }
        }
        Ok(index)
    }

    /// Takes in the record at `index`. The action's `entries` are read only if it has long been quiet.
    pub fn note(
        &mut self,
        store: &Store,
        id: ActionId,
        record: &Record,
        index: u64,
        entries: impl FnOnce() -> Result<Vec<u64>>,
    ) -> Result<()> {
        if index - self.turned > REMEMBERED_ENTRIES {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.turned = index;
        }
        let mut set = self.newer.remove(&id).or_else(|| self.older.remove(&id)).unwrap_or_default();
        if set.is_empty() {
            for earlier in entries()?.into_iter().take_while(|&earlier| earlier < index) {
                match store.record_at(earlier) {
                    Err(StoreError::Damaged(_)) => (),
                    record => add(&mut set, &record?),
                }
            }
        }
        add(&mut set, record);
        let sets = self.unwritten.entry(index / BLOCK_ENTRIES).or_default();
        if !sets.contains(&set) {
            sets.insert(set.clone());
        }
        self.newer.insert(id, set);
        Ok(())
    }

    /// Writes the rows of the blocks that `size` entries fill, in the transaction that has filled them.
    pub fn write(&mut self, store: &Store, size: u64) -> Result<()> {
        while self.written < size / BLOCK_ENTRIES {
            let sets: Vec<_> = self.unwritten.remove(&self.written).into_iter().flatten().collect();
            store.put_block(self.written, sets.join(&END_OF_SET).as_flattened())?;
            self.written += 1;
        }
        Ok(())
    }
}

fn add(set: &mut Vec<Hash>, record: &Record) {
    set.extend(terms(record).into_iter().map(hash));
    set.sort_unstable();
    set.dedup();
}

/// FNV-1a, which no version changes, and never [`END_OF_SET`].
fn hash((field, value): (Field, &str)) -> Hash {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    [field as u8].into_iter().chain(value.bytes()).fold(0x811c_9dc5, step).max(1).to_be_bytes()
}
