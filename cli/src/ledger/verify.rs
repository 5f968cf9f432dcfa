//! `interlock ledger verify`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read as _},
    path::{Path, PathBuf},
};

use indicatif::{ProgressBar, ProgressFinish};
use interlock_core::{
    Rejection,
    audit::{Audit, Summary},
    checkpoint::{LedgerKey, Note},
    control::Control,
    limits::{BATCH_BYTES, MESSAGE_BYTES, NOTE_BYTES},
    receipt::{Receipt, ReceiptError},
    roster::Role,
};
use serde_json::{Value, json};

use super::{Reader, pipeline::Pipeline};
use crate::{
    Global,
    error::{Error, Result},
    input::{self, BOM},
    terminal,
};

/// What only the whole log can show.
const NOT_IN_A_RECEIPT: [&str; 4] = [
    "that no other record of the action, and no later roster, exists",
    "that no halt was in force",
    "that the constitution and the tool were those that the decision names",
    "that the rules, the budgets and the tool asked for no more than the decision says",
];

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
    #[command(flatten)]
    witnesses: super::cosigned::Witnesses,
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
    options.witnesses.demand(global, &mut trust.checkpoints, options.file.is_none()).await?;
    let cosigned = options.witnesses.extent(&trust.checkpoints);
    let Some(path) = options.file else {
        let summary = trust.verify_live(&super::reader(global)?).await?;
        return report_log(global, &trust, cosigned, &summary);
    };
    let failed = |cause: io::Error| Error::file(&path, cause);
    let file = File::open(&path).map_err(failed)?;
    let bar = progress(file.metadata().map_err(failed)?.len());
    let mut file = BufReader::with_capacity(BATCH_BYTES, bar.wrap_read(file));
    let first = next_line(&mut file).map_err(failed)?;
    let first = first.strip_prefix(BOM.as_bytes()).unwrap_or(&first);
    let whole = first.chain(file);
    if starts_a_receipt(first) {
        bar.finish_and_clear();
        return verify_receipt(global, &trust, &input::read_from(whole, MESSAGE_BYTES).map_err(failed)?);
    }
    let summary = trust.verify_log(&path, whole);
    bar.finish_and_clear();
    report_log(global, &trust, cosigned, &summary?)
}

impl Trust {
    /// Verifies JSON Lines. `path` only labels errors.
    pub fn verify_log(&self, path: &Path, mut log: impl BufRead) -> Result<Summary> {
        let (mut pipeline, mut goes_on) = (self.pipeline(), true);
        while goes_on {
            let mut lines = Vec::with_capacity(BATCH_BYTES + NOTE_BYTES);
            while goes_on && lines.len() < BATCH_BYTES {
                goes_on = add_line(&mut log, &mut lines).map_err(|cause| Error::file(path, cause))?;
            }
            pipeline.feed(lines)?;
        }
        self.finish(pipeline)
    }

    /// Verifies the whole live ledger, and trusts its latest checkpoint from then on.
    pub async fn verify_live(&mut self, reader: &Reader) -> Result<Summary> {
        let latest = Note::new(reader.note().await?)?;
        let bar = progress(latest.claim.size);
        self.checkpoints.push(latest);
        let (mut pipeline, mut lines) = (self.pipeline(), reader.lines(0, false).await?);
        while let Some(batch) = lines.next().await? {
            pipeline.feed(batch.join("\n").into())?;
            bar.inc(batch.len() as u64);
        }
        self.finish(pipeline)
    }

    fn pipeline(&self) -> Pipeline {
        Pipeline::new(Audit::new(&self.origin, self.checkpoints.clone()))
    }

    fn finish(&self, pipeline: Pipeline) -> Result<Summary> {
        let summary = pipeline.finish()?;
        self.check_key(&summary.control).map(|()| summary)
    }

    /// A key from before a rotation will do: the roster's chain leads from it to the later ones.
    fn check_key(&self, control: &Control) -> Result<()> {
        let known = self.key.as_ref().is_none_or(|given| control.has_known(Role::Ledger, given.key));
        let doubt = "the key is not one that the log's roster gives the Ledger, or ever gave it";
        known.then_some(()).ok_or(Error::Unverified(doubt))
    }
}

/// It is drawn on stderr, and only if that is a terminal.
fn progress(length: u64) -> ProgressBar {
    ProgressBar::new(length).with_finish(ProgressFinish::AndClear)
}

fn report_log(global: &Global, trust: &Trust, cosigned: Option<u64>, summary: &Summary) -> Result<()> {
    let Summary { entries, actions, root, payloads, absent_payloads, .. } = summary;
    let covered = trust.checkpoints.iter().map(|note| note.claim.size).max();
    if global.json {
        return Ok(terminal::print_json(&json!({
            "verified": true, "origin": trust.origin, "entries": entries, "actions": actions, "root": root,
            "checkpoint_size": covered, "payloads": payloads, "absent_payloads": absent_payloads,
            "cosigned_size": cosigned,
        }))?);
    }
    let extent = match covered {
        Some(size) if size == *entries => "A signed checkpoint covers them all.".into(),
        Some(size) => format!("A signed checkpoint covers the first {size}."),
        None => "Without --checkpoint, a missing end or a changed time would not show.".into(),
    };
    let extent = cosigned.iter().fold(extent, |said, size| format!("{said} The witnesses cosigned the first {size}."));
    terminal::print(format_args!("Verified {entries} entries and {actions} actions. {extent}"))?;
    if *payloads > 0 {
        terminal::print(format_args!("{payloads} payloads match their digests, and {absent_payloads} are absent."))?;
    }
    Ok(())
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
            "checkpoint_size": proven.checkpoint.size, "state": proven.state, "not_shown": NOT_IN_A_RECEIPT,
        }))?);
    }
    let rows = super::row::Rows::for_stdout();
    let own = receipt.evidence.iter().map(|evidence| rows.render(&evidence.record.line));
    terminal::write(&own.collect::<Result<String>>()?)?;
    terminal::print(format_args!(
        "Verified the receipt of action {}, which it shows as {}.",
        receipt.action, proven.state
    ))?;
    Ok(terminal::print(format_args!("A receipt cannot show:\n- {}", NOT_IN_A_RECEIPT.join("\n- ")))?)
}

/// A receipt is one JSON object, on one line or laid out over many.
fn starts_a_receipt(first_line: &[u8]) -> bool {
    first_line.trim_ascii() == b"{"
        || serde_json::from_slice::<Value>(first_line).is_ok_and(|object| object.get("evidence").is_some())
}

/// The next line that is not blank, with its line end. It is empty if there is none.
pub fn next_line(source: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    while add_line(source, &mut line)? && line.trim_ascii().is_empty() {
        line.clear();
    }
    Ok(line)
}

/// Appends the next line with its line end, and says whether there was one.
fn add_line(source: &mut impl BufRead, lines: &mut Vec<u8>) -> io::Result<bool> {
    match source.take(MESSAGE_BYTES as u64 + 1).read_until(b'\n', lines)? {
        length @ 0..=MESSAGE_BYTES => Ok(length > 0),
        _ => Err(io::Error::other(format!("a line is longer than the limit of {MESSAGE_BYTES} bytes"))),
    }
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
