//! Finds the actions that an erasure selects. It goes by the payloads that are left, so it reads no erased history.

use interlock_core::{
    ActionId,
    action::State,
    entry::Entry,
    erasure::Selection,
    record::{Intent, Record, Refusal},
    session::Turn,
};

use crate::store::{Result, Store, Stored};

pub struct Walk<'a> {
    pub store: &'a Store,
    pub selects: &'a Selection,
    /// Only actions that began before this entry count.
    pub end: u64,
    /// A place in the list of actions, or without one, an entry. Absent at the end.
    pub next: Option<u64>,
}

pub enum Found {
    Ended(ActionId, Box<Stored>),
    /// It still needs its payloads.
    Open(ActionId),
}

impl Walk<'_> {
    /// Looks at one action or entry, which may not be selected.
    pub fn step(&mut self) -> Result<Option<Found>> {
        let Some(place) = self.next.take() else { return Ok(None) };
        let id = if self.selects.actions.is_empty() { self.begun_from(place)? } else { self.named(place) };
        let Some((id, stored)) = id.zip(id.map(|id| self.store.action(id)).transpose()?.flatten()) else {
            return Ok(None);
        };
        if !self.covers(id, &stored)? {
            return Ok(None);
        }
        // A host may never report, and its report needs no payload.
        let has_ended = stored.action.state.is_final() || stored.action.state == State::Spent;
        Ok(Some(if has_ended { Found::Ended(id, stored.into()) } else { Found::Open(id) }))
    }

    fn named(&mut self, place: u64) -> Option<ActionId> {
        let id = *self.selects.actions.iter().nth(place.try_into().ok()?)?;
        self.next = Some(place + 1);
        Some(id)
    }

    /// The action that the next entry with a payload begins, if it begins one.
    fn begun_from(&mut self, from: u64) -> Result<Option<ActionId>> {
        let Some(index) = self.store.next_with_payload(from)?.filter(|&index| index < self.end) else {
            return Ok(None);
        };
        let line = self.store.line(index)?;
        let entry = Entry::parse(line.as_bytes())?;
        // Times never go back, so nothing later can be selected either.
        self.next = self.selects.before.is_none_or(|before| entry.time < before).then_some(index + 1);
        Ok(match entry.record()? {
            Some(
                Record::Intent(Intent { action, renews: None, .. })
                | Record::Refusal(Refusal { action, .. })
                | Record::Session(Turn { action, .. }),
            ) => Some(action),
            _ => None,
        })
    }

    fn covers(&self, id: ActionId, Stored { action, entries }: &Stored) -> Result<bool> {
        let Some(&first) = entries.first().filter(|&&first| first < self.end) else { return Ok(false) };
        let began = Entry::parse(self.store.line(first)?.as_bytes())?.time;
        Ok(self.selects.holds(id, &action.tenant, began) && !self.store.is_erased(entries)?)
    }
}
