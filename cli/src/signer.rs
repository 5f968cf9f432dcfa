//! A person's consent, and the key that puts it on record.

use std::{
    io::{self, IsTerminal as _, Write as _},
    path::Path,
};

use interlock_core::key::SigningKey;
use interlock_runtime::home::{self, Home, SIGNING_KEY};
use zeroize::Zeroizing;

use crate::{
    caller::Caller,
    error::{Error, Result},
    input::BOM,
    passphrase::{self, Passphrase},
};

const ENCRYPTED: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";

#[derive(clap::Args)]
pub struct Consent {
    /// Sign without asking
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// Asks at the terminal. The command has shown what is to be signed.
    pub fn ask(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Error::Usage("there is no terminal to ask at, so nothing was signed; add --yes".into()));
        }
        agrees(question)?.then_some(()).ok_or(Error::Declined)
    }
}

/// Asks a question of yes or no at the terminal.
pub fn agrees(question: &str) -> Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].iter().any(|word| answer.trim().eq_ignore_ascii_case(word)))
}

pub fn key(home: &Home, caller: &Caller) -> Result<SigningKey> {
    read(&home.identity_dir(&caller.name).join(SIGNING_KEY))
}

/// Reads a signing key, and asks for its passphrase if it has one.
pub fn read(path: &Path) -> Result<SigningKey> {
    let text = home::read_private(path)?;
    let pem = text.trim_start_matches(BOM).trim();
    if !is_encrypted(path)? {
        return SigningKey::from_pem(pem).map_err(|cause| Error::file(path, cause));
    }
    let key = SigningKey::from_encrypted_pem(pem, &passphrase::of(path)?);
    key.map_err(|_| Error::file(path, "the passphrase is wrong, or this is not an Ed25519 key"))
}

pub fn is_encrypted(path: &Path) -> Result<bool> {
    Ok(home::read_private(path)?.contains(ENCRYPTED))
}

/// The text of a key's file.
pub fn pem(key: &SigningKey, passphrase: Option<&Passphrase>) -> Result<Zeroizing<String>> {
    let pem = passphrase.map_or_else(|| key.to_pem(), |passphrase| key.to_encrypted_pem(passphrase));
    pem.map_err(|cause| Error::Secret(format!("cannot encode the key: {cause}")))
}
