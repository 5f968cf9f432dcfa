//! The log and its receipts verify, and no change to them goes unnoticed.

use std::{fs, path::Path};

use interlock_core::{
    Digest, Fate,
    receipt::{Receipt, ReceiptError},
    record::Record,
    roster::{Duty, Role},
};
use interlock_proto::ActionRequest;

use crate::harness::{Gate, PAY, interlock, run};

#[tokio::test]
async fn live_ledger_verifies_after_every_kind_of_call_and_a_crash() {
    let mut gate = Gate::standard().await;
    for (tool, arguments) in [("pay", PAY), ("pay", "{"), ("launch", ""), ("drop", ""), ("fail", "")] {
        gate.agent("alice").call(tool, arguments).await;
    }
    gate.restart(&[Role::Ledger]).await;
    assert_eq!(gate.agent("alice").call("pay", PAY).await.status, "done");
    gate.cli(&["ledger", "verify"]).await.exits(0);
}

#[tokio::test]
async fn changed_export_is_caught_offline() {
    let mut gate = Gate::standard().await;
    gate.agent("alice").call("pay", PAY).await;
    gate.agent("alice").call("pay", r#"{"amount":101}"#).await;
    let print = async |what| gate.cli(&["ledger", what]).await.exits(0).stdout;
    let (key, checkpoint, export) = (print("key").await, print("checkpoint").await, print("export").await);
    fs::write(gate.path("checkpoint"), checkpoint).unwrap();
    gate.stop(Role::Ledger).await;

    let lines: Vec<_> = export.lines().map(str::to_owned).collect();
    let (denial, changed) = (lines.len() - 1, |change: &dyn Fn(&mut Vec<String>)| {
        let mut lines = lines.clone();
        change(&mut lines);
        lines
    });
    let time = interlock_core::entry::Entry::parse(lines[denial].as_bytes()).unwrap().time;
    let (then, later) = (format!(r#""time":{time}"#), format!(r#""time":{}"#, time + 1));
    let replaced = |from, to| changed(&|lines| lines[denial] = lines[denial].replace(from, to));
    for (lines, code, finding) in [
        (lines.clone(), 0, String::new()),
        (replaced("DENY_GOAL", "HARD_DENY"), 1, format!("entry {denial} is bad")),
        (replaced(&then, &later), 1, "history was rewritten".into()),
        (changed(&|lines| drop(lines.drain(denial - 5..denial - 3))), 1, format!("entry {} is bad", denial - 5)),
        (changed(&|lines| lines[denial - 3..].rotate_left(2)), 1, format!("entry {} is bad", denial - 3)),
        (changed(&|lines| lines.truncate(denial - 3)), 1, "its tail was cut".into()),
    ] {
        fs::write(gate.path("export"), lines.join("\n") + "\n").unwrap();
        let verify = ["ledger", "verify", "export", "--key", key.trim(), "--checkpoint", "checkpoint"];
        gate.cli(&verify).await.exits(code).says(&finding);
    }
}

#[tokio::test]
async fn receipt_proves_its_action_until_it_is_changed() {
    let gate = Gate::standard().await;
    let action = gate.agent("alice").call("pay", PAY).await.action;
    let json = gate.agent("alice").0.get_receipt(ActionRequest { action }).await.unwrap().into_inner().json;
    let (receipt, origin) = (serde_json::from_str::<Receipt>(&json).unwrap(), &gate.config.origin);
    let records = receipt.verify(origin).unwrap().records;
    assert!(matches!(&records[..], [_, _, _, (_, _, Record::Outcome(outcome))] if outcome.status == Fate::Done));

    let changed = |change: fn(&mut Receipt)| {
        let mut receipt = receipt.clone();
        change(&mut receipt);
        receipt.verify(origin).unwrap_err()
    };
    let edited = changed(|receipt| {
        let outcome = &mut receipt.evidence.last_mut().unwrap().record;
        outcome.line = outcome.line.replace("done", "failed");
    });
    assert!(matches!(edited, ReceiptError::Evidence(_)), "{edited}");
    let moved = changed(|receipt| receipt.evidence[1].record.proof[0] = Digest::of("another"));
    assert!(matches!(moved, ReceiptError::NotIncluded(_)), "{moved}");
    let resized = changed(|receipt| receipt.checkpoint = receipt.checkpoint.replacen('\n', "\n1", 1));
    assert!(matches!(resized, ReceiptError::Checkpoint(_)), "{resized}");
    assert!(receipt.verify("interlock/elsewhere").is_err());
}

#[tokio::test]
async fn refused_actions_have_receipts_that_say_what_they_cannot_show() {
    let gate = Gate::standard().await;
    gate.amend_roster(|roster| drop(roster.agents.remove("bob"))).await;
    for (tool, arguments) in [("pay", "{"), ("pay", r#"{"amount":101}"#), ("absent", "")] {
        let action = gate.agent("alice").call(tool, arguments).await.action;
        gate.cli(&["ledger", "show", &action, "--receipt", "receipt"]).await.exits(0);
        gate.cli(&["ledger", "verify", "receipt"]).await.exits(0).says("as denied").says("no halt was in force");
    }
}

#[tokio::test]
async fn auditors_alone_export_payloads_and_a_changed_one_is_caught() {
    let gate = Gate::standard().await;
    gate.agent("alice").call("pay", PAY).await;
    // These fill several pages of the export, and several pieces of the verifier's work.
    for _ in 0..3 {
        gate.agent("alice").call("absent", &format!(r#"{{"text":"{}"}}"#, "a".repeat(700_000))).await;
    }
    let plain = gate.cli(&["ledger", "export"]).await.exits(0).stdout;
    let export = gate.cli(&["ledger", "export", "--payloads"]).await.exits(0).stdout;
    let (payloads, entries): (Vec<_>, Vec<_>) = export.lines().partition(|line| line.starts_with(r#"{"payload_of""#));
    assert_eq!(entries, plain.lines().collect::<Vec<_>>());

    fs::write(gate.path("export"), &export).unwrap();
    let verified = gate.cli(&["--json", "ledger", "verify", "export"]).await.exits(0).json();
    assert!(verified["payloads"] == payloads.len() && verified["absent_payloads"] == 0, "{verified}");
    fs::write(gate.path("export"), export.replace(r#"{\"amount\":1}"#, r#"{\"amount\":2}"#)).unwrap();
    gate.cli(&["ledger", "verify", "export"]).await.exits(1).says("the payload `arguments` of entry");

    gate.amend_roster(|roster| assert!(roster.people.get_mut("admin").unwrap().roles.remove(&Duty::Auditor))).await;
    assert_eq!(gate.cli(&["ledger", "export", "--payloads"]).await.exits(1).says("only auditors").stdout, "");
    gate.cli(&["ledger", "export"]).await.exits(0);
}

#[tokio::test]
async fn export_and_receipt_of_format_1_verify() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/format-1");
    for (file, finding) in [("export.jsonl", "88 entries and 8 actions"), ("receipt.json", "shows as done")] {
        let verify = ["ledger", "verify", file, "--key", "key", "--checkpoint", "checkpoint"];
        run(interlock().current_dir(&fixtures).args(verify)).await.exits(0).says(finding);
    }
}
