//! Ed25519 keys. Every signature names its purpose, so none can be reused for another.

use std::{fmt, str::FromStr};

use ed25519_dalek::{Signer as _, VerifyingKey, pkcs8::KeypairBytes};
use pkcs8::{DecodePrivateKey as _, EncodePrivateKey as _, LineEnding};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// What a signature is for. Each tag ends in a NUL, which no signed note may contain.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Seal,
    Amendment,
    Vote,
    Halt,
    Resume,
    Resolution,
    Acceptance,
    Erasure,
    /// C2SP fixes these bytes, so they carry no tag.
    Checkpoint,
}

impl Purpose {
    fn tagged(self, message: &[u8]) -> Vec<u8> {
        let tag: &[u8] = match self {
            Self::Seal => b"interlock seal v1\0",
            Self::Amendment => b"interlock amendment v1\0",
            Self::Vote => b"interlock vote v1\0",
            Self::Halt => b"interlock halt v1\0",
            Self::Resume => b"interlock resume v1\0",
            Self::Resolution => b"interlock resolution v1\0",
            Self::Acceptance => b"interlock acceptance v1\0",
            Self::Erasure => b"interlock erasure v1\0",
            Self::Checkpoint => b"",
        };
        [tag, message].concat()
    }
}

pub struct SigningKey(ed25519_dalek::SigningKey);

impl SigningKey {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(ed25519_dalek::SigningKey::from_bytes(seed))
    }

    pub fn from_pem(pem: &str) -> Result<Self, pkcs8::Error> {
        ed25519_dalek::SigningKey::from_pkcs8_pem(pem).map(Self)
    }

    /// PKCS #8 version 1, which OpenSSL reads too.
    pub fn to_pem(&self) -> Result<Zeroizing<String>, pkcs8::Error> {
        self.bytes().to_pkcs8_pem(LineEnding::LF)
    }

    pub fn from_encrypted_pem(pem: &str, passphrase: &str) -> Result<Self, pkcs8::Error> {
        ed25519_dalek::SigningKey::from_pkcs8_encrypted_pem(pem, passphrase).map(Self)
    }

    /// PBES2, with scrypt and AES-256-CBC.
    pub fn to_encrypted_pem(&self, passphrase: &str) -> Result<Zeroizing<String>, pkcs8::Error> {
        self.bytes().to_pkcs8_encrypted_pem(passphrase, LineEnding::LF)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, purpose: Purpose, message: &[u8]) -> Signature {
        Signature(self.0.sign(&purpose.tagged(message)).to_bytes())
    }

    fn bytes(&self) -> KeypairBytes {
        KeypairBytes { secret_key: self.0.to_bytes(), public_key: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PublicKey(#[serde(with = "crate::hex")] pub [u8; 32]);

impl PublicKey {
    #[must_use]
    pub fn signed(&self, purpose: Purpose, message: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0)
            .and_then(|key| key.verify_strict(&purpose.tagged(message), &signature))
            .is_ok()
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let usable = |bytes: &[u8; 32]| VerifyingKey::from_bytes(bytes).is_ok_and(|key| !key.is_weak());
        let bytes = const_hex::decode_to_array(text.trim()).ok().filter(usable);
        bytes.map(Self).ok_or("expected the 64 hex digits that `interlock key new` printed")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&const_hex::encode(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature(#[serde(with = "crate::hex")] pub [u8; 64]);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signature_holds_for_its_own_purpose_alone() {
        let key = SigningKey::from_pem(&SigningKey::from_seed(&[7; 32]).to_pem().unwrap()).unwrap();
        let signature = key.sign(Purpose::Seal, b"text");
        assert!(key.public().signed(Purpose::Seal, b"text", &signature));
        assert!(!key.public().signed(Purpose::Amendment, b"text", &signature));
        assert!(!key.public().signed(Purpose::Checkpoint, b"text", &signature));
    }
}
