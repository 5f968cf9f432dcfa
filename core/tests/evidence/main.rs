//! What an outsider can check: forged logs, changed logs and receipts, and other people's code on our formats.
#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, reason = "all test code")]

mod changes;
mod forger;
mod oracles;
mod story;

use interlock_core::{
    audit::{Audit, AuditError, Scanned, Summary},
    checkpoint::Note,
};

const KEY: &str = include_str!("../../../tests/fixtures/format-1/key");
const CHECKPOINT: &str = include_str!("../../../tests/fixtures/format-1/checkpoint");
const EXPORT: &str = include_str!("../../../tests/fixtures/format-1/export.jsonl");
const RECEIPT: &str = include_str!("../../../tests/fixtures/format-1/receipt.json");

fn audit(text: &[u8], checkpoint: &str) -> Result<Summary, AuditError> {
    let note = Note::new(checkpoint.into()).unwrap();
    let mut audit = Audit::new(&note.claim.origin.clone(), vec![note]);
    audit.take(Scanned::text(text))?;
    audit.finish()
}
