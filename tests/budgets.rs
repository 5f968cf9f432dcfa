//! Limits on sums and counts.

mod amending;
mod over;

use std::fs;

use futures_util::future::join_all;
use interlock_core::{
    limits::PAGE_ACTIONS,
    roster::{Duty, Role},
};
use interlock_proto::{AccountsRequest, Answer};
use interlock_runtime::fresh;
use serde_json::{Value, json};
use tonic::Code;

use crate::harness::{Gate, TOOLS, Who, eventually};

const MORE_TOOLS: &str = r#"
  send:
    schema: {type: object, additionalProperties: true}
    http: {method: POST, url: "PROVIDER/send", headers: {Authorization: "Bearer {secret:token}"}}
  absent:
    command: {argv: [/no/such/program]}
"#;
const SUM: &str = "tools: send, amount: args.n, per: agent";

/// The one budget `b` with these keys, after further top-level lines.
fn constitution(keys: &str, more: &str) -> String {
    format!("interlock: 1\ndefault: allow\n{more}\nbudgets: [{{id: b, {keys}}}]\n")
}

async fn gate(keys: &str, more: &str) -> Gate {
    Gate::running(&constitution(keys, more), &format!("{TOOLS}{MORE_TOOLS}")).await
}

async fn amend(gate: &Gate, keys: &str) {
    fs::write(gate.path("next.yaml"), constitution(keys, "")).unwrap();
    let proposal = gate.cli(&["--json", "amend", "propose", "next.yaml"]).await.exits(0).json();
    gate.cli(&["amend", "sign", proposal["id"].as_str().unwrap(), "--yes"]).await.exits(0);
}

async fn send(gate: &Gate, who: &'static str, n: impl Into<Value>) -> Answer {
    gate.agent(who).call("send", &json!({ "n": n.into() }).to_string()).await
}

/// Each holder with what it has used, holds and has left.
async fn books(gate: &Gate) -> Vec<String> {
    let shown = gate.cli(&["--json", "budgets", "b"]).await.exits(0).json();
    let row = |row: &Value| ["holder", "used", "held", "left"].map(|key| row[key].as_str().unwrap()).join(" ");
    shown["budgets"][0]["holders"].as_array().unwrap().iter().map(row).collect()
}

#[tokio::test]
async fn of_200_racing_calls_against_a_budget_of_50_exactly_50_run() {
    let gate = gate("tools: send, limit: 50, per: everyone", "").await;
    let callers = ["alice", "bob", "carol"].map(|name| gate.agent(name));
    let calls = (0..200).zip(callers.iter().cycle());
    let answers = join_all(calls.map(async |(n, caller)| caller.call("send", &format!(r#"{{"n":{n}}}"#)).await)).await;
    let (done, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == "done");
    assert_eq!((done.len(), gate.provider.count()), (50, 50));
    for answer in refused {
        assert!(answer.status == "denied" && answer.rules == ["b"] && answer.receipt.is_some(), "{answer:?}");
    }
    assert_eq!(books(&gate).await, ["everyone 50 0 0"]);
    gate.cli(&["ledger", "verify"]).await.exits(0);
}

#[tokio::test]
async fn sums_are_exact_and_bad_amounts_are_refused() {
    let gate = gate(&format!("{SUM}, limit: 1"), "").await;
    for bad in
        [json!(-1), json!("-1"), json!("one"), json!("100000e-5"), json!(null), json!([1]), json!(true), json!(1e-13)]
    {
        let answer = send(&gate, "alice", bad.clone()).await;
        assert!(answer.decision == "HARD_DENY" && answer.reason.contains("`args.n`"), "{bad}: {answer:?}");
    }
    assert!(gate.agent("alice").call("send", "{}").await.reason.contains("`args.n` is missing"));
    for tenth in [json!(0.1), json!("0.10")].iter().cycle().take(10) {
        assert_eq!(send(&gate, "alice", tenth.clone()).await.status, "done");
    }
    let refused = send(&gate, "alice", 1e-12).await;
    assert_eq!(refused.reason, "Budget b has too little left for this call. Its limit is 1.");
    assert_eq!((books(&gate).await, gate.provider.count()), (vec!["agent alice 1 0 0".into()], 10));
}

#[tokio::test]
async fn each_agent_or_tenant_has_a_limit_of_its_own_or_all_share_one() {
    let gate = gate("limit: 1, per: agent", "").await;
    for (per, expected) in [
        ("agent", ["done", "denied", "done", "done"]),
        ("tenant", ["done", "denied", "denied", "done"]),
        ("everyone", ["done", "denied", "denied", "denied"]),
    ] {
        amend(&gate, &format!("tools: send, limit: 1, per: {per}")).await;
        for (who, status) in ["alice", "alice", "bob", "carol"].into_iter().zip(expected) {
            assert_eq!(send(&gate, who, 1).await.status, status, "{who} per {per}");
        }
    }
    assert_eq!(books(&gate).await, ["everyone 1 0 0"]);
    assert_eq!(gate.agent("alice").call("noop", "").await.status, "done");
}

#[tokio::test]
async fn one_order_is_never_refunded_twice_and_only_auditors_see_which() {
    let gate = gate("tools: send, limit: 1, per: args.n", "").await;
    for (first, again) in [(json!("A-7\u{1b}"), json!(" a-7\u{1b}")), (json!(7), json!("7.0"))] {
        assert_eq!(send(&gate, "alice", first).await.status, "done");
        assert_eq!(send(&gate, "bob", again).await.status, "denied");
    }
    assert_eq!(send(&gate, "alice", "x".repeat(257)).await.decision, "HARD_DENY");
    gate.cli(&["budgets"]).await.exits(0).says("limit 1 for each value, ever").says(r"0  value a-7\u001b");
    gate.cli(&["budgets", "c"]).await.exits(2).says("no budget `c`");
    assert!(!gate.lines().await.concat().contains("a-7\\u001b"));

    gate.amend_roster(|roster| roster.people.get_mut("admin").unwrap().roles = [Duty::Admin].into()).await;
    assert!(!gate.cli(&["budgets"]).await.exits(0).says("Only auditors").stdout.contains("a-7"));
    let probe = AccountsRequest { budget: "b".into(), per: "value 7".into(), window_ms: None };
    assert_eq!(gate.ledger(Who::ADMIN).list_accounts(probe).await.unwrap_err().code(), Code::PermissionDenied);
}

#[tokio::test]
async fn holders_past_one_page_are_each_listed_once() {
    let tools = "interlock: 1\ntools: {send: {builtin: noop, schema: {type: object, additionalProperties: true}}}";
    let gate = Gate::running(&constitution("limit: 1, per: args.n", ""), tools).await;
    let (alice, all) = (gate.agent("alice"), Vec::from_iter(1000..1002 + PAGE_ACTIONS));
    for some in all.chunks(128) {
        join_all(some.iter().map(async |n| alice.call("send", &format!(r#"{{"n":{n}}}"#)).await)).await;
    }
    assert_eq!(books(&gate).await, Vec::from_iter(all.iter().map(|n| format!("value {n} 1 0 0"))));
}

#[tokio::test]
async fn spending_leaves_the_window_and_a_longer_window_takes_it_in_again() {
    let gate = gate("tools: send, limit: 1, per: agent, window: 1s", "").await;
    let start = fresh::now();
    assert_eq!(send(&gate, "alice", 1).await.status, "done");
    eventually("the window rolls", async || (send(&gate, "alice", 2).await.status == "done").then_some(())).await;
    assert!(fresh::now() >= start + 1000);
    amend(&gate, "tools: send, limit: 2, per: agent, window: 1d").await;
    assert!(send(&gate, "alice", 3).await.reason.ends_with("Its limit is 2 in 1day."));
    assert_eq!(books(&gate).await, ["agent alice 2 0 0"]);
}

#[tokio::test]
async fn not_done_is_free_while_failed_is_used_and_unknown_is_held_past_any_window() {
    let mut gate = gate("limit: 2, per: agent", "").await;
    let alice = gate.agent("alice");
    for (tool, status) in [("absent", "not_done"), ("fail", "failed"), ("absent", "not_done"), ("drop", "unknown")] {
        assert_eq!(alice.call(tool, "").await.status, status);
    }
    assert_eq!(alice.call("noop", "").await.status, "denied");
    assert_eq!(books(&gate).await, ["agent alice 1 1 0"]);

    amend(&gate, "limit: 1, per: agent, window: 1ms").await;
    assert_eq!(alice.call("noop", "").await.status, "denied");
    gate.kill(Role::Executor).await;
    assert_eq!(gate.agent("bob").call("noop", "").await.status, "not_done");
    assert_eq!(books(&gate).await, ["agent alice 0 1 0"]);
}

#[tokio::test]
async fn changed_amount_is_the_one_that_is_charged() {
    let cap = "rules: [{id: cap, effect: set, tools: send, when: args.n > 3, set: {n: 3}}]";
    let gate = gate(&format!("{SUM}, limit: 5"), cap).await;
    assert_eq!(send(&gate, "alice", 900).await.status, "done");
    assert_eq!(send(&gate, "alice", 901).await.status, "denied");
    assert_eq!(books(&gate).await, ["agent alice 3 0 2"]);
    assert_eq!(gate.provider.effects(), [r#"/send {"n":3}"#]);
}

#[tokio::test]
async fn shadow_mode_runs_and_charges_a_call_that_goes_over() {
    let gate = gate(&format!("{SUM}, limit: 5"), "shadow: alice").await;
    for shadow in ["", "DENY_GOAL"] {
        let answer = send(&gate, "alice", 4).await;
        assert_eq!((&*answer.status, &*answer.shadow), ("done", shadow));
    }
    assert_eq!(books(&gate).await, ["agent alice 8 0 0"]);
}

#[tokio::test]
async fn check_says_that_a_budget_would_refuse_and_reserves_nothing() {
    let gate = gate(&format!("{SUM}, limit: 5"), "").await;
    let check = async || gate.cli(&["--as", "alice", "call", "--check", "send", r#"{"n":3}"#]).await;
    check().await.exits(0);
    assert!(books(&gate).await.is_empty());
    assert_eq!(send(&gate, "alice", 3).await.status, "done");
    check().await.exits(3).says("Budget b has too little left");
}

#[test]
fn budget_that_cannot_be_kept_does_not_load() {
    for (keys, error) in [
        ("limit: 1, per: order", "`args.NAME`"),
        ("limit: -1, per: agent", "not a limit"),
        ("limit: 1, per: agent, amount: args.n * 2", "not an argument"),
        ("limit: 1, per: agent, approvers: {quorum: 2}", "over: review"),
        ("limit: 1, per: agent, over: review, approvers: {repeats: 1h}", "its own approval"),
    ] {
        let refusal = interlock_policy::Constitution::parse("c", &constitution(keys, "")).unwrap_err().to_string();
        assert!(refusal.contains(error), "{refusal}");
    }
}
