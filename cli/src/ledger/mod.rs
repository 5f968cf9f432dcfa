//! `interlock ledger`.

mod backup;
pub mod cosigned;
mod cursor;
mod erase;
mod export;
mod filter;
mod pipeline;
mod reader;
mod replay;
mod restore;
pub mod row;
mod show;
mod tail;
pub mod verify;

use serde_json::json;

use crate::{
    Global,
    caller::Caller,
    error::{Exit, Result},
    terminal,
};
pub use reader::{Head, Reader};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the latest entries, or those of the actions that match
    Tail(Box<tail::Options>),
    /// Derive every decision and release again, and report those that differ
    Replay,
    /// Show one action with its payloads, and verify its receipt
    Show(show::Options),
    /// Print every entry, as JSON Lines
    Export(export::Options),
    /// Print a signed checkpoint of the ledger as it is now
    Checkpoint(cosigned::Options),
    /// Print the key with which an export or a receipt can be verified anywhere
    Key,
    /// Verify the ledger, an export or a receipt
    Verify(verify::Options),
    /// Write a verified copy of the ledger, payloads included, while calls go on
    Backup {
        /// A file that does not exist yet
        file: std::path::PathBuf,
    },
    /// Put a backup in place, with the daemons stopped. An older one needs the admins' decision, and starts a new log
    Restore(restore::Options),
    /// Sign a decision to go on from an older backup
    SignRestore(restore::decision::Options),
    /// Print a backup's entries as JSON Lines, or its checkpoint, or a receipt
    Unpack(backup::Unpack),
    /// Verify that an old log's admins started a new log, and print the new key
    Follows(restore::follows::Options),
    /// Erase payloads for good, by action, tenant or age
    Erase(erase::Options),
}

pub async fn run(global: &Global, command: Command) -> Result<Exit> {
    match command {
        Command::Tail(options) => tail::run(global, *options).await,
        Command::Replay => return replay::run(global).await,
        Command::Show(options) => show::run(global, options).await,
        Command::Export(options) => export::run(&reader(global)?, options).await,
        Command::Backup { file } => backup::run(global, &file).await,
        Command::Restore(options) => return restore::run(global, options),
        Command::SignRestore(options) => restore::decision::sign(global, options),
        Command::Unpack(options) => backup::unpack(options),
        Command::Follows(options) => restore::follows::run(global, options),
        Command::Checkpoint(options) => checkpoint(global, options).await,
        Command::Erase(options) => erase::run(global, options).await,
        Command::Key => key(global).await,
        Command::Verify(options) => verify::run(global, options).await,
    }?;
    Ok(Exit::Done)
}

async fn checkpoint(global: &Global, options: cosigned::Options) -> Result<()> {
    let chosen = options.choose(global, &reader(global)?).await?;
    let (note, checkpoint) = (chosen.text, chosen.claim);
    Ok(match global.json {
        true => terminal::print_json(
            &json!({ "checkpoint": note, "origin": checkpoint.origin, "size": checkpoint.size, "root": checkpoint.root }),
        ),
        false => terminal::print_data(&note).map(drop),
    }?)
}

async fn key(global: &Global) -> Result<()> {
    let key = reader(global)?.head().await?.key.to_string();
    Ok(if global.json { terminal::print_json(&json!({ "key": key })) } else { terminal::print(key) }?)
}

fn reader(global: &Global) -> Result<Reader> {
    Ok(Reader::new(&Caller::person(&global.home(), global.identity.as_ref())?))
}

/// Prints lines as the log stores them, and says whether anyone still reads.
fn print_stored(lines: &[String]) -> Result<bool> {
    Ok(terminal::print_data(&lines.iter().flat_map(|line| [line, "\n"]).collect::<String>())?)
}
