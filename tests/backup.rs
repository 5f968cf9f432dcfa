//! Backups, and restoring one that is as new as the ledger.

mod succession;

use std::{cell::Cell, fs, os::unix::fs::PermissionsExt as _};

use futures_util::future::join_all;
use interlock_core::roster::Role;

use crate::harness::{CONSTITUTION, Gate, PAY, Ran, TOOLS, interlock, run};

impl Gate {
    async fn stop_all(&mut self) {
        for &role in Role::ALL {
            self.stop(role).await;
        }
    }

    async fn keep(&self, file: &str, line: &str) {
        fs::write(self.path(file), self.run_line(line).await.exits(0).stdout).unwrap();
    }

    /// With no deployment at hand.
    async fn as_outsider(&self, line: &str) -> Ran {
        run(interlock().current_dir(self.path("")).args(["--home", "nowhere"]).args(line.split(' '))).await
    }

    fn lose_database(&self) {
        ["db", "db-wal", "db-shm"]
            .iter()
            .for_each(|end| drop(fs::remove_file(self.home.database().with_extension(end))));
    }

    fn change(&self, file: &str, sql: &str) {
        rusqlite::Connection::open(self.path(file)).unwrap().execute_batch(sql).unwrap();
    }
}

#[tokio::test]
async fn backup_under_load_fails_no_call_and_holds_each_that_was_answered() {
    let gate = Gate::standard().await;
    let (is_done, alice, sent) = (Cell::new(false), gate.agent("alice"), Cell::new(0));
    let load = join_all((0..8).map(async |_| {
        while !is_done.get() {
            let arguments = format!(r#"{{"amount":-{}}}"#, sent.replace(sent.get() + 1) + 1);
            assert_eq!(alice.call("pay", &arguments).await.status, "done");
        }
    }));
    let backup = async {
        gate.provider.reach(50).await;
        let answered = alice.call("noop", "").await.action;
        let made = gate.run_line("ledger backup b.db --json").await.exits(0).json();
        is_done.set(true);
        (answered, made)
    };
    let (answered, made) = tokio::join!(load, backup).1;
    assert_eq!(gate.path("b.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!gate.home.database().with_extension("copy").exists());

    gate.keep("key", "ledger key").await;
    gate.keep("log", "ledger unpack b.db").await;
    gate.keep("checkpoint", "ledger unpack b.db --checkpoint").await;
    gate.keep("receipt", &format!("ledger unpack b.db --receipt {answered}")).await;
    let verified = gate.as_outsider("ledger verify log --key key --checkpoint checkpoint --json").await.exits(0).json();
    assert_eq!((&verified["entries"], &verified["checkpoint_size"]), (&made["size"], &made["size"]));
    gate.as_outsider("ledger verify receipt --key key").await.exits(0).says("outcome");
    gate.run_line("ledger verify --checkpoint checkpoint").await.exits(0);
}

#[tokio::test]
async fn backup_is_for_auditors_overwrites_nothing_and_leaves_nothing_if_it_does_not_verify() {
    let gate = Gate::standard().await;
    gate.agent("alice").call("pay", PAY).await;
    fs::write(gate.path("mine"), "mine").unwrap();
    gate.run_line("ledger backup mine").await.exits(1).says("never overwrites");
    assert_eq!(fs::read(gate.path("mine")).unwrap(), b"mine");

    fs::create_dir(gate.path("out")).unwrap();
    gate.run_line("roster add person dana --role admin -y").await.exits(0);
    gate.run_line("--as dana ledger backup out/b.db").await.exits(1).says("only auditors");
    gate.run_line("--as alice ledger backup out/b.db").await.exits(1).says("may not call");
    let other = fs::read_to_string(gate.home.config_file()).unwrap().replace(&gate.config.origin, "interlock/other");
    fs::write(gate.home.config_file(), other).unwrap();
    gate.run_line("ledger backup out/b.db").await.exits(1).says("not a sound backup");
    assert_eq!(fs::read_dir(gate.path("out")).unwrap().count(), 0);
}

#[tokio::test]
async fn backup_as_new_as_the_ledger_restores_with_no_decision() {
    let mut gate = Gate::standard().await;
    let pay = format!("--as alice call pay {PAY} --key order-1");
    let paid = gate.run_line(&pay).await.exits(0).stdout;
    gate.run_line("ledger backup b.db").await.exits(0);
    gate.run_line("ledger restore b.db").await.exits(1).says("the Ledger is running");
    gate.stop_all().await;
    gate.lose_database();
    fs::write(gate.home.database(), "broken").unwrap();
    let restored = gate.run_line("ledger restore b.db --json").await.exits(0).json();
    assert_eq!(fs::read(restored["replaced"].as_str().unwrap()).unwrap(), b"broken");
    gate.start(Role::ALL).await;
    assert_eq!((gate.run_line(&pay).await.exits(0).stdout, gate.provider.count()), (paid, 1));
    assert_eq!(gate.home.config().unwrap().origin, gate.config.origin);
    gate.run_line("ledger verify").await.exits(0);
}

#[tokio::test]
async fn damaged_or_foreign_backup_is_refused_and_changes_nothing() {
    let (mut gate, other) = (Gate::standard().await, Gate::new(CONSTITUTION, TOOLS).await);
    for _ in 0..8 {
        gate.agent("alice").call("pay", PAY).await;
    }
    gate.run_line("ledger backup b.db").await.exits(0);
    gate.stop_all().await;
    let (good, before) = (fs::read(gate.path("b.db")).unwrap(), fs::read(gate.home.database()).unwrap());
    for bytes in [&good[..good.len() / 2], b"", b"text", &fs::read(other.home.database()).unwrap()] {
        fs::write(gate.path("bad.db"), bytes).unwrap();
        gate.run_line("ledger restore bad.db").await.exits(1).says("not a sound backup");
    }
    for (sql, why) in [
        ("UPDATE payloads SET salted = zeroblob(20)", "other arguments"),
        ("DELETE FROM entries WHERE idx = (SELECT max(idx) FROM entries)", "tail was cut"),
        ("UPDATE nodes SET hash = zeroblob(32)", "do not follow"),
        ("DELETE FROM controls WHERE position = 2", "do not follow"),
    ] {
        fs::write(gate.path("bad.db"), &good).unwrap();
        gate.change("bad.db", sql);
        gate.run_line("ledger restore bad.db").await.exits(1).says(why);
    }
    assert_eq!(fs::read(gate.home.database()).unwrap(), before);
}

#[tokio::test]
async fn each_trace_alone_shows_a_backup_to_be_older_and_no_trace_shows_nothing() {
    let mut gate = Gate::new(CONSTITUTION, TOOLS).await;
    gate.start(&[Role::Ledger]).await;
    gate.run_line("ledger backup old.db").await.exits(0);
    gate.restart(&[Role::Ledger]).await;
    gate.run_line("ledger backup new.db").await.exits(0);
    gate.keep("checkpoint", "ledger checkpoint").await;
    gate.kill(Role::Ledger).await;
    let mark = gate.home.database().with_extension("mark");

    fs::rename(&mark, gate.path("mark")).unwrap();
    gate.run_line("ledger restore old.db").await.exits(1).says("older than the ledger");
    gate.lose_database();
    gate.run_line("ledger restore new.db").await.exits(1).says("nothing shows");
    gate.run_line("ledger restore old.db --checkpoint checkpoint").await.exits(1).says("older than the ledger");
    fs::rename(gate.path("mark"), &mark).unwrap();
    gate.run_line("ledger restore old.db").await.exits(1).says("older than the ledger");
    assert!(!gate.home.database().exists());

    // Another ledger's database is no trace of this one.
    let other = Gate::new(CONSTITUTION, TOOLS).await;
    fs::copy(other.home.database(), gate.home.database()).unwrap();
    gate.run_line("ledger restore new.db --checkpoint checkpoint").await.exits(0);
    gate.start(&[Role::Ledger]).await;
}

#[tokio::test]
async fn governor_and_executor_show_a_backup_to_be_older_with_the_mark_gone() {
    let mut gate = Gate::standard().await;
    gate.run_line("ledger backup b.db").await.exits(0);
    gate.agent("alice").call("pay", PAY).await;
    for &role in Role::ALL {
        gate.kill(role).await;
    }
    gate.lose_database();
    fs::remove_file(gate.home.database().with_extension("mark")).unwrap();
    gate.run_line("ledger restore b.db").await.exits(1).says("older than the ledger");
}
