//! What an audit remembers in order to notice a replay.

use std::collections::{BTreeMap, HashSet};

use crate::{
    ActionId, Instance, Millis,
    limits::{CLOCK_SKEW_MS, GRANT_MS},
    roster::Role,
    seal::Seal,
};

/// For each run of a daemon, the first and last of each unbroken stretch of its seals' numbers.
#[derive(Default)]
pub struct SealNumbers(BTreeMap<(Role, Instance), BTreeMap<u64, u64>>);

impl SealNumbers {
    /// Whether the seal's number is new. Seals arrive out of order, and a rejected one leaves a gap.
    pub fn insert(&mut self, seal: &Seal) -> bool {
        let (stretches, number) = (self.0.entry((seal.author, seal.instance)).or_default(), seal.sequence);
        let first = match stretches.range(..=number).next_back() {
            Some((_, &last)) if last >= number => return false,
            Some((&first, &last)) if last + 1 == number => first,
            _ => number,
        };
        let last = number.checked_add(1).and_then(|next| stretches.remove(&next)).unwrap_or(number);
        stretches.insert(first, last);
        true
    }
}

/// Ended actions, kept for as long as their intents could be replayed without having expired.
#[derive(Default)]
pub struct RecentlyClosed {
    newer: HashSet<ActionId>,
    older: HashSet<ActionId>,
    turned: Millis,
}

impl RecentlyClosed {
    pub fn contains(&self, id: &ActionId) -> bool {
        self.newer.contains(id) || self.older.contains(id)
    }

    pub fn insert(&mut self, id: ActionId, time: Millis) {
        if time - self.turned > GRANT_MS + CLOCK_SKEW_MS {
            (self.older, self.turned) = (std::mem::take(&mut self.newer), time);
        }
        self.newer.insert(id);
    }
}
