//! Outside witnesses: their Ed25519 cosignatures (C2SP `tlog-cosignature`) and what they are asked (`tlog-witness`).

use std::{fmt, str::FromStr};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use crate::{
    Digest,
    checkpoint::{Note, key_id, parse_verifier_key, signature_line, verifier_key},
    key::{PublicKey, Purpose, Signature, SigningKey},
};

const COSIGNATURE_V1: u8 = 4;
const PROOF_LINES: usize = 63;
const NAME_BYTES: usize = 255;

/// A witness's name and key, written as a signed-note verifier key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WitnessKey {
    name: String,
    key: PublicKey,
}

impl WitnessKey {
    pub fn new(name: &str, key: PublicKey) -> Result<Self, &'static str> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_graphic() && !br#"+"\"#.contains(&byte));
        match is_plain && (1..=NAME_BYTES).contains(&name.len()) {
            true => Ok(Self { name: name.into(), key }),
            false => {
                Err("a witness's name is like example.com/witness: ASCII, with no space, plus, quote or backslash")
            }
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The signature line by which `signer`, which holds this key, cosigns a note at a Unix time.
    pub fn cosign(&self, signer: &SigningKey, note: &str, seconds: u64) -> String {
        let signature = signer.sign(Purpose::Checkpoint, message(note, seconds).as_bytes());
        let value = [self.id().as_slice(), &seconds.to_be_bytes(), &signature.0].concat();
        format!("\u{2014} {} {}\n", self.name, STANDARD.encode(value))
    }

    /// This witness's cosignature of a note, among `lines`. One that does not verify spoils them all.
    pub fn find<'a>(&self, note: &str, lines: &'a str) -> Option<&'a str> {
        let own = lines.lines().filter_map(|line| {
            let (name, value) = signature_line(line)?;
            let value = value.strip_prefix(&self.id()).filter(|_| name == self.name)?;
            Some(self.verifies(note, value).then_some(line))
        });
        own.reduce(|first, next| next.and(first)).flatten()
    }

    #[must_use]
    pub fn has_cosigned(&self, note: &str) -> bool {
        note.rsplit_once("\n\n").is_some_and(|(_, lines)| self.find(note, lines).is_some())
    }

    fn verifies(&self, note: &str, value: &[u8]) -> bool {
        let Some((&seconds, signature)) = value.split_first_chunk() else { return false };
        let message = message(note, u64::from_be_bytes(seconds));
        signature
            .try_into()
            .is_ok_and(|bytes| self.key.signed(Purpose::Checkpoint, message.as_bytes(), &Signature(bytes)))
    }

    fn id(&self) -> [u8; 4] {
        key_id(&self.name, COSIGNATURE_V1, &self.key)
    }
}

impl fmt::Display for WitnessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&verifier_key(&self.name, COSIGNATURE_V1, &self.key))
    }
}

impl FromStr for WitnessKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "not a witness's Ed25519 cosignature key, NAME+ID+KEY, such as `interlock witness` prints";
        parse_verifier_key(text.trim(), COSIGNATURE_V1).ok_or(expected).and_then(|(name, key)| Self::new(name, key))
    }
}

impl TryFrom<String> for WitnessKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<WitnessKey> for String {
    fn from(key: WitnessKey) -> Self {
        key.to_string()
    }
}

/// The body of an `add-checkpoint` request.
#[derive(Debug)]
pub struct Submission {
    /// The size that the witness is thought to have cosigned last.
    pub old: u64,
    pub proof: Vec<Digest>,
    pub note: Note,
}

impl Submission {
    pub fn parse(body: &str) -> Option<Self> {
        let (head, note) = body.split_once("\n\n").filter(|_| body.ends_with('\n'))?;
        let mut lines = head.split('\n');
        let digits = lines.next()?.strip_prefix("old ")?;
        let old = digits.parse().ok().filter(|old: &u64| old.to_string() == digits)?;
        let hash = |line| STANDARD.decode(line).ok()?.try_into().ok().map(Digest);
        let proof = lines.map(hash).collect::<Option<Vec<_>>>().filter(|proof| proof.len() <= PROOF_LINES)?;
        Some(Self { old, proof, note: Note::new(note.into()).ok()? })
    }
}

impl fmt::Display for Submission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "old {}", self.old)?;
        self.proof.iter().try_for_each(|hash| writeln!(f, "{}", STANDARD.encode(hash.0)))?;
        write!(f, "\n{}", self.note.text)
    }
}

fn message(note: &str, seconds: u64) -> String {
    format!("cosignature/v1\ntime {seconds}\n{}\n", note.rsplit_once("\n\n").map_or(note, |(text, _)| text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::Checkpoint;

    #[test]
    fn cosignature_has_the_specified_bytes_and_holds_for_its_own_checkpoint_alone() {
        let (signer, ledger) = (SigningKey::from_seed(&[1; 32]), SigningKey::from_seed(&[2; 32]));
        let key: WitnessKey = WitnessKey::new("w.example/1", signer.public()).unwrap().to_string().parse().unwrap();
        let note = Checkpoint { origin: "log".into(), size: 12, root: Digest([0; 32]) }.sign(&ledger);
        let line = key.cosign(&signer, &note, 258);

        let value = STANDARD.decode(line.strip_prefix("\u{2014} w.example/1 ").unwrap().trim_end()).unwrap();
        assert_eq!(value[..4], Digest::of_parts(&[b"w.example/1\n\x04", &signer.public().0]).0[..4]);
        assert_eq!(value[4..12], [0, 0, 0, 0, 0, 0, 1, 2]);
        let signed = format!("cosignature/v1\ntime 258\nlog\n12\n{}=\n", "A".repeat(43));
        assert_eq!(value[12..], signer.sign(Purpose::Checkpoint, signed.as_bytes()).0);

        let cosigned = format!("{note}\u{2014} stranger AAAAAAAA\n{line}");
        assert!(key.has_cosigned(&cosigned) && !key.has_cosigned(&note));
        assert!(!key.has_cosigned(&cosigned.replace("\n12\n", "\n13\n")));
        assert!(!key.has_cosigned(&(cosigned + &key.cosign(&ledger, &note, 258))));
    }
}
