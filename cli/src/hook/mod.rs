//! `interlock hook`. A host runs its tool unless the hook exits 2 with text on stderr, so whatever is not a grant
//! ends that way.

mod ask;
mod event;
mod host;
mod install;
mod links;
mod session;

use std::{
    sync::{Arc, OnceLock, mpsc},
    thread,
    time::Duration,
};

use interlock_core::{Name, limits::PARSER_STACK_BYTES};

use crate::{
    Global, block_on,
    error::{Error, Exit, Result},
    terminal::{self, visible},
};
use host::Host;

/// The exit code that every host takes for a refusal.
const BLOCK: Exit = Exit::Usage;
/// The most that the hook keeps back of the host's time, for starting and exiting.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Answer one hook event of Claude Code, from stdin
    ClaudeCode(Shared),
    /// Answer one hook event of Codex, from stdin
    Codex(Shared),
    /// Answer one hook event of Gemini CLI, from stdin
    Gemini(Shared),
    /// Answer one hook event of Cursor, from stdin
    Cursor(Shared),
    /// Add the hooks to a host's settings
    Install(install::Options),
}

#[derive(clap::Args)]
pub struct Shared {
    /// The host's time limit for the hook, which gives up before then
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The identity that makes the user's prompts the goals of a session [default: host]
    #[arg(long, value_name = "NAME")]
    host_identity: Option<Name>,
}

pub fn run(global: &Global, command: Command) -> Result<Exit> {
    let (host, Shared { timeout, host_identity }) = match command {
        Command::ClaudeCode(shared) => (Host::ClaudeCode, shared),
        Command::Codex(shared) => (Host::Codex, shared),
        Command::Gemini(shared) => (Host::Gemini, shared),
        Command::Cursor(shared) => (Host::Cursor, shared),
        Command::Install(options) => return install::run(global, &options),
    };
    let (home, identity, limit) = (global.home(), global.identity.clone(), Duration::from_secs(timeout.into()));
    Ok(fail_closed(deadline(limit), move |waiting| {
        block_on(ask::answer(host, &home, identity.as_ref(), host_identity.as_ref(), waiting))
    }))
}

fn deadline(limit: Duration) -> Duration {
    limit - MARGIN.min(limit / 4)
}

/// Prints what `work` returns. It has a thread of its own, so that neither a panic nor a stall gets past the deadline.
/// It may leave word of what it waits for.
fn fail_closed(time: Duration, work: impl FnOnce(&OnceLock<String>) -> Result<String> + Send + 'static) -> Exit {
    let ((sender, ended), waiting) = (mpsc::channel(), Arc::new(OnceLock::new()));
    let word = waiting.clone();
    let worker = thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn(move || drop(sender.send(work(&word))));
    let answered = worker.map_err(Error::from).and_then(|_| match ended.recv_timeout(time) {
        Ok(reply) => Ok(terminal::write(&reply?)?),
        Err(mpsc::RecvTimeoutError::Timeout) => {
            Err(Error::Hook(waiting.get().cloned().unwrap_or_else(|| format!("no answer within {time:?}"))))
        }
        Err(mpsc::RecvTimeoutError::Disconnected) => {
            Err(Error::Hook("the hook broke off; report this as a bug".into()))
        }
    });
    match answered {
        Ok(_) => Exit::Done,
        Err(error) => {
            terminal::note(format_args!("Interlock: {}", visible(&error.to_string())));
            BLOCK
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hook_gives_up_before_its_host_does() {
        assert_eq!([1, 5, 60].map(|limit| deadline(Duration::from_secs(limit)).as_millis()), [750, 3_750, 55_000]);
    }

    #[test]
    fn panic_in_a_hook_blocks_the_call() {
        assert_eq!(fail_closed(Duration::from_secs(90), |_| panic!("a bug")) as u8, 2);
        assert_eq!(fail_closed(Duration::from_secs(90), |_| Ok(String::new())) as u8, 0);
    }
}
