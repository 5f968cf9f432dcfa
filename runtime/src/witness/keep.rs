//! A witness's files for one origin: what it has seen, and the evidence on which it stopped.
//!
//! The first has three pages and is overwritten in place, so it needs no free space. Two pages take checkpoints in
//! turn, so a torn write loses only the newer. The third names the last acknowledged entry, and is not flushed by
//! itself. Each page holds a line with a digest, the text that it digests, and spaces.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write as _},
    os::unix::fs::{FileExt as _, OpenOptionsExt as _},
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use interlock_core::{
    Digest,
    checkpoint::Note,
    witness::{Breach, Leaf},
};
use serde_json::{Value, json};

use crate::Error;

const PAGE: usize = 4096;
const DAMAGED: &str = "the kept checkpoint is damaged. Check the ledger with `interlock ledger verify --checkpoint` \
                       against one that you saved; then delete this file";

pub struct Keep {
    path: PathBuf,
    /// Empty until there is a checkpoint, and room for it.
    file: OnceLock<File>,
    next_page: AtomicUsize,
}

/// Fails for as long as the evidence of a breach lies in `dir`.
pub fn refuse_if_stopped(dir: &Path, origin: &str) -> Result<(), Error> {
    let path = evidence_path(&path(dir, origin));
    match fs::read(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(Error::file(&path, cause)),
        Ok(bytes) => {
            let evidence: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            let cause = evidence.get("cause").and_then(Value::as_str);
            Err(Error::other(explain(cause.unwrap_or("rollback, fork or omission"), &path)))
        }
    }
}

/// The latest checkpoint of a log, and the last acknowledged entry, that a daemon has left in `dir`.
pub fn seen(dir: &Path, origin: &str) -> Result<(Option<Note>, Option<Leaf>), Error> {
    Keep::open(dir, origin).map(|(_, note, last)| (note, last))
}

impl Keep {
    pub fn open(dir: &Path, origin: &str) -> Result<(Self, Option<Note>, Option<Leaf>), Error> {
        let path = path(dir, origin);
        let failed = |cause| Error::file(&path, cause);
        let keep = Self { path: path.clone(), file: OnceLock::new(), next_page: 0.into() };
        if !path.try_exists().map_err(failed)? {
            return Ok((keep, None, None));
        }
        let bytes = fs::read(&path).map_err(failed)?;
        let pages: Vec<_> = bytes.chunks(PAGE).map(text_of).collect();
        let notes =
            pages.iter().take(2).zip([1, 0]).filter_map(|(&text, other)| Some((Note::new(text?.into()).ok()?, other)));
        let (note, other) = notes.max_by_key(|(note, _)| note.claim.size).ok_or_else(|| Error::file(&path, DAMAGED))?;
        let last = pages.get(2).and_then(|&text| text?.trim_end().split_once(' '));
        let last = last.and_then(|(index, leaf)| Some((index.parse().ok()?, leaf.parse().ok()?)));
        let file = File::options().write(true).open(&path).map_err(failed)?;
        Ok((Self { file: file.into(), next_page: AtomicUsize::new(other), ..keep }, Some(note), last))
    }

    pub fn has_room(note: &str) -> bool {
        note.len() < PAGE / 2
    }

    pub fn save(&self, note: &str) -> io::Result<()> {
        let page = padded(&with_digest(note));
        if let Some(file) = self.file.get() {
            file.write_all_at(&page, (self.next_page.load(Relaxed) * PAGE) as u64)?;
            file.sync_data()?;
            self.next_page.fetch_xor(1, Relaxed);
            return Ok(());
        }
        let draft = self.path.with_extension("new");
        let file = write(&draft, &[page.as_slice(), &page, &padded("")].concat())?;
        fs::rename(draft, &self.path)?;
        self.sync_dir()?;
        self.file.get_or_init(|| file);
        Ok(())
    }

    /// It outlasts a crash of the daemon, and after one of the machine it may lag.
    pub fn note(&self, (index, leaf): &Leaf) {
        if let Some(file) = self.file.get() {
            drop(file.write_all_at(with_digest(&format!("{index:020} {leaf}\n")).as_bytes(), 2 * PAGE as u64));
        }
    }

    /// Keeps the evidence, and returns what to tell the operator.
    pub fn stop(&self, breach: &Breach, evidence: Value) -> String {
        let path = evidence_path(&self.path);
        let text = json!({ "cause": breach.to_string(), "breach": breach, "evidence": evidence }).to_string();
        match write(&path, text.as_bytes()).and_then(|_| self.sync_dir()) {
            Ok(()) => explain(&breach.to_string(), &path),
            Err(cause) => {
                format!("{breach}. Cannot write {} ({cause}), so here is the evidence: {text}", path.display())
            }
        }
    }

    fn sync_dir(&self) -> io::Result<()> {
        File::open(self.path.with_file_name(""))?.sync_all()
    }
}

fn path(dir: &Path, origin: &str) -> PathBuf {
    dir.join(format!("{}.witness", origin.replace('/', "-")))
}

fn evidence_path(kept: &Path) -> PathBuf {
    kept.with_extension("breach")
}

fn explain(cause: &str, evidence: &Path) -> String {
    format!(
        "the Ledger went back on its word ({cause}). The evidence is in {}. Put the right database back and move that \
         file away, or go on under a new origin with `interlock ledger restore`",
        evidence.display()
    )
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(bytes)?;
    file.sync_all().map(|()| file)
}

fn with_digest(text: &str) -> String {
    format!("{}\n{text}", Digest::of(text))
}

fn padded(text: &str) -> Vec<u8> {
    text.bytes().chain(std::iter::repeat(b' ')).take(PAGE).collect()
}

fn text_of(page: &[u8]) -> Option<&str> {
    let (digest, text) = str::from_utf8(page).ok()?.trim_end_matches(' ').split_once('\n')?;
    (digest == Digest::of(text).to_string()).then_some(text)
}
