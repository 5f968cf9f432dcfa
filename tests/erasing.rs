//! Erasing payloads.

mod authority;
mod keeping;

use std::fs;

use futures_util::future::join_all;
use interlock_core::{
    Digest,
    erasure::{Erasure, Selection},
    roster::Role,
};
use interlock_proto::{
    Answer, EraseRequest, ErasureState, ErasuresQuery, SubmitRequest, erasures_client::ErasuresClient,
};
use interlock_runtime::home;
use serde_json::{Value, json};
use tonic::{Response, Status};

use crate::harness::{Gate, TOOLS, Who, eventually, request};

const MORE_TOOLS: &str = r#"
  send:
    schema: {type: object, additionalProperties: true}
    http: {method: POST, url: "PROVIDER/send", headers: {Authorization: "Bearer {secret:token}"}}
  say:
    schema: {type: object, properties: {text: {type: string}}, required: [text]}
    command: {argv: [cat], stdin: "said {text}"}
"#;

async fn gate(more: &str) -> Gate {
    Gate::running(&format!("interlock: 1\ndefault: allow\n{more}\n"), &format!("{TOOLS}{MORE_TOOLS}")).await
}

async fn keyed(gate: &Gate, tool: &str, arguments: &str, key: &str) -> Answer {
    let request = SubmitRequest { idempotency_key: key.into(), ..request(tool, arguments) };
    gate.agent("alice").submit(request).await.unwrap()
}

async fn erase(gate: &Gate, what: &[&str]) -> Value {
    gate.cli(&[&["--json", "ledger", "erase", "--yes"], what].concat()).await.exits(0).json()
}

fn acme() -> Selection {
    Selection { tenant: "acme".parse().ok(), ..Selection::default() }
}

async fn signed(gate: &Gate, selects: Selection) -> Erasure {
    let key = home::signing_key(&gate.home.identity_dir(&gate.config.admin)).unwrap();
    Erasure::signed(selects, gate.config.admin.clone(), &gate.forge().await.control, &key)
}

async fn send(gate: &Gate, erasure: &Erasure) -> Result<ErasureState, Status> {
    let request = EraseRequest { erasure: interlock_core::json(erasure) };
    ErasuresClient::new(gate.channel(Who::ADMIN, Role::Ledger)).erase(request).await.map(Response::into_inner)
}

async fn latest(gate: &Gate, holds: impl Fn(&ErasureState) -> bool) -> ErasureState {
    let mut client = ErasuresClient::new(gate.channel(Who::ADMIN, Role::Ledger));
    eventually("the erasure has come that far", async || {
        let list = client.list_erasures(ErasuresQuery::default()).await.ok()?.into_inner();
        list.erasures.into_iter().next().filter(&holds)
    })
    .await
}

/// Every byte in the Ledger's directory.
struct Disk(Vec<u8>);

impl Disk {
    fn of(gate: &Gate) -> Self {
        let files = fs::read_dir(gate.home.daemon_dir(Role::Ledger)).unwrap();
        Self(files.flat_map(|file| fs::read(file.unwrap().path()).unwrap_or_default()).collect())
    }

    fn holds(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.holds_any(&[bytes])
    }

    fn holds_any(&self, all: &[impl AsRef<[u8]>]) -> bool {
        aho_corasick::AhoCorasick::new(all).unwrap().is_match(&self.0)
    }
}

fn call_digest(scope: &str, tool: &str, arguments: &str) -> [u8; 32] {
    Digest::of(format!("{}\n{tool}\n{arguments}", scope.replace('/', "\n"))).0
}

#[tokio::test]
async fn erased_bytes_are_in_no_file_and_the_log_still_verifies() {
    let gate = gate("budgets: [{id: b, tools: send, limit: 9, per: args.who}]").await;
    let scopes = [("acme/alice", gate.agent("alice")), ("globex/carol", gate.agent("carol"))];
    let mut digests = [Vec::new(), Vec::new()];
    for round in 0..6 {
        let calls = (round * 100..round * 100 + 100).map(|n: usize| {
            let (scope, caller) = &scopes[n % 2];
            let text = format!("private-{scope} ").repeat(if n.is_multiple_of(97) { 900 } else { n * 37 % 23 });
            let arguments = json!({"text": text, "who": format!("private-{scope}-{}", n * 7919 % 1009)}).to_string();
            digests[n % 2].push(call_digest(scope, "send", &arguments));
            let (goal, idempotency_key) = (format!("private-{scope} goal"), format!("private-{scope} key {n}"));
            caller.submit(SubmitRequest { goal, idempotency_key, ..request("send", &arguments) })
        });
        assert!(join_all(calls).await.into_iter().all(|answer| answer.unwrap().status == "done"));
    }
    let kept = gate.agent("carol").call("say", r#"{"text":"private-globex/carol"}"#).await;
    let before = Disk::of(&gate);
    assert!(before.holds("value private-acme") && before.holds_any(&digests[0]));

    assert_eq!(erase(&gate, &["--tenant", "acme"]).await["erased"], 300);
    let after = Disk::of(&gate);
    assert!(!after.holds("private-acme") && !after.holds_any(&digests[0]));
    assert_eq!(gate.agent("carol").action(&kept.action).await.unwrap().answer.unwrap(), kept);

    // The first erasure moved these rows about.
    assert_eq!(erase(&gate, &["--older-than", "1ms"]).await["erased"], 301);
    let after = Disk::of(&gate);
    assert!(!after.holds("private-") && !after.holds_any(&digests[1]));
    gate.cli(&["ledger", "verify"]).await.exits(0);
    gate.cli(&["ledger", "erase"]).await.exits(0).says("of all actions of tenant acme begun before 2");
    assert_eq!(gate.agent("alice").call("noop", "{}").await.status, "done");
}

#[tokio::test]
async fn erasure_waits_for_a_reader_without_stopping_calls_and_goes_on_after_a_crash() {
    let mut gate = gate("").await;
    gate.agent("alice").call("say", r#"{"text":"private-text"}"#).await;
    let reader = rusqlite::Connection::open(gate.home.database()).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    let sql = "SELECT substr(salted, 1, 16) FROM payloads";
    let salts: Vec<Vec<u8>> =
        reader.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    send(&gate, &signed(&gate, acme()).await).await.unwrap();
    latest(&gate, |state| state.erased == 1).await;
    let later = gate.agent("alice").call("say", r#"{"text":"later"}"#).await;
    assert!(later.status == "done" && !latest(&gate, |_| true).await.done);

    gate.restart(&[Role::Ledger]).await;
    drop(reader);
    assert_eq!(latest(&gate, |state| state.done).await.erased, 1);
    let disk = Disk::of(&gate);
    assert!(!disk.holds("private-text") && !disk.holds_any(&salts) && disk.holds("said later"));
}

#[tokio::test]
async fn schedule_erases_old_actions_and_returns_to_one_that_was_open() {
    let gate = gate("erase_after: 1s").await;
    let alice = gate.agent("alice");
    let open = alice.call("wire", "{}").await.action;
    let ended = alice.call("say", r#"{"text":"private-text"}"#).await.action;
    assert_eq!(latest(&gate, |state| state.done).await.open, [&*open]);
    let is_erased = async |action| alice.action(action).await.unwrap().answer.unwrap().erased;
    assert!(is_erased(&ended).await && !is_erased(&open).await && !Disk::of(&gate).holds("private-text"));

    gate.cli(&["reject", &open, "--yes"]).await.exits(0);
    eventually("it is erased", async || is_erased(&open).await.then_some(())).await;
    gate.cli(&["ledger", "verify"]).await.exits(0);
    assert_eq!(gate.cli(&["--json", "ledger", "erase"]).await.json()["erasures"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn erased_action_reads_as_erased_at_every_door() {
    let gate = gate("rules: [{id: look, effect: review, tools: say}]").await;
    let ask = async || keyed(&gate, "say", r#"{"text":"private-text"}"#, "k").await;
    let action = ask().await.action;
    gate.cli(&["approve", &action, "--yes"]).await.exits(0);
    assert_eq!(ask().await.output, "said private-text");
    gate.cli(&["ledger", "erase", &action]).await.exits(2).says("Actions to erase: 1").says("nothing was signed");
    erase(&gate, &[&action]).await;

    for answer in [ask().await, gate.agent("alice").action(&action).await.unwrap().answer.unwrap()] {
        assert!(answer.erased && answer.reason.contains("have been erased"), "{answer:?}");
        assert_eq!(
            [&*answer.action, &answer.status, &answer.release, &answer.output],
            [&action, "done", "withheld", ""]
        );
    }
    gate.cli(&["ledger", "show", &action]).await.exits(0).says("have been erased").says("The receipt verifies");
    gate.cli(&["pending", &action]).await.exits(0).says("(erased)");
    gate.cli(&["policy", "suggest"]).await.exits(0).says("Erased: 1");
    fs::write(gate.path("next.yaml"), "interlock: 1\ndefault: allow\n").unwrap();
    let proposal = gate.cli(&["--json", "amend", "propose", "next.yaml"]).await.exits(0).json();
    gate.cli(&["amend", "show", proposal["id"].as_str().unwrap()]).await.exits(0).says("payloads were erased: 1");
}
