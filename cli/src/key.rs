//! `interlock key`.

use std::{
    io::{self, IsTerminal as _},
    path::{Path, PathBuf},
};

use interlock_runtime::{fresh, home::SIGNING_KEY};
use serde_json::json;

use crate::{
    Global,
    certs::{self, slot::Slot},
    error::{Error, Exit, Result},
    init::Draft,
    passphrase::{self, Protection},
    signer,
    terminal::{self, visible},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a signing key and a certificate request, on the machine that will keep them
    New {
        /// Where to put signing.key, tls.key and tls.csr
        dir: PathBuf,
        #[command(flatten)]
        protection: Protection,
    },
    /// Set or change the passphrase of a signing key
    Encrypt {
        /// The directory that holds signing.key [default: that of --as, or of the first admin]
        dir: Option<PathBuf>,
        /// Take the new passphrase from this file's first line, and do not ask
        #[arg(long, value_name = "FILE")]
        new_passphrase_file: Option<PathBuf>,
    },
}

pub fn run(global: &Global, command: Command) -> Result<Exit> {
    match command {
        Command::New { dir, protection } => new(global, &dir, &protection),
        Command::Encrypt { dir: Some(dir), new_passphrase_file } => encrypt(global, &dir, new_passphrase_file),
        Command::Encrypt { dir: None, new_passphrase_file } => {
            let (home, admin) = (global.home(), global.home().config()?.admin);
            encrypt(global, &home.identity_dir(global.identity.as_ref().unwrap_or(&admin)), new_passphrase_file)
        }
    }?;
    Ok(Exit::Done)
}

fn new(global: &Global, dir: &Path, protection: &Protection) -> Result<()> {
    let (key, path, mut draft) = (fresh::signing_key(), dir.join(SIGNING_KEY), Draft::default());
    let passphrase = protection.choose(path.display())?;
    let request = certs::request_into(&mut draft, dir)?.display().to_string();
    draft.private_file(&path, &signer::pem(&key, passphrase.as_ref())?)?;
    draft.keep()?;
    if global.json {
        let made = json!({ "key": key.public(), "request": request, "encrypted": passphrase.is_some() });
        return Ok(terminal::print_json(&made)?);
    }
    terminal::note(format_args!("Send {} and this public key to an admin. The keys stay here.", visible(&request)));
    Ok(terminal::print(key.public())?)
}

pub fn encrypt(global: &Global, dir: &Path, new_passphrase_file: Option<PathBuf>) -> Result<()> {
    let (slot, path) = (Slot::open(dir)?, dir.join(SIGNING_KEY));
    if path.is_symlink() {
        return Err(Error::file(&path, "it is a link; name the directory that holds the key itself"));
    }
    if slot.holder().is_ok_and(|held| held.identity.name().is_none()) {
        return Err(Error::file(&path, "it is a daemon's key, and a daemon cannot ask for a passphrase"));
    }
    if new_passphrase_file.is_none() && !io::stdin().is_terminal() {
        return Err(Error::Usage("there is no terminal to ask at; add --new-passphrase-file".into()));
    }
    let key = signer::read(&path)?;
    let chosen =
        new_passphrase_file.map_or_else(|| passphrase::ask_new(path.display()), |file| passphrase::read(&file))?;
    slot.replace(SIGNING_KEY, &signer::pem(&key, Some(&chosen))?, 0o600).map_err(|cause| Error::file(&path, cause))?;
    Ok(match global.json {
        true => terminal::print_json(&json!({ "key": key.public(), "encrypted": true })),
        false => terminal::print(format_args!("Set the passphrase of {}.", visible(&path.display().to_string()))),
    }?)
}
