//! The `interlock` command: it makes a deployment, runs its daemons, and is their client.
//!
//! Each command has a module. Nothing here judges or runs a call for an agent: only the daemons do.

mod amend;
mod approvals;
mod bench;
mod budgets;
mod bundle;
mod call;
mod caller;
mod certs;
mod console;
mod daemon;
mod demo;
mod doctor;
mod error;
mod fleet;
mod halt;
mod hook;
mod init;
mod input;
mod key;
mod ledger;
mod manual;
mod mcp;
mod notify;
mod passphrase;
mod policy;
mod report;
mod resolve;
mod roster;
mod scratch;
mod secret;
mod servers;
mod session;
mod signer;
mod status;
mod terminal;
mod units;
mod up;
mod wait;
mod witness;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};
use interlock_core::Name;
use interlock_executor::tools::{SQL_COMMAND, serve_sql};
use interlock_runtime::home::Home;

use error::Result;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A gate between AI agents and the real world.
#[derive(Parser)]
#[command(version, after_help = error::EXIT_CODES)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The deployment's directory [default: the system installation]
    #[arg(long, global = true, env = "INTERLOCK_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
    /// Whose certificate to use [default: `agent` for a call, `host` for a session, otherwise the first admin]
    #[arg(long = "as", global = true, value_name = "NAME")]
    identity: Option<Name>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Take a self-checking tour on a temporary deployment
    Demo(demo::Options),
    #[command(hide = true)]
    DemoOrder(demo::orders::Options),
    #[command(hide = true, name = SQL_COMMAND)]
    SqlTransaction,
    /// Make a deployment: its CA, keys, roster, ledger and starter files
    Init(init::Options),
    /// Run the four daemons in the foreground
    Up,
    /// Run one daemon
    Daemon(daemon::Options),
    /// Show whether each daemon answers
    Status,
    /// Stop everything, a tenant or an agent, at once
    Halt(halt::Options),
    /// Sign for lifting a halt
    Resume(halt::resume::Options),
    /// Check the deployment, and say how to fix each finding
    Doctor,
    /// Open the systemd units to the paths and network that the deployment's files grant
    Units,
    /// Write the man pages and shell completions
    Manual(manual::Options),
    /// Ask for a tool call, as an agent
    Call(call::Options),
    /// Open, hand on, show and close the sessions in which agents work
    #[command(subcommand)]
    Session(session::Command),
    /// Serve the gate's tools to an MCP client on stdin and stdout, as an agent
    Mcp(mcp::Options),
    /// Gate the tools of a coding agent, from its hooks
    #[command(subcommand)]
    Hook(hook::Command),
    /// Serve the pages in which you approve, watch and amend, on this machine alone
    Console(console::Options),
    /// Show the requests that wait for your approval
    Pending(approvals::Pending),
    /// Sign your approval of a request
    Approve(approvals::Approve),
    /// Sign your rejection of a request
    Reject(approvals::Reject),
    /// Show what is used, held and left of each budget
    Budgets(budgets::Options),
    /// List the actions whose outcome is unknown, or sign what became of one
    Resolve(resolve::Options),
    /// Measure a deployment, by default a temporary one, with every guarantee on
    Bench(bench::Options),
    /// Issue, list, renew and export certificates
    #[command(subcommand)]
    Certs(certs::Command),
    /// Make a person's keys, or set their passphrase
    #[command(subcommand)]
    Key(key::Command),
    /// Show who is enrolled; enrol, revoke and rotate keys
    #[command(subcommand)]
    Roster(roster::Command),
    /// Make, list and revoke the tokens with which agents call over HTTP
    #[command(subcommand)]
    Token(roster::token::Command),
    /// Work with a constitution, offline
    #[command(subcommand)]
    Policy(policy::Command),
    /// Change the constitution or the roster
    #[command(subcommand)]
    Amend(amend::Command),
    /// Manage the tools' secrets
    #[command(subcommand)]
    Secret(secret::Command),
    /// Show the MCP servers and their held tools; accept those, or import servers
    Servers(servers::Options),
    /// Set and try the webhook that gets notices
    #[command(subcommand)]
    Notify(notify::Command),
    /// Read and verify the ledger
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Map a framework's controls to evidence from the ledger, as a self-assessment
    Report(report::Options),
    /// Cosign other machines' ledgers, as a C2SP witness. It needs no deployment
    Witness(witness::Options),
}

fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    let ended = match command {
        Command::Demo(options) => block_on(demo::run(&global, options)),
        Command::DemoOrder(options) => demo::orders::run(&options),
        Command::SqlTransaction => return serve_sql(),
        Command::Init(options) => init::run(&global, options),
        Command::Up => block_on(up::run(&global)),
        Command::Daemon(options) => daemon::run(global.home(), options),
        Command::Status => block_on(status::run(&global)),
        Command::Halt(options) => block_on(halt::run(&global, options)),
        Command::Resume(options) => block_on(halt::resume::run(&global, options)),
        Command::Doctor => block_on(doctor::run(&global)),
        Command::Units => units::run(&global),
        Command::Manual(options) => manual::run(&options),
        Command::Call(options) => block_on(call::run(&global, options)),
        Command::Session(command) => block_on(session::run(&global, command)),
        Command::Mcp(options) => block_on(mcp::run(&global, options)),
        Command::Hook(command) => hook::run(&global, command),
        Command::Console(options) => block_on(console::run(&global, options)),
        Command::Pending(options) => block_on(approvals::pending(&global, options)),
        Command::Approve(options) => block_on(approvals::approve(&global, options)),
        Command::Reject(options) => block_on(approvals::reject(&global, options)),
        Command::Budgets(options) => block_on(budgets::run(&global, options)),
        Command::Resolve(options) => block_on(resolve::run(&global, options)),
        Command::Bench(options) => block_on(bench::run(&global, options)),
        Command::Certs(command) => block_on(certs::run(&global, command)),
        Command::Key(command) => key::run(&global, command),
        Command::Roster(command) => block_on(roster::run(&global, command)),
        Command::Token(command) => block_on(roster::token::run(&global, command)),
        Command::Policy(command) => policy::run(&global, command),
        Command::Amend(command) => block_on(amend::run(&global, command)),
        Command::Secret(command) => secret::run(&global, command),
        Command::Servers(options) => block_on(servers::run(&global, options)),
        Command::Notify(command) => block_on(notify::run(&global, command)),
        Command::Report(options) => block_on(report::run(&global, options)),
        Command::Ledger(command) => block_on(ledger::run(&global, command)),
        Command::Witness(options) => block_on(witness::run(&global, options)),
    };
    ExitCode::from(ended.unwrap_or_else(|error| error.report(global.json)) as u8)
}

impl Global {
    fn home(&self) -> Home {
        self.home.as_ref().map_or_else(Home::system, Home::at)
    }
}

/// Runs a command on the main thread. Children must be started from it: their parent-death signal follows the thread.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(command);
    runtime.shutdown_background();
    ended
}
