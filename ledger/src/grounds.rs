//! What a replay reads: the control records, and each decision and release with the records that it rests on.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::{Stream, stream};
use interlock_core::{
    Payload, Rejection,
    entry::{Body, Entry},
    limits::{BATCH_BYTES, BATCH_RECORDS},
    record::Record,
};
use interlock_proto::{Batch, Ground, Grounds, PastRecord};
use tonic::Status;

use crate::{
    erasing::Recorded,
    proofs,
    reader::Pool,
    store::{Result, Store},
};

/// Covers the first `size` entries. Each page is read only when the caller has taken the last.
pub fn pages(size: u64, readers: Arc<Pool>) -> impl Stream<Item = Result<Grounds, Status>> {
    stream::try_unfold((0, readers), move |(next, readers)| async move {
        if next == size {
            return Ok(None);
        }
        let range = next..size.min(next + BATCH_RECORDS as u64);
        let (grounds, reached) = readers.read(move |store| page(store, range)).await?;
        Ok(Some((Grounds { grounds, reached, size }, (reached, readers))))
    })
}

fn page(store: &Store, range: Range<u64>) -> Result<(Vec<Ground>, u64)> {
    let (mut grounds, mut index, mut bytes) = (Vec::new(), range.start, 0);
    let mut erasures = Recorded::default();
    for line in store.page(range)? {
        let entry = Entry::parse(line.as_bytes())?;
        let mut ground = Ground { index, time: entry.time, ..Ground::default() };
        match entry.record()? {
            Some(record) if record.is_control() => {
                ground.control = Some(Batch::new(proofs::sealed_alone(store, index)?, []));
                grounds.push(ground);
            }
            Some(record @ (Record::Decision(_) | Record::Release(_))) => {
                ground.records = story(store, &record, index)?;
                let lacks = ground.records.iter().flat_map(|past| &past.payloads).any(Bytes::is_empty);
                if let Some(action) = record.action().filter(|_| lacks) {
                    ground.erased = erasures.cover(store, action)?;
                }
                let parts = ground.records.iter().flat_map(|past| past.payloads.iter().chain([&past.record]));
                bytes += parts.map(Bytes::len).sum::<usize>();
                grounds.push(ground);
            }
            _ => (),
        }
        index += 1;
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    Ok((grounds, index))
}

/// The action's latest intent, decision and outcome up to `last`, and that record itself, newest first.
fn story(store: &Store, record: &Record, last: u64) -> Result<Vec<PastRecord>> {
    let stored = record.action().map(|id| store.action(id)).transpose()?.flatten().ok_or(Rejection::UnknownAction)?;
    let (mut story, mut is_decided) = (Vec::new(), false);
    for &index in stored.entries.iter().rev().filter(|&&index| index <= last) {
        let line = store.line(index)?;
        let entry = Entry::parse(line.as_bytes())?;
        let (Some(record), Body::Record { bytes, .. }) = (entry.record()?, &entry.body) else { continue };
        // A later decision replaces an unclaimed grant.
        let is_replaced = matches!(record, Record::Decision(_)) && std::mem::replace(&mut is_decided, true);
        if is_replaced || matches!(record, Record::Claim(_)) {
            continue;
        }
        let salted = |(_, payload): (_, Option<Payload>)| payload.map(|it| it.salted().clone()).unwrap_or_default();
        let payloads = store.payloads(index, &record)?.into_iter().map(salted).collect();
        story.push(PastRecord { record: Bytes::copy_from_slice(bytes), payloads, time: entry.time });
        if matches!(record, Record::Intent(_)) {
            break;
        }
    }
    // A halt since the first intent voids an action that its agent has asked for again.
    if let (Some(intent), Some(&first)) = (story.last_mut(), stored.entries.first()) {
        intent.time = Entry::parse(store.line(first)?.as_bytes())?.time;
    }
    Ok(story)
}
