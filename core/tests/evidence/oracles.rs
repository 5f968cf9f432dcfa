//! Cloudflare's implementations of signed notes and of RFC 6962 accept what we write.

use interlock_core::{Digest, merkle, receipt::Receipt};
use signed_note::{Note, StandardVerifier, VerifierList};
use tlog_tiles::{Checkpoint, Hash, check_record, record_hash};

use crate::{CHECKPOINT, KEY, RECEIPT, forger};

fn open(key: &str, note: &str) -> Option<Checkpoint> {
    let note = Note::from_bytes(note.as_bytes()).unwrap();
    note.verify(&VerifierList::new(vec![Box::new(StandardVerifier::new(key).unwrap())])).ok()?;
    Some(Checkpoint::from_bytes(note.text()).unwrap())
}

fn includes(checkpoint: &Checkpoint, index: u64, line: &str, proof: &[Digest]) -> bool {
    let proof = proof.iter().map(|digest| Hash(digest.0)).collect();
    check_record(&proof, checkpoint.size(), *checkpoint.hash(), index, record_hash(line.as_bytes())).is_ok()
}

#[test]
fn independent_crates_accept_a_ledgers_receipt() {
    let receipt: Receipt = serde_json::from_str(RECEIPT).unwrap();
    let checkpoint = open(KEY.trim(), &receipt.checkpoint).unwrap();
    assert!(open(KEY.trim(), &CHECKPOINT.replace("\n88\n", "\n87\n")).is_none());
    assert_eq!(receipt.evidence.len(), 10);
    for included in receipt.evidence.iter().flat_map(|evidence| [&evidence.seal, &evidence.record]) {
        let index = serde_json::from_str::<serde_json::Value>(&included.line).unwrap()["index"].as_u64().unwrap();
        assert!(includes(&checkpoint, index, &included.line, &included.proof));
        assert!(!includes(&checkpoint, index ^ 1, &included.line, &included.proof));
    }
}

#[test]
fn independent_crates_accept_checkpoints_and_proofs_of_every_shape() {
    let mut log = forger::Log::new();
    log.run(0..8);
    let key = log.audit().unwrap().control.ledger_keys().next().unwrap().to_string();
    while !log.lines.is_empty() {
        let (checkpoint, leaves) = (open(&key, &log.checkpoint()).unwrap(), log.leaves());
        assert_eq!((checkpoint.origin(), checkpoint.size()), (&*log.origin, leaves.len() as u64));
        for (index, line) in (0..).zip(&log.lines) {
            assert!(includes(&checkpoint, index, line, &merkle::prove(index, &leaves)));
        }
        log.lines.pop();
    }
}
