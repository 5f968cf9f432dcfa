//! One signature for a whole batch of records: the seal over their Merkle root.

use std::sync::{
    Arc, PoisonError, RwLock,
    atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Instance, Rejection,
    control::Control,
    key::{PublicKey, Purpose, Signature, SigningKey},
    limits::BATCH_RECORDS,
    merkle,
    record::Record,
    roster::Role,
};

/// What an author signs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seal {
    pub origin: String,
    pub author: Role,
    pub key: PublicKey,
    pub instance: Instance,
    pub sequence: u64,
    pub size: u64,
    pub root: Digest,
}

impl Seal {
    /// Checks a seal's stored bytes against its signature and the roster in force.
    pub fn verify(bytes: &[u8], signature: &Signature, control: &Control) -> Result<Self, Rejection> {
        let seal = Self::parse(bytes)?;
        seal.check(control, || seal.key.signed(Purpose::Seal, bytes, signature)).map(|()| seal)
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Rejection> {
        serde_json::from_str(one_line(bytes)?).map_err(Rejection::malformed)
    }

    pub(crate) fn check(&self, control: &Control, is_signed: impl FnOnce() -> bool) -> Result<(), Rejection> {
        if self.origin != control.origin() {
            return Err(Rejection::OtherLedger);
        }
        self.check_key(control)?;
        if !is_signed() {
            return Err(Rejection::BadSignature);
        }
        if !(1..=BATCH_RECORDS as u64).contains(&self.size) {
            return Err(Rejection::malformed(format_args!("a seal covers 1 to {BATCH_RECORDS} records")));
        }
        Ok(())
    }

    pub fn check_key(&self, control: &Control) -> Result<(), Rejection> {
        control.roster().is_daemon_key(self.author, &self.key).then_some(()).ok_or(Rejection::UnknownKey(self.author))
    }

    /// Demands that these are the leaf hashes of the batch, all of them and in order.
    pub fn check_leaves(&self, leaves: &[Digest]) -> Result<(), Rejection> {
        let whole = leaves.len() as u64 == self.size && merkle::root(leaves.iter().copied()) == self.root;
        whole.then_some(()).ok_or(Rejection::NotSealed)
    }

    /// Parses a record that this seal is known to cover.
    pub(crate) fn read(&self, bytes: &[u8]) -> Result<Record, Rejection> {
        let record = parse_record(bytes)?;
        self.check_kind(&record).map(|()| record)
    }

    pub(crate) fn check_kind(&self, record: &Record) -> Result<(), Rejection> {
        if record.author() != self.author {
            return Err(Rejection::NotItsKind(self.author));
        }
        if record.is_control() && self.size != 1 {
            return Err(Rejection::malformed("a control record is sealed alone"));
        }
        Ok(())
    }
}

/// A daemon's signing key, bound to one log and one run of that daemon.
pub struct Sealer {
    key: RwLock<Arc<SigningKey>>,
    origin: String,
    author: Role,
    instance: Instance,
    sequence: AtomicU64,
}

impl Sealer {
    pub fn new(key: SigningKey, origin: String, author: Role, instance: Instance) -> Self {
        Self { key: RwLock::new(key.into()), origin, author, instance, sequence: AtomicU64::new(0) }
    }

    pub fn key(&self) -> Arc<SigningKey> {
        self.key.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn replace_key(&self, key: SigningKey) {
        *self.key.write().unwrap_or_else(PoisonError::into_inner) = key.into();
    }

    pub fn instance(&self) -> Instance {
        self.instance
    }

    /// Seals encoded records, at most [`BATCH_RECORDS`] of them.
    pub fn seal(&self, records: Vec<Bytes>) -> Sealed {
        let key = self.key();
        let seal = crate::json(&Seal {
            origin: self.origin.clone(),
            author: self.author,
            key: key.public(),
            instance: self.instance,
            sequence: self.sequence.fetch_add(1, Ordering::Relaxed),
            size: records.len() as u64,
            root: merkle::root(records.iter().map(|record| merkle::leaf_hash(record))),
        });
        Sealed { signature: key.sign(Purpose::Seal, seal.as_bytes()), seal: seal.into(), records }
    }
}

/// A batch as it travels. Nothing in it is believed until it is opened.
#[derive(Clone, Debug)]
pub struct Sealed {
    pub seal: Bytes,
    pub signature: Signature,
    pub records: Vec<Bytes>,
}

impl Sealed {
    pub fn open(&self, control: &Control) -> Result<Opened, Rejection> {
        let seal = Seal::verify(&self.seal, &self.signature, control)?;
        let leaves: Vec<_> = self.records.iter().map(|record| merkle::leaf_hash(record)).collect();
        seal.check_leaves(&leaves)?;
        let read = |(bytes, hash): (&Bytes, _)| Ok(Signed { record: seal.read(bytes)?, hash });
        let records = self.records.iter().zip(leaves).map(read).collect::<Result<_, _>>()?;
        Ok(Opened { seal, records })
    }
}

#[derive(Debug)]
pub struct Opened {
    pub seal: Seal,
    pub records: Vec<Signed>,
}

/// A record that its rightful author sealed. Only this crate's verification makes one.
#[derive(Debug)]
pub struct Signed {
    pub(crate) record: Record,
    pub(crate) hash: Digest,
}

impl Signed {
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// The record's leaf hash, by which later records name it.
    pub fn hash(&self) -> Digest {
        self.hash
    }
}

pub(crate) fn parse_record(bytes: &[u8]) -> Result<Record, Rejection> {
    Record::decode(one_line(bytes)?).map_err(Rejection::malformed)
}

/// These bytes will stand verbatim inside a line of the log, so they may neither break nor pad that line.
fn one_line(bytes: &[u8]) -> Result<&str, Rejection> {
    if !bytes.starts_with(b"{") || !bytes.ends_with(b"}") || bytes.contains(&b'\n') || bytes.contains(&b'\r') {
        return Err(Rejection::malformed("not one JSON object on one line"));
    }
    str::from_utf8(bytes).map_err(Rejection::malformed)
}
