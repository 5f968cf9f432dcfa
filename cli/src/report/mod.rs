//! `interlock report`: a framework's controls beside the evidence that the ledger holds for them.

mod configured;
mod content;
mod framework;
mod measure;
mod page;
mod tally;

use std::{fs, io, path::PathBuf};

use askama::Template as _;
use clap::builder::PossibleValuesParser;
use interlock_core::{
    Millis,
    audit::{Audit, AuditError},
    checkpoint::Note,
};
use jiff::{civil::Time, fmt::temporal::Pieces, tz::Offset};

use self::{
    content::Report,
    framework::{FILES, Status},
    page::Page,
    tally::Tally,
};
use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    ledger::{Head, Reader},
    terminal::{self, visible},
};

const ALL: &str = "all";

#[derive(clap::Args)]
pub struct Options {
    /// One framework, or several with commas between
    #[arg(long, required = true, value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(FILES.iter().map(|(name, _)| *name).chain([ALL])))]
    framework: Vec<String>,
    /// Count from this day or time on; UTC unless it has an offset [default: the ledger's start]
    #[arg(long, value_name = "TIME", value_parser = |text: &str| instant(text, Time::MIN))]
    since: Option<Millis>,
    /// Count through this day or time, and report what was in force then [default: now]
    #[arg(long, value_name = "TIME", value_parser = |text: &str| instant(text, Time::MAX))]
    until: Option<Millis>,
    /// The HTML file to write
    #[arg(long, value_name = "FILE", default_value = "interlock-report.html")]
    out: PathBuf,
}

pub async fn run(global: &Global, options: Options) -> Result<Exit> {
    let period = options.since.unwrap_or(0)..=options.until.unwrap_or(Millis::MAX);
    if period.is_empty() {
        return Err(Error::Usage("--until is before --since; swap them".into()));
    }
    let reader = Reader::new(&Caller::person(&global.home(), global.identity.as_ref())?);
    let (head, mut tally) = (reader.head().await?, Tally::new(period));
    read_verified(&reader, &head, &mut tally).await?;
    let report = Report::new(&options, head, tally)?;
    let page = Page { report: &report }.render().map_err(io::Error::other)?;
    fs::write(&options.out, page).map_err(|cause| Error::file(&options.out, cause))?;
    if global.json {
        terminal::print_json(&report)?;
        return Ok(Exit::Done);
    }
    let (path, size) = (options.out.to_string_lossy(), report.checkpoint.size);
    terminal::print(format_args!("Wrote {}, a self-assessment from {size} verified entries.", visible(&path)))?;
    for framework in &report.frameworks {
        let (title, gaps, outside) = (&framework.title, framework.gaps(), framework.with(Status::Outside).len());
        terminal::print(format_args!("{title}\n  No evidence: {gaps}\n  Outside a gate: {outside} more controls"))?;
    }
    Ok(Exit::Done)
}

impl Options {
    fn files(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let asked = |name| self.framework.iter().any(|given| given.eq_ignore_ascii_case(name));
        FILES.iter().copied().filter(move |(name, _)| asked(*name) || asked(ALL))
    }
}

/// Verifies and counts exactly the entries that the checkpoint covers.
async fn read_verified(reader: &Reader, head: &Head, tally: &mut Tally) -> Result<()> {
    let mut audit = Audit::new(&reader.origin, vec![Note::new(head.note.clone())?]);
    let (mut lines, mut covered) = (reader.lines(0, false).await?, 0..head.checkpoint.size);
    while let Some(batch) = lines.next().await? {
        for (line, index) in batch.iter().zip(&mut covered) {
            audit.push(line.as_bytes())?;
            tally.push(line.as_bytes()).map_err(|cause| AuditError::BadEntry { index, cause })?;
        }
    }
    Ok(audit.finish().map(drop)?)
}

fn instant(text: &str, default_time: Time) -> Result<Millis, &'static str> {
    let read = || {
        let pieces = Pieces::parse(text).ok().filter(|pieces| pieces.time_zone_annotation().is_none())?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(default_time));
        pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(local).ok()?.as_millisecond().try_into().ok()
    };
    read().ok_or("write 2030-01-31 or 2030-01-31T09:00:00+01:00")
}
