//! `interlock bench`: calls over mTLS against real daemons, with every guarantee on.

mod load;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use interlock_core::{
    Fate, Name, Status,
    entry::Entry,
    limits::{ARGUMENT_BYTES, CALLER_CALLS},
    record::{Outcome, Record},
    roster::Role,
};
use interlock_proto::{SubmitRequest, TailRequest, ledger_client::LedgerClient};
use interlock_runtime::{Error as RuntimeError, client, home::Home};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use serde::Serialize;
use serde_json::json;

use crate::{
    Global,
    caller::Caller,
    error::{Exit, Result},
    init::{Blueprint, Source},
    input,
    ledger::Reader,
    scratch::Scratch,
    terminal,
};
use load::Load;

const CONSTITUTION: &str = "\
interlock: 1
rules:
  - {id: bench, text: The benchmark may run, effect: allow, tools: noop}
  - {id: words, text: Nothing destructive, effect: deny, keywords: [drop table, rm -rf, password, social security]}
";
const BUDGET: &str = "budgets: [{id: rate, tools: noop, limit: 1000000000, per: agent, window: 2s}]\n";
const TOOLS: &str = "\
interlock: 1
tools:
  noop:
    description: Do nothing
    schema: {type: object, properties: {text: {type: string}}, required: [text]}
    builtin: noop
";
const CALLERS_PER_CONNECTION: usize = 64;

#[derive(clap::Args)]
pub struct Options {
    /// Callers, each of which sends its next call when the last is answered
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..=CALLER_CALLS as i64))]
    clients: u32,
    /// How long to measure
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// The size of each call's arguments
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(16..=ARGUMENT_BYTES as i64))]
    bytes: u32,
    /// Call the tool `noop` of the running deployment instead. The calls stay in its ledger
    #[arg(long)]
    existing: bool,
    /// Put a rolling budget on the tool
    #[arg(long, conflicts_with = "existing")]
    budget: bool,
    /// Send each connection's calls over one stream
    #[arg(long)]
    stream: bool,
    /// Send so many calls a second, however long they take, and time each from when it was due
    #[arg(long, value_name = "N", conflicts_with = "stream", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Call this tool instead
    #[arg(long, value_name = "NAME", requires = "existing")]
    tool: Option<Name>,
    /// Send this JSON object as the arguments
    #[arg(long, value_name = "FILE", requires = "existing", conflicts_with = "bytes")]
    arguments: Option<PathBuf>,
    /// Make the calls in this session
    #[arg(long, value_name = "S", requires = "existing")]
    session: Option<String>,
    /// The status that every call must end with [default: done]
    #[arg(long, value_name = "STATUS", requires = "existing")]
    expect: Option<Status>,
    /// Spread the callers over these agents
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "existing")]
    agents: Vec<Name>,
    /// Do not read the ledger back to count the calls
    #[arg(long, requires = "existing")]
    skip_count: bool,
}

impl Options {
    fn counts(&self) -> bool {
        !self.skip_count && self.expect.is_none_or(|expected| expected == Status::Done)
    }
}

#[derive(Serialize)]
struct Figures {
    clients: u32,
    argument_bytes: usize,
    actions: usize,
    actions_per_s: u64,
    p50_us: u32,
    p99_us: u32,
    /// The medians of each caller's first and last tenth of calls, which differ if cost grows with history.
    p50_first_us: u32,
    p50_last_us: u32,
    /// False if the ledger lay in memory, where a flush costs nothing.
    on_disk: bool,
}

pub async fn run(global: &Global, options: Options) -> Result<Exit> {
    let budget = if options.budget { BUDGET } else { "" };
    let blueprint = Blueprint {
        constitution: Source::new("the benchmark's constitution", [CONSTITUTION, budget].concat()),
        tools: Source::new("the benchmark's tools", TOOLS),
        admins: Vec::new(),
        agents: Vec::new(),
        secrets: Vec::new(),
    };
    let figures = if options.existing {
        measure(&global.home(), &options).await?
    } else {
        let scratch = Scratch::new()?;
        let home = scratch.home();
        scratch.run(&blueprint, measure(&home, &options)).await?
    };
    if global.json {
        terminal::print_json(&figures)?;
    } else {
        let Figures { clients, actions, actions_per_s, p50_us, p99_us, p50_first_us, p50_last_us, .. } = figures;
        let found = if options.counts() { ", all found in the ledger" } else { "" };
        terminal::print(format_args!("{actions} actions from {clients} callers{found}"))?;
        terminal::print(format_args!("actions_per_s {actions_per_s}\np50_us        {p50_us}\np99_us        {p99_us}"))?;
        terminal::print(format_args!("p50_first_us  {p50_first_us}\np50_last_us   {p50_last_us}"))?;
    }
    if !figures.on_disk {
        terminal::note("The ledger lay in memory, so flushes were free. Point TMPDIR at a disk.");
    }
    Ok(Exit::Done)
}

async fn measure(home: &Home, options: &Options) -> Result<Figures> {
    let from = Reader::new(&Caller::person(home, None)?).size().await?;
    let words = "Please look up the order and tell the customer when it ships. ".chars().cycle();
    let text: String = words.take(options.bytes as usize - r#"{"text":""}"#.len()).collect();
    let arguments = match &options.arguments {
        Some(path) => input::read(path, ARGUMENT_BYTES)?.trim_start_matches(input::BOM).into(),
        None => json!({ "text": text }).to_string(),
    };
    let (tool, argument_bytes) = (options.tool.as_deref().unwrap_or("noop").into(), arguments.len());
    let request =
        SubmitRequest { tool, arguments, session: options.session.clone().unwrap_or_default(), ..Default::default() };
    let load = Arc::new(Load { request, expect: options.expect.unwrap_or(Status::Done) });

    let clients = options.clients as usize;
    let agents = options.agents.iter().map(Some).chain(options.agents.is_empty().then_some(None));
    let agents = agents.cycle().take(clients.div_ceil(CALLERS_PER_CONNECTION).max(options.agents.len()));
    let connect = |name| Ok(Caller::agent(home, name)?.remote(Role::Observer).channel());
    let connections = agents.map(connect).collect::<Result<Vec<_>>>()?;
    // One call on each connection, so that no handshake is timed.
    for some in connections.chunks(CALLERS_PER_CONNECTION) {
        try_join_all(some.iter().map(|channel| load.call(channel))).await?;
    }

    let started = Instant::now();
    let end = started + Duration::from_secs(options.seconds);
    let timed = match options.rate {
        Some(rate) => load.open(&connections, rate, end).await,
        None if options.stream => load.streamed(&connections, clients, end).await,
        None => load.closed(&connections, clients, end).await,
    }?;
    let elapsed = started.elapsed();
    let tenths = || timed.iter().map(|calls| (calls.iter(), calls.len().div_ceil(10)));
    let first_us = tenths().flat_map(|(calls, tenth)| calls.take(tenth)).copied().collect();
    let last_us = tenths().flat_map(|(calls, tenth)| calls.rev().take(tenth)).copied().collect();
    let latencies_us = timed.concat();

    let answered = latencies_us.len() + connections.len();
    let recorded = if options.counts() { count_done(home, from).await? } else { answered };
    // A deployment that exists may have other callers.
    if recorded < answered || recorded > answered && !options.existing {
        return Err(
            RuntimeError::other(format!("{answered} calls were answered, but the ledger holds {recorded}")).into()
        );
    }
    Ok(Figures {
        clients: options.clients,
        argument_bytes,
        actions: latencies_us.len(),
        actions_per_s: (latencies_us.len() as f64 / elapsed.as_secs_f64()) as u64,
        p50_us: percentile(latencies_us.clone(), 50),
        p99_us: percentile(latencies_us, 99),
        p50_first_us: percentile(first_us, 50),
        p50_last_us: percentile(last_us, 50),
        on_disk: statfs(&home.state_dir).map_err(std::io::Error::from)?.filesystem_type() != TMPFS_MAGIC,
    })
}

fn percentile(mut latencies_us: Vec<u32>, percent: usize) -> u32 {
    latencies_us.sort_unstable();
    latencies_us.get(latencies_us.len() * percent / 100).copied().unwrap_or(0)
}

async fn count_done(home: &Home, from: u64) -> Result<usize> {
    let ledger = Caller::person(home, None)?.remote(Role::Ledger);
    let mut pages =
        client!(LedgerClient, ledger.channel()).tail(TailRequest { from, follow: false }).await?.into_inner();
    let mut done = 0;
    while let Some(page) = pages.message().await? {
        for line in page.lines {
            let record = Entry::parse(line.as_bytes()).and_then(|entry| entry.record()).map_err(RuntimeError::from)?;
            done += usize::from(matches!(record, Some(Record::Outcome(Outcome { status: Fate::Done, .. }))));
        }
    }
    Ok(done)
}
