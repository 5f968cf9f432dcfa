//! The self-contained proof of one action: its entries, their seals, and their places under a signed checkpoint.

use serde::{Deserialize, Serialize};

use crate::{
    ActionId, Digest, Millis, Rejection,
    action::{self, Action, Chain, State},
    checkpoint::{Checkpoint, CheckpointError},
    control::Control,
    entry::{Body, Entry, FORMAT},
    merkle,
    record::{Lapse, Record},
    seal::{Seal, Signed},
};

#[derive(Debug, thiserror::Error)]
pub enum ReceiptError {
    #[error("the receipt does not verify: {0}")]
    Evidence(#[from] Rejection),
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    #[error("entry {0} of the receipt is not in the checkpoint's tree")]
    NotIncluded(u64),
    #[error("entry {index} of the receipt does not follow from those before it: {cause}")]
    Story { index: u64, cause: Rejection },
    #[error("the receipt holds no entry of its action")]
    Empty,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub v: u32,
    pub action: ActionId,
    pub checkpoint: String,
    /// Every version of the roster, and the action's records, in the order of the log.
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    pub record: Included,
    pub seal: Included,
    /// The record's place in its batch, and its proof under the seal's root.
    pub position: u64,
    pub path: Vec<Digest>,
}

/// A line of the log with its inclusion proof.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Included {
    pub line: String,
    pub proof: Vec<Digest>,
}

/// What a receipt proves.
#[derive(Debug)]
pub struct Proven {
    pub checkpoint: Checkpoint,
    /// It follows the roster alone.
    pub control: Control,
    /// Where the action stood after the last of these records.
    pub state: State,
    /// The index, time and content of each of the action's records.
    pub records: Vec<(u64, Millis, Record)>,
    /// The hashes by which later records name them, in the same order.
    pub hashes: Vec<Digest>,
}

impl Receipt {
    /// Verifies the receipt against an origin that was obtained separately. Every key follows from that origin.
    pub fn verify(&self, origin: &str) -> Result<Proven, ReceiptError> {
        if self.v != FORMAT {
            return Err(Rejection::malformed(format_args!("receipt format {} needs a newer Interlock", self.v)).into());
        }
        let (mut control, mut records, mut previous) = (None, Vec::new(), None);
        let (mut hashes, mut action) = (Vec::new(), None);
        for evidence in &self.evidence {
            let entry = Entry::parse(evidence.record.line.as_bytes())?;
            let Body::Record { bytes, seal_index } = entry.body else { return Err(Rejection::NotSealed.into()) };
            if previous.replace(entry.index) >= Some(entry.index) {
                return Err(Rejection::malformed("its entries are out of order").into());
            }
            let mut current = control.take().map_or_else(|| Control::before(origin, bytes), Ok)?;
            let signed = evidence.open(bytes, seal_index, &current)?;
            if signed.record().action() == Some(self.action) {
                let after = retell(action.as_ref(), &signed, &mut current, entry.time);
                action = Some(after.map_err(|cause| ReceiptError::Story { index: entry.index, cause })?);
                hashes.push(signed.hash);
                records.push((entry.index, entry.time, signed.record));
            } else {
                current.apply(&signed)?;
            }
            control = Some(current);
        }
        let (control, action) = control.zip(action).ok_or(ReceiptError::Empty)?;
        let checkpoint = control.open_checkpoint(&self.checkpoint)?;
        let mut lines = self.evidence.iter().flat_map(|evidence| [&evidence.seal, &evidence.record]);
        lines.try_for_each(|line| line.check(&checkpoint))?;
        Ok(Proven { checkpoint, control, state: action.state, records, hashes })
    }
}

/// The Ledger's own [`action::step`], taking on trust what rests on control records other than the roster.
fn retell(before: Option<&Action>, signed: &Signed, control: &mut Control, time: Millis) -> Result<Action, Rejection> {
    match (before, signed.record()) {
        (Some(before), Record::Lapse(Lapse { halted: true, .. })) if before.state.is_waiting() => {
            return Ok(Action { state: State::Denied, due: None, chain: Chain::default(), ..before.clone() });
        }
        (_, Record::Decision(decision)) => control.assume(decision.basis),
        _ => (),
    }
    action::step(before, signed, control, time)
}

impl Evidence {
    fn open(&self, record: &[u8], seal_index: u64, control: &Control) -> Result<Signed, Rejection> {
        let entry = Entry::parse(self.seal.line.as_bytes())?;
        let Body::Seal { bytes, signature, .. } = entry.body else { return Err(Rejection::NotSealed) };
        let (seal, hash) = (Seal::verify(bytes, &signature, control)?, merkle::leaf_hash(record));
        if entry.index != seal_index || !merkle::includes(&seal.root, seal.size, self.position, hash, &self.path) {
            return Err(Rejection::NotSealed);
        }
        Ok(Signed { record: seal.read(record)?, hash })
    }
}

impl Included {
    fn check(&self, checkpoint: &Checkpoint) -> Result<(), ReceiptError> {
        let (index, leaf) = (Entry::parse(self.line.as_bytes())?.index, merkle::leaf_hash(self.line.as_bytes()));
        let included = merkle::includes(&checkpoint.root, checkpoint.size, index, leaf, &self.proof);
        included.then_some(()).ok_or(ReceiptError::NotIncluded(index))
    }
}
