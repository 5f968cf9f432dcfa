//! Going on from an older backup, in a new log.

use std::{fs, process::Command};

use interlock_core::{Rejection, roster::Role};
use serde_json::{Value, json};

use crate::{
    harness::{
        CONSTITUTION, Gate, PAY, TOOLS, eventually, interlock,
        mcp::{SESSIONS, Upstream, servers},
        run,
    },
    notices::hook::{Hook, Notifier, set},
};

const RESTORE: &str = "ledger restore ledger.backup --decision decision.json";
const SIGN: &str = "ledger sign-restore decision.json --yes";

impl Gate {
    /// Takes a backup, goes on by one call, stops, and loses the database.
    async fn outlive_a_backup(&mut self) {
        self.run_line("ledger backup ledger.backup").await.exits(0);
        self.run_line("--as alice call noop").await;
        self.stop_all().await;
        self.lose_database();
    }

    async fn succeed(&mut self) {
        self.run_line(RESTORE).await.exits(4);
        self.run_line(SIGN).await.exits(0);
        self.run_line(RESTORE).await.exits(0);
        self.start_anew().await;
    }

    async fn start_anew(&mut self) {
        self.config = self.home.config().unwrap();
        self.start(Role::ALL).await;
    }

    /// Lifts the halt with which the log started.
    async fn resume_everything(&self) {
        let halt = self.forge().await.control.roster().predecessor.as_ref().unwrap().halt;
        self.run_line(&format!("resume {halt} --yes")).await.exits(0);
        eventually("calls run", async || (self.agent("alice").call("noop", "").await.status == "done").then_some(()))
            .await;
    }

    /// Runs the `sh` blocks under one heading of the manual.
    async fn follow_manual(&self, heading: &str) {
        let page = include_str!("../../docs/backup.md");
        let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let script: String = section.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        assert!(!script.is_empty());
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("interlock() {{ \"$PROGRAM\" \"$@\"; }}\n{script}")]).current_dir(self.path(""));
        run(shell.env("PROGRAM", interlock().get_program()).env("INTERLOCK_HOME", &self.home.state_dir)).await.exits(0);
    }

    fn edit_decision(&self, change: impl FnOnce(&mut Value)) -> Vec<u8> {
        let before = fs::read(self.path("decision.json")).unwrap();
        let mut decision = serde_json::from_slice(&before).unwrap();
        change(&mut decision);
        fs::write(self.path("decision.json"), decision.to_string()).unwrap();
        before
    }
}

#[tokio::test]
async fn documented_restore_starts_a_halted_log_that_an_outsider_can_trace_to_the_old() {
    let mut gate = Gate::standard().await;
    let paid = gate.agent("alice").call("pay", PAY).await.action;
    gate.run_line("roster add person dana --role admin -y").await.exits(0);
    gate.follow_manual("Back up").await;
    gate.keep("old.key", "ledger key").await;
    gate.agent("alice").call("refund", PAY).await;
    gate.keep("longer.jsonl", "ledger export").await;
    let old = gate.forge().await;
    let granted = old.draft("pay", PAY);
    gate.stop_all().await;
    gate.run_line("ledger restore ledger.backup").await.exits(1).says("older than the ledger");

    gate.follow_manual("Go on from an older backup").await;
    gate.start_anew().await;
    assert_ne!(gate.config.origin, old.control.origin());
    assert_eq!(gate.agent("alice").call("pay", PAY).await.status, "denied");
    gate.run_line("resume --yes").await.exits(0).says("needs 1 more");
    gate.run_line("--as dana resume --yes").await.exits(0).says("is lifted");
    eventually("calls run", async || (gate.agent("alice").call("noop", "").await.status == "done").then_some(())).await;
    assert_eq!(gate.record(&old, &granted).await, Err(Rejection::OtherLedger));
    assert_eq!(gate.execute(old.order(&granted)).await, Err(Rejection::OtherLedger));
    assert_eq!(gate.provider.count(), 2);

    gate.follow_manual("Trust the new log").await;
    assert_eq!(fs::read_to_string(gate.path("new.key")).unwrap(), gate.run_line("ledger key").await.stdout);
    gate.as_outsider("ledger follows old.jsonl new.jsonl --key old.key").await.exits(0);
    gate.as_outsider("ledger follows longer.jsonl new.jsonl --key old.key").await.exits(1).says("another log, size");
    gate.as_outsider("ledger follows old.jsonl old.jsonl --key old.key").await.exits(1).says("no earlier one");
    let mut files = fs::read_dir(gate.home.daemon_dir(Role::Ledger)).unwrap().map(|entry| entry.unwrap().path());
    let kept = files.find(|path| path.file_name().unwrap().to_str().unwrap().starts_with("interlock-")).unwrap();
    gate.keep("receipt", &format!("ledger unpack {} --receipt {paid}", kept.display())).await;
    gate.as_outsider("ledger verify receipt --key old.key").await.exits(0);
}

#[tokio::test]
async fn decision_needs_the_quorum_of_the_backup_on_all_that_it_says() {
    let mut gate = Gate::standard().await;
    gate.run_line("roster add person eve --role auditor -y").await.exits(0);
    gate.run_line("roster add person dana --role admin -y").await.exits(0);
    gate.outlive_a_backup().await;
    gate.run_line(RESTORE).await.exits(4).says("revocations and amendments").says("2 more");
    gate.run_line("ledger sign-restore decision.json").await.exits(2).says("nothing was signed");
    gate.run_line(&format!("--as eve {SIGN}")).await.exits(1).says("no admin");
    for _ in 0..2 {
        gate.run_line(SIGN).await.exits(0).says("1 more");
    }
    gate.run_line(RESTORE).await.exits(4);

    type Change = fn(&mut Value);
    let changes: [(Change, _, _); 5] = [
        (|it| it["signatures"]["dana"] = it["signatures"]["admin"].clone(), 4, "1 more"),
        (|it| it["roster"]["predecessor"]["seen"] = json!(1_000_000), 4, "2 more"),
        (|it| it["roster"]["people"]["dana"]["roles"] = json!([]), 1, "not the old log's last"),
        (|it| it["constitution"] = json!("interlock: 1\ndefault: allow\n"), 1, "not the old log's last"),
        (|it| it["halts"] = json!({}), 1, "halted"),
    ];
    for (change, code, why) in changes {
        let before = gate.edit_decision(change);
        gate.run_line(RESTORE).await.exits(code).says(why);
        fs::write(gate.path("decision.json"), before).unwrap();
    }
    assert!(!gate.home.database().exists());
    gate.run_line(&format!("--as dana {SIGN}")).await.exits(0).says("is signed");
    gate.run_line(RESTORE).await.exits(0);
}

#[tokio::test]
async fn decision_is_void_once_more_would_be_lost() {
    let mut gate = Gate::standard().await;
    gate.run_line("ledger backup ledger.backup").await.exits(0);
    gate.agent("alice").call("noop", "").await;
    gate.stop_all().await;
    gate.run_line(RESTORE).await.exits(4);
    gate.run_line(SIGN).await.exits(0);
    gate.start(Role::ALL).await;
    gate.stop_all().await;
    gate.run_line(RESTORE).await.exits(1).says("since it was drafted");
}

#[tokio::test]
async fn budgets_keys_halts_and_later_daemon_keys_carry_over_and_unknown_actions_are_shown() {
    let budget = "budgets: [{id: b, tools: [pay, drop], limit: 3, per: everyone}]\n";
    let mut gate = Gate::running(&format!("{CONSTITUTION}{budget}"), TOOLS).await;
    let keyed = format!("--as alice call pay {PAY} --key order-1");
    gate.run_line(&keyed).await.exits(0);
    let unknown = gate.agent("alice").call("drop", "").await;
    assert_eq!(unknown.status, "unknown");
    gate.run_line("halt --agent bob").await.exits(0);
    gate.run_line("ledger backup ledger.backup").await.exits(0);
    gate.run_line("halt --tenant globex").await.exits(0);
    for role in Role::ALL {
        gate.run_line(&format!("roster rotate {role} --yes")).await.exits(0);
        gate.promoted(*role).await;
    }
    gate.stop_all().await;
    gate.lose_database();
    gate.run_line(RESTORE).await.exits(4).says(&unknown.action).says("agent bob").says("tenant globex");
    gate.run_line(SIGN).await.exits(0).says(&unknown.action);
    gate.run_line(RESTORE).await.exits(0);
    gate.start_anew().await;
    gate.resume_everything().await;

    for agent in ["bob", "carol"] {
        assert_eq!(gate.agent(agent).call("noop", "").await.status, "denied");
    }
    let effects = gate.provider.count();
    gate.run_line(&keyed).await.exits(5);
    assert_eq!(gate.provider.count(), effects);
    let books = gate.run_line("budgets b --json").await.exits(0).json()["budgets"][0]["holders"][0].take();
    assert_eq!((&books["used"], &books["held"]), (&json!("2"), &json!("0")));
    for status in ["done", "denied"] {
        assert_eq!(gate.agent("alice").call("pay", r#"{"amount":2}"#).await.status, status);
    }
    gate.run_line("ledger verify").await.exits(0);
}

#[tokio::test]
async fn tool_that_changed_across_a_restore_is_held() {
    let upstream = Upstream::start(SESSIONS, &["echo", "same"]).await;
    let mut gate = Gate::running(CONSTITUTION, &servers(&[("s", &upstream.stdio())])).await;
    gate.offers("s__echo").await;
    gate.outlive_a_backup().await;
    upstream.script().tools[0]["description"] = "changed".into();
    gate.succeed().await;
    gate.offers("s__same").await;
    assert!(gate.forge().await.control.catalogue().servers["s"].held.contains_key("s__echo"));
}

#[tokio::test]
async fn restore_that_was_cut_short_starts_no_ledger_and_can_be_run_again() {
    let mut gate = Gate::standard().await;
    gate.outlive_a_backup().await;
    let (config, mark) = (gate.home.config_file(), gate.home.database().with_extension("mark"));
    let [old_config, old_mark] = [&config, &mark].map(|path| fs::read(path).unwrap());
    gate.run_line(RESTORE).await.exits(4);
    gate.run_line(SIGN).await.exits(0);
    // The files as a crash would leave them before each of the last three steps.
    for undone in 1..=3 {
        gate.run_line(RESTORE).await.exits(0);
        fs::write(&config, &old_config).unwrap();
        if undone > 1 {
            fs::write(&mark, &old_mark).unwrap();
        }
        if undone > 2 {
            gate.lose_database();
        }
        gate.spawn(Role::Ledger);
        assert_eq!(gate.exit_of(Role::Ledger).await.code(), Some(1));
    }
    gate.run_line(RESTORE).await.exits(0);
    gate.start_anew().await;
    gate.resume_everything().await;

    // Once the new log has run, the decision does not start it a second time.
    gate.stop_all().await;
    let new_config = fs::read(&config).unwrap();
    fs::write(&config, &old_config).unwrap();
    gate.run_line(RESTORE).await.exits(1).says("has been used");
    fs::write(&config, new_config).unwrap();
    gate.start(Role::ALL).await;

    // The new log is restored like any other.
    ["ledger.backup", "decision.json"].iter().for_each(|file| fs::remove_file(gate.path(file)).unwrap());
    gate.outlive_a_backup().await;
    gate.succeed().await;
    gate.resume_everything().await;
}

#[tokio::test]
async fn notifier_reads_the_new_log_from_its_start() {
    let (mut gate, hook) = (Gate::standard().await, Hook::start());
    set(&gate, &hook.url).await.exits(0);
    let notifier = Notifier::start(&gate).await;
    notifier.stop().await;
    gate.outlive_a_backup().await;
    gate.succeed().await;
    let _notifier = Notifier::start(&gate).await;
    let halt = gate.forge().await.control.roster().predecessor.as_ref().unwrap().halt;
    gate.run_line("halt --agent bob").await.exits(0);
    let is_bobs = |notice: &Value| notice["halt"]["reach"] == json!({"agent": "bob"});
    eventually("a later halt is told", async || hook.notices().iter().any(is_bobs).then_some(())).await;
    assert_eq!(hook.notices()[0]["halt"]["id"], json!(halt));
}

#[tokio::test]
async fn in_a_new_log_an_agent_may_have_read_anything_until_it_is_reset() {
    let mut gate = Gate::running(&format!("{CONSTITUTION}\nclearance: internal\n"), TOOLS).await;
    gate.outlive_a_backup().await;
    gate.succeed().await;
    gate.run_line("session reset --agent alice").await.exits(0);
    gate.resume_everything().await;
    assert!(gate.agent("bob").call("noop", "").await.reason.contains("secret data"));
    gate.run_line("ledger verify").await.exits(0);
}
