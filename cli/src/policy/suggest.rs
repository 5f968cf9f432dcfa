//! `interlock policy suggest`.

use std::path::PathBuf;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use interlock_core::{Name, Verdict, canonical::parse_object, control::Control, record::Context, roster::Role};
use interlock_policy::{Call, Suggestions};
use interlock_proto::{Action, ActionSummary, LedgerListRequest, ListActionsRequest, Scope};
use interlock_runtime::fresh;
use serde_json::{Value, json};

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

    let mut suggestions = Suggestions::new(&constitution);
    let (mut read, mut skipped, mut page_token) = (0, 0, String::new());
    while read < options.limit {
        let filter = Some(ListActionsRequest { page_token, ..ListActionsRequest::default() });
        let page = reader.list(LedgerListRequest { filter, scope: scope.clone() }).await?;
        let fetch = |summary: ActionSummary| async move {
            reader.action(summary.action.parse().map_err(|_| Error::Unreadable(Role::Ledger))?).await
        };
        let mut actions = stream::iter(page.actions).take(options.limit - read).map(fetch).buffered(CONCURRENT_READS);
        while let Some(action) = actions.try_next().await? {
            read += 1;
            skipped += usize::from(add(&mut suggestions, &control, &action).is_none());
        }
        page_token = page.next_page_token;
        if page_token.is_empty() {
            break;
        }
    }
    let rules = suggestions.draft();
    if global.json {
        terminal::print_json(&json!({ "rules": rules, "read": read, "skipped": skipped }))?;
    } else {
        terminal::note(format_args!("Calls read: {read}. Skipped as halted, malformed or unreadable: {skipped}."));
        terminal::print_data(&rules)?;
    }
    Ok(Exit::Done)
}

fn add(suggestions: &mut Suggestions<'_>, control: &Control, action: &Action) -> Option<()> {
    action.answer.as_ref().filter(|answer| answer.decision != Verdict::HardDeny.to_string())?;
    let (ActionSummary { tenant, agent, tool, .. }, payloads) =
        (action.summary.as_ref()?, &action.trail.first()?.payloads);
    let args = &parse_object(payloads.get("arguments")?).ok()?;
    let context: Context = serde_json::from_str(payloads.get("context").map_or("{}", String::as_str)).ok()?;
    let (confidence, site) = (context.confidence, context.host.map(|host| host.site));
    let (attributes, context) = (&control.roster().agent(tenant, agent)?.attributes, &Value::Object(context.context));
    let cwd = control.catalogue().tools.get(tool.as_str()).and_then(|offer| offer.cwd.as_deref());
    let (cwd, links) = site.as_ref().map_or((cwd, None), |site| (site.cwd.as_deref(), Some(&site.links)));
    suggestions.add(&Call {
        tool,
        args,
        agent,
        attributes,
        tenant,
        context,
        confidence,
        cwd,
        links,
        now: fresh::now(),
    });
    Some(())
}
