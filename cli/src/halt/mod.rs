//! `interlock halt`, `interlock resume`, and the halts in `interlock status`.

pub mod resume;
pub mod standing;

use std::{collections::BTreeSet, time::Duration};

use futures_util::{StreamExt as _, stream::FuturesUnordered};
use interlock_core::{
    Name,
    halt::{Halt, Reach},
    limits::HALT_MS,
    roster::Role,
};
use interlock_runtime::{brake, fresh};
use serde_json::json;
use tonic::{Code, Status};

use crate::{
    Global,
    caller::Caller,
    error::{Exit, Result},
    signer,
    terminal::{self, visible},
};

const HOLDERS: [Role; 2] = [Role::Ledger, Role::Executor];
/// A little longer than the Governor waits for the other two.
const PATIENCE: Duration = Duration::from_millis(HALT_MS + 1000);

#[derive(clap::Args)]
pub struct Options {
    /// Stop only this agent
    #[arg(long, value_name = "NAME", conflicts_with = "tenant")]
    agent: Option<Name>,
    /// Stop only this tenant's agents
    #[arg(long, value_name = "NAME")]
    tenant: Option<Name>,
}

pub async fn run(global: &Global, Options { agent, tenant }: Options) -> Result<Exit> {
    let home = global.home();
    let caller = Caller::person(&home, global.identity.as_ref())?;
    let reach = agent.map(Reach::Agent).or(tenant.map(Reach::Tenant)).unwrap_or(Reach::Everything);
    let key = signer::key(&home, &caller)?;
    let halt = Halt::signed(&caller.config.origin, fresh::id(), reach, caller.name.clone(), &key);
    let (holders, failures) = spread(&caller, &halt).await?;
    failures.iter().for_each(|failure| terminal::note(format_args!("warning: {}", visible(failure))));
    if global.json {
        terminal::print_json(&json!({ "halt": halt.id, "reach": halt.reach, "holders": holders, "errors": failures }))?;
        return Ok(Exit::Done);
    }
    let who = who_has(&holders);
    terminal::print(format_args!("Halted {}, as halt {}.\n{who}", halt.reach, halt.id))?;
    Ok(Exit::Done)
}

pub fn who_has(holders: &BTreeSet<Role>) -> &'static str {
    match HOLDERS.map(|role| holders.contains(&role)) {
        [true, true] => "The Ledger and the Executor have it.",
        [true, false] => "Only the Ledger has it. No call can start, and running tools stop when the Executor hears.",
        _ => "Only the Executor has it. It runs nothing that is halted, and will tell the Ledger.",
    }
}

/// Returns who holds the halt, and why the other does not. The Governor is a second way to both, but its word counts
/// only for one that did not answer, and then with the warning.
pub async fn spread(caller: &Caller, halt: &Halt) -> Result<(BTreeSet<Role>, Vec<String>)> {
    let send = async |role| (role, brake::send(&caller.remote(role), halt, PATIENCE).await);
    let mut answers: FuturesUnordered<_> = HOLDERS.into_iter().chain([Role::Governor]).map(send).collect();
    let (mut holders, mut relayed, mut failures) = (BTreeSet::new(), Vec::new(), Vec::new());
    while !HOLDERS.iter().all(|role| holders.contains(role))
        && let Some((role, answer)) = answers.next().await
    {
        match answer {
            Ok(roles) if role == Role::Governor => relayed = roles,
            Ok(_) => drop(holders.insert(role)),
            Err(status) => failures.push((role, status)),
        }
    }
    relayed.retain(|role| HOLDERS.contains(role) && !holders.contains(role));
    holders.extend(&relayed);
    // The Governor's failure repeats the others'.
    failures
        .retain(|(role, status)| *role != Role::Governor || holders.is_empty() && status.code() != Code::Unavailable);
    let word = |(role, status): &(Role, Status)| match relayed.contains(role) {
        true => format!("{}; only the Governor says that it has the halt", status.message()),
        false => status.message().to_owned(),
    };
    let failures = Vec::from_iter(failures.iter().map(word).collect::<BTreeSet<_>>());
    if holders.is_empty() {
        return Err(Status::unavailable(format!("no daemon confirmed the halt: {}", failures.join("; "))).into());
    }
    Ok((holders, failures))
}
