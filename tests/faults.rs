//! A Ledger that crashes, hangs, runs out of room or loses its files lets nothing take effect off the record.

use std::{cell::Cell, collections::BTreeSet, fs, os::unix::process::CommandExt as _, process::Command};

use futures_util::future::join_all;
use interlock_core::{record::Record, roster::Role};
use interlock_proto::ListActionsRequest;
use nix::{sys::signal::Signal, unistd::geteuid};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::{
    harness::{CONSTITUTION, Gate, PAY, TOOLS, Who, eventually, request, run},
    repeats::ends,
};

const FULL: &str = "its disk is full";
const REPLACED: &str = "was deleted or replaced";
const SCREENED: &str =
    "interlock: 1\ndefault: allow\nrules: [{id: hush, effect: deny, at: result, keywords: [secret]}]";

/// No write past the first page of a file succeeds, for the Ledger alone.
async fn fill_disk(gate: &Gate, is_full: bool) {
    let ledger = gate.status(Role::Ledger).await;
    let mut command = Command::new("prlimit");
    command.arg(format!("--pid={}", ledger.pid)).arg(if is_full { "--fsize=4096:" } else { "--fsize=unlimited:" });
    if geteuid().is_root() {
        command.uid(ledger.uid).gid(ledger.uid);
    }
    run(&mut command).await.exits(0);
}

async fn health_turns(gate: &Gate, status: ServingStatus) {
    for role in [Role::Ledger, Role::Observer] {
        let mut health = HealthClient::new(gate.channel(Who::ADMIN, role));
        let turned = async || {
            (health.check(HealthCheckRequest::default()).await.ok()?.into_inner().status() == status).then_some(())
        };
        eventually(&format!("{role} is {status:?}"), turned).await;
    }
}

async fn refuses(gate: &Gate, cause: &str) {
    let count = gate.provider.count();
    for _ in 0..2 {
        gate.cli(&["--as", "alice", "call", "pay", PAY]).await.exits(1).says(cause).says("ran nothing");
    }
    health_turns(gate, ServingStatus::NotServing).await;
    gate.cli(&["status"]).await.exits(1).says(cause);
    assert_eq!(gate.provider.count(), count);
}

async fn resumes(gate: &Gate) {
    health_turns(gate, ServingStatus::Serving).await;
    gate.cli(&["status"]).await.exits(0);
    assert_eq!(gate.agent("bob").call("pay", PAY).await.status, "done");
    gate.cli(&["ledger", "verify"]).await.exits(0);
}

#[tokio::test]
async fn full_disk_refuses_effects_serves_reads_and_heals() {
    let gate = Gate::standard().await;
    let before = gate.agent("alice").call("pay", PAY).await;
    fill_disk(&gate, true).await;
    refuses(&gate, FULL).await;
    assert_eq!(ends(&gate, &before.action).await, before);
    gate.cli(&["ledger", "verify"]).await.exits(0);
    fill_disk(&gate, false).await;
    resumes(&gate).await;
    assert_eq!(gate.provider.count(), 2);
}

#[tokio::test]
async fn halt_stops_the_executor_while_the_disk_is_full_and_is_recorded_later() {
    let gate = Gate::standard().await;
    let alice = gate.agent("alice");
    let halt = async {
        gate.provider.reach(1).await;
        fill_disk(&gate, true).await;
        refuses(&gate, FULL).await;
        gate.cli(&["halt"]).await.exits(0).says("Only the Executor").says(FULL);
    };
    let action = tokio::join!(alice.call("slow", ""), halt).0.action;
    fill_disk(&gate, false).await;
    assert_eq!(ends(&gate, &action).await.output, "a halt stopped the tool while it ran");
    let is_halt = |record: &Record| matches!(record, Record::Halt(_));
    eventually("the halt is recorded", async || gate.records().await.into_iter().find(is_halt)).await;
    assert_eq!((&*alice.call("pay", PAY).await.status, gate.provider.count()), ("denied", 1));
}

/// A screened outcome is acknowledged as sequenced, and then lost with its commit.
#[tokio::test]
async fn outcome_that_cannot_be_recorded_is_kept_through_a_crash_of_the_ledger() {
    for constitution in [CONSTITUTION, SCREENED] {
        let mut gate = Gate::running(constitution, TOOLS).await;
        let alice = gate.agent("alice");
        let fill = async {
            gate.provider.reach(1).await;
            fill_disk(&gate, true).await;
            gate.provider.release();
        };
        let lost = tokio::join!(alice.call("slow", ""), fill).0;
        assert!(lost.is_provisional() && format!("{lost:?}").contains(FULL), "{lost:?}");
        gate.restart(&[Role::Ledger]).await;
        assert_eq!(ends(&gate, &lost.action).await.status, "done");
        assert_eq!((alice.call("slow", "").await.action, gate.provider.count()), (lost.action, 1));
    }
}

#[tokio::test]
async fn database_that_is_moved_or_swapped_refuses_effects_until_it_is_back() {
    let gate = Gate::standard().await;
    let (database, aside) = (gate.home.database(), gate.path("aside"));
    for (file, is_swapped) in
        [(database.clone(), false), (database.clone(), true), (database.with_extension("db-wal"), true)]
    {
        fs::rename(&file, &aside).unwrap();
        if is_swapped {
            fs::write(&file, vec![0; fs::metadata(&aside).unwrap().len() as usize]).unwrap();
        }
        refuses(&gate, REPLACED).await;
        fs::rename(&aside, &file).unwrap();
        resumes(&gate).await;
    }
}

#[tokio::test]
async fn database_that_is_overwritten_in_place_turns_health_red_without_a_call() {
    let gate = Gate::standard().await;
    let (database, copy) = (gate.home.database(), fs::read(gate.home.database()).unwrap());
    gate.agent("alice").call("pay", PAY).await;
    std::io::Write::write_all(&mut fs::File::options().write(true).open(database).unwrap(), &copy).unwrap();
    health_turns(&gate, ServingStatus::NotServing).await;
    refuses(&gate, REPLACED).await;
}

#[tokio::test]
async fn deleted_write_ahead_log_loses_no_answered_action() {
    let mut gate = Gate::standard().await;
    let before = gate.agent("alice").call("pay", PAY).await;
    fs::remove_file(gate.home.database().with_extension("db-wal")).unwrap();
    refuses(&gate, "ledger.db-wal was deleted").await;
    gate.restart(&[Role::Ledger]).await;
    assert_eq!(ends(&gate, &before.action).await, before);
    resumes(&gate).await;
}

#[tokio::test]
async fn older_copy_or_another_ledger_does_not_start() {
    let (mut gate, other) = (Gate::new(CONSTITUTION, TOOLS).await, Gate::new(CONSTITUTION, TOOLS).await);
    let database = gate.home.database();
    let [older, foreign] = [&gate, &other].map(|gate| fs::read(gate.home.database()).unwrap());
    gate.start(&[Role::Ledger]).await;
    gate.cli(&["ledger", "backup", "newest.db"]).await.exits(0);
    gate.kill(Role::Ledger).await;
    let put = |copy: &[u8]| {
        ["db-wal", "db-shm"].into_iter().for_each(|end| drop(fs::remove_file(database.with_extension(end))));
        fs::write(&database, copy).unwrap();
    };
    for (tries, copy) in [(1, &foreign), (2, &older)] {
        put(copy);
        gate.spawn(Role::Ledger);
        assert_eq!(gate.exit_of(Role::Ledger).await.code(), Some(1));
        assert_eq!(gate.log(Role::Ledger).matches("an older copy or another's").count(), tries);
    }
    gate.cli(&["ledger", "restore", "newest.db"]).await.exits(0);
    gate.start(Role::ALL).await;
    resumes(&gate).await;
}

#[tokio::test]
async fn hung_ledger_gives_callers_an_error() {
    let gate = Gate::standard().await;
    gate.agent("alice").call("noop", "").await;
    gate.signal(Role::Ledger, Signal::SIGSTOP);
    gate.cli(&["--as", "alice", "call", "pay", PAY]).await.exits(1).says("the Ledger").says("ran nothing");
    gate.signal(Role::Ledger, Signal::SIGCONT);
    resumes(&gate).await;
    assert_eq!(gate.provider.count(), 1);
}

#[tokio::test]
async fn answer_comes_from_the_ledger_when_a_daemon_dies_after_the_outcome() {
    for role in [Role::Executor, Role::Governor] {
        let mut gate = Gate::standard().await;
        let alice = gate.agent("alice");
        let crash = async {
            gate.provider.reach(1).await;
            // The stopped Ledger takes the outcome into its socket, and the daemon dies before it is acknowledged.
            let stopped = if role == Role::Executor { Role::Ledger } else { role };
            gate.signal(stopped, Signal::SIGSTOP);
            gate.provider.release();
            if role == Role::Executor {
                eventually("the outcome is sent", async || has_unread(&gate.config.ledger.address).then_some(())).await;
                gate.signal(role, Signal::SIGSTOP);
                gate.signal(stopped, Signal::SIGCONT);
            }
            let is_outcome = |record: &Record| matches!(record, Record::Outcome(_));
            eventually("it is recorded", async || gate.records().await.into_iter().find(is_outcome)).await;
            gate.kill(role).await;
        };
        let answer = tokio::join!(alice.call("slow", ""), crash).0;
        assert_eq!((&*answer.status, &*answer.output), ("done", "ok"));
    }
}

/// Whether more than a ping or a question about health waits at this address.
fn has_unread(address: &str) -> bool {
    let address: std::net::SocketAddrV4 = address.parse().unwrap();
    let local = format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port());
    fs::read_to_string("/proc/net/tcp").unwrap().lines().any(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        fields[1] == local && u32::from_str_radix(&fields[4][9..], 16).unwrap() > 600
    })
}

#[tokio::test]
async fn crashes_under_load_leave_every_answer_and_effect_on_record() {
    let mut gate = Gate::standard().await;
    let (alice, is_over, next) = (gate.agent("alice"), Cell::new(false), Cell::new(0));
    let callers = join_all((0..16).map(async |_| {
        let mut answers = Vec::new();
        while !is_over.get() {
            let arguments = format!(r#"{{"amount":{}}}"#, next.replace(next.get() + 1));
            answers.extend(alice.submit(request("refund", &arguments)).await);
        }
        answers
    }));
    let crashes = async {
        for _ in 0..3 {
            gate.provider.reach(gate.provider.count() + 40).await;
            gate.restart(&[Role::Ledger]).await;
        }
        is_over.set(true);
    };
    for answer in tokio::join!(callers, crashes).0.concat().iter().filter(|answer| !answer.is_provisional()) {
        assert_eq!(alice.action(&answer.action).await.unwrap().answer.unwrap().receipt, answer.receipt);
    }
    let effects = gate.provider.effects();
    let done = ListActionsRequest { status: "done".into(), page_size: 1000, ..Default::default() };
    let all_done = async || {
        let listed = alice.0.clone().list_actions(done.clone()).await.ok()?.into_inner().actions;
        (listed.len() >= effects.len()).then_some(listed)
    };
    let mut recorded = BTreeSet::new();
    for listed in eventually("every effect has its outcome", all_done).await {
        let trail = alice.action(&listed.action).await.unwrap().trail;
        recorded.insert(format!("/refund {}", trail[0].payloads["arguments"]));
    }
    assert_eq!((recorded.len(), recorded), (effects.len(), effects.into_iter().collect()));
    gate.cli(&["ledger", "verify"]).await.exits(0);
}
