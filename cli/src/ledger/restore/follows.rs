//! `interlock ledger follows`, by which whoever trusts an old log's key comes to trust the new one's.

use std::{
    fs::File,
    io::{BufRead as _, BufReader},
    path::{Path, PathBuf},
};

use interlock_core::{
    checkpoint::Checkpoint,
    control::origin_of,
    entry::Entry,
    record::{Record, Subject},
    roster::Roster,
    succession::{self, Predecessor},
};
use serde_json::json;

use crate::{
    Global,
    error::{Error, Result},
    input::BOM,
    ledger::verify::{Trust, read_key},
    terminal,
};

#[derive(clap::Args)]
pub struct Options {
    /// An export of the old log, as `ledger unpack` prints it
    old: PathBuf,
    /// An export of the new log
    new: PathBuf,
    /// The old log's key, or a file that holds it
    #[arg(long, value_name = "K")]
    key: String,
}

pub fn run(global: &Global, Options { old, new, key }: Options) -> Result<()> {
    let key = read_key(&key)?;
    let origin = key.origin.clone();
    let before =
        Trust { origin: origin.clone(), key: Some(key), checkpoints: Vec::new() }.verify_log(&old, open(&old)?)?;
    let kept = Checkpoint { origin, size: before.entries, root: before.root };

    let (document, constitution) = (first(&new, Subject::Roster)?, first(&new, Subject::Constitution)?);
    let (roster, origin) = (Roster::parse(&document).map_err(|cause| Error::file(&new, cause))?, origin_of(&document));
    succession::check(&roster, &constitution, &kept, &before.control).map_err(Error::Unverified)?;
    let after = Trust { origin, key: None, checkpoints: Vec::new() }.verify_log(&new, open(&new)?)?.control;

    let halts = after.halts();
    let is_halted =
        |old: &Predecessor| halts.is_lifted(old.halt) || halts.active().any(|(halt, _)| halt.id == old.halt);
    let old =
        roster.predecessor.filter(is_halted).ok_or(Error::Unverified("the new log lacks the halt that it names"))?;
    let (key, seen) = (after.ledger_keys().next().map(|key| key.to_string()), old.seen);
    if global.json {
        let found = json!({ "verified": true, "origin": after.origin(), "key": key, "size": kept.size, "seen": seen });
        return Ok(terminal::print_json(&found)?);
    }
    terminal::note(format_args!(
        "Verified that the admins of {} started {}, knowing that {}. Its key is:",
        kept.origin,
        after.origin(),
        super::decision::shortfall(kept.size, seen)
    ));
    Ok(terminal::print(key.unwrap_or_default())?)
}

fn open(path: &Path) -> Result<BufReader<File>> {
    let failed = |cause| Error::file(path, cause);
    let mut file = BufReader::new(File::open(path).map_err(failed)?);
    if file.fill_buf().map_err(failed)?.starts_with(BOM.as_bytes()) {
        file.consume(BOM.len());
    }
    Ok(file)
}

/// Version 1 of a document, unverified. Each is among a log's first four entries.
fn first(path: &Path, subject: Subject) -> Result<String> {
    let mut file = open(path)?;
    for _ in 0..4 {
        let line = crate::ledger::verify::next_line(&mut file).map_err(|cause| Error::file(path, cause))?;
        let record = Entry::parse(&line).and_then(|entry| entry.record()).map_err(|cause| Error::file(path, cause))?;
        if let Some(Record::Amendment(amendment)) = record
            && amendment.subject == subject
        {
            return Ok(amendment.document);
        }
    }
    Err(Error::file(path, format_args!("it does not start with a {subject}")))
}
