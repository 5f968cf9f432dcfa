//! `interlock call`.

use std::{error::Error as _, time::Duration};

use interlock_core::{Status, Verdict, limits::RETRY_MS, roster::Role};
use interlock_proto::{Answer, Ruling, SubmitRequest, observer_client::ObserverClient};
use interlock_runtime::{client, fresh};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::Response;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    input,
    terminal::{self, visible},
    wait,
};

const PAUSE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Options {
    /// The tool's name
    tool: String,
    /// A JSON object, `-` to read one from stdin, or `@FILE`
    #[arg(default_value = "{}")]
    args: String,
    /// An idempotency key: sending it again returns the same action and runs nothing
    #[arg(long, value_name = "K")]
    key: Option<String>,
    /// The session that the call is part of
    #[arg(long, value_name = "S", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// Why the agent asks, for the people who read the record
    #[arg(long, value_name = "TEXT")]
    goal: Option<String>,
    /// A JSON object that rules can read as `context`
    #[arg(long, value_name = "JSON")]
    context: Option<String>,
    /// How sure the agent is, from 0 to 1
    #[arg(long, value_name = "F")]
    confidence: Option<f64>,
    /// Only ask how the call would be decided; nothing is run or recorded
    #[arg(long)]
    check: bool,
    /// If the call needs approval, wait for it and then run
    #[arg(long, conflicts_with = "check")]
    wait: bool,
}

pub async fn run(global: &Global, options: Options) -> Result<Exit> {
    let caller = Caller::agent(&global.home(), global.identity.as_ref())?;
    let request = SubmitRequest {
        tool: options.tool,
        arguments: input::arguments(&options.args)?,
        session: options.session.unwrap_or_default(),
        goal: options.goal.unwrap_or_default(),
        context: options.context.unwrap_or_default(),
        confidence: options.confidence,
        idempotency_key: options.key.unwrap_or_default(),
        ..SubmitRequest::default()
    };
    if options.check {
        let remote = caller.remote(Role::Observer);
        let ruling = client!(ObserverClient, remote.channel()).check(request).await;
        let ruling = ruling.map_err(|status| remote.explain(status))?.into_inner();
        return print_ruling(global, &ruling);
    }
    let mut answer = submit(&caller, request).await?;
    if options.wait && is_pending(&answer) {
        terminal::note(format_args!("waiting: {}", terminal::ruling(&answer.decision, &answer.rules, &answer.reason)));
        terminal::note(how_to_approve(&answer));
        answer = wait::until_answered(&caller, &answer.action).await?;
    }
    print_answer(global, &answer)?;
    if is_pending(&answer) {
        terminal::note(how_to_approve(&answer) + " Then repeat this call, or repeat it now with --wait.");
    }
    Ok(answer.status.parse().unwrap_or(Status::Unknown).into())
}

/// If the answer is lost, it asks again under a key, which can start no second action.
pub async fn submit(caller: &Caller, request: SubmitRequest) -> Result<Answer> {
    let (remote, request) = (caller.remote(Role::Observer), SubmitRequest { retry_key: fresh::id().into(), ..request });
    let channel = remote.channel();
    // Proving the connection first tells a call that was never sent from one whose answer was lost.
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await;
    health.map_err(|status| remote.explain(status))?;
    let ask = async || client!(ObserverClient, channel.clone()).submit(request.clone()).await.map(Response::into_inner);
    let mut known = match ask().await {
        Ok(answer) if answer.is_provisional() => Ok(answer),
        Err(status) if status.source().is_some() => Err(Error::CallLost(remote.explain(status).message().into())),
        answered => return Ok(answered?),
    };
    terminal::note("The answer was lost. Asking for it again, which runs nothing twice.");
    let until = Instant::now() + Duration::from_millis(RETRY_MS);
    while Instant::now() < until {
        sleep(PAUSE).await;
        // After a lost connection the tool may take its time. A provisional answer says that nobody may be running it.
        let again = if known.is_ok() { timeout_at(until, ask()).await.ok() } else { Some(ask().await) };
        match again {
            Some(Ok(answer)) if !answer.is_provisional() => return Ok(answer),
            Some(Ok(answer)) => known = known.or(Ok(answer)),
            // An error says nothing about the first request.
            _ => (),
        }
    }
    known
}

fn is_pending(answer: &Answer) -> bool {
    answer.status == Status::Pending.as_str()
}

fn how_to_approve(answer: &Answer) -> String {
    format!("Nothing has run. An approver can run `interlock approve {}`.", visible(&answer.action))
}

fn print_ruling(global: &Global, Ruling { decision, rules, reason, allowed, shadow }: &Ruling) -> Result<Exit> {
    let verdict: Verdict = decision.parse().map_err(|_| Error::Unreadable(Role::Observer))?;
    match global.json {
        true => terminal::print_json(&json!({
            "decision": verdict, "rules": rules, "reason": reason, "allowed": allowed, "shadow": or_null(shadow),
        })),
        false => terminal::print(terminal::shadow(shadow) + &terminal::ruling(decision, rules, reason)),
    }?;
    Ok(verdict.into())
}

/// An empty field of a message, as JSON shows it.
pub fn or_null(field: &str) -> Option<&str> {
    Some(field).filter(|field| !field.is_empty())
}

fn print_answer(global: &Global, answer: &Answer) -> std::io::Result<()> {
    let Answer { action, decision, rules, status, output, reason, receipt, shadow, release, approved, erased } = answer;
    if global.json {
        let receipt = receipt.as_ref().map(|at| json!({ "origin": at.origin, "index": at.index, "leaf": at.leaf }));
        return terminal::print_json(&json!({
            "action": action, "decision": decision, "rules": rules, "status": status,
            "output": output, "reason": reason, "receipt": receipt,
            "shadow": or_null(shadow), "release": or_null(release), "approved": approved, "erased": erased,
        }));
    }
    let entry = receipt.as_ref().map(|receipt| format!(", ledger entry {}", receipt.index)).unwrap_or_default();
    let ruling = terminal::shadow(shadow) + &terminal::ruling(decision, rules, reason);
    terminal::note(format_args!("{}: {ruling}", visible(status)));
    terminal::note(format_args!("action {}{entry}", visible(action)));
    terminal::print_data(output).map(drop)
}
