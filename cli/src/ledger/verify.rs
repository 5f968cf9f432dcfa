//! `interlock ledger verify`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read as _},
    path::{Path, PathBuf},
};

use interlock_core::{
    Rejection,
    audit::{Audit, Summary},
    checkpoint::{LedgerKey, Note},
    control::Control,
    limits::{MESSAGE_BYTES, NOTE_BYTES},
    receipt::{Receipt, ReceiptError},
    roster::Role,
};
use serde_json::{Value, json};

use super::Reader;
use crate::{
    Global,
    error::{Error, Result},
    input::{self, BOM},
    terminal,
};

#[derive(clap::Args)]
pub struct Options {
    /// An export or a receipt [default: the live ledger]
    file: Option<PathBuf>,
    /// What `ledger key` printed, or a file that holds it. With it, FILE needs no deployment
    #[arg(long, value_name = "K")]
    key: Option<String>,
    /// What `ledger checkpoint` printed, or a file that holds it. The log must extend it
    #[arg(long, value_name = "C")]
    checkpoint: Option<String>,
}

/// What the verifier trusts beforehand.
pub struct Trust {
    pub origin: String,
    pub key: Option<LedgerKey>,
    pub checkpoints: Vec<Note>,
}

pub async fn run(global: &Global, options: Options) -> Result<()> {
    let checkpoints = options.checkpoint.as_deref().map(read_note).into_iter().collect::<Result<_>>()?;
    let key = options.key.as_deref().map(read_key).transpose()?;
    let origin = match &key {
        Some(key) => key.origin.clone(),
        None => global.home().config()?.origin,
    };
    let mut trust = Trust { origin, key, checkpoints };
    let Some(path) = options.file else {
        let summary = trust.verify_live(&super::reader(global)?).await?;
        return report_log(global, &trust, &summary);
    };
    let failed = |cause: io::Error| Error::file(&path, cause);
    let mut file = BufReader::new(File::open(&path).map_err(failed)?);
    let first = next_line(&mut file).map_err(failed)?.unwrap_or_default();
    let first = first.strip_prefix(BOM.as_bytes()).unwrap_or(&first);
    let whole = first.chain(b"\n".as_slice()).chain(file);
    match starts_a_receipt(first) {
        true => verify_receipt(global, &trust, &input::read_from(whole, MESSAGE_BYTES).map_err(failed)?),
        false => report_log(global, &trust, &trust.verify_log(&path, whole)?),
    }
}

impl Trust {
    /// Verifies JSON Lines. `path` only labels errors.
    pub fn verify_log(&self, path: &Path, mut log: impl BufRead) -> Result<Summary> {
        let mut audit = Audit::new(&self.origin, self.checkpoints.clone());
        while let Some(line) = next_line(&mut log).map_err(|cause| Error::file(path, cause))? {
            audit.push(&line)?;
        }
        self.finish(audit)
    }

    /// Verifies the whole live ledger, and trusts its latest checkpoint from then on.
    pub async fn verify_live(&mut self, reader: &Reader) -> Result<Summary> {
        self.checkpoints.push(Note::new(reader.note().await?)?);
        let (mut audit, mut lines) =
            (Audit::new(&self.origin, self.checkpoints.clone()), reader.lines(0, false).await?);
        while let Some(batch) = lines.next().await? {
            batch.iter().try_for_each(|line| audit.push(line.as_bytes()))?;
        }
        self.finish(audit)
    }

    fn finish(&self, audit: Audit) -> Result<Summary> {
        let summary = audit.finish()?;
        self.check_key(&summary.control).map(|()| summary)
    }

    /// A key from before a rotation will do: the roster's chain leads from it to the later ones.
    fn check_key(&self, control: &Control) -> Result<()> {
        let known = self.key.as_ref().is_none_or(|given| control.has_known(Role::Ledger, given.key));
        let doubt = "the key is not one that the log's roster gives the Ledger, or ever gave it";
        known.then_some(()).ok_or(Error::Unverified(doubt))
    }
}

fn report_log(global: &Global, trust: &Trust, Summary { entries, actions, root, .. }: &Summary) -> Result<()> {
    let covered = trust.checkpoints.iter().map(|note| note.claim.size).max();
    if global.json {
        return Ok(terminal::print_json(&json!({
            "verified": true, "origin": trust.origin, "entries": entries, "actions": actions, "root": root,
            "checkpoint_size": covered,
        }))?);
    }
    let extent = match covered {
        Some(size) if size == *entries => "A signed checkpoint covers them all.".into(),
        Some(size) => format!("A signed checkpoint covers the first {size}."),
        None => "Without --checkpoint, a missing end or a changed time would not show.".into(),
    };
    Ok(terminal::print(format_args!("Verified {entries} entries and {actions} actions. {extent}"))?)
}

fn verify_receipt(global: &Global, trust: &Trust, text: &str) -> Result<()> {
    let parsed = serde_json::from_str(text).map_err(|cause| ReceiptError::from(Rejection::malformed(cause)));
    let receipt: Receipt = parsed?;
    let proven = receipt.verify(&trust.origin)?;
    trust.check_key(&proven.control)?;
    if trust.checkpoints.iter().any(|note| note.claim != proven.checkpoint) {
        return Err(Error::Unverified("the receipt rests on another checkpoint, its own; leave out --checkpoint"));
    }
    if global.json {
        let records: Vec<_> = proven.records.iter().map(|(_, _, record)| record).collect();
        return Ok(terminal::print_json(&json!({
            "verified": true, "origin": trust.origin, "action": receipt.action, "records": records,
            "checkpoint_size": proven.checkpoint.size,
        }))?);
    }
    let rows = super::row::Rows::for_stdout();
    let own = receipt.evidence.iter().map(|evidence| rows.render(&evidence.record.line));
    terminal::write(&own.collect::<Result<String>>()?)?;
    Ok(terminal::print(format_args!("Verified the receipt of action {}.", receipt.action))?)
}

/// A receipt is one JSON object, on one line or laid out over many.
fn starts_a_receipt(first_line: &[u8]) -> bool {
    first_line.trim_ascii() == b"{"
        || serde_json::from_slice::<Value>(first_line).is_ok_and(|object| object.get("evidence").is_some())
}

/// The next line that is not empty, without its line end.
pub fn next_line(source: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    while line.is_empty() {
        match source.take(MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)? {
            0 => return Ok(None),
            1..=MESSAGE_BYTES => (),
            _ => return Err(io::Error::other(format!("a line is longer than the limit of {MESSAGE_BYTES} bytes"))),
        }
        line.pop_if(|byte| *byte == b'\n');
        line.pop_if(|byte| *byte == b'\r');
    }
    Ok(Some(line))
}

pub fn read_key(given: &str) -> Result<LedgerKey> {
    let text = if Path::new(given).exists() { &input::read(given.as_ref(), NOTE_BYTES)? } else { given };
    Ok(text.trim_start_matches(BOM).trim().parse()?)
}

/// A note has several lines, and a file's name has one. A shell's `$(...)` drops the final line end.
pub fn read_note(given: &str) -> Result<Note> {
    let text = if given.contains('\n') { given } else { &input::read(given.as_ref(), NOTE_BYTES)? };
    Ok(Note::new(text.trim_start_matches(BOM).trim().replace("\r\n", "\n") + "\n")?)
}
