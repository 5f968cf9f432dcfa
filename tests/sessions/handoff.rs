//! Handing a session on.

use interlock_core::roster::Role;
use serde_json::json;

use super::{audit, call, call_as, gate, open, session};
use crate::harness::{Gate, Ran};

async fn try_hand(gate: &Gate, from: &str, own: &str, to: &str, tools: &str) -> Ran {
    gate.cli(&["--as", from, "session", "handoff", own, "--to", to, "--tools", tools]).await
}

async fn hand(gate: &Gate, from: &str, own: &str, to: &str, tools: &str) -> String {
    try_hand(gate, from, own, to, tools).await.exits(0).stdout.trim().into()
}

async fn bob(gate: &Gate, session: &str, tool: &str) -> String {
    call_as(gate, "bob", session, tool, json!({})).await.status
}

#[tokio::test]
async fn handed_session_has_fewer_tools_and_no_right_that_its_giver_lacks() {
    let gate = gate().await;
    let own = open(&gate, "").await;
    let handed = hand(&gate, "alice", &own, "bob", "edit,post").await;
    assert_eq!([bob(&gate, &handed, "post").await, bob(&gate, &handed, "inbox").await], ["done", "denied"]);
    let senior = async |session| call_as(&gate, "bob", session, "edit", json!({ "senior": true })).await.status;
    assert_eq!([senior("").await, senior(&handed).await], ["done", "denied"]);
    assert_eq!(call(&gate, &handed, "post").await, "denied");
    try_hand(&gate, "bob", &handed, "alice", "post,pay").await.exits(1).says("not handed on with that tool");
    try_hand(&gate, "bob", &own, "bob", "post").await.exits(1).says("no such session");
    try_hand(&gate, "alice", &own, "carol", "post").await.exits(1).says("no such agent in that tenant");
    gate.cli(&["ledger", "tail"]).await.exits(0).says(&format!("handed {handed} from {own} with edit, post, by alice"));
    audit(&gate).await;
}

#[tokio::test]
async fn handoff_brings_no_earlier_success_and_closing_washes_no_helper() {
    let gate = gate().await;
    call_as(&gate, "alice", "", "test", json!({ "n": 0 })).await;
    let own = open(&gate, "").await;
    let same = hand(&gate, "alice", &own, "alice", "deploy").await;
    assert_eq!([call(&gate, &same, "deploy").await, call(&gate, &own, "deploy").await], ["denied"; 2]);
    call_as(&gate, "alice", &own, "test", json!({ "n": 0 })).await;
    let handed = hand(&gate, "alice", &own, "bob", "deploy,salaries").await;
    assert_eq!([bob(&gate, &handed, "deploy").await, bob(&gate, "", "deploy").await], ["done", "denied"]);
    bob(&gate, &handed, "salaries").await;
    session(&gate, &["close", &own]).await;
    assert_eq!([bob(&gate, "", "post").await, call(&gate, "", "post").await], ["denied", "done"]);
    audit(&gate).await;
}

#[tokio::test]
async fn labels_and_budgets_travel_both_ways() {
    let mut gate = gate().await;
    let own = open(&gate, "").await;
    call(&gate, &own, "edit").await;
    let handed = hand(&gate, "alice", &own, "bob", "edit,post,salaries").await;
    gate.restart(&[Role::Ledger]).await;
    let edits = [bob(&gate, &handed, "edit").await, call(&gate, &own, "edit").await, bob(&gate, &handed, "edit").await];
    assert_eq!(edits, ["done", "done", "denied"]);
    bob(&gate, &handed, "salaries").await;
    assert_eq!([call(&gate, &own, "post").await, bob(&gate, "", "post").await], ["denied", "denied"]);

    // What the taker read before counts too.
    bob(&gate, "", "salaries").await;
    let clean = open(&gate, "").await;
    assert_eq!(bob(&gate, &hand(&gate, "alice", &clean, "bob", "post").await, "post").await, "denied");
    audit(&gate).await;
}

#[tokio::test]
async fn closing_halting_or_removing_the_giver_ends_what_it_handed_on() {
    let gate = gate().await;
    let (own, other) = (open(&gate, "").await, open(&gate, "").await);
    let handed = hand(&gate, "alice", &own, "bob", "post").await;
    let further = hand(&gate, "bob", &handed, "bob", "post").await;
    assert_eq!(bob(&gate, &further, "post").await, "done");
    session(&gate, &["--as", "alice", "close", &handed]).await;
    assert_eq!([bob(&gate, &further, "post").await, call(&gate, &own, "post").await], ["denied", "done"]);

    let [first, second] =
        [hand(&gate, "alice", &own, "bob", "post").await, hand(&gate, "alice", &other, "bob", "post").await];
    session(&gate, &["close", &own]).await;
    assert_eq!([bob(&gate, &first, "post").await, bob(&gate, &second, "post").await], ["denied", "done"]);
    gate.cli(&["halt", "--agent", "alice"]).await.exits(0);
    assert_eq!([bob(&gate, &second, "post").await, bob(&gate, "", "post").await], ["denied", "done"]);
    gate.cli(&["resume", "--yes"]).await.exits(0);
    assert_eq!(bob(&gate, &second, "post").await, "done");
    gate.amend_roster(|roster| drop(roster.agents.remove("alice"))).await;
    assert_eq!(bob(&gate, &second, "post").await, "denied");
    audit(&gate).await;
}
