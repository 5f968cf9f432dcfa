//! Derives tree hashes, sealed batches and receipts from what is stored.

use std::ops::Range;

use bytes::Bytes;
use interlock_core::{
    ActionId, Digest, Rejection,
    control::Control,
    entry::{Body, Entry, FORMAT, batch_leaves},
    merkle::{self, Frontier, leaf_hash},
    receipt::{Evidence, Included, Receipt},
    seal::{Seal, Sealed},
};

use crate::store::{Result, Store};

/// Lower subtrees are hashed again from their lines when needed, which saves fifteen rows in sixteen.
pub const STORED_HEIGHT: u32 = 5;

pub fn complete_subtree(store: &Store, leaves: Range<u64>) -> Result<Digest> {
    let height = (leaves.end - leaves.start).ilog2();
    if height >= STORED_HEIGHT {
        return store.node(leaves.end, height);
    }
    let hashes: Result<Vec<_>> = leaves.map(|index| Ok(leaf_hash(store.line(index)?.as_bytes()))).collect();
    Ok(merkle::root(hashes?))
}

/// What the stored control records lead to, each of them verified.
pub fn control(store: &Store, origin: &str) -> Result<Control> {
    let mut control = None;
    for index in store.controls()? {
        control = Some(Control::follow(control, origin, &sealed_alone(store, index)?)?);
    }
    Ok(control.ok_or_else(|| Rejection::malformed("it has no roster"))?)
}

/// A record that has a seal to itself, as its author sent it.
pub fn sealed_alone(store: &Store, index: u64) -> Result<Sealed> {
    let line = store.line(index)?;
    let (record, seal_index) = record_of(&line)?;
    let seal_line = store.line(seal_index)?;
    let Body::Seal { bytes, signature, .. } = Entry::parse(seal_line.as_bytes())?.body else {
        return Err(Rejection::NotSealed.into());
    };
    Ok(Sealed { seal: Bytes::copy_from_slice(bytes), signature, records: vec![Bytes::copy_from_slice(record)] })
}

/// Proves `entries`, and the roster chain, under a signed checkpoint of `size` entries, which `control` must not lag.
pub fn receipt(
    store: &Store,
    control: &Control,
    action: ActionId,
    mut entries: Vec<u64>,
    size: u64,
    checkpoint: String,
) -> Result<Receipt> {
    for &position in control.roster_positions() {
        entries.push(store.control(position)?.ok_or(Rejection::NotSealed)?);
    }
    entries.sort_unstable();
    let evidence = entries.into_iter().filter(|&index| index < size).map(|index| evidence(store, index, size));
    Ok(Receipt { v: FORMAT, action, checkpoint, evidence: evidence.collect::<Result<_>>()? })
}

fn evidence(store: &Store, index: u64, size: u64) -> Result<Evidence> {
    let record = included(store, index, size)?;
    let (bytes, seal_index) = record_of(&record.line)?;
    let seal = included(store, seal_index, size)?;
    let Body::Seal { bytes: seal_bytes, omitted, .. } = Entry::parse(seal.line.as_bytes())?.body else {
        return Err(Rejection::NotSealed.into());
    };
    let sealed = serde_json::from_slice::<Seal>(seal_bytes).map_err(Rejection::malformed)?.size;
    let mates = (seal_index + 1..).take((sealed as usize).saturating_sub(omitted.len()));
    let stored: Result<Vec<_>> = mates.map(|mate| Ok(leaf_hash(record_of(&store.line(mate)?)?.0))).collect();
    let (leaves, hash) = (batch_leaves(stored?, &omitted), leaf_hash(bytes));
    let position = leaves.iter().position(|&leaf| leaf == hash).ok_or(Rejection::NotSealed)? as u64;
    Ok(Evidence { path: merkle::prove(position, &leaves), position, record, seal })
}

fn included(store: &Store, index: u64, size: u64) -> Result<Included> {
    let root = |leaves| Frontier::load(leaves, |complete| complete_subtree(store, complete)).map(|tree| tree.root());
    let proof = merkle::inclusion_path(index, size).into_iter().map(root).collect::<Result<_>>()?;
    Ok(Included { line: store.line(index)?, proof })
}

fn record_of(line: &str) -> Result<(&[u8], u64), Rejection> {
    match Entry::parse(line.as_bytes())?.body {
        Body::Record { bytes, seal_index } => Ok((bytes, seal_index)),
        Body::Seal { .. } => Err(Rejection::malformed("a seal stands where a record should")),
    }
}
