//! What an erasure must not change.

use interlock_proto::{HostCall, HostReport, SubmitRequest};
use serde_json::json;

use super::{Disk, call_digest, erase, gate, keyed};
use crate::harness::request;

const ORDER: &str = r#"{"order":"private-7"}"#;

#[tokio::test]
async fn erasing_runs_nothing_twice_and_frees_no_budget() {
    let gate = gate("budgets: [{id: b, tools: send, limit: 2, per: args.order, window: 1d}]").await;
    let first = keyed(&gate, "send", ORDER, "one").await;
    erase(&gate, &[&first.action]).await;
    assert!(!Disk::of(&gate).holds("private-7"));
    assert_eq!(keyed(&gate, "send", ORDER, "one").await.action, first.action);
    assert_eq!(keyed(&gate, "send", ORDER, "two").await.status, "done");
    assert_eq!(keyed(&gate, "send", ORDER, "three").await.rules, ["b"]);
    erase(&gate, &["--tenant", "acme"]).await;
    assert_eq!(keyed(&gate, "send", ORDER, "four").await.rules, ["b"]);
    assert_eq!(gate.provider.count(), 2);
    gate.cli(&["budgets"]).await.exits(0).says("value ERASED");
}

#[tokio::test]
async fn open_actions_are_skipped_and_named_and_leave_no_digest_once_erased() {
    let gate = gate("rules: [{id: look, effect: review, tools: send, approvers: {repeats: 1h}}]").await;
    let alice = gate.agent("alice");
    let retry = async |key: &str| alice.submit(SubmitRequest { retry_key: key.into(), ..request("send", ORDER) }).await;
    let (pending, unknown) = (retry("first").await.unwrap().action, alice.call("drop", "{}").await.action);
    alice.call("noop", "{}").await;
    let erased = erase(&gate, &["--tenant", "acme"]).await;
    assert_eq!((&erased["erased"], &erased["open"]), (&json!(1), &json!([pending, unknown])));
    gate.cli(&["ledger", "erase", &pending, "--yes"]).await.exits(1).says("still open: 1");

    gate.cli(&["approve", &pending, "--repeats", "30m", "--yes"]).await.exits(0).says("private-7");
    assert_eq!(retry("joins").await.unwrap().status, "done");
    gate.cli(&["resolve", &unknown, "--done", "--yes"]).await.exits(0);
    let digests = [call_digest("acme/alice", "send", ORDER), call_digest("acme/alice", "drop", "{}")];
    assert!(digests.iter().all(|digest| Disk::of(&gate).holds(digest)));
    assert_eq!(erase(&gate, &[&pending, &unknown]).await["erased"], 2);
    assert!(!Disk::of(&gate).holds_any(&digests));
    assert_eq!((retry("joins").await.unwrap().action, gate.provider.count()), (pending, 2));
}

#[tokio::test]
async fn host_still_reports_on_an_erased_call_and_its_output_is_not_stored() {
    let gate = gate("").await;
    let (mut alice, host) = (gate.agent("alice"), Some(HostCall { call_id: "c".into(), ..HostCall::default() }));
    let granted = alice.submit(SubmitRequest { runner: "host".into(), host, ..request("look", ORDER) }).await.unwrap();
    erase(&gate, &[&granted.action]).await;
    let report = HostReport { call_id: "c".into(), failed: false, output: "private-output".into() };
    assert_eq!(alice.0.report(report).await.unwrap().into_inner().status, "done");
    assert!(!Disk::of(&gate).holds("private-"));
}
