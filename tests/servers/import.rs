//! `interlock servers import`, and the `servers` of a `tools.yaml` as they are written.

use std::fs;

use serde_json::{Value, json};

use super::call;
use crate::harness::{
    CONSTITUTION, Gate, Ran, SECRET,
    mcp::{SESSIONS, STATELESS, Upstream},
    run,
};

async fn import(gate: &Gate, servers: Value) -> Ran {
    fs::write(gate.path("mcp.json"), format!("\u{feff}{}", json!({"theme": "dark", "mcpServers": servers}))).unwrap();
    run(gate.command(&["servers", "import", "mcp.json"]).env("SERVICE", SECRET)).await
}

#[tokio::test]
async fn imported_servers_run_with_their_secrets_moved_and_the_comments_kept() {
    let (piped, web) = (Upstream::start(SESSIONS, &["echo"]).await, Upstream::start(STATELESS, &["echo"]).await);
    let before = "# Mine\r\ninterlock: 1\r\nservers: # soon\r\n\r\ntools:\r\n  noop: {builtin: noop} # last\r\n";
    let gate = Gate::running(CONSTITUTION, before).await;
    let env = json!({"TOKEN": SECRET, "LEVEL": "info", "SHAPE": "{secret:token} {a} $x", "PORT": 80});
    let old = json!({"type": "sse", "url": web.url()});
    let servers = json!({
        "My Files": {"command": "bash", "args": ["-c", piped.relay()], "env": env, "autoApprove": ["echo"]},
        "web": {"type": "http", "url": web.url(), "headers": {"Authorization": "Bearer ${SERVICE}"}},
        "old": old,
        "db": {"command": "db", "args": ["postgres://me:hunter2@db/app"]},
        "unset": {"command": "x", "env": {"KEY": "${NO_SUCH_VARIABLE}"}},
    });
    let ran = import(&gate, servers).await.exits(0).says(r#"tools: ["My-Files__*", "web__*"]"#).says("`network: true`");
    let ran =
        ran.says("`db`: argument 1 looks like a secret").says("`NO_SUCH_VARIABLE`").says("`old`: it uses the old SSE");
    let (replacement, home) = (ran.json(), gate.home.state_dir.display().to_string());
    let entry = &replacement["mcpServers"]["My Files"];
    assert_eq!(entry["args"], json!(["--home", home, "mcp", "--server", "My-Files"]));
    assert_eq!(entry.as_object().unwrap().keys().collect::<Vec<_>>(), ["args", "autoApprove", "command"]);
    assert_eq!((&replacement["theme"], &replacement["mcpServers"]["old"]), (&json!("dark"), &old));

    let after = fs::read_to_string(gate.home.tools_file()).unwrap();
    let own: String = after.split_inclusive('\n').filter(|line| before.contains(line)).collect();
    assert_eq!(own, before);
    assert!([&after, &ran.stdout, &ran.stderr].iter().all(|text| !text.contains(SECRET)) && !after.contains("hunter2"));
    assert!(after.contains(r#""LEVEL": "info""#) && after.contains("{{secret:token}} {{a}} $x"), "{after}");
    fs::write(gate.home.tools_file(), after.replace("network: false", "network: true")).unwrap();
    for name in ["My-Files", "web"] {
        gate.offers(&format!("{name}__echo")).await;
        assert_eq!(call(&gate, name, "echo", "{}").await.status, "done");
    }
}

#[tokio::test]
async fn import_that_cannot_be_whole_changes_nothing() {
    let gate = Gate::new(CONSTITUTION, "interlock: 1\nservers:\n    taken: {argv: [x]}\n").await;
    let with_key = |key| json!({"command": "x", "env": {"KEY": key}});
    fs::write(gate.home.secrets_dir().join("b.KEY"), "older").unwrap();
    let files = || (fs::read(gate.home.tools_file()).unwrap(), fs::read_dir(gate.home.secrets_dir()).unwrap().count());
    let before = files();
    for (servers, why) in [
        (json!({"a": with_key("one"), "taken": {"command": "y"}}), "has a server `taken` already"),
        (json!({"a": with_key("one"), "b": with_key("two")}), "another secret `b.KEY`"),
        (json!({"a": with_key("one"), "b": {"url": "ftp://example"}}), "must start with `http://`"),
        (json!({"a": {"command": "/usr/bin/interlock"}}), "no server to import"),
        (json!([]), "no object `mcpServers`"),
    ] {
        import(&gate, servers).await.exits(1).says(why);
        assert_eq!(files(), before);
    }
    import(&gate, json!({"a": with_key("one")})).await.exits(0);
}

#[tokio::test]
async fn mistake_in_a_server_names_its_line_and_rules_may_name_tools_not_yet_listed() {
    let gate =
        Gate::new("interlock: 1\nrules: [{id: a, text: A, effect: allow, tools: [s__read, 's__*']}]", "interlock: 1")
            .await;
    let lint = async |servers: &str| {
        fs::write(gate.path("t.yaml"), format!("interlock: 1\nservers:\n  {servers}\n")).unwrap();
        gate.cli(&["policy", "lint", "constitution", "--tools", "t.yaml"]).await
    };
    lint("s: {argv: [x]}").await.exits(0);
    lint("t: {argv: [x]}").await.exits(1).says("no tool matches");
    for (servers, why) in [
        ("s: {argv: [x], url: 'http://a'}", "t.yaml:3: server `s`: give either"),
        ("s: {url: 'http://a', sandbox: none}", "give either"),
        ("s: {argv: [x, '{secret:token}']}", "can read `argv`"),
        ("s: {url: 'http://a/{action:key}'}", "outlasts its calls"),
        ("s: {url: 'file:///etc'}", "must start with"),
        ("s: {argv: [x], tools: {a: {min_aprovals: 1}}}", "min_aprovals"),
        ("a__b: {argv: [x]}", "has no `__`"),
        ("s: {argv: [x]}\ntools: {s__a: {builtin: noop}}", "belong to that server"),
    ] {
        lint(servers).await.exits(1).says(why);
    }
}
