//! Approval, and clients that do not stay for it.

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use interlock_proto::ListActionsRequest;
use serde_json::{Value, json};

use super::{
    client::{Relay, call, message, stateless},
    error_text, gate,
};
use crate::harness::{Gate, Who, eventually, soon};

const PATIENT: &[&str] = &["--wait", "600"];
const ALICE: Option<Who> = Some(Who::Named("alice"));

fn refund(amount: u64) -> Value {
    let mut refund = call(amount, "refund", json!({"amount": amount}));
    refund["params"]["_meta"] = json!({"progressToken": amount});
    refund
}

fn cancel(id: u64) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

/// Asks for a refund, and returns its action once the relay says that it waits.
async fn waiting(relay: &mut Relay, amount: u64) -> String {
    relay.send(refund(amount)).await;
    loop {
        let progress = relay.next().await["params"].take();
        let action = progress["message"].as_str().unwrap().strip_prefix("Waiting for approval of action ");
        if let Some(action) = action.filter(|_| progress["progressToken"] == amount) {
            return action.split('.').next().unwrap().into();
        }
    }
}

/// Alice's pending actions, oldest first, once there are so many.
async fn pending(gate: &Gate, count: usize) -> Vec<String> {
    eventually("the calls are pending", async || {
        let filter = ListActionsRequest { status: "pending".into(), ..ListActionsRequest::default() };
        let actions = gate.agent("alice").0.list_actions(filter).await.unwrap().into_inner().actions;
        (actions.len() == count).then(|| actions.into_iter().rev().map(|action| action.action).collect())
    })
    .await
}

async fn approve(gate: &Gate, action: &str) {
    gate.cli(&["approve", action, "--yes"]).await.exits(0);
}

/// Approves the actions, and shows that they have not run by the time that one which was approved later has.
async fn approval_runs_none_of(gate: &Gate, abandoned: &[String]) {
    let (mut relay, before) = (Relay::start(gate, "alice", PATIENT), gate.provider.count());
    let awaited = waiting(&mut relay, 99).await;
    for action in abandoned.iter().chain([&awaited]) {
        approve(gate, action).await;
    }
    assert_eq!(relay.response().await["result"]["isError"], false);
    for action in abandoned {
        let answer = gate.agent("alice").action(action).await.unwrap().answer.unwrap();
        assert_eq!((&*answer.status, answer.approved), ("pending", true));
    }
    assert_eq!(gate.provider.count(), before + 1);
}

#[tokio::test]
async fn approval_outlasts_the_wait_and_the_repeat_runs_once() {
    let gate = gate().await;
    let mut relay = Relay::start(&gate, "alice", &["--wait", "1"]);
    let action = |response: &Value| response["result"]["_meta"]["interlock/answer"]["action"].clone();
    let first = relay.ask(refund(1)).await;
    assert!(error_text(&first).contains("pending approval"));
    assert_eq!(action(&relay.ask(refund(1)).await), action(&first));
    approve(&gate, action(&first).as_str().unwrap()).await;
    assert_eq!(gate.provider.count(), 0);

    let content = relay.ask(refund(1)).await["result"]["content"].take();
    assert_eq!((&content[0]["text"], &content[1]["text"]), (&json!("ok"), &json!("Interlock: Approved by admin.")));
    let third = relay.ask(refund(1)).await;
    assert!(error_text(&third).contains("pending approval") && action(&third) != action(&first));
    assert_eq!(gate.provider.count(), 1);
}

#[tokio::test]
async fn waiting_call_hears_of_its_rejection() {
    let gate = gate().await;
    let mut relay = Relay::start(&gate, "alice", PATIENT);
    let action = waiting(&mut relay, 1).await;
    gate.cli(&["reject", &action, "--yes"]).await.exits(0);
    assert!(error_text(&relay.response().await).contains("nothing ran"));
    assert_eq!(gate.provider.count(), 0);
}

#[tokio::test]
async fn stdio_client_that_cancelled_or_left_does_not_cause_the_run() {
    let gate = gate().await;
    let (mut stays, mut leaves) = (Relay::start(&gate, "alice", PATIENT), Relay::start(&gate, "alice", PATIENT));
    let (abandoned, kept) =
        ([waiting(&mut stays, 1).await, waiting(&mut leaves, 2).await], waiting(&mut stays, 3).await);
    stays.send(cancel(1)).await;
    stays.ask(message(0, "ping", json!({}))).await;
    leaves.leave().await;
    approval_runs_none_of(&gate, &abandoned).await;

    approve(&gate, &kept).await;
    let response = stays.response().await;
    assert_eq!((&response["id"], &response["result"]["isError"]), (&json!(3), &json!(false)));
}

#[tokio::test]
async fn http_client_that_cancelled_or_left_does_not_cause_the_run() {
    let gate = gate().await;
    let session = async |who, id: &str| {
        let mut web = gate.web(who).await;
        web.headers.push(("mcp-session-id", id.into()));
        web
    };
    let mut calls = Vec::new();
    for (amount, id) in [(1, "cancels"), (2, "deletes"), (3, "hangs-up"), (4, "stays")] {
        let (mut web, mut request) = (session(ALICE, id).await, refund(amount));
        request["id"] = 1.into();
        let request = if id == "hangs-up" { stateless(request) } else { request };
        calls.push(tokio::spawn(async move { web.mcp("/mcp?wait=600", &request).await.json() }));
        pending(&gate, calls.len()).await;
    }
    assert_eq!(session(ALICE, "cancels").await.mcp("/mcp", &cancel(1)).await.status, 202);
    session(ALICE, "deletes").await.send("DELETE", "/mcp", "").await.unwrap();
    calls[2].abort();
    session(Some(Who::Named("bob")), "stays").await.mcp("/mcp", &cancel(1)).await;
    let actions = pending(&gate, 4).await;
    approval_runs_none_of(&gate, &actions[..3]).await;

    approve(&gate, &actions[3]).await;
    assert_eq!(soon(&mut calls[3]).await.unwrap()["result"]["isError"], false);
}

#[tokio::test]
async fn repeat_of_a_cancelled_call_gets_its_answer_and_runs_nothing() {
    let gate = gate().await;
    let (mut web, mut other) = (gate.web(ALICE).await, gate.web(ALICE).await);
    let first = tokio::spawn(async move { web.mcp("/mcp", &call(1, "slow", json!({}))).await });
    gate.provider.reach(1).await;
    other.mcp("/mcp", &cancel(1)).await;
    gate.provider.release();
    soon(first).await.unwrap();
    let repeat = other.mcp("/mcp", &call(2, "slow", json!({}))).await;
    assert!(repeat.text.contains("Nothing ran twice"), "{repeat:?}");
    assert_eq!(gate.provider.count(), 1);
}

#[tokio::test]
async fn client_whose_token_is_revoked_while_it_waits_does_not_cause_the_run() {
    let gate = gate().await;
    let mut web = gate.web(None).await.bearing(&gate.token("alice").await);
    let waits = tokio::spawn(async move { web.mcp("/mcp?wait=600", &refund(1)).await });
    let abandoned = pending(&gate, 1).await;
    gate.amend_roster(|roster| roster.tokens.clear()).await;
    assert!(!soon(waits).await.unwrap().text.contains("result"));
    approval_runs_none_of(&gate, &abandoned).await;
}

#[tokio::test]
async fn revoked_client_that_has_stopped_reading_does_not_cause_the_run() {
    let gate = gate().await;
    let (token, stream) = (gate.token("alice").await, TokioIo::new(gate.web_tls(None, "h2").await));
    let mut unread = http2::Builder::new(TokioExecutor::new());
    let (mut sender, connection) = unread.initial_stream_window_size(0).handshake(stream).await.unwrap();
    tokio::spawn(connection);
    let request =
        http::Request::post("https://localhost/mcp?wait=600").header("authorization", format!("Bearer {token}"));
    let request = request.body(Full::new(Bytes::from(refund(1).to_string()))).unwrap();
    let _open = soon(sender.send_request(request)).await.unwrap();
    let abandoned = pending(&gate, 1).await;
    // By the time that a later call hears of progress, this one's is stuck.
    waiting(&mut Relay::start(&gate, "bob", PATIENT), 2).await;

    gate.amend_roster(|roster| roster.tokens.clear()).await;
    let mut probe = gate.web(None).await.bearing(&token);
    eventually("the token is refused", async || (probe.get("/v1/tools").await.status == 401).then_some(())).await;
    approval_runs_none_of(&gate, &abandoned).await;
}

#[tokio::test]
async fn cancelled_call_keeps_its_share_of_the_quota_until_it_ends() {
    let gate = gate().await;
    let (mut relay, mut web) = (Relay::start(&gate, "alice", &[]), gate.web(ALICE).await);
    let padded = |message: Value| message.to_string().replacen(',', &format!("{},", " ".repeat(7 << 20)), 1);
    for id in 0..4 {
        let mut slow = call(id, "slow", json!({}));
        slow["params"]["_meta"] = json!({"progressToken": id, "interlock/idempotency_key": id.to_string()});
        relay.write(&padded(slow)).await;
        while relay.next().await["params"]["progressToken"] != id {}
        relay.send(cancel(id)).await;
    }
    // The gate may close the connection before the refusal is read.
    let refused = web.send("POST", "/mcp", &padded(message(1, "ping", json!({})))).await;
    assert_eq!(refused.map_or(429, |got| got.status), 429);
    gate.provider.release();
    eventually("the share is free", async || {
        let ping = gate.web(ALICE).await.send("POST", "/mcp", &padded(message(1, "ping", json!({})))).await;
        ping.ok().filter(|got| got.status == 200)
    })
    .await;
}
