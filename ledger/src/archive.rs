//! A database that no daemon serves: a backup, or the log that a restore has left behind.

use std::path::{Path, PathBuf};

use interlock_core::{
    ActionId, Digest, Rejection,
    audit::{Audit, Summary},
    checkpoint::{Checkpoint, Note},
    control::Control,
    entry::Entry,
    merkle::{Frontier, leaf_hash},
    receipt::Receipt,
    seal::Sealed,
};
use interlock_runtime::{Error, fresh};

use crate::{
    book::Book,
    erasing::Recorded,
    proofs,
    store::{Result, Store},
};

pub struct Archive {
    store: Store,
    path: PathBuf,
    /// What errors call it.
    name: PathBuf,
}

/// What is known from elsewhere of a log.
#[derive(Clone, Copy)]
pub enum Trace {
    /// A size and root that it had.
    Tree((u64, Digest)),
    /// An entry's index and leaf hash.
    Leaf((u64, Digest)),
}

impl Trace {
    /// The log had at least so many entries.
    pub fn size(self) -> u64 {
        match self {
            Self::Tree((size, _)) => size,
            Self::Leaf((index, _)) => index.saturating_add(1),
        }
    }
}

impl Archive {
    /// It may write to the file, so `path` is a copy of `name`.
    pub fn open(path: &Path, name: &Path) -> Result<Self, Error> {
        let store =
            Store::open(path).map_err(|cause| Error::file(name, format_args!("not a sound backup: {cause}")))?;
        Ok(Self { store, path: path.into(), name: name.into() })
    }

    /// The size and root of the log, which must start as `origin` does. Nothing else is verified.
    pub fn head(&self, origin: &str) -> Result<(u64, Digest), Error> {
        self.with(|store| {
            Control::follow(None, origin, &proofs::sealed_alone(store, 1)?)?;
            store.size().and_then(|size| Ok((size, root_at(store, size)?)))
        })
    }

    pub fn holds(&self, trace: Trace) -> Result<bool, Error> {
        self.with(|store| match trace {
            Trace::Tree(tree) => extends(store, tree),
            Trace::Leaf((index, leaf)) => Ok(index < store.size()? && leaf_hash(store.line(index)?.as_bytes()) == leaf),
        })
    }

    /// Shows `visit` the lines, a page at a time, for as long as it asks for more.
    pub fn pages<E: From<Error>>(&self, mut visit: impl FnMut(&[String]) -> Result<bool, E>) -> Result<(), E> {
        let (mut next, size) = (0, self.with(Store::size)?);
        while next < size {
            let lines = self.with(|store| store.page(next..size))?;
            next = if visit(&lines)? { next + lines.len() as u64 } else { size };
        }
        Ok(())
    }

    /// Verifies the file's structure, the log and the payloads, and that a Ledger would start in the state they lead to.
    pub fn verify(&self, origin: &str) -> Result<(Checkpoint, Summary), Error> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::file(&self.name, format_args!("not a sound backup of {origin}: {cause}"))
        };
        self.store.check_integrity().map_err(|cause| failed(&cause))?;
        let note = self.note()?.map(Note::new).transpose().map_err(|cause| failed(&cause))?;
        let mut audit = Audit::new(origin, note.into_iter().collect());
        let mut erasures = Recorded::default();
        self.pages(|lines| {
            for line in lines {
                audit.push(line.as_bytes()).map_err(|cause| failed(&cause))?;
                self.check_payloads(line, &mut erasures).map_err(|cause| failed(&cause))?;
            }
            Ok::<_, Error>(true)
        })?;
        let summary = audit.finish().map_err(|cause| failed(&cause))?;
        let book = self.with(|_| Book::recover(Store::open(&self.path)?, origin))?;
        if book.frontier().root() != summary.root || book.control().position() != summary.control.position() {
            return Err(failed(&"its tables do not follow from its log"));
        }
        Ok((Checkpoint { origin: origin.into(), size: summary.entries, root: summary.root }, summary))
    }

    pub fn note(&self) -> Result<Option<String>, Error> {
        self.with(Store::note)
    }

    pub fn set_note(&self, note: Option<&str>) -> Result<(), Error> {
        self.with(|store| store.set_note(note))
    }

    /// Unverified, and under the checkpoint `note`.
    pub fn receipt(&self, action: ActionId, note: Note) -> Result<Option<Receipt>, Error> {
        self.with(|store| {
            let control = proofs::control(store, &note.claim.origin)?;
            let prove = |entries| proofs::receipt(store, &control, action, entries, note.claim.size, note.text);
            store.action(action)?.map(|stored| stored.entries).map(prove).transpose()
        })
    }

    /// The actions that had not ended.
    pub fn unsettled(&self) -> Result<Vec<ActionId>, Error> {
        self.with(Store::in_doubt)
    }

    /// Makes the ledger that follows this one, with its keys and budgets.
    pub fn succeed(&self, database: &Path, origin: &str, genesis: &[Sealed]) -> Result<Self, Error> {
        crate::create(database, origin, genesis)?;
        let next = || Self::open(database, database);
        next()?.with(|store| store.inherit(&self.path, fresh::now()))?;
        next()
    }

    /// Leaves all of the database in the one file, and returns its path.
    pub fn close(self) -> Result<PathBuf, Error> {
        self.with(Store::checkpoint).map(|()| self.path)
    }

    fn check_payloads(&self, line: &str, erasures: &mut Recorded) -> Result<()> {
        let entry = Entry::parse(line.as_bytes())?;
        let Some((action, record)) = entry.record()?.and_then(|record| Some((record.action()?, record))) else {
            return Ok(());
        };
        for (name, payload) in self.store.true_payloads(entry.index, &record)? {
            if payload.is_none() && !erasures.cover(&self.store, action)? {
                let flaw = format_args!("entry {} lacks its {name}, with no erasure", entry.index);
                return Err(Rejection::malformed(flaw).into());
            }
        }
        Ok(())
    }

    fn with<T>(&self, read: impl FnOnce(&Store) -> Result<T>) -> Result<T, Error> {
        read(&self.store).map_err(|cause| Error::file(&self.name, cause))
    }
}

pub(crate) fn root_at(store: &Store, size: u64) -> Result<Digest> {
    Ok(Frontier::load(0..size, |leaves| proofs::complete_subtree(store, leaves))?.root())
}

pub(crate) fn extends(store: &Store, (size, root): (u64, Digest)) -> Result<bool> {
    Ok(size <= store.size()? && (size == 0 || root_at(store, size)? == root))
}
