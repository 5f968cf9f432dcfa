//! The daemons' files, as a restore reads and replaces them. It deletes none.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt as _, fchown},
    path::{Path, PathBuf},
};

use interlock_core::{
    checkpoint::Checkpoint,
    halt::Halt,
    key::SigningKey,
    limits::{LATCH_BYTES, PEM_BYTES},
    roster::{Role, Roster},
};
use interlock_executor::latch;
use interlock_ledger::{Archive, Mark, Trace};
use interlock_runtime::{
    fresh,
    home::{self, Home, SIGNING_KEY},
    witness,
};
use tempfile::NamedTempFile;

use crate::{
    certs::slot::Slot,
    error::{Error, Result},
    init::owners,
    ledger::backup::Workbench,
};

pub struct Site {
    pub origin: String,
    pub bench: Workbench,
    home: Home,
    /// The Ledger's directory, locked as the Ledger locks it.
    dir: File,
}

impl Site {
    pub fn lock(home: Home) -> Result<Self> {
        let (origin, path) = (home.config()?.origin, home.daemon_dir(Role::Ledger));
        if home.single_dir().is_none() {
            owners::need_root()?;
        }
        let dir = File::open(&path).map_err(|cause| Error::file(&path, cause))?;
        dir.try_lock().map_err(|_| Error::file(&path, "the Ledger is running; stop all the daemons first"))?;
        Ok(Self { origin, bench: Workbench::new(&home.state_dir)?, home, dir })
    }

    /// All that this host knows of the log.
    pub fn traces(&self) -> Result<Vec<Trace>> {
        let mut traces = self.witnessed(&self.origin)?;
        let mark = self.slot(Role::Ledger)?.bytes(Mark::FILE, Mark::BYTES)?;
        traces.extend(mark.and_then(|bytes| Mark::parse(&bytes)).map(Trace::Tree));
        // It may be missing or broken, which is why one restores.
        let present = self.bench.open(&self.home.database(), "present.db");
        traces.extend(present.ok().and_then(|present| present.head(&self.origin).ok()).map(Trace::Tree));
        Ok(traces)
    }

    /// What the Governor and the Executor have seen of a log.
    pub fn witnessed(&self, origin: &str) -> Result<Vec<Trace>> {
        let mut traces = Vec::new();
        for role in [Role::Governor, Role::Executor] {
            let (note, last) = witness::seen(&self.home.daemon_dir(role), origin)?;
            traces.extend(note.map(|note| Trace::Tree((note.claim.size, note.claim.root))));
            traces.extend(last.map(Trace::Leaf));
        }
        Ok(traces)
    }

    /// People's halts that the Executor holds, which may be later than any backup.
    pub fn latched(&self) -> Result<Vec<Halt>> {
        let Some(bytes) = self.slot(Role::Executor)?.bytes(latch::NAME, LATCH_BYTES)? else {
            return Ok(Vec::new());
        };
        let path = self.home.daemon_dir(Role::Executor).join(latch::NAME);
        latch::parse(&bytes).ok_or_else(|| Error::file(&path, "it is torn; move it away, and halt again what it held"))
    }

    /// The key with which the daemon would start under `roster`, or else the one that it has.
    pub fn key(&self, role: Role, roster: &Roster) -> Result<SigningKey> {
        let dir = self.home.daemon_dir(role);
        let mut waiting = roster.daemons.get(&role).into_iter().flatten().map(|&key| home::next_signing_key(key));
        let name = waiting.find(|name| dir.join(name).exists()).unwrap_or(SIGNING_KEY.into());
        let pem = zeroize::Zeroizing::new(self.slot(role)?.read(&name, PEM_BYTES)?);
        SigningKey::from_pem(&pem).map_err(|cause| Error::file(&dir.join(name), cause))
    }

    /// Puts the old log beside the ledger, and returns its path.
    pub fn keep(&self, archive: Archive, kept: &Checkpoint) -> Result<String> {
        let path =
            self.home.database().with_file_name(format!("{}-{:.16}.db", kept.origin.replace('/', "-"), kept.root));
        let put = |source| self.stage(source).and_then(|staged| self.settle(staged, &path));
        put(archive.close()?).map_err(|cause| Error::file(&path, cause))?;
        Ok(path.display().to_string())
    }

    /// Makes it the ledger. Returns where the earlier database has gone, if there was one.
    pub fn install(&self, archive: Archive) -> Result<Option<String>> {
        let (database, source) = (self.home.database(), archive.close()?);
        let aside = database.with_file_name(format!("replaced-{}.db", fresh::id()));
        let put = || {
            let staged = self.stage(source)?;
            // The database goes first: without its write-ahead log it would be an older ledger.
            for end in ["db", "db-wal", "db-shm"] {
                match fs::rename(database.with_extension(end), aside.with_extension(end)) {
                    Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
                    _ => self.dir.sync_all()?,
                }
            }
            self.settle(staged, &database)
        };
        put().map_err(|cause| Error::file(&database, cause))?;
        Ok(aside.exists().then(|| aside.display().to_string()))
    }

    /// Points the mark, and last the configuration, at a new log.
    pub fn adopt(&self, first: &Checkpoint) -> Result<()> {
        let marked = self.slot(Role::Ledger)?.replace(Mark::FILE, Mark::encode((first.size, first.root)), 0o600);
        marked.map_err(|cause| Error::file(&self.home.daemon_dir(Role::Ledger), cause))?;
        let path = self.home.config_file().canonicalize()?;
        let (text, name) =
            (home::read(&path)?.replace(&self.origin, &first.origin), path.file_name().unwrap_or_default());
        let dir = Slot::open(crate::ledger::backup::parent(&path))?;
        dir.replace(&name.to_string_lossy(), &text, 0o644).map_err(|cause| Error::file(&path, cause))
    }

    fn slot(&self, role: Role) -> Result<Slot> {
        Slot::open(&self.home.daemon_dir(role))
    }

    /// A flushed copy in the Ledger's directory, which belongs to that directory's owner.
    fn stage(&self, source: PathBuf) -> io::Result<NamedTempFile> {
        let dir = self.home.daemon_dir(Role::Ledger);
        let (mut staged, owner) =
            (tempfile::Builder::new().prefix("interlock-partial-").tempfile_in(dir)?, self.dir.metadata()?);
        io::copy(&mut File::open(source)?, staged.as_file_mut())?;
        if nix::unistd::geteuid().is_root() {
            fchown(staged.as_file(), Some(owner.uid()), Some(owner.gid()))?;
        }
        staged.as_file().sync_all().map(|()| staged)
    }

    fn settle(&self, staged: NamedTempFile, path: &Path) -> io::Result<()> {
        staged.persist(path)?;
        self.dir.sync_all()
    }
}
