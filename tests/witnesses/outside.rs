//! `interlock witness`, and the Ledger's use of witnesses.

use std::{fs, path::Path, process::Stdio};

use futures_util::future::join_all;
use interlock_core::{
    Digest,
    checkpoint::{Checkpoint, LedgerKey, Note},
    cosignature::{Submission, WitnessKey},
    key::SigningKey,
    merkle::{self, leaf_hash},
    roster::Role,
};
use interlock_runtime::outbound::http_client;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt as _, BufReader},
    process::{Child, Command},
};

use crate::harness::{Gate, PAY, eventually, interlock, run, soon};

struct Witness {
    child: Child,
    key: WitnessKey,
    url: String,
}

impl Witness {
    fn command(dir: &Path, log: &str) -> std::process::Command {
        let mut command = interlock();
        command.args(["--json", "witness", "--listen", "127.0.0.1:0", "--log", log]).arg(dir);
        command.arg("--name").arg(dir.file_name().unwrap());
        command
    }

    async fn start(dir: &Path, log: &str) -> Self {
        let mut child =
            Command::from(Self::command(dir, log)).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let line = soon(BufReader::new(child.stdout.take().unwrap()).lines().next_line()).await.unwrap().unwrap();
        let said: Value = serde_json::from_str(&line).unwrap();
        let url = format!("http://{}", said["address"].as_str().unwrap());
        Self { child, key: said["key"].as_str().unwrap().parse().unwrap(), url }
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().unwrap().cast_signed()), signal).unwrap();
    }

    async fn post(&self, body: String) -> (u16, String) {
        let request = http_client(false).unwrap().post(format!("{}/add-checkpoint", self.url)).body(body);
        let response = soon(request.send()).await.unwrap();
        let status = response.status().as_u16();
        assert_eq!(response.headers()["content-type"] == "text/x.tlog.size", status == 409);
        (status, response.text().await.unwrap())
    }
}

fn signer(seed: u8) -> SigningKey {
    SigningKey::from_seed(&[seed; 32])
}

fn log_key() -> String {
    LedgerKey { origin: "log".into(), key: signer(1).public() }.to_string()
}

/// A request that is right for a log with one leaf for each letter.
fn submission(old: u64, letters: &str) -> Submission {
    let leaves: Vec<Digest> = letters.bytes().map(|letter| leaf_hash(&[letter])).collect();
    let (size, root) = (leaves.len() as u64, |at: std::ops::Range<u64>| merkle::root(at.map(|at| leaves[at as usize])));
    let note = Note::new(Checkpoint { origin: "log".into(), size, root: root(0..size) }.sign(&signer(1))).unwrap();
    Submission { old, proof: merkle::consistency_path(old, size).into_iter().map(root).collect(), note }
}

#[tokio::test]
async fn witness_answers_as_specified_and_remembers_across_a_crash() {
    let dir = tempfile::tempdir().unwrap();
    let home = dir.path().join("w");
    let (mut witness, first) = (Witness::start(&home, &log_key()).await, submission(0, "abc"));
    let (status, line) = witness.post(first.to_string()).await;
    assert!(status == 200 && witness.key.has_cosigned(&(first.note.text + &line)));
    run(&mut Witness::command(&home, &log_key())).await.exits(1).says("another witness is running");
    witness.child.kill().await.unwrap();

    let (key, witness) = (witness.key, Witness::start(&home, &log_key()).await);
    assert_eq!(witness.key, key);
    let signed = |origin: &str, seed| {
        let next = submission(3, "abcde");
        let note = Note::new(Checkpoint { origin: origin.into(), ..next.note.claim.clone() }.sign(&signer(seed)));
        Submission { note: note.unwrap(), ..next }.to_string()
    };
    assert_eq!(witness.post(submission(0, "abcde").to_string()).await, (409, "3\n".into()));
    for (status, body) in [
        (400, "nonsense".into()),
        (400, signed("log", 1).replace("old 3", "old 03")),
        (400, submission(3, "ab").to_string()),
        (403, signed("log", 2)),
        (404, signed("other", 1)),
        (413, "x".repeat(65_537)),
        (422, submission(3, "aXcde").to_string()),
        (422, submission(3, "aXc").to_string()),
        (200, submission(3, "abc").to_string()),
        (200, signed("log", 1)),
    ] {
        assert_eq!(witness.post(body.clone()).await.0, status, "{body:.200}");
    }
    let files = fs::read_dir(&home).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().unwrap() == "checkpoint").for_each(|path| fs::write(path, "").unwrap());
    assert_eq!(witness.post(submission(0, "X").to_string()).await.0, 500);
}

#[tokio::test]
async fn of_rival_histories_sent_at_once_a_witness_cosigns_one() {
    let dir = tempfile::tempdir().unwrap();
    let witness = Witness::start(&dir.path().join("w"), &log_key()).await;
    let answers =
        join_all(('a'..='p').map(|letter| witness.post(submission(0, &letter.to_string()).to_string()))).await;
    let count = |wanted| answers.iter().filter(|(status, _)| *status == wanted).count();
    assert_eq!((count(200), count(409)), (1, 15));
}

impl Gate {
    /// Starts a witness for each name, and restarts the Ledger with those and with metrics.
    async fn with_witnesses<const N: usize>(&mut self, names: [&str; N]) -> [Witness; N] {
        let (log, mut witnesses) = (self.cli(&["ledger", "key"]).await.stdout, Vec::new());
        let config = fs::read_to_string(self.home.config_file()).unwrap();
        let mut config =
            config.replace("ledger:\n", &format!("ledger:\n  metrics: {}\n", self.metrics())) + "witnesses:\n";
        for name in names {
            let witness = Witness::start(&self.path(name), &log).await;
            config += &format!("  - {{url: '{}', key: '{}'}}\n", witness.url, witness.key);
            witnesses.push(witness);
        }
        fs::write(self.home.config_file(), config).unwrap();
        self.restart(&[Role::Ledger]).await;
        witnesses.try_into().ok().unwrap()
    }

    fn metrics(&self) -> String {
        format!("{}:9413", self.config.ledger.address.split(':').next().unwrap())
    }

    async fn standing(&self, place: usize, holds: impl Fn(&Value) -> bool) -> Value {
        let probe =
            async || Some(self.cli(&["--json", "status"]).await.json()["witnesses"][place].take()).filter(&holds);
        eventually("the witness stands so", probe).await
    }

    async fn cosigned_by(&self, place: usize) -> u64 {
        self.standing(place, |standing| standing["lag_entries"] == 0).await["cosigned"].as_u64().unwrap()
    }
}

#[tokio::test]
async fn witness_that_stops_answering_holds_up_no_call_and_its_lag_is_reported() {
    let mut gate = Gate::standard().await;
    let [steady, silent] = gate.with_witnesses(["steady", "silent"]).await;
    let (before, _) = (gate.cosigned_by(0).await, gate.cosigned_by(1).await);
    silent.signal(Signal::SIGSTOP);
    assert_eq!(gate.agent("alice").call("pay", PAY).await.status, "done");
    let after = gate.cosigned_by(0).await;
    let standing = gate.standing(1, |standing| standing["problem"].is_string()).await;
    assert!(after > before && standing["lag_entries"] == after - before && standing["lag_seconds"] != 0, "{standing}");
    gate.cli(&["status"]).await.exits(0).says(&format!("witness silent has cosigned {before} entries and lags by"));
    gate.cli(&["doctor"]).await.says("witness silent").says("it is not answering");
    let gauge = format!("interlock_witness_lag_entries{{witness=\"silent\"}} {}\n", after - before);
    eventually(&gauge, async || {
        let page = http_client(false).unwrap().get(format!("http://{}/metrics", gate.metrics())).send().await.unwrap();
        page.text().await.unwrap().contains(&gauge).then_some(())
    })
    .await;

    let size = async |gate: &Gate, asked: &[&str]| {
        gate.cli(&[&["--json", "ledger", "checkpoint"], asked].concat()).await.exits(0).json()["size"].take()
    };
    assert_eq!(size(&gate, &["--witness", &steady.key.to_string()]).await, after);
    gate.restart(&[Role::Ledger]).await;
    assert_eq!(size(&gate, &["--cosigned"]).await, before);
    silent.signal(Signal::SIGCONT);
    let latest = gate.cosigned_by(1).await;
    gate.cosigned_by(0).await;
    assert_eq!(size(&gate, &["--cosigned"]).await, latest);
}

#[tokio::test]
async fn verify_demands_the_cosignatures_that_it_is_told_to() {
    let mut gate = Gate::standard().await;
    gate.cli(&["ledger", "checkpoint", "--cosigned"]).await.exits(2).says("names no `witnesses`");
    let [witness] = gate.with_witnesses(["outside"]).await;
    let size = gate.cosigned_by(0).await;
    for (file, line) in [("log", "export"), ("key", "key"), ("plain", "checkpoint"), ("co", "checkpoint --cosigned")] {
        let arguments: Vec<_> = ["ledger"].into_iter().chain(line.split(' ')).collect();
        fs::write(gate.path(file), gate.cli(&arguments).await.exits(0).stdout).unwrap();
    }
    fs::write(gate.path("ours"), format!("\u{feff}{}\r\n", witness.key)).unwrap();
    fs::write(gate.path("impostor"), WitnessKey::new("outside", signer(3).public()).unwrap().to_string()).unwrap();
    let vouched = format!("cosigned the first {size}");
    for (line, code, words) in [
        ("--witness ours", 0, vouched.as_str()),
        ("log --key key --checkpoint co --witness ours", 0, &vouched),
        ("log --key key --checkpoint plain --witness ours", 1, "no valid cosignature of the witness outside"),
        ("log --key key --checkpoint co --witness ours --witness impostor", 1, "no valid cosignature"),
        ("--witness impostor", 1, "no checkpoint that all those witnesses have cosigned"),
        ("log --key key --witness ours", 2, "needs --checkpoint"),
        ("--witness key", 2, "not a witness's"),
    ] {
        let arguments: Vec<_> = ["ledger", "verify"].into_iter().chain(line.split(' ')).collect();
        gate.cli(&arguments).await.exits(code).says(words);
    }
}

#[tokio::test]
async fn outside_witness_cosigns_no_rollback_or_fork_though_every_daemon_is_taken_over() {
    let mut gate = Gate::standard().await;
    let _witness = gate.with_witnesses(["outside"]).await;
    let older = gate.restart_with_copy().await;
    gate.agent("alice").call("pay", PAY).await;
    for role in super::WITNESSES {
        gate.kill(role).await;
    }
    let size = gate.cosigned_by(0).await;
    gate.put_back(&older).await;
    let says = |word| move |standing: &Value| standing["problem"].as_str().is_some_and(|said| said.starts_with(word));
    gate.standing(0, says("rollback")).await;
    gate.grow_past(size as usize).await;
    assert_eq!(gate.standing(0, says("fork")).await["cosigned"], size);
    gate.cli(&["doctor"]).await.says("FAULT    witness");
}

#[tokio::test]
async fn answer_without_the_configured_keys_cosignature_counts_for_nothing() {
    let mut gate = Gate::standard().await;
    let [witness] = gate.with_witnesses(["outside"]).await;
    let (config, other) = (fs::read_to_string(gate.home.config_file()).unwrap(), signer(3).public());
    let swap = |from: &str, to: &str| fs::write(gate.home.config_file(), config.replace(from, to)).unwrap();
    swap(&witness.url, "ftp://127.0.0.1");
    gate.cli(&["status"]).await.exits(1).says("http:// or https://");
    swap(&witness.key.to_string(), &WitnessKey::new("outside", other).unwrap().to_string());
    gate.restart(&[Role::Ledger]).await;
    let standing = gate.standing(0, |standing| standing["problem"].is_string()).await;
    assert!(
        standing["cosigned"] == 0 && standing["problem"].to_string().contains("no valid cosignature"),
        "{standing}"
    );
}
