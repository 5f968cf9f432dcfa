//! The Governor's and the Executor's watch on the Ledger, which stops them if it goes back on its word.
//!
//! A call only notes the leaves that were acknowledged. One proof for all of them is demanded in the background.

mod keep;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use interlock_core::{
    Digest,
    checkpoint::{CheckpointError, Note},
    limits::{PROOF_ENTRIES, PROOF_INTERVAL_MS, PROOF_OVERDUE_MS},
    roster::Role,
    witness::{self, Breach, Leaf, Offer, Place},
};
use interlock_proto::{AppendReply, Appended, Batch, Proof, ProofRequest, ledger_client::LedgerClient};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tonic::{Status, transport::Channel};

use crate::{
    ControlView, Error, RETRY,
    batch::offload,
    client,
    client::{CONNECT_TIMEOUT, Remote},
    link::LinkError,
    node::Node,
    root_cause,
};
use keep::Keep;
pub use keep::{refuse_if_stopped, seen};

const OVERDUE: Duration = Duration::from_millis(PROOF_OVERDUE_MS);

pub(crate) struct Witness {
    node: Arc<Node>,
    control: ControlView,
    ledger: Remote,
    keep: Keep,
    /// The latest checkpoint. Whoever asks for the next holds the lock.
    kept: tokio::sync::Mutex<Option<Note>>,
    unproven: Mutex<Unproven>,
}

/// The entries that the Ledger has acknowledged as durable, and not yet shown under a checkpoint.
struct Unproven {
    leaves: Vec<Leaf>,
    since: Instant,
}

/// The directory of a daemon that is a witness.
pub(crate) fn dir(node: &Node) -> Option<PathBuf> {
    matches!(node.role, Role::Governor | Role::Executor).then(|| node.home.daemon_dir(node.role))
}

impl Witness {
    /// Returns once the Ledger has shown all that this daemon knew of it.
    pub async fn start(node: &Arc<Node>, control: ControlView, dir: PathBuf) -> Result<Arc<Self>, Error> {
        let (keep, kept, last) = Keep::open(&dir, &node.config.origin)?;
        let unproven = Unproven { leaves: last.into_iter().collect(), since: Instant::now() }.into();
        let (node, ledger) = (node.clone(), node.remote(Role::Ledger));
        let witness = Arc::new(Self { node, control, ledger, keep, kept: kept.into(), unproven });
        let mut reported = false;
        while let Err(cause) = witness.check_within(OVERDUE).await {
            if !std::mem::replace(&mut reported, true) {
                tracing::warn!("waiting: {cause}");
            }
            sleep(RETRY).await;
        }
        let saved = witness.save(Some(0)).await;
        tokio::spawn(witness.clone().watch(saved));
        Ok(witness)
    }

    /// Takes note of a durable acknowledgement, before anyone acts on it.
    pub fn acknowledged(&self, batches: &[Batch], reply: &AppendReply) -> Result<(), LinkError> {
        let incomplete = || LinkError::Lost("the Ledger's reply does not match the request".into());
        let mut results = reply.results.as_slice();
        for batch in batches {
            let own = results.split_off(..batch.records.len()).ok_or_else(incomplete)?;
            let places: Vec<_> = own.iter().map(place).collect();
            let leaves =
                witness::leaves(&batch.sealed().map_err(|_| incomplete())?, &places).unwrap_or_else(|breach| {
                    let records: Vec<_> = batch.records.iter().map(|record| String::from_utf8_lossy(record)).collect();
                    let said = own.iter().map(|said| json!([said.index, said.time, digest(&said.leaf)]));
                    self.stop(&breach, json!({ "records": records, "acknowledged": said.collect::<Value>() }))
                });
            leaves.last().into_iter().for_each(|last| self.keep.note(last));
            let mut unproven = self.unproven();
            if unproven.leaves.is_empty() {
                unproven.since = Instant::now();
            }
            unproven.leaves.extend(leaves);
        }
        results.is_empty().then_some(()).ok_or_else(incomplete)
    }

    /// A Ledger that takes records and withholds proofs gets no more records.
    pub async fn admit(&self) -> Result<(), LinkError> {
        let is_overdue = self.unproven().is_overdue();
        if is_overdue { self.check_within(CONNECT_TIMEOUT).await.map_err(LinkError::NotSent) } else { Ok(()) }
    }

    /// Demands the proofs for all that has been acknowledged. An error is no breach, and worth another try.
    pub async fn check(&self, channel: Channel) -> Result<(), Status> {
        let mut kept = self.kept.lock().await;
        loop {
            let asked = Instant::now();
            let leaves: Vec<_> = self.unproven().leaves.iter().take(PROOF_ENTRIES).copied().collect();
            let count = leaves.len();
            let note = self.demand(channel.clone(), kept.clone(), leaves).await?;
            let is_signed = |control: &interlock_core::control::Control| control.open_checkpoint(&note.text).is_ok();
            // The Ledger signs with a new key before we hear of it, and we may hear of it while an answer is on its way.
            if !is_signed(&self.control.now()) {
                sleep(RETRY).await;
                continue;
            }
            *kept = Some(note);
            let mut unproven = self.unproven();
            unproven.leaves.drain(..count);
            if count < PROOF_ENTRIES {
                unproven.since = asked;
                return Ok(());
            }
        }
    }

    async fn demand(&self, channel: Channel, kept: Option<Note>, mut leaves: Vec<Leaf>) -> Result<Note, Status> {
        leaves.sort_unstable();
        let (from, indexes) = (kept.as_ref().map_or(0, |kept| kept.claim.size), leaves.iter().map(|leaf| leaf.0));
        let request = ProofRequest { from, indexes: indexes.collect() };
        let Proof { note, consistency, inclusion } = client!(LedgerClient, channel).prove(request).await?.into_inner();
        let note = self.read(note).map_err(|cause| Status::unavailable(cause.to_string()))?;
        let hashes = |proof: Vec<bytes::Bytes>| proof.iter().filter_map(|hash| digest(hash)).collect();
        let offer =
            Offer { checkpoint: note.claim.clone(), consistency: hashes(consistency), inclusion: hashes(inclusion) };
        let offered = note.text.clone();
        let judged = offload(leaves.len() * 256, move || {
            offer.check(kept.as_ref().map(|kept| &kept.claim), &leaves).map_err(|breach| {
                let evidence = json!({
                    "kept": kept.map(|kept| kept.text), "offered": offered, "acknowledged": leaves,
                    "consistency": offer.consistency, "inclusion": offer.inclusion,
                });
                (breach, evidence)
            })
        });
        judged.await.unwrap_or_else(|(breach, evidence)| self.stop(&breach, evidence));
        Ok(note)
    }

    fn read(&self, note: String) -> Result<Note, CheckpointError> {
        let note = Note::new(Some(note).filter(|note| Keep::has_room(note)).ok_or(CheckpointError::Malformed)?)?;
        (note.claim.origin == self.node.config.origin).then_some(note).ok_or(CheckpointError::OtherLog)
    }

    async fn check_within(&self, patience: Duration) -> Result<(), String> {
        let checked = timeout(patience, self.check(self.ledger.shared())).await;
        let checked = checked.unwrap_or_else(|_| Err(Status::deadline_exceeded("it gives no signed proof in time")));
        checked.map_err(|status| self.ledger.unreachable(root_cause(&status)))
    }

    async fn watch(self: Arc<Self>, mut saved: Option<u64>) {
        loop {
            sleep(Duration::from_millis(PROOF_INTERVAL_MS)).await;
            // Callers hear of a Ledger that is away.
            drop(self.check_within(OVERDUE).await);
            saved = self.save(saved).await;
        }
    }

    /// Takes and returns the size of the checkpoint on disk, which is `None` after a failure. A full disk stops nothing.
    async fn save(self: &Arc<Self>, saved: Option<u64>) -> Option<u64> {
        let Some(note) = self.kept.lock().await.clone().filter(|note| Some(note.claim.size) != saved) else {
            return saved;
        };
        let (witness, size) = (self.clone(), note.claim.size);
        let written = offload(usize::MAX, move || witness.keep.save(&note.text)).await;
        if let (Err(cause), Some(_)) = (&written, saved) {
            tracing::warn!("keeping the checkpoint in memory until it can be written: {cause}");
        }
        written.ok().map(|()| size)
    }

    /// Nothing drains: the Ledger cannot be trusted with what is still to be recorded.
    fn stop(&self, breach: &Breach, evidence: Value) -> ! {
        tracing::error!("stopping: {}", self.keep.stop(breach, evidence));
        std::process::exit(1)
    }

    fn unproven(&self) -> MutexGuard<'_, Unproven> {
        self.unproven.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Unproven {
    fn is_overdue(&self) -> bool {
        self.leaves.len() >= PROOF_ENTRIES || !self.leaves.is_empty() && self.since.elapsed() > OVERDUE
    }
}

fn place(said: &Appended) -> Option<Place<'_>> {
    said.rejected.is_empty().then_some(Place { index: said.index, time: said.time, leaf: &said.leaf })
}

fn digest(bytes: &[u8]) -> Option<Digest> {
    bytes.try_into().ok().map(Digest)
}
