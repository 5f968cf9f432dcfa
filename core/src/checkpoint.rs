//! Checkpoints as C2SP signed notes (`signed-note` and `tlog-checkpoint`).

use std::{fmt, str::FromStr};

use base64::{Engine as _, engine::general_purpose::STANDARD};

use crate::{
    Digest,
    key::{PublicKey, Purpose, Signature, SigningKey},
};

const ED25519: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("the checkpoint is not a signed note with an origin, a size and a root")]
    Malformed,
    #[error("the checkpoint does not carry a valid signature of this ledger's key")]
    Unsigned,
    #[error("the checkpoint is of another log")]
    OtherLog,
    #[error("not a ledger key; `interlock ledger key` prints one")]
    BadKey,
}

/// The size and root of a log at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Digest,
}

impl Checkpoint {
    pub fn sign(&self, key: &SigningKey) -> String {
        let text = format!("{}\n{}\n{}\n", self.origin, self.size, STANDARD.encode(self.root.0));
        let id = LedgerKey { origin: self.origin.clone(), key: key.public() }.id();
        let signature = key.sign(Purpose::Checkpoint, text.as_bytes());
        format!("{text}\n\u{2014} {} {}\n", self.origin, STANDARD.encode([id.as_slice(), &signature.0].concat()))
    }

    /// Whether `proof` shows that this tree starts with the `older` one.
    #[must_use]
    pub fn extends(&self, older: &Self, proof: &[Digest]) -> bool {
        crate::merkle::extends(&self.root, self.size, &older.root, older.size, proof)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines();
        let (origin, digits, root) = (lines.next()?, lines.next()?, lines.next()?);
        let size = digits.parse().ok().filter(|size: &u64| size.to_string() == digits)?;
        Some(Self { origin: origin.to_owned(), size, root: Digest(STANDARD.decode(root).ok()?.try_into().ok()?) })
    }
}

/// A checkpoint as it was handed in. The log says which key had to sign it.
#[derive(Clone, Debug)]
pub struct Note {
    pub text: String,
    pub claim: Checkpoint,
}

impl Note {
    pub fn new(text: String) -> Result<Self, CheckpointError> {
        Ok(Self { claim: Checkpoint::parse(&text).ok_or(CheckpointError::Malformed)?, text })
    }
}

/// The root of trust in a log: its origin, which pins the first roster, and the key that signs its checkpoints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LedgerKey {
    pub origin: String,
    pub key: PublicKey,
}

impl LedgerKey {
    /// Verifies a signed note. Signatures of other keys, such as witnesses', are passed over.
    pub fn open(&self, note: &str) -> Result<Checkpoint, CheckpointError> {
        let (text, signatures) = note.rsplit_once("\n\n").ok_or(CheckpointError::Malformed)?;
        let text = format!("{text}\n");
        if text.contains(|c: char| c.is_ascii_control() && c != '\n') {
            return Err(CheckpointError::Malformed);
        }
        let mut signed = false;
        for line in signatures.lines() {
            let (name, value) = signature_line(line).ok_or(CheckpointError::Malformed)?;
            let Some(signature) = value.strip_prefix(&self.id()).filter(|_| name == self.origin) else { continue };
            let signature = Signature(signature.try_into().map_err(|_| CheckpointError::Unsigned)?);
            if !self.key.signed(Purpose::Checkpoint, text.as_bytes(), &signature) {
                return Err(CheckpointError::Unsigned);
            }
            signed = true;
        }
        if !signed {
            return Err(CheckpointError::Unsigned);
        }
        let checkpoint = Checkpoint::parse(&text).ok_or(CheckpointError::Malformed)?;
        if checkpoint.origin == self.origin { Ok(checkpoint) } else { Err(CheckpointError::OtherLog) }
    }

    fn id(&self) -> [u8; 4] {
        key_id(&self.origin, ED25519, &self.key)
    }
}

impl fmt::Display for LedgerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&verifier_key(&self.origin, ED25519, &self.key))
    }
}

impl FromStr for LedgerKey {
    type Err = CheckpointError;

    fn from_str(text: &str) -> Result<Self, CheckpointError> {
        let (origin, key) = parse_verifier_key(text, ED25519).ok_or(CheckpointError::BadKey)?;
        Ok(Self { origin: origin.into(), key })
    }
}

/// `kind` is the signature type of a signed note.
pub(crate) fn key_id(name: &str, kind: u8, key: &PublicKey) -> [u8; 4] {
    let [a, b, c, d, ..] = Digest::of_parts(&[name.as_bytes(), b"\n", &[kind], &key.0]).0;
    [a, b, c, d]
}

pub(crate) fn verifier_key(name: &str, kind: u8, key: &PublicKey) -> String {
    let id = const_hex::encode(key_id(name, kind, key));
    format!("{name}+{id}+{}", STANDARD.encode([[kind].as_slice(), &key.0].concat()))
}

pub(crate) fn parse_verifier_key(text: &str, kind: u8) -> Option<(&str, PublicKey)> {
    let mut parts = text.splitn(3, '+');
    let (name, key) = (parts.next()?, STANDARD.decode(parts.nth(1)?).ok()?);
    let key = PublicKey(key.strip_prefix(&[kind])?.try_into().ok()?);
    (verifier_key(name, kind, &key) == text).then_some((name, key))
}

pub(crate) fn signature_line(line: &str) -> Option<(&str, Vec<u8>)> {
    let (name, value) = line.strip_prefix("\u{2014} ")?.split_once(' ')?;
    Some((name, STANDARD.decode(value).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checkpoint_opens_only_unaltered_and_under_its_own_key() {
        let (signer, other) = (SigningKey::from_seed(&[1; 32]), SigningKey::from_seed(&[2; 32]));
        let checkpoint = Checkpoint { origin: "log".into(), size: 12, root: Digest::of("root") };
        let key: LedgerKey = LedgerKey { origin: "log".into(), key: signer.public() }.to_string().parse().unwrap();
        let note = checkpoint.sign(&signer);
        assert_eq!(key.open(&note).unwrap(), checkpoint);
        assert_eq!(key.open(&format!("{note}\u{2014} witness AAAAAAAA\n")).unwrap(), checkpoint);
        assert!(matches!(key.open(&note.replace("\n12\n", "\n11\n")), Err(CheckpointError::Unsigned)));
        assert!(matches!(key.open(&checkpoint.sign(&other)), Err(CheckpointError::Unsigned)));
    }
}
