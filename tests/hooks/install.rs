//! `interlock hook install`.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt as _, symlink},
    process::Command,
};

use serde_json::{Value, json};

use super::{HOSTS, RULES, blocks, event, gate, stdin};
use crate::harness::{Gate, Ran, TOOLS, interlock, run};

/// It names the home by a relative path that needs quoting.
async fn install(gate: &Gate, line: &str) -> Ran {
    drop(symlink("home", gate.path("the gate's home")));
    let mut command = interlock();
    for variable in ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"] {
        command.env_remove(variable);
    }
    command.current_dir(gate.path("")).env("HOME", gate.path("user"));
    run(command.args(["--home", "the gate's home", "hook", "install"]).args(line.split(' '))).await
}

async fn encrypt(gate: &Gate) {
    fs::write(gate.path("phrase"), "a long enough passphrase").unwrap();
    fs::set_permissions(gate.path("phrase"), Permissions::from_mode(0o600)).unwrap();
    gate.cli(&["key", "encrypt", "--new-passphrase-file", "phrase"]).await.exits(0);
}

#[tokio::test]
async fn install_refuses_while_a_persons_key_lies_open() {
    let gate = Gate::new(RULES, TOOLS).await;
    install(&gate, "codex").await.exits(1).says("interlock key encrypt");
    assert!(!gate.path("user").exists());
    encrypt(&gate).await;
    install(&gate, "codex --project").await.exits(0);
    assert!(gate.path(".codex/hooks.json").exists() && !gate.path("user").exists());
}

#[tokio::test]
async fn install_keeps_what_was_there_and_its_command_works_from_anywhere() {
    let gate = gate().await;
    encrypt(&gate).await;
    let files = [".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json", ".cursor/hooks.json"];
    for ((host, name, shell), file) in HOSTS.into_iter().zip(files) {
        let (path, theirs) = (gate.path("user").join(file), json!({ "hooks": [{ "command": "theirs" }] }));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(gate.path(host), json!({ "id": u64::MAX, "hooks": { name: [theirs], "Stop": [] } }).to_string())
            .unwrap();
        symlink(gate.path(host), &path).unwrap();
        install(&gate, &format!("{host} --timeout 9")).await.exits(0);
        install(&gate, host).await.exits(0);
        let text = fs::read_to_string(&path).unwrap();
        install(&gate, host).await.exits(0);
        assert!(path.is_symlink() && fs::read_to_string(&path).unwrap() == text);

        let settings: Value = serde_json::from_str(&text).unwrap();
        let [kept, ours] = &settings["hooks"][name].as_array().unwrap()[..] else { panic!("{text}") };
        assert_eq!((kept, &settings["id"], &settings["hooks"]["Stop"]), (&theirs, &json!(u64::MAX), &json!([])));
        let ours = if host == "cursor" { ours } else { &ours["hooks"][0] };
        let (key, value, events) = match host {
            "claude-code" => ("onFailure", json!("block"), 4),
            "codex" => ("timeout", json!(60), 3),
            "gemini" => ("timeout", json!(60_000), 3),
            _ => ("failClosed", json!(true), 4),
        };
        assert_eq!((&ours[key], text.matches("|| exit 2").count()), (&value, events));
        let sent = stdin(&gate, event(&gate, host, name, shell, json!({ "command": "git push" })));
        let line = ours["command"].as_str().unwrap();
        blocks(run(Command::new("sh").args(["-c", line]).current_dir("/").stdin(sent)).await, "no-push");
    }
}

#[tokio::test]
async fn install_takes_prompts_only_where_a_hosts_identity_can_be_read() {
    let gate = Gate::new(RULES, TOOLS).await;
    encrypt(&gate).await;
    let prompts = || {
        let text = fs::read_to_string(gate.path("user/.claude/settings.json")).unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["hooks"]["UserPromptSubmit"].take()
    };
    install(&gate, "claude-code --host-identity alice").await.exits(2).says("not a host");
    install(&gate, "claude-code --host-identity host").await.exits(0);
    assert!(prompts()[0]["hooks"][0]["command"].as_str().unwrap().contains(" --host-identity host "));
    fs::rename(gate.path("home/identities/host"), gate.path("away")).unwrap();
    install(&gate, "claude-code").await.exits(0).says("outside a session");
    assert_eq!(prompts(), json!([]));
}

#[tokio::test]
async fn install_leaves_settings_that_it_cannot_keep_whole_untouched() {
    let gate = Gate::new(RULES, TOOLS).await;
    encrypt(&gate).await;
    let path = gate.path("user/.claude/settings.json");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    for text in ["{", "[]", "// note\n{}", r#"{"a":1,"a":2}"#, r#"{"hooks":[]}"#, r#"{"disableAllHooks":true}"#] {
        fs::write(&path, text).unwrap();
        install(&gate, "claude-code").await.exits(1).says("nothing was changed");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[tokio::test]
async fn starter_keeps_the_agent_from_the_home_wherever_that_is() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("real [1]")).unwrap();
    symlink("real [1]", dir.path().join("link")).unwrap();
    let command = |arguments: &[&str]| {
        let mut command = interlock();
        command.current_dir(&dir).args(["--home", "link/gate"]).args(arguments);
        command
    };
    run(&mut command(&["init"])).await.exits(0);
    for (file, code) in [
        ("link/gate/ca/ca.key", 3),
        ("link/gate/identities/host/tls.key", 3),
        ("real [1]/gate/config/tools.yaml", 3),
        ("link/notes.txt", 0),
    ] {
        let arguments = json!({ "file_path": dir.path().canonicalize().unwrap().join(file) }).to_string();
        run(&mut command(&["policy", "check", "link/gate/config/constitution.yaml", "Read", &arguments]))
            .await
            .exits(code);
    }
}
