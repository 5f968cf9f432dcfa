//! `demo --console`: after the tour the gate is resumed, and the agent waits for a person.

use std::cell::Cell;

use interlock_core::{Status, roster::Role};
use interlock_proto::{OpenSession, SubmitRequest, sessions_client::SessionsClient};
use interlock_runtime::RETRY;

use super::Stage;
use crate::{Global, call, caller::Caller, console, error::Result, halt, signer, terminal, wait};

const GOAL: &str = "The espresso machine of order A-1002 arrived with a cracked tank. Refund what a new tank costs.";
const REFUND: &str = r#"{"order": "A-1002", "amount": 180}"#;

pub async fn run(
    global: &Global,
    Stage { home, agent, admin, payments, .. }: &Stage,
    is_open: &Cell<bool>,
) -> Result<()> {
    let key = signer::key(home, admin)?;
    for standing in halt::standing::all(&admin.control().await?) {
        halt::resume::sign(admin, &standing.halt, &key).await?;
    }
    let opening = OpenSession { agent: agent.name.to_string(), goal: GOAL.into(), ..OpenSession::default() };
    let host = Caller::host(home, None)?.remote(Role::Observer).channel();
    let session = SessionsClient::new(host).open(opening).await?.into_inner().session;
    let ask = async |tool: &str, arguments: &str, goal: &str| {
        let (tool, arguments, goal, session) = (tool.into(), arguments.into(), goal.into(), session.clone());
        call::submit(agent, SubmitRequest { tool, arguments, goal, session, ..SubmitRequest::default() }).await
    };
    // The daemons hear of the resume a moment apart.
    while ask("get_order", r#"{"order": "A-1002"}"#, "").await?.status != Status::Done.as_str() {
        tokio::time::sleep(RETRY).await;
    }
    let asked = ask("refund", REFUND, "A replacement tank is 180, with shipping.").await?;
    let agent = async {
        let answer = wait::until_answered(agent, &asked.action).await?;
        terminal::note(format_args!(
            "The agent's refund ended as {}. Refunds paid in all: {}.",
            answer.status,
            payments.refunds()
        ));
        std::future::pending().await
    };
    terminal::note("\nA refund waits for your approval.");
    is_open.set(true);
    tokio::select! {
        ended = console::serve(global, admin.clone(), key, 0) => ended.map(|never| match never {}),
        ended = agent => ended,
    }
}
