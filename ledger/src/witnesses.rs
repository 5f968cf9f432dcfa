//! What the Ledger shows its witnesses.

mod collector;
mod submit;

use std::ops::Range;

use interlock_core::{
    Digest,
    limits::PROOF_ENTRIES,
    merkle::{self, Frontier},
};
use interlock_proto::{Proof, ProofRequest};
use tonic::Status;

use crate::{
    proofs::complete_subtree,
    service::Service,
    store::{Result, Store},
};
pub use collector::Collector;

/// The latest checkpoint, with whatever can be proved of it. The daemon that asks is the judge.
pub async fn prove(service: &Service, ProofRequest { from, indexes }: ProofRequest) -> Result<Proof, Status> {
    if indexes.len() > PROOF_ENTRIES || !indexes.is_sorted() {
        return Err(Status::invalid_argument(format!("a proof covers at most {PROOF_ENTRIES} entries, in order")));
    }
    let (size, note) = service.checkpoint();
    let proof = service.readers.read(move |store| {
        let hashes =
            |subtrees| -> Result<_> { Ok(roots(store, subtrees)?.iter().map(|root| root.0.to_vec().into()).collect()) };
        let inclusion = if indexes.is_empty() { Vec::new() } else { hashes(merkle::gaps(&indexes, size))? };
        Ok(Proof { note, consistency: hashes(merkle::consistency_path(from, size))?, inclusion })
    });
    proof.await
}

fn roots(store: &Store, subtrees: Vec<Range<u64>>) -> Result<Vec<Digest>> {
    let root = |leaves| Ok(Frontier::load(leaves, |complete| complete_subtree(store, complete))?.root());
    subtrees.into_iter().map(root).collect()
}
