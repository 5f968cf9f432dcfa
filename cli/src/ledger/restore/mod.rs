//! `interlock ledger restore`, which runs on the gate's host while the daemons are stopped.

pub mod decision;
pub mod follows;
mod genesis;
mod site;

use std::path::{Path, PathBuf};

use interlock_core::{
    checkpoint::{Checkpoint, LedgerKey},
    control::Control,
    roster::Role,
    succession,
};
use interlock_ledger::{Archive, Trace};
use serde_json::json;

use super::verify::read_note;
use crate::{
    Global,
    error::{Error, Exit, Result},
    init::Draft,
    terminal,
};
use decision::Decision;
use site::Site;

#[derive(clap::Args)]
pub struct Options {
    /// What `ledger backup` wrote
    file: PathBuf,
    /// The admins' decision to go on from an older backup. If there is no such file, it is drafted
    #[arg(long, value_name = "FILE")]
    decision: Option<PathBuf>,
    /// The latest checkpoint that was kept elsewhere, or a file that holds it
    #[arg(long, value_name = "C")]
    checkpoint: Option<String>,
}

/// A backup that has verified.
struct Backup {
    archive: Archive,
    kept: Checkpoint,
    control: Control,
}

pub fn run(global: &Global, Options { file, decision, checkpoint }: Options) -> Result<Exit> {
    let site = Site::lock(global.home())?;
    let archive = site.bench.open(&file, "backup.db")?;
    let (kept, summary) = archive.verify(&site.origin)?;
    let backup = Backup { archive, kept, control: summary.control };

    let mut traces = site.traces()?;
    if let Some(note) = checkpoint.as_deref().map(read_note).transpose()? {
        if note.claim.origin != site.origin {
            return Err(interlock_core::checkpoint::CheckpointError::OtherLog.into());
        }
        traces.push(Trace::Tree((note.claim.size, note.claim.root)));
    }
    // With no trace, nothing shows that the backup is whole.
    let mut is_whole = !traces.is_empty();
    for &trace in &traces {
        is_whole &= backup.archive.holds(trace)?;
    }
    let seen = traces.iter().map(|trace| trace.size()).max().unwrap_or(0);
    match decision {
        Some(path) if path.exists() => succeed(global, &site, backup, &path, seen),
        Some(path) => draft(global, &site, &backup, &path, seen),
        None if is_whole => put_back(global, &site, backup),
        None => Err(Error::file(
            &file,
            format_args!(
                "{}. Restore a newer one, or add `--decision FILE` to draft the admins' decision to go on",
                decision::shortfall(backup.kept.size, seen)
            ),
        )),
    }
}

fn put_back(global: &Global, site: &Site, Backup { archive, kept, .. }: Backup) -> Result<Exit> {
    archive.set_note(None)?;
    let replaced = site.install(archive)?;
    match global.json {
        true => terminal::print_json(&json!({ "origin": kept.origin, "size": kept.size, "replaced": replaced })),
        false => {
            terminal::print(format_args!("Restored all {} entries.{} Start the daemons.", kept.size, aside(replaced)))
        }
    }?;
    Ok(Exit::Done)
}

fn draft(global: &Global, site: &Site, backup: &Backup, path: &Path, seen: u64) -> Result<Exit> {
    let (decision, mut files) = (Decision::draft(site, backup, seen)?, Draft::default());
    files.public_file(path, &decision.text()?)?;
    files.keep()?;
    decision.show()?;
    decision.report(global)?;
    Ok(Exit::Waiting)
}

/// Until the last step the daemons cannot start, and running it again starts over.
fn succeed(global: &Global, site: &Site, backup: Backup, path: &Path, seen: u64) -> Result<Exit> {
    let decision = Decision::read(path, &site.origin)?;
    succession::check(&decision.roster, &decision.constitution, &backup.kept, &backup.control)
        .map_err(|why| Error::file(path, format_args!("it is not a decision on this backup: {why}")))?;
    let origin = decision.origin();
    if !site.witnessed(&origin)?.is_empty() {
        return Err(Error::file(
            path,
            format_args!("it has been used: {origin} has run here; restore a backup of that"),
        ));
    }
    if !decision.covers(&Decision::draft(site, &backup, seen)?) {
        return Err(Error::file(
            path,
            "the ledger, the halts or the keys have changed since it was drafted; draft another",
        ));
    }
    if decision.needed() > 0 {
        decision.report(global)?;
        return Ok(Exit::Waiting);
    }

    let Backup { archive, kept, control } = backup;
    let next = archive.succeed(&site.bench.path("next.db"), &origin, &genesis::seal(site, &decision, &control)?)?;
    let (first, _) = next.verify(&origin)?;
    let key = site.key(Role::Ledger, control.roster())?;
    // A plain copy of the database has no checkpoint, and its receipts need one.
    if control.roster().is_daemon_key(Role::Ledger, &key.public()) {
        archive.set_note(Some(&kept.sign(&key)))?;
    }
    let old = site.keep(archive, &kept)?;
    let replaced = site.install(next)?;
    site.adopt(&first)?;

    let key = LedgerKey { origin: origin.clone(), key: key.public() }.to_string();
    match global.json {
        true => terminal::print_json(&json!({ "origin": origin, "key": key, "old": old, "replaced": replaced })),
        false => terminal::print(format_args!(
            "The new log is {origin}, and its key is\n{key}\nThe old log is kept in {old}.{}\n\
             Start the daemons. Everything is halted until the admins sign `interlock resume`.",
            aside(replaced)
        )),
    }?;
    Ok(Exit::Done)
}

fn aside(replaced: Option<String>) -> String {
    replaced.map(|path| format!(" The database that was in place is now {path}.")).unwrap_or_default()
}
