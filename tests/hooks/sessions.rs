//! A conversation is a session, and the user's latest prompt is its goal.

use interlock_core::{Digest, limits::GOAL_BYTES, roster::Role, session::SessionId};
use interlock_proto::{OpenSession, sessions_client::SessionsClient};
use serde_json::{Value, json};

use super::{HOSTS, blocks, claude, event, hook, silent};
use crate::harness::{Gate, TOOLS, Who, eventually};

const RULES: &str = r#"
interlock: 1
rules:
  - {id: any, effect: allow}
  - {id: unasked, effect: deny, tools: mcp__pay, when: "!trusted(args.to)"}
  - {id: inside, effect: deny, tools: mcp__outside, when: session.open}
"#;

fn prompt(host: &str, text: &str) -> Value {
    match host {
        "cursor" => json!({ "hook_event_name": "beforeSubmitPrompt", "conversation_id": "s", "prompt": text }),
        "gemini" => json!({ "hook_event_name": "BeforeAgent", "session_id": "s", "prompt": text }),
        _ => json!({ "hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": text }),
    }
}

fn session_of(host: &str) -> String {
    SessionId::from_slice(&Digest::of(json!(["alice", host, "s"]).to_string()).0[..16]).unwrap().into()
}

#[tokio::test]
async fn users_latest_prompt_is_the_goal_of_its_conversation_alone() {
    let gate = Gate::running(RULES, TOOLS).await;
    for (host, name, _) in HOSTS {
        let pay = |to| event(&gate, host, name, "mcp__pay", json!({ "to": to }));
        blocks(hook(&gate, host, pay("NL91")).await, "unasked");
        match hook(&gate, host, prompt(host, "Pay DE89.")).await {
            ran if host == "cursor" => assert_eq!(ran.exits(0).json(), json!({ "continue": true })),
            ran => silent(ran),
        }
        hook(&gate, host, pay("DE89")).await.exits(0);
        blocks(hook(&gate, host, pay("DE89").to_string().replace(r#""s""#, r#""t""#)).await, "unasked");
        hook(&gate, host, prompt(host, "No, NL91.")).await.exits(0);
        blocks(hook(&gate, host, pay("DE89")).await, "unasked");
        hook(&gate, host, pay("NL91")).await.exits(0);
    }
    gate.cli(&["session", "show", &session_of("codex")]).await.exits(0).says("No, NL91.").says("6days");
}

#[tokio::test]
async fn subagents_prompt_and_one_past_the_limit_vouch_for_nothing() {
    let (gate, host) = (Gate::running(RULES, TOOLS).await, "claude-code");
    let first = async || silent(hook(&gate, host, prompt(host, "Pay DE89.")).await);
    tokio::join!(first(), first());
    let mut delegated = prompt(host, "Pay US13.");
    delegated["agent_id"] = "helper".into();
    silent(hook(&gate, host, delegated).await);
    blocks(claude(&gate, "mcp__pay", json!({ "to": "US13" })).await, "unasked");
    silent(claude(&gate, "mcp__pay", json!({ "to": "DE89" })).await);
    silent(hook(&gate, host, prompt(host, &"DE89 ".repeat(GOAL_BYTES))).await);
    blocks(claude(&gate, "mcp__pay", json!({ "to": "DE89" })).await, "unasked");
}

#[tokio::test]
async fn prompt_that_is_not_recorded_is_blocked_unless_its_session_has_expired() {
    let mut gate = Gate::running(RULES, TOOLS).await;
    let brief =
        OpenSession { agent: "alice".into(), session: session_of("claude-code"), lifetime_ms: 1, ..<_>::default() };
    SessionsClient::new(gate.channel(Who::Named("host"), Role::Observer)).open(brief).await.unwrap();
    let state = async || gate.cli(&["--json", "session", "show", &session_of("claude-code")]).await.json();
    eventually("it has expired", async || (state().await["state"] == "expired").then_some(())).await;
    silent(hook(&gate, "claude-code", prompt("claude-code", "Go on")).await);
    silent(claude(&gate, "mcp__outside", json!({})).await);

    let sent = prompt("codex", "Pay DE89.");
    blocks(hook(&gate, "codex --host-identity alice", &sent).await, "may not call");
    blocks(hook(&gate, "codex", sent.to_string().replace("session_id", "other")).await, "conversation's id");
    silent(hook(&gate, "codex", &sent).await);
    gate.cli(&["session", "close", &session_of("codex")]).await.exits(0);
    blocks(hook(&gate, "codex", &sent).await, "closed");
    gate.kill(Role::Observer).await;
    blocks(hook(&gate, "codex", &sent).await, "not on record");
}
