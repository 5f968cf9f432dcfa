//! Each count against a history that the test made.

use std::fs::{self, File};

use interlock_proto::ActionRequest;
use serde_json::{Value, json};

use super::{count, find, ok, report};
use crate::harness::{
    CONSTITUTION, Gate, PAY, TOOLS, eventually,
    mcp::{SESSIONS, Upstream, servers, tool},
    run,
};

const BUSY: &str = r#"
interlock: 1
safe_hold: {refusals: 9}
rules:
  - {id: desk, text: Agents run the desk, effect: allow, tools: "*"}
  - {id: cap, text: No payment over 100, effect: deny, tools: pay, when: args.amount > 100, notify: true}
  - {id: look, text: A person approves refunds, effect: review, tools: refund}
  - {id: mask, effect: redact, tools: word_count, keywords: [secret]}
  - {id: hide, effect: deny, at: result, tools: [print_secret, noop], keywords: [token]}
  - {id: tripwire, effect: halt, tools: fail}
budgets:
  - {id: daily, tools: pay, amount: args.amount, limit: 1000, per: agent, window: 1d}
"#;

fn counts(report: &Value, expected: &Value) -> Value {
    expected.as_object().unwrap().keys().map(|measure| (measure.clone(), count(report, measure))).collect()
}

#[tokio::test]
async fn counts_are_what_happened_and_each_example_can_be_looked_up() {
    let gate = Gate::running(BUSY, TOOLS).await;
    let mut alice = gate.agent("alice");
    let mut actions = Vec::new();
    for (tool, arguments, status) in [
        ("refund", PAY, "pending"),
        ("refund", r#"{"amount":2}"#, "pending"),
        ("pay", r#"{"amount":101}"#, "denied"),
        ("pay", PAY, "done"),
        ("word_count", r#"{"text":"a secret"}"#, "done"),
        ("print_secret", "{}", "done"),
        ("noop", "{}", "done"),
        ("drop", "{}", "unknown"),
    ] {
        let answer = alice.call(tool, arguments).await;
        assert_eq!(answer.status, status, "{answer:?}");
        actions.push(answer.action);
    }
    ok(&gate, &format!("approve {} --yes", actions[0])).await;
    alice.0.proceed(ActionRequest { action: actions[0].clone() }).await.unwrap();
    ok(&gate, &format!("reject {} --yes --reason no", actions[1])).await;
    ok(&gate, &format!("resolve {} --not-done --yes --reason no", actions[7])).await;
    gate.agent("bob").call("fail", "{}").await;
    for line in ["resume --yes", "halt --agent bob", "roster add agent dave --yes", "roster revoke carol --yes"] {
        ok(&gate, line).await;
    }

    let report = report(&gate).await;
    let expected = json!({
        "requests": 9, "decisions": 10, "refusals": 2, "reviews": 2, "approvals": 1, "rejections": 1, "transforms": 1,
        "charges": 1, "alerts": 1, "outcomes": 6, "screenings": 2, "withholdings": 1, "resolutions": 1, "halts": 1,
        "automatic_halts": 1, "resumes": 1, "constitution_changes": 0, "roster_changes": 2, "revocations": 1,
        "catalogues": 1, "unknown_outcomes": 1, "unenforced": 0,
    });
    assert_eq!(counts(&report, &expected), expected);
    let expected = json!({
        "closed_default": 1, "open_default": 0, "allow_rules": 1, "refusing_rules": 2, "review_rules": 1,
        "masking_rules": 1, "screening_rules": 1, "halt_rules": 1, "notify_rules": 1, "budgets": 1, "safe_hold": 1,
        "admins": 1, "admin_quorum": 0, "sole_admin": 1, "guarded_tools": 1, "tools": 10, "pinned_tools": 0,
    });
    assert_eq!(counts(&report, &expected), expected);
    assert_eq!(find(&report["rules"], "id", "cap")["fired"]["examples"][0]["action"], actions[2]);
    assert_eq!(report["evidence"]["rejections"]["examples"][0]["action"], actions[1]);

    let lines = gate.lines().await;
    for (measure, evidence) in report["evidence"].as_object().unwrap() {
        let examples = evidence["examples"].as_array().unwrap();
        assert_eq!(examples.len() as u64, count(&report, measure).min(3), "{measure}");
        for example in examples {
            let line = &lines[example["entry"].as_u64().unwrap() as usize];
            assert!(
                ["action", "name"].iter().all(|key| line.contains(example[key].as_str().unwrap_or(""))),
                "{example}"
            );
        }
    }
}

#[tokio::test]
async fn shadowed_refusal_and_an_agents_vote_are_cautions_and_no_evidence() {
    let review = "{id: look, effect: review, tools: refund, approvers: {validators: {group: checkers, quorum: 1}}}";
    let gate = Gate::running(&format!("{CONSTITUTION}  - {review}\nshadow: [bob]\n"), TOOLS).await;
    assert_eq!(gate.agent("bob").call("pay", r#"{"amount":101}"#).await.status, "done");
    ok(&gate, "roster add agent val --tenant acme --validator --group checkers --yes").await;
    let action = gate.agent("alice").call("refund", PAY).await.action;
    ok(&gate, &format!("--as val approve {action} --yes")).await;
    let expected = json!({ "refusals": 0, "unenforced": 1, "shadow_mode": 1, "approvals": 0, "validator_votes": 1 });
    assert_eq!(counts(&report(&gate).await, &expected), expected);
    let page = fs::read_to_string(gate.path(super::PAGE)).unwrap();
    assert!(page.contains("Refusals that shadow mode did not enforce"));
}

#[tokio::test]
async fn pins_a_hosts_grant_and_a_second_admin_are_counted() {
    let upstream = Upstream::start(SESSIONS, &["echo"]).await;
    let gate = Gate::running("interlock: 1\ndefault: allow\n", &servers(&[("s", &upstream.stdio())])).await;
    gate.offers("s__echo").await;
    upstream.script().tools.push(tool("later"));
    upstream.announce().await;
    let accept = async || (gate.cli(&["servers", "accept", "s", "-y"]).await.code == Some(0)).then_some(());
    eventually("the new tool is accepted", accept).await;
    gate.offers("s__later").await;

    let event = json!({
        "session_id": "s", "cwd": "/", "tool_use_id": "1", "hook_event_name": "PreToolUse", "tool_name": "Bash",
        "tool_input": { "command": "ls" },
    });
    fs::write(gate.path("event"), event.to_string()).unwrap();
    let event = File::open(gate.path("event")).unwrap();
    run(gate.command(&["hook", "claude-code"]).stdin(event)).await.exits(0);
    ok(&gate, "roster add person dana --role admin --yes").await;

    let expected = json!({
        "pinned_tools": 2, "acceptances": 1, "host_grants": 1, "outcomes": 0, "admins": 2, "admin_quorum": 1,
        "sole_admin": 0, "open_default": 1, "closed_default": 0,
    });
    assert_eq!(counts(&report(&gate).await, &expected), expected);
}

#[tokio::test]
async fn erasure_and_its_schedule_are_counted() {
    let gate = Gate::running(&format!("{CONSTITUTION}erase_after: 90d\n"), TOOLS).await;
    let action = gate.agent("alice").call("pay", PAY).await.action;
    assert_eq!(super::status(&report(&gate).await, "gdpr", "Art. 17"), "no_evidence");
    ok(&gate, &format!("ledger erase {action} --yes")).await;
    let expected = json!({ "erasures": 1, "retention": 1, "outcomes": 1 });
    assert_eq!(counts(&report(&gate).await, &expected), expected);
}
