//! `interlock amend`. All that is shown or signed comes from control records that this program has verified itself.

pub mod diff;
mod drift;
mod history;
mod proofs;
pub mod replay;
mod steps;

use std::path::PathBuf;

pub use drift::drift;
pub use history::{History, Version};
use interlock_core::{
    control::{Control, Enacted},
    limits::{CONSTITUTION_BYTES, ID_PREFIX_DIGITS, REPLAY_CALLS},
    record::Subject,
};
use interlock_proto::{ProposalList, ProposalState};
pub use proofs::Proofs;
use serde_json::json;
pub use steps::{as_json, in_words, propose_and_sign, sign, submit};

use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    input,
    signer::Consent,
    terminal,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Propose a file as the next constitution or roster
    Propose {
        file: PathBuf,
        #[command(flatten)]
        terms: Terms,
    },
    /// Read a proposal's diff and sign it; the quorum's last signature enacts it
    Sign {
        /// The proposal's id, or its first digits
        #[arg(value_parser = id_prefix)]
        id: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Show a proposal's diff, what can be proved of it, and the recorded calls that it would decide otherwise
    Show {
        /// The proposal's id, or its first digits
        #[arg(value_parser = id_prefix)]
        id: String,
        /// How many of the latest calls to replay
        #[arg(long, value_name = "N", default_value_t = REPLAY_CALLS)]
        last: u32,
    },
    /// List the proposals that wait for signatures
    List,
    /// List every version of the constitution and the roster
    History,
    /// Print the constitution or roster in force
    Current(Which),
    /// Propose the text of an earlier version
    Rollback {
        #[arg(id = "earlier", value_name = "VERSION")]
        version: u64,
        #[command(flatten)]
        terms: Terms,
    },
}

#[derive(clap::Args)]
pub struct Which {
    /// The roster, not the constitution
    #[arg(long)]
    roster: bool,
}

#[derive(clap::Args)]
pub struct Terms {
    #[command(flatten)]
    which: Which,
    /// Refuse unless this is the version in force
    #[arg(long, value_name = "DIGEST-OR-VERSION")]
    base: Option<String>,
    /// Proposing signs nothing and never asks, but a script may pass this to every step.
    #[arg(long = "yes", short = 'y', hide = true)]
    _yes: bool,
}

pub async fn run(global: &Global, command: Command) -> Result<Exit> {
    let caller = &Caller::person(&global.home(), global.identity.as_ref())?;
    let wanted = match &command {
        Command::Rollback { version, terms } => Some((terms.which.subject(), *version)),
        _ => None,
    };
    let (control, history) = &History::read(caller, wanted).await?;
    match command {
        Command::Propose { file, terms } => {
            let document = match terms.which.subject() {
                Subject::Constitution => crate::bundle::read(&file)?,
                _ => input::read(&file, CONSTITUTION_BYTES)?,
            };
            propose(global, caller, control, &terms, document).await?;
        }
        Command::Rollback { version, terms } => {
            let missing =
                || Error::Amend(format!("there is no version {version}; `interlock amend history` lists them"));
            propose(global, caller, control, &terms, history.wanted.clone().ok_or_else(missing)?).await?;
        }
        Command::Sign { id, consent } => {
            let (state, proposal) = history.find(&id, control)?;
            match proposal {
                Some(open) => steps::review_and_sign(global, caller, control, open, &consent).await?,
                None => steps::report(global, state, None)?,
            }
        }
        Command::Show { id, last } => {
            let (state, proposal) = history.find(&id, control)?;
            match proposal {
                Some(open) => replay::show(global, caller, control, &state, &open.amendment, last).await?,
                None => steps::report(global, state, None)?,
            }
        }
        Command::List => list(global, &ProposalList::of(control).proposals)?,
        Command::History => history.print(global, control)?,
        Command::Current(which) => current(global, control, which.subject())?,
    }
    Ok(Exit::Done)
}

impl Which {
    fn subject(&self) -> Subject {
        if self.roster { Subject::Roster } else { Subject::Constitution }
    }
}

async fn propose(global: &Global, caller: &Caller, control: &Control, terms: &Terms, document: String) -> Result<()> {
    let subject = terms.which.subject();
    let Enacted { version, digest, .. } = control.enacted(subject);
    let is_in_force = |base: &str| {
        base == version.to_string() || id_prefix(base).is_ok_and(|prefix| digest.to_string().starts_with(&prefix))
    };
    if let Some(base) = terms.base.as_deref().filter(|base| !is_in_force(base)) {
        return Err(Error::Amend(format!(
            "the proposal is stale: its base is `{base}`, but the {subject} in force is version {version}, digest \
             {digest}; start again from `interlock amend current`"
        )));
    }
    let amendment = steps::draft(control, subject, document)?;
    steps::report(global, steps::propose(caller, control, &amendment).await?, None)
}

fn list(global: &Global, proposals: &[ProposalState]) -> Result<()> {
    if global.json {
        return Ok(terminal::print_json(
            &json!({ "proposals": proposals.iter().map(steps::as_json).collect::<Vec<_>>() }),
        )?);
    }
    if proposals.is_empty() {
        terminal::note("No proposal is open.");
    }
    Ok(proposals
        .iter()
        .try_for_each(|state| terminal::print(format_args!("{}  {}", state.id, steps::in_words(state))))?)
}

fn current(global: &Global, control: &Control, subject: Subject) -> Result<()> {
    let Enacted { version, digest, document, .. } = control.enacted(subject);
    match (global.json, subject) {
        (true, _) => terminal::print_json(
            &json!({ "subject": subject, "version": version, "digest": digest, "document": document }),
        )?,
        (false, Subject::Roster) => drop(terminal::print_data(&diff::readable(subject, document)?)?),
        (false, Subject::Constitution) => drop(terminal::print_data(document)?),
    }
    Ok(())
}

fn id_prefix(text: &str) -> Result<String, String> {
    let is_prefix = text.len() >= ID_PREFIX_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_prefix.then(|| text.to_ascii_lowercase()).ok_or(format!("expected {ID_PREFIX_DIGITS} or more hex digits"))
}
