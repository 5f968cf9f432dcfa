//! `interlock ledger backup` and `interlock ledger unpack`.

use std::{
    fs::File,
    io::{self, ErrorKind, Write as _},
    os::unix::fs::{OpenOptionsExt as _, PermissionsExt as _},
    path::{Path, PathBuf},
};

use interlock_core::{ActionId, checkpoint::Note, roster::Role};
use interlock_ledger::Archive;
use interlock_proto::{BackupRequest, ledger_client::LedgerClient};
use interlock_runtime::client;
use nix::fcntl::OFlag;
use serde_json::json;
use tempfile::TempDir;

use crate::{
    Global,
    caller::Caller,
    error::{Error, Result},
    terminal,
};

const EXISTS: &str = "it already exists, and Interlock never overwrites";

#[derive(clap::Args)]
pub struct Unpack {
    /// A backup, or the old log that a restore kept
    file: PathBuf,
    /// Print this action's receipt instead
    #[arg(long, value_name = "ACTION", conflicts_with = "checkpoint")]
    receipt: Option<ActionId>,
    /// Print its signed checkpoint instead
    #[arg(long)]
    checkpoint: bool,
}

pub async fn run(global: &Global, path: &Path) -> Result<()> {
    let failed = |cause: io::Error| Error::file(path, cause);
    if path.symlink_metadata().is_ok() {
        return Err(Error::file(path, EXISTS));
    }
    let caller = Caller::person(&global.home(), global.identity.as_ref())?;
    let (ledger, dir) = (caller.remote(Role::Ledger), parent(path));
    let mut draft = tempfile::Builder::new().prefix("interlock-partial-").tempfile_in(dir).map_err(failed)?;
    let pieces = client!(LedgerClient, ledger.channel()).backup(BackupRequest {}).await;
    let (mut pieces, mut note) = (pieces.map_err(|status| ledger.explain(status))?.into_inner(), String::new());
    while let Some(piece) = pieces.message().await.map_err(|status| ledger.explain(status))? {
        draft.write_all(&piece.bytes).map_err(failed)?;
        note += &piece.checkpoint;
    }

    let archive = Archive::open(draft.path(), path)?;
    archive.set_note(Some(&note))?;
    let (kept, _) = archive.verify(&caller.config.origin)?;
    archive.close()?;
    draft.as_file().sync_all().map_err(failed)?;
    draft.persist_noclobber(path).map_err(|refused| failed(refused.error))?;
    File::open(dir).and_then(|dir| dir.sync_all()).map_err(failed)?;
    Ok(match global.json {
        true => terminal::print_json(
            &json!({ "file": path.to_string_lossy(), "origin": kept.origin, "size": kept.size, "root": kept.root }),
        ),
        false => terminal::print(format_args!("Backed up and verified {} entries of {}.", kept.size, kept.origin)),
    }?)
}

pub fn unpack(Unpack { file, receipt, checkpoint }: Unpack) -> Result<()> {
    let bench = Workbench::new(&std::env::temp_dir())?;
    let archive = bench.open(&file, "backup.db")?;
    let note =
        || archive.note()?.ok_or_else(|| Error::file(&file, "it has no checkpoint; only `ledger backup` adds one"));
    let text = match receipt {
        Some(action) => {
            let receipt = archive.receipt(action, Note::new(note()?)?)?;
            interlock_core::json(&receipt.ok_or_else(|| Error::file(&file, format_args!("it has no action {action}")))?)
                + "\n"
        }
        None if checkpoint => note()?,
        None => return archive.pages(super::print_stored),
    };
    Ok(terminal::print_data(&text).map(drop)?)
}

/// A private directory for copies of databases, since opening one can change it.
pub struct Workbench(TempDir);

impl Workbench {
    pub fn new(within: &Path) -> Result<Self> {
        let private = std::fs::Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("interlock-partial-").permissions(private).tempdir_in(within);
        dir.map(Self).map_err(|cause| Error::file(within, cause))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Takes the write-ahead log along, if there is one.
    pub fn open(&self, database: &Path, name: &str) -> Result<Archive> {
        let (mut log, path) = (database.as_os_str().to_owned(), self.path(name));
        log.push("-wal");
        copy(database, &path).map_err(|cause| Error::file(database, cause))?;
        match copy(log.as_ref(), &self.path(&format!("{name}-wal"))) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::file(log.as_ref(), cause)),
            _ => Ok(Archive::open(&path, database)?),
        }
    }
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(from)?;
    if !source.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    io::copy(&mut source, &mut File::create_new(to)?).map(drop)
}
