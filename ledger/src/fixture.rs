//! A database of schema version 1 must open in every later version.

use interlock_core::{
    ActionId,
    action::State,
    audit::{Audit, Scanned},
    checkpoint::Note,
    json,
};

use crate::{book::Book, export, proofs, store::Store};

const DATABASE: &[u8] = include_bytes!("../../tests/fixtures/format-1/ledger.db");
const CHECKPOINT: &str = include_str!("../../tests/fixtures/format-1/checkpoint");
const EXPORT: &str = include_str!("../../tests/fixtures/format-1/export.jsonl");
const RECEIPT: &str = include_str!("../../tests/fixtures/format-1/receipt.json");

#[test]
fn first_schema_migrates_verifies_and_proves_each_of_its_actions() {
    let dir = tempfile::tempdir().unwrap();
    let (path, note) = (dir.path().join("ledger.db"), Note::new(CHECKPOINT.into()).unwrap());
    std::fs::write(&path, DATABASE).unwrap();
    let (origin, size) = (&note.claim.origin, note.claim.size);
    let book = Book::recover(Store::open(&path).unwrap(), origin).unwrap();
    let store = book.store();
    assert_eq!(book.frontier().root(), note.claim.root);
    assert_eq!(store.page(0..size).unwrap(), EXPORT.lines().collect::<Vec<_>>());

    let mut audit = Audit::new(origin, vec![note.clone()]);
    audit.take(Scanned::text(export::page(store, 0..size).unwrap().0.as_bytes())).unwrap();
    let summary = audit.finish().unwrap();
    assert_eq!((summary.entries, summary.actions, summary.absent_payloads), (88, 8, 0));

    let (mut states, mut receipts) = (Vec::new(), Vec::new());
    for (id, stored) in store.actions_before(ActionId::max(), None, 100).unwrap() {
        let receipt = proofs::receipt(store, book.control(), id, stored.entries, size, CHECKPOINT.into()).unwrap();
        states.insert(0, receipt.verify(origin).unwrap().state);
        receipts.push(json(&receipt) + "\n");
    }
    use State::{Denied, Done};
    assert_eq!(states, [Done, Denied, Denied, Done, Done, Denied, Denied, Done]);
    assert!(receipts.contains(&RECEIPT.into()));
}
