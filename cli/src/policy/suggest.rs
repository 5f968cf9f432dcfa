//! `interlock policy suggest`.

use std::path::PathBuf;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use interlock_core::{Name, Verdict, point::Point, roster::Role};
use interlock_governor::{Asked, Judge};
use interlock_policy::Suggestions;
use interlock_proto::{Action, ActionSummary, LedgerListRequest, ListActionsRequest, Scope};
use interlock_runtime::fresh;
use serde_json::json;

use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    ledger::Reader,
    terminal,
};

const CONCURRENT_READS: usize = 8;

#[derive(clap::Args)]
pub struct Options {
    /// The constitution to add to; the home's if absent
    file: Option<PathBuf>,
    /// Read only this agent's calls
    #[arg(long, value_name = "NAME")]
    agent: Option<Name>,
    /// How many of the latest calls to read
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
}

pub async fn run(global: &Global, options: Options) -> Result<Exit> {
    let home = global.home();
    let file = options.file.unwrap_or_else(|| home.constitution_file());
    let constitution = super::load(&file)?;
    let reader = &Reader::new(&Caller::person(&home, global.identity.as_ref())?);
    let control = reader.control().await?;
    let scope = options.agent.map(|name| match control.roster().agents.get(&name) {
        Some(agent) => Ok(Scope { tenant: agent.tenant.to_string(), agent: name.to_string() }),
        None => Err(Error::NoIdentity(name)),
    });
    let scope = scope.transpose()?;

    let (mut suggestions, judge) = (Suggestions::new(&constitution), Judge::new(control.into(), None));
    let (mut read, mut skipped, mut erased, mut page_token) = (0, 0, 0, String::new());
    while read < options.limit {
        let filter = Some(ListActionsRequest { page_token, ..ListActionsRequest::default() });
        let page = reader.list(LedgerListRequest { filter, scope: scope.clone() }).await?;
        let fetch = |summary: ActionSummary| async move {
            reader.action(summary.action.parse().map_err(|_| Error::Unreadable(Role::Ledger))?).await
        };
        let calls = page.actions.into_iter().filter(|action| Point::of_tool(&action.tool).is_none());
        let mut actions = stream::iter(calls).take(options.limit - read).map(fetch).buffered(CONCURRENT_READS);
        while let Some(action) = actions.try_next().await? {
            read += 1;
            match action.answer.as_ref().is_some_and(|answer| answer.erased) {
                true => erased += 1,
                false => skipped += usize::from(add(&mut suggestions, &judge, &action).is_none()),
            }
        }
        page_token = page.next_page_token;
        if page_token.is_empty() {
            break;
        }
    }
    let rules = suggestions.draft();
    if global.json {
        terminal::print_json(&json!({ "rules": rules, "read": read, "skipped": skipped, "erased": erased }))?;
    } else {
        terminal::note(format_args!(
            "Calls read: {read}. Skipped as halted, malformed or unreadable: {skipped}. Erased: {erased}."
        ));
        terminal::print_data(&rules)?;
    }
    Ok(Exit::Done)
}

fn add(suggestions: &mut Suggestions<'_>, judge: &Judge, action: &Action) -> Option<()> {
    action.answer.as_ref().filter(|answer| answer.decision != Verdict::HardDeny.to_string())?;
    let (ActionSummary { tenant, agent, tool, .. }, payloads) =
        (action.summary.as_ref()?, &action.trail.first()?.payloads);
    let (arguments, context) = (payloads.get("arguments")?.as_bytes(), payloads.get("context")?.as_bytes());
    let asked = Asked { tenant, agent, tool, arguments, context, over: &[], belief: &Default::default() };
    judge.read(&asked, fresh::now(), |call| suggestions.add(call))
}
