//! What a daemon demands of each new checkpoint: that it extends the last one, and holds what was acknowledged.

use serde::Serialize;

use crate::{
    Digest, Millis,
    checkpoint::Checkpoint,
    entry::{Body, Entry, Omitted},
    merkle::{self, leaf_hash},
    seal::Sealed,
};

/// The index of an entry, and its leaf hash as its author has worked it out.
pub type Leaf = (u64, Digest);

/// How the Ledger has gone back on its word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Breach {
    #[error("rollback: the ledger had {had} entries and now has {has}")]
    Rollback { had: u64, has: u64 },
    #[error("fork: the ledger's first {had} entries are not those that it had, as after a rewrite or a rollback")]
    Fork { had: u64 },
    #[error("omission: the ledger lacks an entry that it acknowledged, among those from {first} to {last}")]
    Omission { first: u64, last: u64 },
}

/// The Ledger's new checkpoint, and its two proofs.
#[derive(Clone, Debug)]
pub struct Offer {
    pub checkpoint: Checkpoint,
    pub consistency: Vec<Digest>,
    pub inclusion: Vec<Digest>,
}

impl Offer {
    /// `acknowledged` is sorted, and was on the Ledger's disk before this offer was asked for.
    pub fn check(&self, kept: Option<&Checkpoint>, acknowledged: &[Leaf]) -> Result<(), Breach> {
        let Checkpoint { size, root, .. } = &self.checkpoint;
        let span = acknowledged.first().zip(acknowledged.last()).map(|(first, last)| (first.0, last.0));
        let had = kept.map_or(0, |kept| kept.size).max(span.map_or(0, |(_, last)| last.saturating_add(1)));
        if had > *size {
            return Err(Breach::Rollback { had, has: *size });
        }
        if let Some(kept) = kept.filter(|kept| !self.checkpoint.extends(kept, &self.consistency)) {
            return Err(Breach::Fork { had: kept.size });
        }
        let lacking = span.filter(|_| !merkle::includes_all(root, *size, acknowledged, &self.inclusion));
        lacking.map_or(Ok(()), |(first, last)| Err(Breach::Omission { first, last }))
    }
}

/// Where the Ledger says that it has put a record.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub index: u64,
    pub time: Millis,
    pub leaf: &'a [u8],
}

/// Works out the leaves of a batch's seal and records from their own bytes. A rejected record has no place.
pub fn leaves(batch: &Sealed, places: &[Option<Place>]) -> Result<Vec<Leaf>, Breach> {
    let Some(&Place { index: first, time, .. }) = places.iter().flatten().next() else { return Ok(Vec::new()) };
    let (mut line, seal_index) = (Vec::new(), first.saturating_sub(1));
    let mut leaf = |index, body| {
        line.clear();
        // Writing to a vector cannot fail.
        drop(Entry { index, time, body }.write(&mut line));
        (index, leaf_hash(&line))
    };
    let records = || batch.records.iter().zip(places);
    let rejected = (0..).zip(records()).filter(|(_, (_, place))| place.is_none());
    let omitted: Omitted = rejected.map(|(position, (bytes, _))| (position, leaf_hash(bytes))).collect();
    let mut leaves = vec![leaf(seal_index, Body::Seal { bytes: &batch.seal, signature: batch.signature, omitted })];
    for (bytes, place) in records() {
        let Some(place) = place else { continue };
        let (index, hash) = leaf(seal_index.saturating_add(leaves.len() as u64), Body::Record { bytes, seal_index });
        if (index, hash.0.as_slice()) != (place.index, place.leaf) {
            return Err(Breach::Omission { first: index, last: index });
        }
        leaves.push((index, hash));
    }
    Ok(leaves)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::key::Signature;

    fn log(size: u64) -> Vec<Digest> {
        (0..size).map(|n| leaf_hash(&n.to_be_bytes())).collect()
    }

    /// The best that a Ledger with this log can answer.
    fn offer(log: &[Digest], from: u64, indexes: &[u64]) -> Offer {
        let (size, root) = (log.len() as u64, |at: Range<u64>| merkle::root(at.map(|index| log[index as usize])));
        Offer {
            checkpoint: Checkpoint { origin: "log".into(), size, root: root(0..size) },
            consistency: merkle::consistency_path(from, size).into_iter().map(root).collect(),
            inclusion: merkle::gaps(indexes, size).into_iter().map(root).collect(),
        }
    }

    #[test]
    fn any_change_to_what_was_kept_or_acknowledged_is_named() {
        let (honest, own) = (log(40), [3, 12, 13, 14, 21, 30]);
        let (kept, acknowledged) = (offer(&honest[..11], 0, &[]).checkpoint, own.map(|at| (at, honest[at as usize])));
        let check = |log: &[Digest]| offer(log, 11, &own).check(Some(&kept), &acknowledged);
        for index in 0..40 {
            let mut edited = honest.clone();
            edited[index as usize] = leaf_hash(b"other");
            let expected = match index {
                0..11 => Err(Breach::Fork { had: 11 }),
                _ if own.contains(&index) => Err(Breach::Omission { first: 3, last: 30 }),
                _ => Ok(()),
            };
            assert_eq!(check(&edited), expected);
            let cut = if index > 30 { Ok(()) } else { Err(Breach::Rollback { had: 31, has: index }) };
            assert_eq!(check(&honest[..index as usize]), cut);
        }
        let twice = [(12, honest[12]), (12, leaf_hash(b"other"))];
        assert!(offer(&honest, 0, &[12, 12]).check(None, &twice).is_err());
    }

    #[test]
    fn acknowledgement_must_name_the_leaf_of_the_record_that_was_sent() {
        let records = vec!["{\"a\":1}".into(), "{\"b\":2}".into()];
        let batch = Sealed { seal: "{}".into(), signature: Signature([0; 64]), records };
        let leaf = leaf_hash(br#"{"v":1,"index":8,"time":5,"seal_index":7,"record":{"b":2}}"#);
        let place = Place { index: 8, time: 5, leaf: &leaf.0 };
        assert_eq!(leaves(&batch, &[None, Some(place)]).unwrap()[1..], [(8, leaf)]);
        assert_eq!(leaves(&batch, &[Some(place), None]), Err(Breach::Omission { first: 8, last: 8 }));
        assert_eq!(leaves(&batch, &[None, None]), Ok(Vec::new()));
    }
}
