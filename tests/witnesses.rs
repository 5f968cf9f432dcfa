//! The Governor and the Executor stop when the Ledger goes back on its word, and only then.

mod outside;

use std::{fs, os::unix::process::CommandExt as _, path::PathBuf, process::Command};

use interlock_core::{checkpoint::Note, roster::Role};
use nix::unistd::geteuid;
use serde_json::Value;

use crate::harness::{Gate, PAY, eventually, request, run};

const WITNESSES: [Role; 2] = [Role::Governor, Role::Executor];
const PAGE: usize = 4096;

/// The Ledger's files at one moment.
struct Copy(Vec<(PathBuf, Vec<u8>)>);

impl Gate {
    fn witness_file(&self, role: Role, extension: &str) -> PathBuf {
        self.home.daemon_dir(role).join(self.config.origin.replace('/', "-")).with_extension(extension)
    }

    /// Waits until a daemon has a checkpoint of the whole ledger on disk.
    async fn witnessed(&self, role: Role) {
        let size = format!("\n{}\n", self.lines().await.len());
        let has_it = || String::from_utf8_lossy(&fs::read(self.witness_file(role, "witness")).unwrap()).contains(&size);
        eventually("the checkpoint is kept", async || has_it().then_some(())).await;
    }

    /// Takes the copy while the Ledger is down.
    fn copy_ledger(&self) -> Copy {
        let paths = ["db", "db-wal", "mark"].map(|end| self.home.database().with_extension(end));
        Copy(paths.into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect())
    }

    async fn restart_with_copy(&mut self) -> Copy {
        self.kill(Role::Ledger).await;
        let copy = self.copy_ledger();
        self.start(&[Role::Ledger]).await;
        copy
    }

    /// Returns what the copy has replaced.
    async fn put_back(&mut self, Copy(files): &Copy) -> Copy {
        self.kill(Role::Ledger).await;
        let replaced = self.copy_ledger();
        files.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        self.start(&[Role::Ledger]).await;
        replaced
    }

    /// Adds entries with no witness's help.
    async fn grow_past(&mut self, size: usize) {
        while self.lines().await.len() <= size {
            self.restart(&[Role::Observer]).await;
        }
    }

    /// Returns the evidence.
    async fn stops(&mut self, role: Role, kind: &str) -> Value {
        assert_eq!(self.exit_of(role).await.code(), Some(1));
        let (log, path) = (self.log(role), self.witness_file(role, "breach"));
        let last = log.lines().last().unwrap();
        assert!(last.contains(&format!("({kind}: ")) && last.contains(path.file_name().unwrap().to_str().unwrap()));
        let mut breach: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        assert_eq!(breach["breach"]["kind"], kind);
        breach["evidence"].take()
    }
}

#[tokio::test]
async fn rollback_stops_both_witnesses_until_the_ledger_is_back_and_the_evidence_is_moved() {
    let mut gate = Gate::standard().await;
    let older = gate.restart_with_copy().await;
    gate.agent("alice").call("pay", PAY).await;
    for role in WITNESSES {
        gate.witnessed(role).await;
    }
    let control = gate.forge().await.control;
    let right = gate.put_back(&older).await;
    for role in WITNESSES {
        let evidence = gate.stops(role, "rollback").await;
        let size = |which: &str| control.open_checkpoint(evidence[which].as_str().unwrap()).unwrap().size;
        assert!(size("kept") > size("offered"));
    }
    gate.put_back(&right).await;
    gate.cli(&["doctor"]).await.exits(1).says("rollback");
    for role in WITNESSES {
        gate.spawn(role);
        gate.stops(role, "rollback").await;
        fs::remove_file(gate.witness_file(role, "breach")).unwrap();
    }
    gate.start(&WITNESSES).await;
    assert_eq!(gate.agent("alice").call("pay", PAY).await.status, "done");
}

#[tokio::test]
async fn call_that_comes_hard_on_a_rollback_takes_no_effect() {
    let mut gate = Gate::standard().await;
    let (older, alice) = (gate.restart_with_copy().await, gate.agent("alice"));
    alice.call("pay", PAY).await;
    // The Executor has not yet had its turn in the background, and an order reaches it as soon as it has a Ledger.
    gate.kill(Role::Governor).await;
    gate.put_back(&older).await;
    let forge = gate.forge().await;
    let draft = forge.draft("pay", PAY);
    gate.record(&forge, &draft).await.unwrap();
    let mut executor = interlock_proto::executor_client::ExecutorClient::new(
        gate.channel(crate::harness::Who::Daemon(Role::Governor), Role::Executor),
    );
    if let Ok(replies) = executor.execute(tokio_stream::once(forge.order(&draft))).await {
        drop(replies.into_inner().message().await);
    }
    assert_eq!(gate.exit_of(Role::Executor).await.code(), Some(1));
    assert!(gate.log(Role::Executor).contains("went back on its word"));
    assert!(!alice.submit(request("pay", PAY)).await.is_ok_and(|answer| answer.status == "done"));
    assert_eq!(gate.provider.count(), 1);
}

#[tokio::test]
async fn fork_keeps_a_witness_from_serving() {
    let mut gate = Gate::standard().await;
    let older = gate.restart_with_copy().await;
    gate.agent("alice").call("pay", PAY).await;
    for role in WITNESSES {
        gate.witnessed(role).await;
        gate.kill(role).await;
    }
    let size = gate.lines().await.len();
    gate.put_back(&older).await;
    gate.grow_past(size).await;
    let grown = gate.lines().await;
    for role in WITNESSES {
        gate.spawn(role);
        let evidence = gate.stops(role, "fork").await;
        assert_eq!(Note::new(evidence["kept"].as_str().unwrap().into()).unwrap().claim.size, size as u64);
    }
    assert_eq!(gate.lines().await, grown);
}

#[tokio::test]
async fn acknowledged_entry_is_demanded_though_no_kept_checkpoint_covers_it() {
    let mut gate = Gate::standard().await;
    let kept = WITNESSES.map(|role| fs::read(gate.witness_file(role, "witness")).unwrap());
    let older = gate.restart_with_copy().await;
    gate.agent("alice").call("pay", PAY).await;
    assert_eq!(gate.agent("alice").call("pay", r#"{"amount":101}"#).await.status, "denied");
    // Each dies as if before its next checkpoint.
    for (role, kept) in WITNESSES.into_iter().zip(kept) {
        gate.kill(role).await;
        let path = gate.witness_file(role, "witness");
        fs::write(&path, [&kept[..2 * PAGE], &fs::read(&path).unwrap()[2 * PAGE..]].concat()).unwrap();
    }
    let size = gate.lines().await.len();
    gate.put_back(&older).await;
    gate.grow_past(size).await;
    for role in WITNESSES {
        gate.spawn(role);
        gate.stops(role, "omission").await;
    }
}

#[tokio::test]
async fn torn_write_loses_one_checkpoint_and_a_ruined_file_is_refused() {
    let mut gate = Gate::standard().await;
    let path = gate.witness_file(Role::Executor, "witness");
    let tear = |pages: &[usize]| {
        let mut bytes = fs::read(&path).unwrap();
        pages.iter().for_each(|page| bytes[page * PAGE + 80] = b'!');
        fs::write(&path, bytes).unwrap();
    };
    gate.kill(Role::Executor).await;
    tear(&[0, 2]);
    gate.start(&[Role::Executor]).await;
    gate.kill(Role::Executor).await;
    tear(&[0, 1]);
    gate.spawn(Role::Executor);
    assert_eq!(gate.exit_of(Role::Executor).await.code(), Some(1));
    assert!(gate.log(Role::Executor).contains("the kept checkpoint is damaged"));
}

#[tokio::test]
async fn witness_with_a_full_disk_serves_and_keeps_its_checkpoint_later() {
    let gate = Gate::standard().await;
    let governor = gate.status(Role::Governor).await;
    let limit = async |size: &str| {
        let mut command = Command::new("prlimit");
        command.arg(format!("--pid={}", governor.pid)).arg(format!("--fsize={size}:"));
        if geteuid().is_root() {
            command.uid(governor.uid).gid(governor.uid);
        }
        run(&mut command).await.exits(0);
    };
    limit("2048").await;
    assert_eq!(gate.agent("alice").call("pay", PAY).await.status, "done");
    gate.logs(Role::Governor, "keeping the checkpoint in memory").await;
    gate.cli(&["halt"]).await.exits(0);
    assert_eq!(gate.agent("alice").call("pay", PAY).await.status, "denied");
    limit("unlimited").await;
    gate.witnessed(Role::Governor).await;
}

#[tokio::test]
async fn ledger_that_takes_records_and_gives_no_proof_gets_no_more_until_it_does() {
    let gate = Gate::standard().await;
    let (alice, database) = (gate.agent("alice"), rusqlite::Connection::open(gate.home.database()).unwrap());
    // Every proof in so small a log needs this entry, and no append does.
    database.execute("UPDATE entries SET idx = -1 WHERE idx = 5", []).unwrap();
    assert_eq!(alice.call("noop", "").await.status, "done");
    let refused = async || {
        let said = format!("{:?}", alice.submit(request("noop", "")).await);
        said.contains("entry 5 is missing").then_some(())
    };
    eventually("calls are refused", refused).await;
    database.execute("UPDATE entries SET idx = 5 WHERE idx = -1", []).unwrap();
    assert_eq!(alice.call("pay", PAY).await.status, "done");
}
