//! Whether the files at the database's path are still the ones that hold the ledger.

use std::{
    fs::File,
    io::{ErrorKind, Read as _},
    os::unix::fs::{FileExt as _, MetadataExt as _, OpenOptionsExt as _},
    path::{Path, PathBuf},
};

use interlock_core::Digest;

use crate::{
    archive::extends,
    store::{Result, Store, StoreError},
};

pub struct Files {
    database: PathBuf,
    log: PathBuf,
    /// The database and its write-ahead log, as the last commit left them.
    seen: [Stamp; 2],
    /// The size and root of the tree at a recent commit. It is never flushed, so it may lag and never leads.
    mark: File,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    identity: (u64, u64),
    bytes: u64,
    modified: (i64, i64),
}

/// The form of the file beside the database that holds a size and a root.
pub struct Mark;

impl Mark {
    pub const FILE: &str = "ledger.mark";
    pub const BYTES: usize = size_of::<u64>() + size_of::<Digest>();

    pub fn parse(bytes: &[u8]) -> Option<(u64, Digest)> {
        let (size, root) = bytes.split_first_chunk()?;
        // A crash can leave zeros, which say nothing.
        Some((u64::from_be_bytes(*size), Digest(root.try_into().unwrap_or_default()))).filter(|&(size, _)| size > 0)
    }

    pub fn encode((size, Digest(root)): (u64, Digest)) -> Vec<u8> {
        [&size.to_be_bytes()[..], &root].concat()
    }
}

impl Files {
    /// Demands that the open store holds all that the mark has seen.
    pub fn open(database: &Path, store: &Store) -> Result<Self> {
        let path = database.with_file_name(Mark::FILE);
        let mut mark = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        let mut marked = Vec::new();
        mark.read_to_end(&mut marked)?;
        if let Some(tree) = Mark::parse(&marked)
            && !extends(store, tree)?
        {
            return Err(StoreError::Older(tree.0));
        }
        let log = database.with_extension("db-wal");
        Ok(Self { seen: [stamp(database)?, stamp(&log)?], database: database.into(), log, mark })
    }

    /// Between commits nothing writes the database, and its log only grows. So this also sees a copy made over either.
    pub fn check(&self) -> Result<()> {
        if !self.database_is_intact() {
            return Err(StoreError::Replaced(name(&self.database)));
        }
        grown(&self.log, self.seen[1]).map(drop)
    }

    pub fn database_is_intact(&self) -> bool {
        stamp(&self.database).is_ok_and(|now| now == self.seen[0])
    }

    /// Takes note of a commit or a checkpoint, which counts only if it went to the files that a start would open.
    pub fn written(&mut self) -> Result<()> {
        self.seen[0] = grown(&self.database, self.seen[0])?;
        self.seen[1] = grown(&self.log, self.seen[1])?;
        Ok(())
    }

    /// The log may shrink, this once.
    pub fn log_was_emptied(&mut self) {
        self.seen[1].bytes = 0;
    }

    pub fn mark(&self, tree: (u64, Digest)) {
        // A mark that lags only misses a recent copy.
        drop(self.mark.write_all_at(&Mark::encode(tree), 0));
    }
}

/// The file's stamp, if it is the same file as before and has not shrunk.
fn grown(path: &Path, before: Stamp) -> Result<Stamp> {
    let is_same = |now: &Stamp| now.identity == before.identity && now.bytes >= before.bytes;
    Some(stamp(path)?).filter(is_same).ok_or_else(|| StoreError::Replaced(name(path)))
}

fn stamp(path: &Path) -> Result<Stamp> {
    let file = path.metadata().map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => StoreError::Replaced(name(path)),
        _ => cause.into(),
    })?;
    Ok(Stamp { identity: (file.dev(), file.ino()), bytes: file.len(), modified: (file.mtime(), file.mtime_nsec()) })
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}
