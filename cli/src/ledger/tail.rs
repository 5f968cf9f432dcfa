//! `interlock ledger tail`.

use std::{future::pending, io, os::fd::AsFd as _, path::PathBuf, time::Duration};

use futures_util::future::OptionFuture;
use interlock_core::{entry::Entry, json, roster::Role};
use interlock_proto::{FoundEntry, Place, SearchRequest};
use interlock_runtime::Shutdown;
use jiff::Timestamp;
use serde::Serialize;
use tokio::{io::Interest, net::unix::pipe};
use tonic::Code;

use super::{Reader, cursor::Cursor, filter::Filter, print_stored, row::Rows};
use crate::{
    Global,
    error::{Error, Result},
    terminal::{self, visible},
};

const RETRY: Duration = Duration::from_millis(200);
const LAST_LINES: u64 = 20;

#[derive(clap::Args)]
pub struct Options {
    /// Keep printing new entries, also across restarts of the Ledger
    #[arg(short, long)]
    follow: bool,
    /// Start with the last N lines [default: 20, or all with --since or --cursor]
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<u64>,
    /// Start at this entry instead, or after the line that has this `cursor`
    #[arg(long, value_name = "INDEX|CURSOR", conflicts_with = "lines")]
    from: Option<Cursor>,
    /// Resume from this file if it exists, and keep the place in it
    #[arg(long, value_name = "FILE")]
    cursor: Option<PathBuf>,
    /// Print JSON events that say whose action each record is. So does --json with a filter or a cursor
    #[arg(long)]
    events: bool,
    #[command(flatten)]
    filter: Filter,
}

pub async fn run(global: &Global, options: Options) -> Result<()> {
    let Options { follow, lines, from, cursor: file, events, filter } = options;
    let (mut filter, reader) = (filter.request()?, super::reader(global)?);
    let from = file.as_deref().map(Cursor::load).transpose()?.flatten().or(from);
    // A relative `--since` has moved on since the place was saved, and would leave a gap.
    if from.as_ref().is_some_and(|from| !from.origin.is_empty()) {
        filter.since = 0;
    }
    let is_plain =
        filter == SearchRequest::default() && file.is_none() && from.as_ref().is_none_or(|it| it.origin.is_empty());
    let last = lines.or((filter.since == 0 && file.is_none()).then_some(LAST_LINES)).filter(|_| from.is_none());
    let mut next = from.unwrap_or_default();
    let form = match (global.json, events) {
        (false, false) => Form::Rows(Rows::for_stdout()),
        (true, false) if is_plain => Form::Stored,
        _ => Form::Events,
    };
    if let (Form::Stored, Some(last)) = (&form, last) {
        next.place.at = reader.size().await?.saturating_sub(last);
    }
    // A signal then ends the tail between two pages, and never between a page and its cursor.
    let shutdown = file.is_some().then(Shutdown::on_signal).transpose()?;
    let mut tail =
        Tail { reader, form, request: SearchRequest { last, follow, ..filter }, next, file, connected: true };
    tokio::select! {
        ended = tail.run() => ended,
        () = stdout_closed() => Ok(()),
        Some(()) = OptionFuture::from(shutdown.map(|shutdown| shutdown.wait())) => Ok(()),
    }
}

enum Form {
    Rows(Rows),
    /// The lines as the log stores them, seals included.
    Stored,
    Events,
}

struct Tail {
    reader: Reader,
    form: Form,
    request: SearchRequest,
    next: Cursor,
    file: Option<PathBuf>,
    connected: bool,
}

/// What an event adds to its stored line.
#[derive(Serialize)]
struct Additions<'a> {
    timestamp: String,
    tenant: Option<&'a str>,
    agent: Option<&'a str>,
    tool: Option<&'a str>,
    origin: &'a str,
    cursor: String,
}

impl Tail {
    async fn run(&mut self) -> Result<()> {
        loop {
            let is_read = if matches!(self.form, Form::Stored) { self.stored().await } else { self.search().await };
            let cause = match is_read {
                Ok(true) if self.request.follow => "the Ledger ended the stream".into(),
                Err(Error::Rpc(status)) if self.request.follow && status.code() == Code::Unavailable => {
                    status.message().to_owned()
                }
                ended => return ended.map(drop),
            };
            if std::mem::take(&mut self.connected) {
                terminal::note(format_args!("{}; waiting for it", visible(&cause)));
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Each of these two prints one stream, and says whether anyone still reads.
    async fn stored(&mut self) -> Result<bool> {
        let mut lines = self.reader.lines(self.next.place.at, self.request.follow).await?;
        self.connected = true;
        while let Some(batch) = lines.next().await? {
            self.next.place.at += batch.len() as u64;
            if !print_stored(&batch)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn search(&mut self) -> Result<bool> {
        let (origin, from) = (self.next.origin.clone(), Some(self.next.place));
        let mut pages = self.reader.search(SearchRequest { origin, from, ..self.request.clone() }).await?;
        self.connected = true;
        while let Some(page) = pages.message().await.map_err(|status| self.reader.explain(status))? {
            let is_first = !page.origin.is_empty();
            if is_first {
                (self.next.origin, self.request.last) = (page.origin, None);
            }
            if !terminal::write(&page.entries.iter().map(|entry| self.render(entry)).collect::<Result<String>>()?)? {
                return Ok(false);
            }
            self.next.place = page.next.ok_or(Error::Unreadable(Role::Ledger))?;
            if is_first || !page.entries.is_empty() {
                self.save()?;
            }
        }
        self.save().map(|()| true)
    }

    fn save(&self) -> Result<()> {
        self.file.as_deref().map_or(Ok(()), |file| self.next.save(file))
    }

    fn render(&self, FoundEntry { line, place, tenant, agent, tool }: &FoundEntry) -> Result<String> {
        if let Form::Rows(rows) = &self.form {
            return rows.render(line);
        }
        let read = Entry::parse(line.as_bytes()).ok().zip(*place).zip(line.strip_suffix('}'));
        let ((entry, place), stored) = read.ok_or(Error::Unreadable(Role::Ledger))?;
        let time = Timestamp::from_millisecond(entry.time.cast_signed()).unwrap_or(Timestamp::MAX);
        let [tenant, agent, tool] = [tenant, agent, tool].map(|name| Some(&**name).filter(|name| !name.is_empty()));
        let origin = &self.next.origin;
        let cursor = Cursor { origin: origin.clone(), place: Place { index: place.index + 1, ..place } }.to_string();
        let additions = json(&Additions { timestamp: format!("{time:.3}"), tenant, agent, tool, origin, cursor });
        Ok(format!("{}\n", visible(&format!("{stored},{}", additions.trim_start_matches('{')))))
    }
}

/// Ends when stdout is a pipe that nobody reads any more, which a quiet tail would not learn from a write.
async fn stdout_closed() {
    // The checked constructor would make stdout non-blocking, and this handle is only watched.
    match io::stdout().as_fd().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd_unchecked) {
        Ok(stdout) if stdout.ready(Interest::ERROR).await.is_ok() => (),
        _ => pending().await,
    }
}
