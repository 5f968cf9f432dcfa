//! `interlock resolve`.

use interlock_core::{ActionId, canonical, key::SigningKey, resolution::Resolution, roster::Role};
use interlock_proto::{ResolveRequest, UnknownAction, UnknownQuery, resolutions_client::ResolutionsClient};
use interlock_runtime::client;
use jiff::Timestamp;
use serde_json::{Value, json};
use tonic::Status;

use crate::{
    Global,
    call::or_null,
    caller::Caller,
    error::{Exit, Result},
    signer::{self, Consent},
    terminal::{self, visible},
};

#[derive(clap::Args)]
pub struct Options {
    /// The action's id [default: list the unknown actions]
    #[arg(requires = "verdict")]
    action: Option<ActionId>,
    /// The effect happened: its budgets are charged
    #[arg(long, group = "verdict", requires = "action")]
    done: bool,
    /// It did not happen and never will: its budgets are freed
    #[arg(long, group = "verdict", requires = "action")]
    not_done: bool,
    /// How you know, for the agent and the record
    #[arg(long, value_name = "TEXT", requires = "action")]
    reason: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(global: &Global, Options { action, done, reason, consent, .. }: Options) -> Result<Exit> {
    let home = global.home();
    let caller = Caller::person(&home, global.identity.as_ref())?;
    let found = unknown(&caller, action, usize::MAX).await?;
    let Some(action) = action else { return list(global, &caller, &found) };
    let shown = found.iter().find(|shown| shown.action == action.to_string()).ok_or_else(|| {
        Status::not_found(format!("no unknown action {action} that {} may resolve; it may be settled", caller.name))
    })?;
    terminal::note(describe(shown));
    let (status, claim) = if done { ("done", "took effect") } else { ("not_done", "had no effect, and never will") };
    consent.ask(&format!("Sign as {} that this call {claim}?", caller.name))?;

    sign(&caller, action, done, reason.unwrap_or_default(), &signer::key(&home, &caller)?).await?;
    match global.json {
        true => terminal::print_json(&json!({ "action": action, "status": status })),
        false => terminal::print(format_args!("Signed as {}. Action {action} is {status}.", caller.name)),
    }?;
    Ok(Exit::Done)
}

pub async fn sign(caller: &Caller, action: ActionId, happened: bool, reason: String, key: &SigningKey) -> Result<()> {
    let signature = Resolution::signed(&caller.config.origin, action, happened, caller.name.clone(), key).signature;
    let request =
        ResolveRequest { action: action.to_string(), happened, signature: signature.0.to_vec().into(), reason };
    let governor = caller.remote(Role::Governor);
    ResolutionsClient::new(governor.channel()).resolve(request).await.map_err(|status| governor.explain(status))?;
    Ok(())
}

/// It reads no further page once it has `enough`.
pub async fn unknown(caller: &Caller, only: Option<ActionId>, enough: usize) -> Result<Vec<UnknownAction>> {
    let (governor, mut all) = (caller.remote(Role::Governor), Vec::new());
    let mut client = client!(ResolutionsClient, governor.channel());
    let mut query =
        UnknownQuery { action: only.map(|id| id.to_string()).unwrap_or_default(), page_token: String::new() };
    loop {
        let page = client.list_unknown(query.clone()).await.map_err(|status| governor.explain(status))?.into_inner();
        all.extend(page.actions);
        query.page_token = page.next_page_token;
        if query.page_token.is_empty() || all.len() >= enough {
            return Ok(all);
        }
    }
}

fn list(global: &Global, caller: &Caller, all: &[UnknownAction]) -> Result<Exit> {
    if global.json {
        terminal::print_json(&json!({ "actions": all.iter().map(as_json).collect::<Vec<_>>() }))?;
    } else if all.is_empty() {
        terminal::print(format_args!("No unknown action waits for {}.", caller.name))?;
    } else {
        all.iter().try_for_each(|shown| terminal::print(format_args!("{}\n", describe(shown))))?;
        terminal::print(format_args!(
            "{} unknown. Check with the provider, then run `interlock resolve ACTION --done` or `--not-done`.",
            all.len()
        ))?;
    }
    Ok(Exit::Done)
}

fn describe(shown: &UnknownAction) -> String {
    let time = |ms: u64| format!("{:.3}", Timestamp::from_millisecond(ms.cast_signed()).unwrap_or(Timestamp::MAX));
    let fields = [
        ("agent", format!("{}/{}", shown.tenant, shown.agent)),
        ("started", time(shown.claimed)),
        ("deadline", time(shown.deadline)),
        ("tool", shown.tool.clone()),
        ("arguments", or_null(&shown.arguments).unwrap_or("(only its approvers and auditors read them)").into()),
    ];
    let lines = fields.map(|(name, text)| format!("\n  {name:<12}{}", visible(&text)));
    format!("Action {} may or may not have taken effect.{}", visible(&shown.action), lines.concat())
}

fn as_json(shown: &UnknownAction) -> Value {
    json!({
        "action": shown.action, "tenant": shown.tenant, "agent": shown.agent, "tool": shown.tool,
        "arguments": or_null(&shown.arguments).and_then(|text| canonical::parse_object(text).ok()),
        "claimed": shown.claimed, "deadline": shown.deadline,
    })
}
