//! Rotating the daemons' signing keys.

use std::{
    cell::Cell,
    collections::BTreeSet,
    fs,
    os::unix::fs::{MetadataExt as _, chown},
};

use futures_util::future::join_all;
use interlock_core::{Rejection, Verdict, checkpoint::Note, key::PublicKey, record::Record, roster::Role};
use interlock_proto::ExecuteRequest;
use interlock_runtime::{fresh, home};
use nix::sys::signal::Signal;

use crate::harness::{CONSTITUTION, Gate, PAY, TOOLS, batch, eventually};

impl Gate {
    async fn rotate(&self, role: Role) {
        self.run_line(&format!("roster rotate {role} --yes")).await.exits(0).says("is in force");
    }

    /// Waits until the key in force has taken the old one's place on disk.
    pub async fn promoted(&self, role: Role) -> PublicKey {
        let named = self.forge().await.control.roster().daemons[&role].clone();
        let held = || home::signing_key(&self.home.daemon_dir(role)).unwrap().public();
        eventually("the key is promoted", async || Some(held()).filter(|key| named == [*key].into())).await
    }

    async fn save(&self, file: &str, line: &str) -> String {
        let text = self.run_line(line).await.exits(0).stdout;
        fs::write(self.path(file), &text).unwrap();
        text
    }
}

#[tokio::test]
async fn rotation_under_load_fails_no_call_and_runs_each_once() {
    // The rule gives each payment a release too.
    let screening = "  - {id: mask, text: Mask, effect: redact, at: result, tools: refund, patterns: [secret]}\n";
    let gate = Gate::running(&format!("{CONSTITUTION}{screening}"), TOOLS).await;
    let (rotated, sent, alice) = (Cell::new(false), Cell::new(0), gate.agent("alice"));
    let load = join_all((0..24).map(async |caller| {
        while !rotated.get() {
            let arguments = format!(r#"{{"amount":-{}}}"#, sent.replace(sent.get() + 1) + 1);
            let answer = alice.call(["pay", "refund"][caller % 2], &arguments).await;
            assert_eq!((&*answer.status, &*answer.output), ("done", "ok"), "{answer:?}");
        }
    }));
    let rotate = async {
        for &role in Role::ALL.iter().cycle().take(12) {
            gate.rotate(role).await;
            gate.promoted(role).await;
            gate.provider.reach(gate.provider.count() + 48).await;
        }
        rotated.set(true);
    };
    tokio::join!(load, rotate);
    let effects = gate.provider.effects();
    assert_eq!((effects.len(), effects.iter().collect::<BTreeSet<_>>().len()), (sent.get(), sent.get()));
    assert_eq!(gate.run_line("ledger verify --json").await.exits(0).json()["actions"], sent.get());
    let starts = gate.records().await.iter().filter(|record| matches!(record, Record::Start(_))).count();
    assert_eq!(starts, Role::ALL.len());
    println!("{} calls", sent.get());
}

#[tokio::test]
async fn a_call_that_waits_at_the_executor_outlasts_the_rotation_of_any_key() {
    let gate = Gate::standard().await;
    assert_eq!(gate.agent("alice").call("noop", "").await.status, "done");
    for (done, &role) in Role::ALL.iter().enumerate() {
        let (alice, before) = (gate.agent("alice"), gate.lines().await.len());
        gate.signal(Role::Executor, Signal::SIGSTOP);
        let rotate = async {
            eventually("it is granted", async || (gate.lines().await.len() >= before + 4).then_some(())).await;
            gate.rotate(role).await;
            gate.signal(Role::Executor, Signal::SIGCONT);
        };
        let (answer, ()) = tokio::join!(alice.call("pay", PAY), rotate);
        assert_eq!((&*answer.status, gate.provider.count()), ("done", done + 1), "{role}: {answer:?}");
    }
}

#[tokio::test]
async fn a_rotated_key_is_worthless_and_cannot_be_brought_back() {
    let gate = Gate::standard().await;
    let (old, executor) = (gate.forge().await, gate.sealer(Role::Executor));
    for &role in Role::ALL {
        gate.rotate(role).await;
        gate.promoted(role).await;
    }
    let new = gate.forge().await;
    let (draft, unknown) = (new.draft("pay", PAY), |role| Rejection::UnknownKey(role));
    assert_eq!(gate.append(Role::Governor, vec![old.intent(&draft)]).await, Err(unknown(Role::Observer)));
    assert_eq!(
        gate.append(Role::Governor, vec![new.intent(&draft), old.decision(&draft)]).await,
        Err(unknown(Role::Governor))
    );
    gate.append(Role::Governor, vec![new.decision(&draft)]).await.unwrap();
    let claim = batch(&executor, &Record::Claim(draft.claim()), &[]);
    assert_eq!(gate.append(Role::Executor, vec![claim]).await, Err(unknown(Role::Executor)));
    assert_eq!(gate.execute(old.order(&draft)).await, Err(unknown(Role::Observer)));
    let order = ExecuteRequest { decisions: Some(old.decision(&draft)), ..new.order(&draft) };
    assert_eq!(gate.execute(order).await, Err(unknown(Role::Governor)));
    assert_eq!(gate.provider.count(), 0);

    let mut roster = new.control.roster().clone();
    roster.daemons.get_mut(&Role::Observer).unwrap().insert(old.observer.key().public());
    fs::write(gate.path("roster"), interlock_core::json(&roster)).unwrap();
    gate.run_line("amend propose roster --roster").await.exits(1).says("a retired key");
}

#[tokio::test]
async fn evidence_from_before_a_rotation_still_verifies_and_the_old_key_covers_nothing_later() {
    let mut gate = Gate::standard().await;
    let (action, old) = (gate.agent("alice").call("pay", PAY).await.action, gate.sealer(Role::Ledger).key());
    let keep = async |gate: &Gate, age: &str| {
        gate.run_line(&format!("ledger show {action} --receipt {age}.receipt")).await.exits(0);
        let key = gate.save(&format!("{age}.key"), "ledger key").await;
        let note = gate.save(&format!("{age}.checkpoint"), "ledger checkpoint").await;
        gate.save(&format!("{age}.export"), "ledger export").await;
        (key, note)
    };
    let (old_key, _) = keep(&gate, "old").await;
    for &role in Role::ALL {
        gate.rotate(role).await;
    }
    gate.restart(Role::ALL).await;
    assert_eq!(gate.agent("alice").call("pay", PAY).await.status, "done");
    let (new_key, note) = keep(&gate, "new").await;
    assert_ne!(new_key, old_key);
    for line in [
        "",
        "--checkpoint old.checkpoint",
        "--key old.key --checkpoint old.checkpoint",
        "old.receipt",
        "old.receipt --key old.key",
        "new.receipt --key old.key",
        "new.receipt --key new.key",
        "old.export --key old.key --checkpoint old.checkpoint",
        "new.export --key old.key --checkpoint old.checkpoint",
        "new.export --key old.key --checkpoint new.checkpoint",
        "new.export --key new.key --checkpoint old.checkpoint",
    ] {
        gate.run_line(&format!("ledger verify {line}")).await.exits(0);
    }
    fs::write(gate.path("late"), Note::new(note).unwrap().claim.sign(&old)).unwrap();
    gate.run_line("ledger verify new.export --key old.key --checkpoint late").await.exits(1).says("valid signature");
}

#[tokio::test]
async fn a_daemon_starts_wherever_a_crash_cut_its_rotation_short() {
    let mut gate = Gate::standard().await;
    for &role in Role::ALL {
        let dir = gate.home.daemon_dir(role);
        let (current, old) = (dir.join(home::SIGNING_KEY), fs::read(dir.join(home::SIGNING_KEY)).unwrap());
        // A key that was written, and never enacted.
        let unused = fresh::signing_key();
        fs::write(dir.join(home::next_signing_key(unused.public())), unused.to_pem().unwrap()).unwrap();
        gate.restart(&[role]).await;
        assert_eq!(fs::read(&current).unwrap(), old);

        // One that was enacted, and not yet promoted.
        gate.rotate(role).await;
        let next = dir.join(home::next_signing_key(gate.promoted(role).await));
        gate.kill(role).await;
        fs::copy(&current, &next).unwrap();
        fs::write(&current, old).unwrap();
        gate.start(&[role]).await;
        gate.promoted(role).await;
        assert!(!next.exists());
    }
    assert_eq!(gate.agent("alice").call("pay", PAY).await.status, "done");
}

#[tokio::test]
async fn a_roster_that_would_leave_the_governor_or_the_ledger_no_key_is_refused() {
    let gate = Gate::standard().await;
    for role in [Role::Governor, Role::Ledger] {
        let mut roster = gate.forge().await.control.roster().clone();
        roster.daemons.insert(role, [fresh::signing_key().public()].into());
        fs::write(gate.path("roster"), interlock_core::json(&roster)).unwrap();
        gate.run_line("amend propose roster --roster").await.exits(1).says(&format!("roster rotate {role}"));
    }
}

#[tokio::test]
async fn the_ledger_seals_a_halt_that_comes_hard_on_its_own_rotation() {
    let gate = Gate::standard().await;
    let (dir, key, forge) = (gate.home.daemon_dir(Role::Ledger), fresh::signing_key(), gate.forge().await);
    let (next, owner) = (dir.join(home::next_signing_key(key.public())), dir.metadata().unwrap().uid());
    fs::copy(dir.join(home::SIGNING_KEY), &next).unwrap();
    fs::write(&next, key.to_pem().unwrap()).unwrap();
    chown(&next, Some(owner), None).unwrap();
    let rotation =
        gate.roster_amendment(|roster| drop(roster.daemons.insert(Role::Ledger, [key.public()].into()))).await;
    let mut draft = forge.draft("pay", PAY);
    (draft.decision.decision, draft.decision.grant, draft.decision.alarms.halt) = (Verdict::HardDeny, None, true);
    draft.decision.basis.roster += 1;
    gate.append(Role::Governor, vec![rotation, forge.intent(&draft), forge.decision(&draft)]).await.unwrap();
    assert!(gate.records().await.iter().any(|record| matches!(record, Record::Halt(_))));
    gate.run_line("ledger verify").await.exits(0);
}
