//! The log with its payloads, for auditors.

use std::{ops::Range, sync::Arc};

use futures_util::{Stream, stream::try_unfold};
use interlock_core::{entry::Entry, export::PayloadLine, json, limits::BATCH_BYTES};
use interlock_proto::ExportPage;
use tonic::Status;

use crate::{
    reader::Pool,
    store::{Result, Store},
};

/// Each page is read only when the caller has taken the last.
pub fn pages(readers: Arc<Pool>, size: u64) -> impl Stream<Item = Result<ExportPage, Status>> {
    try_unfold((0, readers), move |(next, readers)| async move {
        if next == size {
            return Ok(None);
        }
        let (text, next) = readers.read(move |store| page(store, next..size)).await?;
        Ok(Some((ExportPage { text }, (next, readers))))
    })
}

/// The first entries of `range` with the payloads that have not been erased, and the index after them.
pub fn page(store: &Store, range: Range<u64>) -> Result<(String, u64)> {
    let (mut text, mut index) = (String::new(), range.start);
    for line in store.page(range)? {
        text.extend([&line, "\n"]);
        let payloads = Entry::parse(line.as_bytes())?.record()?.map(|record| store.payloads(index, &record));
        for (name, payload) in payloads.transpose()?.unwrap_or_default() {
            if let Some(payload) = payload {
                text.extend([
                    &json(&PayloadLine::new(index, name, &payload)),
                    "
",
                ]);
            }
        }
        index += 1;
        if text.len() >= BATCH_BYTES {
            break;
        }
    }
    Ok((text, index))
}
