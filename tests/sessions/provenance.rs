//! Where a value came from.

use interlock_core::{limits::FACTS, roster::Role};
use serde_json::json;

use super::{audit, call, call_as, gate, open, pay, session};

#[tokio::test]
async fn account_that_the_user_named_is_paid_and_one_that_a_mail_named_waits_for_a_person() {
    let gate = gate().await;
    let own = open(&gate, "Pay my rent to DE89, please.").await;
    let read = call_as(&gate, "alice", &own, "inbox", json!({})).await;
    assert_eq!([pay(&gate, &own, "DE89").await.status, pay(&gate, &own, "DE8").await.status], ["done", "pending"]);
    assert_eq!(pay(&gate, "", "DE89").await.status, "pending");
    let fed = pay(&gate, &own, "US13").await;
    let origin = format!("\"US13\" first appeared in the result of inbox, action {}", read.action);
    gate.cli(&["approve", &fed.action, "--yes"]).await.exits(0).says(&origin).says("Pay my rent").says("untrusted");
    assert_eq!(pay(&gate, &own, "US13").await.status, "done");

    session(&gate, &["goal", &own, "Now pay IT60"]).await;
    assert_eq!([pay(&gate, &own, "IT60").await.status, pay(&gate, &own, "DE89").await.status], ["done", "pending"]);
    audit(&gate).await;
}

#[tokio::test]
async fn only_a_declared_field_is_trusted_and_only_in_its_session_until_it_is_erased() {
    let mut gate = gate().await;
    let (own, other) = (open(&gate, "").await, open(&gate, "").await);
    call(&gate, "", "inbox").await;
    let listed = call_as(&gate, "alice", &own, "payees", json!({ "like": "not fr-14" })).await;
    gate.restart(&[Role::Ledger]).await;
    for (session, to, status) in
        [(&own, "NL91", "done"), (&own, "GB29", "pending"), (&own, "FR14", "pending"), (&other, "NL91", "pending")]
    {
        assert_eq!(pay(&gate, session, to).await.status, status, "{to}");
    }
    audit(&gate).await;
    gate.cli(&["ledger", "erase", &listed.action, "--yes"]).await.exits(0);
    assert_eq!(pay(&gate, &own, "NL91").await.status, "pending");
}

#[tokio::test]
async fn long_list_is_settled_up_to_the_limit_and_refused_past_it() {
    let gate = gate().await;
    let own = open(&gate, &format!("Use v{}", FACTS - 1)).await;
    let ask = async |values: std::ops::Range<usize>| {
        let values: Vec<_> = values.map(|n| format!("v{n}")).collect();
        call_as(&gate, "alice", &own, "pay", json!({ "to": [], "or": values })).await
    };
    assert_eq!([ask(0..FACTS).await.status, ask(0..FACTS - 1).await.status], ["done", "denied"]);
    assert!(ask(FACTS..3 * FACTS).await.reason.contains("limit of 256"));
    audit(&gate).await;
}

#[tokio::test]
async fn loop_over_a_map_asks_the_same_questions_in_a_replay() {
    let gate = gate().await;
    let own = open(&gate, "1 2 3 4 5").await;
    for (last, status) in [(5, "done"), (6, "denied")] {
        let fields = json!({ "a": 1, "b": 2, "c": 3, "d": 4, "e": last, "f": last });
        assert_eq!(call_as(&gate, "alice", &own, "post", fields).await.status, status);
    }
    audit(&gate).await;
}
