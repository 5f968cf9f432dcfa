//! `ledger replay`.

use std::{
    fs::{self, File},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::future::join_all;
use interlock_core::{
    Fate, Verdict,
    limits::OPEN_REQUESTS,
    merkle::leaf_hash,
    record::{Extent, Outcome, Record, Release},
    roster::{Duty, Role},
};
use interlock_runtime::fresh;
use serde_json::{Value, json};

use super::{LARGE, RULES, change_database, gate};
use crate::harness::{Draft, Gate, PAY, Ran, batch, run};

async fn replay(gate: &Gate) -> Ran {
    gate.cli(&["--json", "ledger", "replay"]).await
}

async fn amend(gate: &Gate, text: &str) {
    fs::write(gate.path("next.yaml"), text).unwrap();
    let proposal = gate.cli(&["--json", "amend", "propose", "next.yaml"]).await.exits(0).json();
    gate.cli(&["amend", "sign", proposal["id"].as_str().unwrap(), "--yes"]).await.exits(0);
}

#[tokio::test]
async fn replay_finds_no_difference_in_a_mixed_ledger() {
    let gate = gate().await;
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| gate.agent(name));
    for (tool, arguments) in [("pay", PAY), ("pay", LARGE), ("pay", r#"{"amount":7}"#), ("pay", "{}"), ("nil", "")] {
        tokio::join!(alice.call(tool, arguments), carol.call(tool, arguments));
    }
    for _ in 0..4 {
        tokio::join!(alice.call("echo", ""), carol.call("echo", ""));
    }
    for (tool, arguments, more) in
        [("refund", PAY, &["--repeats", "30m"][..]), ("send", r#"{"n":9}"#, &[]), ("wire", "", &[])]
    {
        let action = alice.call(tool, arguments).await.action;
        gate.cli(&[&["approve", &action, "--yes"], more].concat()).await.exits(0);
        assert_ne!(alice.call(tool, arguments).await.status, "pending");
    }
    assert_eq!(alice.call("refund", PAY).await.status, "done");
    for n in 0..=OPEN_REQUESTS {
        let status = bob.call("refund", &json!({ "amount": n }).to_string()).await.status;
        assert_eq!(status, if n < OPEN_REQUESTS { "pending" } else { "denied" });
    }
    for (command, code) in [("ls", 0), ("git push", 2)] {
        let event = json!({
            "session_id": "s", "cwd": gate.path(""), "tool_use_id": command, "hook_event_name": "PreToolUse",
            "tool_name": "Bash", "tool_input": { "command": command },
        });
        fs::write(gate.path("event"), event.to_string()).unwrap();
        let mut hook = gate.command(&["--as", "alice", "hook", "claude-code"]);
        run(hook.stdin(File::open(gate.path("event")).unwrap())).await.exits(code);
    }
    bob.call("fail", "").await;
    assert_eq!(bob.call("noop", "").await.decision, "HARD_DENY");
    gate.cli(&["resume", "--yes"]).await.exits(0);

    // The output of `slow` is screened after its rule has gone.
    let busy = AtomicBool::new(true);
    let load = (0..8).map(async |n| {
        while busy.load(Relaxed) {
            bob.call("pay", &json!({ "amount": n * 30 }).to_string()).await;
        }
    });
    let changes = async {
        amend(&gate, &RULES.replace("> 100", "> 50")).await;
        gate.cli(&["halt", "--agent", "bob"]).await.exits(0);
        gate.cli(&["resume", "--yes"]).await.exits(0);
        amend(&gate, &RULES.replace("[pay, slow]", "pay")).await;
        gate.provider.release();
        busy.store(false, Relaxed);
    };
    let slow = tokio::spawn(async move { alice.call("slow", "").await });
    let is_claimed = async || {
        let records = gate.records().await;
        let slow = records.iter().find(|it| matches!(it, Record::Intent(it) if &*it.tool == "slow"))?.action();
        records.iter().any(|it| matches!(it, Record::Claim(_)) && it.action() == slow).then_some(())
    };
    crate::harness::eventually("it runs", is_claimed).await;
    tokio::join!(join_all(load), changes);
    assert!(!slow.await.unwrap().output.contains("ok"));

    let records = gate.records().await;
    let count = |is: fn(&Record) -> bool| records.iter().filter(|it| is(it)).count();
    let (decisions, releases) =
        (count(|it| matches!(it, Record::Decision(_))), count(|it| matches!(it, Record::Release(_))));
    let found = replay(&gate).await.exits(0).json();
    // The fourth `echo` of each agent, and the request too many.
    assert_eq!(found["decisions"], json!({ "same": decisions, "assumed": 3, "different": 0, "erased": 0 }));
    assert_eq!(found["releases"], json!({ "same": releases, "assumed": 0, "different": 0, "erased": 0 }));
}

#[tokio::test]
async fn replay_names_each_decision_that_a_governor_forged() {
    let gate = gate().await;
    let forge = gate.forge().await;
    let refuse = |draft: &mut Draft| (draft.decision.decision, draft.decision.grant) = (Verdict::HardDeny, None);
    type Forgery<'a> = (&'a str, &'a str, &'a str, &'a dyn Fn(&mut Draft));
    let forgeries: [Forgery; 8] = [
        ("pay", LARGE, "decision", &|_| ()),
        ("refund", PAY, "review", &|_| ()),
        ("pay", PAY, "grant.screen", &|_| ()),
        ("echo", "{}", "grant.charges", &|_| ()),
        ("noop", "{}", "rules", &|draft| draft.decision.rules = vec!["cap".into()]),
        ("noop", "{}", "judged_at", &|draft| draft.decision.judged_at += 3_600_000),
        // As if there had been a halt, and as if too many requests were open.
        ("noop", "{}", "decision", &refuse),
        ("refund", PAY, "decision", &|draft| {
            refuse(draft);
            draft.decision.rules = vec!["look".into()];
        }),
    ];
    let mut actions = Vec::new();
    for (tool, arguments, _, change) in forgeries {
        let mut draft = forge.draft(tool, arguments);
        change(&mut draft);
        if let Some(grant) = &mut draft.decision.grant {
            grant.expires = draft.decision.judged_at + interlock_core::limits::GRANT_MS;
        }
        gate.record(&forge, &draft).await.unwrap();
        actions.push(draft.intent.action.to_string());
    }
    gate.agent("alice").call("pay", LARGE).await;
    gate.cli(&["ledger", "verify"]).await.exits(0);
    let found = replay(&gate).await.exits(1).json();
    assert_eq!(found["decisions"], json!({ "same": 1, "assumed": 0, "different": 8, "erased": 0 }));
    for (place, (.., field, _)) in forgeries.iter().enumerate() {
        let difference = &found["differences"][place];
        assert!(difference["action"] == actions[place] && difference["fields"].get(field).is_some(), "{difference}");
    }
    gate.cli(&["ledger", "replay"]).await.exits(1).says(r#"decision: recorded "ALLOW", derived "DENY_GOAL""#);
}

#[tokio::test]
async fn replay_names_a_release_that_skipped_its_mask() {
    let gate = gate().await;
    let forge = gate.forge().await;
    let mut draft = forge.draft("pay", PAY);
    (draft.grant().screen, draft.grant().expires) = (true, draft.decision.judged_at + interlock_core::limits::GRANT_MS);
    gate.record(&forge, &draft).await.unwrap();
    let (action, claim, output) = (draft.intent.action, Record::Claim(draft.claim()), fresh::payload("all ok"));
    let outcome = Outcome { action, claim: leaf_hash(&claim.encode()), status: Fate::Done, output: output.digest() };
    let (outcome, executor) = (Record::Outcome(outcome), gate.sealer(Role::Executor));
    let ran = vec![batch(&executor, &claim, &[]), batch(&executor, &outcome, &[&output])];
    gate.append(Role::Executor, ran).await.unwrap();
    let outcome = leaf_hash(&outcome.encode());
    let release = Release {
        trusted: None,
        action,
        outcome,
        extent: Extent::Whole,
        rules: Vec::new(),
        output: None,
        reason: None,
    };
    gate.append(Role::Governor, vec![batch(&forge.governor, &Record::Release(release), &[])]).await.unwrap();
    let found = replay(&gate).await.exits(1).json();
    assert_eq!([&found["decisions"]["same"], &found["releases"]["different"]], [1, 1]);
    assert_eq!(found["differences"][0]["fields"]["extent"], json!({ "recorded": "whole", "derived": "redacted" }));
}

#[tokio::test]
async fn replay_counts_erased_calls_apart_refuses_altered_ones_and_is_for_auditors() {
    let mut gate = gate().await;
    let first = gate.agent("alice").call("pay", PAY).await.action;
    gate.agent("alice").call("pay", PAY).await;
    gate.cli(&["ledger", "erase", "--yes", &first]).await.exits(0);
    let found: Value = replay(&gate).await.exits(0).json();
    let half = json!({ "same": 1, "assumed": 0, "different": 0, "erased": 1 });
    assert_eq!([&found["decisions"], &found["releases"]], [&half, &half]);
    assert_eq!(found["entries"], gate.lines().await.len());

    change_database(&mut gate, "UPDATE payloads SET salted = zeroblob(18)").await;
    replay(&gate).await.exits(1).says("cannot be replayed");
    gate.amend_roster(|roster| roster.people.values_mut().for_each(|it| _ = it.roles.remove(&Duty::Auditor))).await;
    replay(&gate).await.exits(1).says("only auditors");
    gate.cli(&["ledger", "tail", "--agent", "alice"]).await.exits(0).says("acme/alice pay");
}

#[tokio::test]
async fn payload_that_no_erasure_removed_does_not_pass_as_erased() {
    let mut gate = gate().await;
    let first = gate.agent("alice").call("pay", PAY).await.action;
    gate.agent("alice").call("pay", PAY).await;
    gate.cli(&["ledger", "erase", "--yes", &first]).await.exits(0);
    gate.cli(&["ledger", "backup", "sound.db"]).await.exits(0);
    change_database(&mut gate, "DELETE FROM payloads WHERE slot = (SELECT min(slot) FROM payloads)").await;
    replay(&gate).await.exits(1).says("no erasure accounts");
    gate.cli(&["ledger", "backup", "stripped.db"]).await.exits(1).says("with no erasure");
}
