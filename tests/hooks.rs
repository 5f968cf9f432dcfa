//! `interlock hook`, fed the events that each host sends.

mod grants;
mod install;
mod sessions;

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    process::Stdio,
};

use interlock_core::roster::Role;
use interlock_runtime::fresh;
use serde_json::{Value, json};

use crate::harness::{Gate, Ran, TOOLS, eventually, run};

const RULES: &str = r#"
interlock: 1
rules:
  - {id: any, effect: allow, tools: [Bash, Shell, run_shell_command, Read, "mcp_*", noop, WebFetch, web_fetch]}
  - {id: edit, effect: allow, tools: [Write, apply_patch], paths: ["**/work/**"]}
  - {id: nearby, effect: allow, tools: Edit, paths: ["./**"]}
  - {id: vault, effect: deny, paths: [vault/**, "**/private/key.pem", "**/alias/hidden"]}
  - {id: secrets, text: Keys stay private, effect: deny, paths: ["**/.env"]}
  - {id: no-push, effect: deny, commands: [git push]}
  - {id: inside, effect: deny, hosts: [internal.example]}
  - {id: removal, effect: review, commands: [rm]}
  - {id: short, effect: set, set: {command: git log -5}, commands: [git log]}
  - {id: masked, effect: redact, at: result, tools: mcp__vault__read, detect: [api_key]}
  - {id: brief, effect: allow, tools: mcp__slow__run, controls: {timeout: 1s}}
budgets:
  - {id: mails, tools: mcp__mail__send, limit: 1, per: agent, window: 1d}
"#;

/// Each host, its event before a call, and its shell.
const HOSTS: [(&str, &str, &str); 4] = [
    ("claude-code", "PreToolUse", "Bash"),
    ("codex", "PreToolUse", "Bash"),
    ("gemini", "BeforeTool", "run_shell_command"),
    ("cursor", "preToolUse", "Shell"),
];

async fn gate() -> Gate {
    let gate = Gate::running(RULES, TOOLS).await;
    fs::create_dir(gate.path("work")).unwrap();
    gate
}

fn event(gate: &Gate, host: &str, name: &str, tool: &str, input: Value) -> Value {
    let (dir, id) = (gate.path("work"), fresh::id());
    let mut event = match host {
        "gemini" => json!({ "session_id": "s", "cwd": dir, "timestamp": "2030-01-01T00:00:00Z" }),
        "cursor" => json!({ "conversation_id": "s", "cwd": "", "workspace_roots": [dir], "tool_use_id": id }),
        _ => json!({ "session_id": "s", "transcript_path": null, "cwd": dir, "tool_use_id": id }),
    };
    (event["hook_event_name"], event["tool_name"], event["tool_input"]) = (name.into(), tool.into(), input);
    event
}

fn before(gate: &Gate, tool: &str, input: Value) -> Value {
    event(gate, "claude-code", "PreToolUse", tool, input)
}

fn stdin(gate: &Gate, text: impl ToString) -> File {
    let path = gate.path(&fresh::id().to_string());
    fs::write(&path, text.to_string()).unwrap();
    File::open(path).unwrap()
}

async fn hook(gate: &Gate, line: &str, text: impl ToString) -> Ran {
    run(gate.command(&["--as", "alice", "hook"]).args(line.split(' ')).stdin(stdin(gate, text))).await
}

async fn claude(gate: &Gate, tool: &str, input: Value) -> Ran {
    hook(gate, "claude-code", before(gate, tool, input)).await
}

#[track_caller]
fn blocks(ran: Ran, text: &str) {
    assert!(ran.code == Some(2) && ran.stdout.is_empty() && ran.stderr.contains(text), "{text}: {ran:#?}");
}

#[track_caller]
fn silent(ran: Ran) {
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (Some(0), "", ""));
}

/// The action of the latest record.
async fn latest(gate: &Gate) -> String {
    gate.records().await.iter().rev().find_map(|record| record.action()).unwrap().to_string()
}

async fn status(gate: &Gate, action: &str) -> String {
    gate.agent("alice").action(action).await.unwrap().answer.unwrap().status
}

#[tokio::test]
async fn every_failure_of_a_hook_is_exit_2_with_text() {
    let mut gate = gate().await;
    for (host, name, shell) in HOSTS {
        let good = event(&gate, host, name, shell, json!({ "command": "ls" }));
        for bad in ["", "{", "[]", "{}"] {
            blocks(hook(&gate, host, bad).await, "not a tool event");
        }
        blocks(hook(&gate, host, good.to_string().replace(name, "Stop")).await, "`Stop`");
        blocks(hook(&gate, host, good.to_string().replace(r#""ls""#, r#""ls","command":"id""#)).await, "tool_input");
        blocks(hook(&gate, &format!("{host} --nonsense"), &good).await, "--nonsense");
    }
    let (held, _writer) = std::io::pipe().unwrap();
    blocks(run(gate.command(&["hook", "codex", "--timeout", "1"]).stdin(Stdio::from(held))).await, "no answer");
    for role in [Role::Governor, Role::Observer] {
        gate.kill(role).await;
        blocks(claude(&gate, "Bash", json!({ "command": "ls" })).await, "Interlock: ");
    }
}

#[tokio::test]
async fn each_host_is_refused_or_let_through_and_its_outcome_is_recorded() {
    let gate = gate().await;
    let endings = [
        (0, "PostToolUse", "tool_response", json!({ "stdout": "seen" }), "done"),
        (0, "PostToolUseFailure", "error", json!("seen"), "failed"),
        (1, "PostToolUse", "tool_response", json!("seen"), "done"),
        (2, "AfterTool", "tool_response", json!({ "llmContent": "seen" }), "done"),
        (2, "AfterTool", "tool_response", json!({ "error": { "message": "seen" } }), "failed"),
        (3, "postToolUse", "tool_output", json!("seen"), "done"),
        (3, "postToolUseFailure", "error_message", json!("seen"), "failed"),
    ];
    for (host, after, field, output, ended) in endings {
        let (host, name, shell) = HOSTS[host];
        blocks(hook(&gate, host, event(&gate, host, name, shell, json!({ "command": "git push" }))).await, "no-push");
        let mut sent = event(&gate, host, name, shell, json!({ "command": "ls" }));
        match hook(&gate, host, format!("\u{feff}{sent}\r\n")).await {
            ran if host == "cursor" => assert_eq!(ran.exits(0).json(), json!({ "permission": "allow" })),
            ran => silent(ran),
        }
        let action = latest(&gate).await;
        assert_eq!(status(&gate, &action).await, "spent");
        (sent["hook_event_name"], sent[field]) = (after.into(), output);
        silent(hook(&gate, host, &sent).await);
        blocks(hook(&gate, host, &sent).await, "awaits no report");
        assert_eq!(gate.agent("alice").trail(&action).await, ["intent", "decision", "reported"]);
        let shown = gate.cli(&["ledger", "show", &action]).await.exits(0);
        shown.says("(runner: host)").says(&format!("{ended}, says the host that ran it")).says("seen");
    }
    gate.cli(&["ledger", "verify"]).await.exits(0);
}

#[tokio::test]
async fn unanswered_review_blocks_and_stays_pending_and_its_approval_serves_one_call_at_one_site() {
    let (gate, input) = (gate().await, json!({ "command": "rm notes" }));
    blocks(hook(&gate, "claude-code --timeout 5", before(&gate, "Bash", input.clone())).await, "still pending");
    let action = latest(&gate).await;
    assert_eq!(status(&gate, &action).await, "pending");
    gate.cli(&["approve", &action, "--yes"]).await.exits(0).says("run by host");

    let mut elsewhere = before(&gate, "Bash", input.clone());
    elsewhere["cwd"] = json!(gate.path("home"));
    blocks(hook(&gate, "claude-code --timeout 2", elsewhere).await, "Interlock: ");
    let mut again = before(&gate, "Bash", input.clone());
    silent(hook(&gate, "claude-code", &again).await);
    blocks(hook(&gate, "claude-code --timeout 5", before(&gate, "Bash", input)).await, "still pending");
    again["hook_event_name"] = "PostToolUse".into();
    silent(hook(&gate, "claude-code", &again).await);
    assert_eq!(status(&gate, &action).await, "done");
}

#[tokio::test]
async fn waiting_hook_goes_on_once_a_person_approves_unless_a_link_has_changed() {
    for is_changed in [false, true] {
        let gate = gate().await;
        let approve = async {
            let first = async || gate.records().await.iter().find_map(|record| record.action());
            let action = eventually("it has asked", first).await.to_string();
            if is_changed {
                symlink(".env", gate.path("work/notes")).unwrap();
            }
            gate.cli(&["approve", &action, "--yes"]).await.exits(0);
        };
        let (ran, ()) = tokio::join!(claude(&gate, "Bash", json!({ "command": "rm notes" })), approve);
        if is_changed { blocks(ran, "changed while it waited") } else { silent(ran) }
    }
}

#[tokio::test]
async fn symlink_counts_as_both_its_name_and_its_target() {
    let gate = gate().await;
    fs::create_dir_all(gate.path("out/deep")).unwrap();
    fs::write(gate.path("work/.env"), "KEY=1").unwrap();
    let links =
        [(".env", "notes"), ("../out/.env", "dangling"), ("../out/deep", "dir"), ("a.txt", "fine"), ("loop", "loop")];
    links.iter().for_each(|(target, link)| symlink(target, gate.path("work").join(link)).unwrap());
    symlink("../../work/a.txt", gate.path("out/deep/.env")).unwrap();
    for path in ["notes", " notes ", "dangling", "dir/.env", "dir/../notes", "dir/../../work/notes"] {
        blocks(claude(&gate, "Read", json!({ "file_path": path })).await, "Keys stay private");
    }
    blocks(claude(&gate, "Bash", json!({ "command": "cd .. && cat work/notes" })).await, "secrets");
    blocks(claude(&gate, "Read", json!({ "file_path": "loop" })).await, "symbolic links");
    for path in ["dir/new.txt", "dir/../new.txt"] {
        blocks(claude(&gate, "Write", json!({ "file_path": path })).await, "/out/");
    }
    silent(claude(&gate, "Write", json!({ "file_path": "fine" })).await);
}

#[tokio::test]
async fn patch_is_judged_by_every_file_that_it_names() {
    let gate = gate().await;
    let patch = |more: &str| format!("*** Begin Patch\n*** Update File: a.txt\n{more}@@\n-a\n+b\n*** End Patch\n");
    let send = async |tool, text: String| {
        hook(&gate, "codex", event(&gate, "codex", "PreToolUse", tool, json!({ "command": text }))).await
    };
    silent(send("apply_patch", patch("")).await);
    for mark in ["*** Update File:", "*** Add File:", "  *** Delete File:", "*** Move to:"] {
        blocks(send("apply_patch", patch(&format!("{mark} .env\r\n"))).await, "secrets");
    }
    blocks(send("apply_patch", patch("*** Add File: ../b.txt\n")).await, "b.txt");
    blocks(send("Bash", format!("apply_patch <<'END'\n{}END", patch("*** Add File: .env\n"))).await, "secrets");
}

#[tokio::test]
async fn rules_hold_wherever_the_agent_has_moved_and_however_it_spells_a_link() {
    let gate = gate().await;
    fs::create_dir(gate.path("private")).unwrap();
    symlink("../private", gate.path("work/l")).unwrap();
    symlink("work", gate.path("alias")).unwrap();
    let stopped = async |dir: &str, tool, input| {
        let mut sent = before(&gate, tool, input);
        sent["cwd"] = json!(gate.path(dir));
        let ran = hook(&gate, "claude-code --timeout 3", sent).await;
        assert!(ran.code == Some(2) && !ran.stderr.contains("no answer"), "{ran:?}");
    };
    stopped("work/src", "Bash", json!({ "command": "cat ../vault/key" })).await;
    stopped("private", "Edit", json!({ "file_path": "a" })).await;
    stopped("alias", "Bash", json!({ "command": "cat hidden" })).await;
    stopped("work", "Bash", json!({ "command": "cat l/key.p*" })).await;
    let patch = "cd vault && apply_patch <<'END'\n*** Begin Patch\n*** Add File: key\n*** End Patch\nEND";
    stopped("work", "Bash", json!({ "command": patch })).await;
}

#[tokio::test]
async fn executors_tool_is_not_read_as_a_hosts_of_the_same_name() {
    let tools = "interlock: 1\ntools: {Write: {builtin: noop, schema: {properties: {file_path: {}}}}}";
    let gate =
        Gate::running("interlock: 1\nrules: [{id: a, effect: allow, tools: [Write, Read], paths: /srv/**}]", tools)
            .await;
    assert_eq!(gate.agent("alice").call("Write", r#"{"file_path":"/srv/a"}"#).await.status, "denied");
}

#[tokio::test]
async fn urls_of_the_hosts_tools_are_judged() {
    let gate = gate().await;
    blocks(claude(&gate, "WebFetch", json!({ "url": "https://internal.example/a" })).await, "inside");
    let prose = json!({ "prompt": "Compare https://example.com with https://internal.example/a" });
    blocks(hook(&gate, "gemini", event(&gate, "gemini", "BeforeTool", "web_fetch", prose)).await, "inside");
    silent(claude(&gate, "WebFetch", json!({ "url": "https://example.com" })).await);
}

#[tokio::test]
async fn what_a_host_cannot_be_made_to_do_is_refused() {
    let gate = gate().await;
    for (host, name, shell) in HOSTS {
        let ran = hook(&gate, host, event(&gate, host, name, shell, json!({ "command": "git log" }))).await;
        blocks(ran, "cannot run changed arguments");
    }
    blocks(claude(&gate, "mcp__vault__read", json!({})).await, "unscreened");
    blocks(claude(&gate, "mcp__slow__run", json!({})).await, "`controls`");
    blocks(claude(&gate, "noop", json!({})).await, "no host may run it");
    gate.cli(&["halt", "--agent", "alice"]).await.exits(0);
    blocks(claude(&gate, "Bash", json!({ "command": "ls" })).await, "halted");
}
