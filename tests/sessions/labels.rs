//! What a session has read and run.

use futures_util::future::join_all;
use interlock_core::{
    Rejection,
    record::Record,
    roster::Role,
    session::{Label, Labels},
};
use serde_json::json;

use super::{audit, call, call_as, claim, draft_in, gate, open, pay, session};
use crate::harness::{interlock, run};

#[tokio::test]
async fn labels_survive_a_restart_and_only_a_cleared_tool_runs() {
    let mut gate = gate().await;
    let (own, other) = (open(&gate, "").await, open(&gate, "").await);
    for (tool, status) in [("post", "done"), ("salaries", "done"), ("salaries", "done")] {
        assert_eq!(call(&gate, &own, tool).await, status);
    }
    gate.restart(Role::ALL).await;
    let refused = call_as(&gate, "alice", &own, "post", json!({})).await;
    assert!(refused.status == "denied" && refused.reason.contains("cleared only for public"), "{refused:?}");
    gate.cli(&["--as", "alice", "call", "post", "--check", "--session", &own]).await.exits(3).says("confidential");
    assert_eq!([pay(&gate, &own, "US13").await.status, call(&gate, &other, "post").await], ["done", "done"]);
    audit(&gate).await;
}

#[tokio::test]
async fn leaving_the_session_out_washes_nothing() {
    let mut gate = gate().await;
    let own = open(&gate, "").await;
    call(&gate, &own, "salaries").await;
    assert_eq!(call(&gate, "", "post").await, "denied");
    gate.cli(&["--as", "alice", "call", "post", "--check"]).await.exits(3);
    assert_eq!(call_as(&gate, "bob", "", "post", json!({})).await.status, "done");
    session(&gate, &["close", &own]).await;
    assert_eq!(call(&gate, "", "post").await, "done");

    // The other way round: read outside, and write inside.
    let earlier = open(&gate, "").await;
    call(&gate, "", "salaries").await;
    gate.restart(&[Role::Ledger]).await;
    let later = open(&gate, "").await;
    session(&gate, &["reset", "--agent", "alice"]).await;
    assert_eq!([call(&gate, &earlier, "post").await, call(&gate, &later, "post").await], ["denied", "done"]);
    audit(&gate).await;
}

#[tokio::test]
async fn ledger_takes_no_decision_or_claim_that_a_read_has_overtaken() {
    let gate = gate().await;
    let (own, forge) = (open(&gate, "").await, gate.forge().await);
    let [mut granted, mut late] = ["post"; 2].map(|tool| draft_in(&forge, &own, tool));
    (granted.decision.facts.labels, late.decision.facts.labels) = (Some(Labels::new()), Some(Labels::new()));
    gate.record(&forge, &granted).await.unwrap();
    call(&gate, &own, "salaries").await;
    for overtaken in [claim(&gate, &granted).await, gate.record(&forge, &late).await] {
        let Err(Rejection::Moved(truth)) = overtaken else { panic!("{overtaken:?}") };
        assert_eq!(truth.facts.labels, Some([Label::Confidential].into()));
    }
}

#[tokio::test]
async fn no_racing_write_is_claimed_after_the_read() {
    let gate = gate().await;
    for round in 0..6 {
        let own = open(&gate, "").await;
        let tool = |place| if place == round { "salaries" } else { "post" };
        let calls = (0..12).map(|place| call_as(&gate, "alice", &own, tool(place), json!({ "n": place })));
        let answers = join_all(calls).await;
        let claims = gate.records().await.into_iter().filter(|record| matches!(record, Record::Claim(_)));
        let last = claims.last().unwrap().action().unwrap().to_string();
        assert_eq!((&last, &*answers[round].status), (&answers[round].action, "done"));
        assert!(answers.iter().all(|answer| ["done", "denied"].contains(&&*answer.status)), "{answers:?}");
    }
    audit(&gate).await;
}

#[tokio::test]
async fn deploy_runs_only_after_tests_that_passed_since_the_last_edit() {
    let gate = gate().await;
    let own = open(&gate, "").await;
    let steps =
        [("post", 0, "denied"), ("test", 0, "done"), ("edit", 0, "denied"), ("test", 1, "denied"), ("test", 0, "done")];
    for (tool, n, deploy) in steps {
        call_as(&gate, "alice", &own, tool, json!({ "n": n })).await;
        assert_eq!(call(&gate, &own, "deploy").await, deploy, "after {tool} {n}");
    }
    assert_eq!(call(&gate, &open(&gate, "").await, "deploy").await, "denied");
    audit(&gate).await;
}

#[tokio::test]
async fn misspelled_label_or_labelled_tool_is_refused_before_it_can_fail_open() {
    let gate = gate().await;
    for (from, to, cause) in [
        ("  inbox: {labels", "  inbx: {labels", "did you mean `inbox`"),
        ("'untrusted' in", "'untrustd' in", "did you mean `untrusted`"),
        ("'untrusted' in session.labels", "session.labels.exists(it, it == 'Untrusted')", "lower case"),
    ] {
        std::fs::write(gate.path("wrong"), super::CONSTITUTION.replace(from, to)).unwrap();
        let init = ["--home", "other", "init", "--constitution", "wrong", "--tools", "tools"];
        run(interlock().current_dir(gate.path("")).args(init)).await.exits(1).says(cause);
    }
}
