//! `ledger tail` with filters and cursors.

use std::{
    collections::BTreeSet,
    fs::{self, File},
};

use interlock_core::roster::Role;
use interlock_proto::SearchRequest;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{LARGE, change_database, gate, noise};
use crate::harness::{Gate, PAY, Ran, Who, eventually, signal, soon};

async fn tail(gate: &Gate, options: &str) -> Ran {
    gate.cli(&["ledger", "tail"].into_iter().chain(options.split(' ')).collect::<Vec<_>>()).await
}

fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn events(gate: &Gate, options: &str) -> Vec<Value> {
    parse(&tail(gate, &format!("--events {options}")).await.exits(0).stdout)
}

fn indexes<'a>(lines: impl IntoIterator<Item = &'a Value>) -> Vec<u64> {
    lines.into_iter().map(|line| line["index"].as_u64().unwrap()).collect()
}

/// Several blocks, and a request whose records lie blocks and a restart apart.
async fn busy() -> Gate {
    let mut gate = gate().await;
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| gate.agent(name));
    let waiting = alice.call("refund", PAY).await.action;
    for _ in 0..2 {
        tokio::join!(bob.call("pay", LARGE), bob.call("pay", PAY), carol.call("pay", LARGE), alice.call("pay", "["));
        tokio::join!(alice.call("pay", PAY), noise(&gate, 70));
    }
    gate.restart(&[Role::Ledger]).await;
    eventually("it is back", async || (gate.cli(&["--as", "bob", "call", "noop"]).await.code == Some(0)).then_some(()))
        .await;
    noise(&gate, 40).await;
    gate.cli(&["reject", &waiting, "--yes"]).await.exits(0);
    noise(&gate, 40).await;
    gate
}

/// Holds each filter to a plain search of the whole log.
async fn filters_agree_with_the_log(gate: &Gate) {
    let log = parse(&gate.lines().await.join("\n"));
    let with = |field: &str, values: &[&str]| -> BTreeSet<_> {
        let says = |record: &&Value| {
            let said = match (field, record["kind"] == "refusal") {
                ("rule", _) => record["rules"].as_array().cloned().unwrap_or_default(),
                ("decision", true) => vec![json!("HARD_DENY")],
                _ => vec![record[field].clone()],
            };
            said.iter().any(|said| values.iter().any(|value| said == value))
        };
        log.iter().map(|line| &line["record"]).filter(says).map(|record| record["action"].to_string()).collect()
    };
    for filter in [
        "--agent alice",
        "--tenant globex",
        "--tool pay,refund",
        "--decision DENY_GOAL,HARD_DENY",
        "--rule look",
        "--rule mask",
        "--rule cap --agent bob",
        "--decision ALLOW --tenant acme",
    ] {
        let words: Vec<_> = filter.split(' ').collect();
        let each = words.chunks(2).map(|pair| with(&pair[0][2..], &pair[1].split(',').collect::<Vec<_>>()));
        let actions = each.reduce(|a, b| &a & &b).unwrap();
        let expected = indexes(log.iter().filter(|line| actions.contains(&line["record"]["action"].to_string())));
        let shown = events(gate, &format!("{filter} --from 0")).await;
        let mut sorted = indexes(&shown);
        sorted.sort_unstable();
        assert!(sorted == expected && expected.len() >= 3, "{filter}: {sorted:?} {expected:?}");
        assert_eq!(events(gate, &format!("{filter} -n 3")).await, shown[shown.len() - 3..], "{filter}");
    }
}

#[tokio::test]
async fn filters_show_every_record_of_the_matching_actions_also_in_a_ledger_of_schema_1() {
    let mut gate = busy().await;
    filters_agree_with_the_log(&gate).await;

    // An index that has not reached the oldest blocks, and is kept from doing so.
    let halfway = "DELETE FROM blocks WHERE block < 3;
                   CREATE TRIGGER held BEFORE INSERT ON blocks WHEN new.block < 3 BEGIN SELECT RAISE(IGNORE); END";
    change_database(&mut gate, halfway).await;
    gate.logs(Role::Ledger, "covers the whole ledger").await;
    filters_agree_with_the_log(&gate).await;

    gate.stop(Role::Ledger).await;
    let database = rusqlite::Connection::open(gate.home.database()).unwrap();
    let mut query = database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    let tables: Vec<String> = query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    let first = include_str!("../../ledger/src/schema.sql");
    for table in tables.iter().filter(|table| !first.contains(&format!("TABLE {table} "))) {
        database.execute_batch(&format!("DROP TABLE {table}; PRAGMA user_version = 1")).unwrap();
    }
    drop(query);
    drop(database);
    gate.start(&[Role::Ledger]).await;
    let is_built = async || (gate.log(Role::Ledger).matches("covers the whole ledger").count() == 2).then_some(());
    eventually("the index is built again", is_built).await;
    filters_agree_with_the_log(&gate).await;
    gate.cli(&["ledger", "verify"]).await.exits(0);
}

#[tokio::test]
async fn search_reads_no_full_block_for_terms_that_are_absent_or_never_meet() {
    let gate = gate().await;
    let alice = gate.agent("alice");
    for _ in 0..6 {
        tokio::join!(alice.call("pay", LARGE), noise(&gate, 30));
    }
    for (agent, rule) in [("nobody", "cap"), ("alice", "none"), ("bob", "cap")] {
        let request = SearchRequest { agents: vec![agent.into()], rules: vec![rule.into()], ..Default::default() };
        let (mut pages, mut sizes) = (gate.ledger(Who::ADMIN).search(request).await.unwrap().into_inner(), Vec::new());
        while let Some(page) = soon(pages.message()).await.unwrap() {
            sizes.push(page.entries.len());
        }
        // The opening page, and the end of the log.
        assert_eq!(sizes, [0, 0]);
    }
}

#[tokio::test]
async fn each_event_says_whose_it_is_and_resumes_right_after_itself() {
    let gate = gate().await;
    let [bob, carol] = ["bob", "carol"].map(|name| gate.agent(name));
    tokio::join!(bob.call("pay", LARGE), carol.call("pay", LARGE), bob.call("pay", PAY));
    let all = parse(&tail(&gate, "--json --rule cap").await.exits(0).stdout);
    assert_eq!(all.len(), 7);
    let log = parse(&gate.lines().await.join("\n"));
    for (place, event) in all.iter().enumerate() {
        let stored = log[event["index"].as_u64().unwrap() as usize].as_object().unwrap();
        assert!(stored.iter().all(|(key, value)| event[key] == *value));
        let intent = all.iter().find(|it| it["record"]["action"] == event["record"]["action"]).unwrap();
        assert!(["tenant", "agent", "tool"].iter().all(|key| event[key] == intent["record"][key]), "{event}");
        let rest = events(&gate, &format!("--rule cap --from {}", event["cursor"].as_str().unwrap())).await;
        assert_eq!(rest, all[place + 1..]);
    }
    tail(&gate, "--decision deny-goal").await.exits(0).says("acme/bob pay").says("DENY_GOAL [cap]");

    let all = events(&gate, "--since 1h").await;
    assert_eq!(indexes(&all), indexes(log.iter().filter(|line| line.get("record").is_some())));
    let (since, until) = (&all[3], &all[all.len() - 1]);
    let within = |it: &&Value| (since["time"].as_u64()..until["time"].as_u64()).contains(&it["time"].as_u64());
    let window = format!("--since {} --until {}", since["timestamp"], until["timestamp"]).replace('"', "");
    assert_eq!(indexes(&events(&gate, &window).await), indexes(all.iter().filter(within)));
    assert_eq!(events(&gate, &format!("--since 1ms --from {}", all[3]["cursor"].as_str().unwrap())).await, all[4..]);
    assert_eq!(events(&gate, "--until 2001-01-01").await, [] as [Value; 0]);
    for (options, text) in [
        ("--since soon", "write a time"),
        ("--since 1m --until 2m", "swap them"),
        ("--decision no", "DENY_GOAL"),
        ("--from x", "write an entry's index"),
    ] {
        tail(&gate, options).await.exits(2).says(text);
    }
}

#[tokio::test]
async fn cursor_file_gives_no_gap_or_repeat_over_restarts_and_notices_another_log() {
    let mut gate = gate().await;
    let output = gate.path("siem");
    for round in 1..=3 {
        gate.agent("bob").call("pay", LARGE).await;
        let mut command = gate.command(&["--json", "ledger", "tail", "-f", "--rule", "cap", "--cursor", "place"]);
        let mut child =
            command.stdout(File::options().create(true).append(true).open(&output).unwrap()).spawn().unwrap();
        let reaches = async |count| {
            let read = async || (fs::read_to_string(&output).unwrap().lines().count() >= count).then_some(());
            eventually("the tail prints", read).await;
        };
        reaches(round * 4 - 2).await;
        if round == 2 {
            gate.restart(&[Role::Ledger]).await;
            let is_back = async || (gate.cli(&["call", "noop"]).await.code == Some(0)).then_some(());
            eventually("it is back", is_back).await;
        }
        let alice = gate.agent("alice");
        tokio::join!(alice.call("pay", LARGE), noise(&gate, 20));
        reaches(round * 4).await;
        signal(&child, Signal::SIGTERM);
        assert!(eventually("it ends", async || child.try_wait().unwrap()).await.success());
    }
    assert_eq!(parse(&fs::read_to_string(&output).unwrap()), events(&gate, "--rule cap --from 0").await);
    assert_eq!(events(&gate, "--rule cap --cursor place").await, [] as [Value; 0]);

    let other = super::gate().await;
    fs::write(other.path("place"), format!("\u{feff}{}:1:0\r\n", gate.config.origin)).unwrap();
    tail(&other, "-f --cursor place").await.exits(1).says("another ledger, or one that was restored");
    fs::write(other.path("notes"), "12").unwrap();
    tail(&other, "--cursor notes").await.exits(1).says("not a cursor file");
    assert_eq!(fs::read_to_string(other.path("notes")).unwrap(), "12");
    assert_eq!(tail(&other, "--cursor no/such").await.exits(1).stdout, "");
}
