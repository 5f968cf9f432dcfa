use std::{collections::BTreeSet, fs};

use nix::sys::signal::Signal;

use super::{Desk, signal, wait_until};

#[test]
fn daemons_get_their_own_uids_exactly_when_root_starts_them() {
    let desk = Desk::new();
    let _up = desk.up();
    let (status, own) = (desk.json("status"), nix::unistd::geteuid());
    let uids: BTreeSet<_> =
        status["daemons"].as_array().unwrap().iter().map(|it| it["uid"].as_u64().unwrap()).collect();
    match own.is_root() {
        true => assert!(uids.len() == 4 && uids.iter().all(|uid| (60600..61180).contains(uid)), "{uids:?}"),
        false => assert_eq!(uids, [own.as_raw().into()].into()),
    }
    desk.fails("up", 1, "already running");
    desk.count_words();
}

#[test]
fn killing_up_leaves_no_daemon() {
    let desk = Desk::new();
    let up = desk.up();
    let pids = desk.pids();
    assert_eq!(pids.len(), 4);
    signal(up.0.id(), Signal::SIGKILL);
    // An orphan stays a zombie where nothing reaps it.
    let ended = |pid| fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "));
    wait_until(|| pids.iter().all(ended));
    assert_eq!(desk.run("status").code, 1);
}

#[test]
fn daemon_that_cannot_start_fails_up_with_its_error() {
    let desk = Desk::new();
    desk.ok("init");
    desk.write("home/config/tools.yaml", "interlock: 1\ntols: {}\n");
    let ran = desk.run("up");
    let error = ran.stderr.lines().last().unwrap();
    assert!(error.starts_with("error: the Executor could not start") && error.contains("tools.yaml:2"), "{error}");
    assert_eq!((ran.code, ran.stdout.as_str(), desk.pids().len()), (1, "", 0));
}

/// What tools have written, and what the operator has opened to them, goes by their uid.
#[test]
fn uids_outlast_a_new_origin() {
    let desk = Desk::new();
    let uids = || -> Vec<_> {
        desk.json("status")["daemons"].as_array().unwrap().iter().map(|it| it["uid"].as_u64().unwrap()).collect()
    };
    let up = desk.up();
    let before = uids();
    desk.ok("ledger backup b.db");
    desk.count_words();
    drop(up);
    desk.fails("ledger restore b.db --decision d.json", 4, "older than the ledger");
    desk.ok("ledger sign-restore d.json --yes");
    desk.ok("ledger restore b.db --decision d.json");

    let mut up = desk.spawn("up");
    assert!(up.lines().next().unwrap().contains("ready"));
    desk.ok("resume --yes");
    wait_until(|| desk.run(r#"call word_count {"text":"one"}"#).code == 0);
    assert_eq!(uids(), before);
}
