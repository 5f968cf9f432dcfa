//! `interlock roster`. Each change is one amendment, with the keys and certificates that it needs.

mod add;
mod enrolment;
mod revoke;
mod show;
pub mod token;

use interlock_core::{
    control::Control,
    roster::{Role, Roster},
};
use interlock_runtime::{fresh, home};

use crate::{
    Global, amend,
    caller::Caller,
    certs::slot::Slot,
    error::{Error, Exit, Result},
    init::Draft,
    signer::{self, Consent},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the people, agents, hosts, daemon keys and revoked certificates
    Show,
    /// Enrol an agent, a person or a host
    #[command(subcommand)]
    Add(add::Newcomer),
    /// Remove a name with its certificates, or revoke one certificate
    Revoke(revoke::Options),
    /// Give a daemon a new signing key, with no restart
    Rotate {
        /// observer, governor, executor or ledger
        role: Role,
        #[command(flatten)]
        consent: Consent,
    },
}

/// Who amends, and what is in force.
struct Clerk<'a> {
    global: &'a Global,
    caller: Caller,
    control: Control,
}

pub async fn run(global: &Global, command: Command) -> Result<Exit> {
    let clerk = Clerk::of(global).await?;
    match command {
        Command::Show => show::run(global, &clerk.control),
        Command::Add(newcomer) => add::run(&clerk, newcomer).await,
        Command::Revoke(options) => revoke::run(&clerk, options).await,
        Command::Rotate { role, consent } => rotate(&clerk, role, &consent).await,
    }?;
    Ok(Exit::Done)
}

impl<'a> Clerk<'a> {
    async fn of(global: &'a Global) -> Result<Self> {
        let caller = Caller::person(&global.home(), global.identity.as_ref())?;
        Ok(Self { global, control: caller.control().await?, caller })
    }

    async fn amend(&self, next: &Roster, consent: &Consent, make: impl FnOnce(&mut Draft) -> Result<()>) -> Result<()> {
        amend::propose_and_sign(self.global, &self.caller, &self.control, next, consent, make).await
    }
}

async fn rotate(clerk: &Clerk<'_>, role: Role, consent: &Consent) -> Result<()> {
    let (dir, key) = (clerk.global.home().daemon_dir(role), fresh::signing_key());
    let elsewhere = |cause| Error::Secret(format!("{cause}; run this on the host of {}, as root", role.title()));
    let (slot, mut roster) = (Slot::open(&dir).map_err(elsewhere)?, clerk.control.roster().clone());
    roster.daemons.insert(role, [key.public()].into());
    let make = |files: &mut Draft| {
        let name = home::next_signing_key(key.public());
        slot.replace(&name, &signer::pem(&key, None)?, 0o600).map_err(|cause| Error::file(&dir, cause))?;
        files.add(dir.join(name));
        Ok(())
    };
    clerk.amend(&roster, consent, make).await
}
