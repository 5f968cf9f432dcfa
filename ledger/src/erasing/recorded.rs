//! The erasures in the log, which alone can account for an absent payload.

use interlock_core::{ActionId, Rejection, entry::Entry, erasure::Erasure, record::Record};

use crate::store::{Result, Store};

/// Each with the index of its entry, oldest first. They are read when first needed.
#[derive(Default)]
pub struct Recorded(Vec<(u64, Erasure)>);

impl Recorded {
    /// Whether an erasure after the action's first entry selects it.
    pub fn cover(&mut self, store: &Store, id: ActionId) -> Result<bool> {
        let stored = store.action(id)?.ok_or(Rejection::UnknownAction)?;
        let &first = stored.entries.first().ok_or(Rejection::UnknownAction)?;
        let began = Entry::parse(store.line(first)?.as_bytes())?.time;
        let selects = |all: &[(u64, Erasure)]| {
            let mut later = all.iter().skip(all.partition_point(|&(index, _)| index < first));
            later.any(|(_, erasure)| erasure.selects.holds(id, &stored.action.tenant, began))
        };
        if selects(&self.0) {
            return Ok(true);
        }
        for index in store.erasures_from(self.0.last().map_or(0, |(index, _)| index + 1))? {
            self.0.push((index, erasure_at(store, index)?));
        }
        Ok(selects(&self.0))
    }
}

pub fn erasure_at(store: &Store, index: u64) -> Result<Erasure> {
    match store.record_at(index)? {
        Record::Erasure(erasure) => Ok(erasure),
        _ => Err(Rejection::malformed(format_args!("entry {index} is no erasure")).into()),
    }
}
