//! Takes an event to the gate.

use std::sync::OnceLock;

use interlock_core::{Name, Status, host::Runner, json, roster::Role};
use interlock_proto::{HostCall, SubmitRequest, observer_client::ObserverClient};
use interlock_runtime::{client, home::Home};

use super::{
    event::Heard,
    host::{Host, Stage},
    links, session,
};
use crate::{
    caller::Caller,
    error::{Error, Result},
    terminal, wait,
};

/// What to print for the host. A refusal is an error.
pub async fn answer(
    host: Host,
    home: &Home,
    identity: Option<&Name>,
    opener: Option<&Name>,
    waiting: &OnceLock<String>,
) -> Result<String> {
    let (heard, caller) = (Heard::read(host)?, Caller::agent(home, identity)?);
    let event = match heard {
        Heard::Tool(event) => event,
        Heard::Prompt { conversation, text } => {
            if let Some(text) = text {
                let session = session::id(&caller.name, host, &conversation);
                session::set_goal(&Caller::host(home, opener)?, &caller.name, session, text).await?;
            }
            return Ok(host.consent(Stage::Prompt).into());
        }
    };
    let remote = caller.remote(Role::Observer);
    let mut observer = client!(ObserverClient, remote.channel());
    if event.stage != Stage::Before {
        let cause = observer.report(event.report).await.err().map(|status| remote.explain(status));
        let unrecorded = |status: tonic::Status| format!("the call's outcome is not on record: {}", status.message());
        return cause.map_or(Ok(String::new()), |status| Err(Error::Hook(unrecorded(status))));
    }

    let site = links::site(&event)?;
    let call = HostCall {
        call_id: event.report.call_id.clone(),
        cwd: site.cwd.clone().unwrap_or_default(),
        links: site.links.clone(),
        session_is_optional: true,
    };
    let request = SubmitRequest {
        tool: event.tool.clone(),
        arguments: json(&event.arguments),
        runner: Runner::Host.to_string(),
        host: Some(call),
        session: session::id(&caller.name, host, &event.conversation),
        ..SubmitRequest::default()
    };
    let mut answer = observer.submit(request).await.map_err(|status| remote.explain(status))?.into_inner();
    if answer.status == Status::Pending.as_str() {
        let (ruling, action) = (terminal::ruling(&answer.decision, &answer.rules, &answer.reason), &answer.action);
        waiting.get_or_init(|| {
            format!(
                "{ruling} Request {action} is still pending. Repeat the very same call once a person has approved it."
            )
        });
        answer = wait::until_answered(&caller, action).await?;
        if links::site(&event)? != site {
            return Err(Error::Hook("a symbolic link in the call changed while it waited; ask again".into()));
        }
    }
    match answer.status.parse() {
        Ok(Status::Granted) => Ok(host.consent(Stage::Before).into()),
        Ok(Status::Spent | Status::Done | Status::Failed) => {
            Err(Error::Hook(format!("the one grant of action {} is spent; ask again", answer.action)))
        }
        _ => {
            let ruling = terminal::ruling(&answer.decision, &answer.rules, &answer.reason);
            Err(Error::Hook(format!("{}: {ruling}", answer.status)))
        }
    }
}
