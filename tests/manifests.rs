//! Constitutions that include an Agent Control Specification manifest.

use std::{fs, os::unix::fs::symlink};

use futures_util::future::join_all;
use interlock_core::roster::Role;
use interlock_proto::SubmitRequest;
use serde_json::json;

use crate::harness::{Gate, Ran, request};

const TOOLS: &str = include_str!("../examples/acs/tools.yaml");
const CONSTITUTION: &str = include_str!("../examples/acs/constitution.yaml");
const MANIFEST: &str = include_str!("../examples/acs/manifest.yaml");
const REGO: &str = include_str!("../examples/acs/refunds.rego");

/// Puts the example in `next`, with its policies in `acs`.
fn write(gate: &Gate) {
    fs::create_dir_all(gate.path("acs/rego")).unwrap();
    for (name, text) in [
        ("next", &*CONSTITUTION.replace("manifest.yaml", "acs/manifest.yaml")),
        ("acs/manifest.yaml", &MANIFEST.replace("data_paths: [refunds.rego]", "bundle: ./rego")),
        ("acs/rego/refunds.rego", &format!("\u{feff}{}", REGO.replace('\n', "\r\n"))),
        ("acs/rego/notes.txt", "not for the ledger"),
        ("acs/results.cedar", include_str!("../examples/acs/results.cedar")),
    ] {
        fs::write(gate.path(name), text).unwrap();
    }
}

async fn amend(gate: &Gate, arguments: &[&str]) -> Ran {
    gate.cli(&[&["--json", "--as", "admin", "amend"], arguments].concat()).await
}

async fn enact(gate: &Gate) {
    let proposed = amend(gate, &["propose", "next"]).await.exits(0).json();
    assert_eq!(
        amend(gate, &["sign", proposed["id"].as_str().unwrap(), "--yes"]).await.exits(0).json()["enacted"],
        true
    );
}

#[tokio::test]
async fn rego_and_cedar_decide_on_arguments_with_their_files_gone_and_replay_the_same() {
    let gate = Gate::running("interlock: 1", TOOLS).await;
    write(&gate);
    enact(&gate).await;
    fs::remove_dir_all(gate.path("acs")).unwrap();
    let alice = gate.agent("alice");
    for (args, decision, status, rule) in [
        (json!({"amount": 20}), "ALLOW", "done", "desk"),
        (json!({"amount": 21, "note": "x".repeat(50)}), "TRANSFORM_REQUIRED", "done", "acs:refunds:long_note"),
        (json!({"amount": 900}), "STRUCTURED_REVIEW_REQUIRED", "pending", "acs:refunds:large"),
        (json!({"amount": 9000}), "DENY_GOAL", "denied", "acs:refunds:too_large"),
    ] {
        let answer = alice.call("refund", &args.to_string()).await;
        assert_eq!([&answer.decision, &answer.status, &answer.rules[0]], [decision, status, rule], "{answer:?}");
    }
    assert_eq!(alice.call("lookup", r#"{"customer": "c1"}"#).await.release, "whole");
    let answer = alice.call("lookup", r#"{"customer": "staff-1"}"#).await;
    assert!(answer.release == "withheld" && answer.reason.contains("acs:results:staff_record"), "{answer:?}");
    let found = gate.cli(&["--json", "ledger", "replay"]).await.exits(0).json();
    assert_eq!([&found["decisions"]["same"], &found["releases"]["same"]], [6, 4], "{found}");

    let current = amend(&gate, &["current"]).await.exits(0).json();
    let document = current["document"].as_str().unwrap();
    assert!(document.contains("\n    package refunds\n") && !document.contains("not for the ledger"), "{document}");
    fs::write(gate.path("next"), document.replace("> 5000", "> 10")).unwrap();
    enact(&gate).await;
    assert_eq!(alice.call("refund", r#"{"amount": 22}"#).await.status, "denied");
}

#[tokio::test]
async fn link_out_of_the_manifests_directory_is_not_bundled() {
    let gate = Gate::new("interlock: 1", TOOLS).await;
    write(&gate);
    let check = async || gate.cli(&["policy", "check", "next", "refund", r#"{"amount": 1}"#]).await;
    check().await.exits(0);
    fs::write(gate.path("other.rego"), "package other").unwrap();
    symlink("../../other.rego", gate.path("acs/rego/other.rego")).unwrap();
    assert_ne!(check().await.says("outside").code, Some(0));
}

#[tokio::test]
async fn usage_is_exact_for_racing_calls_and_outlasts_a_restart() {
    let mut gate = Gate::running("interlock: 1", TOOLS).await;
    write(&gate);
    let rego = r#"package refunds
default verdict := {"decision": "deny"}
verdict := {"decision": "allow"} if {
  input.snapshot.envelope.budgets.tool_call_count < 100
  input.snapshot.envelope.budgets.token_count < 50
}"#;
    fs::write(gate.path("acs/rego/refunds.rego"), rego).unwrap();
    enact(&gate).await;
    let (alice, bob) = (gate.agent("alice"), gate.agent("bob"));
    let calls: Vec<_> = (0..150).map(|amount| json!({ "amount": amount }).to_string()).collect();
    let answers = join_all(calls.iter().map(|args| alice.call("refund", args))).await;
    let count = |decision| answers.iter().filter(|answer| answer.decision == decision).count();
    assert_eq!([count("ALLOW"), count("DENY_GOAL")], [100, 50]);

    let spent = SubmitRequest { point: "post_model_call".into(), ..request("", r#"{"usage": {"tokens": 50}}"#) };
    assert_eq!(bob.submit(spent).await.unwrap().status, "granted");
    gate.restart(Role::ALL).await;
    let refund = async |agent| gate.agent(agent).call("refund", r#"{"amount": 1}"#).await.status;
    assert_eq!([refund("alice").await, refund("bob").await], ["denied", "denied"]);
    gate.cli(&["session", "reset", "--agent", "alice"]).await.exits(0);
    assert_eq!(refund("alice").await, "done");
    gate.cli(&["ledger", "verify"]).await.exits(0);
    gate.cli(&["ledger", "replay"]).await.exits(0);
}
