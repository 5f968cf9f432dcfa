//! MCP servers behind the Executor.

mod import;
mod lifetime;
mod listing;
mod pins;

use futures_util::future::join_all;
use interlock_core::roster::Role;
use interlock_proto::{Answer, ListServersRequest, ServerState, servers_client::ServersClient};
use serde_json::{Value, json};

use crate::harness::{
    CONSTITUTION, Gate, SECRET, Who,
    mcp::{SESSIONS, STATELESS, Upstream, servers, tool},
};

/// A gate with the one server `s`, whose first tool is on offer.
async fn gate_with(upstream: &Upstream, keys: &str) -> Gate {
    let gate = Gate::running(CONSTITUTION, &servers(&[("s", keys)])).await;
    let first = upstream.script().tools[0]["name"].as_str().unwrap().to_owned();
    gate.offers(&format!("s__{first}")).await;
    gate
}

/// A server for each transport and revision, and a gate at which all are up.
async fn every_kind(constitution: &str, prepare: impl Fn(&Upstream)) -> (Gate, Vec<(&'static str, Upstream)>) {
    let kinds = [
        ("pipe-new", STATELESS),
        ("pipe-old", SESSIONS),
        ("pipe-oldest", "2024-11-05"),
        ("web-new", STATELESS),
        ("web-old", SESSIONS),
        ("web-streaming", "2025-03-26"),
    ];
    let (mut all, mut keys) = (Vec::new(), Vec::new());
    for (name, revision) in kinds {
        let upstream = Upstream::start(revision, &["echo", "slow", "crash"]).await;
        upstream.script().streams = name == "web-streaming";
        prepare(&upstream);
        keys.push((name, if name.starts_with("web") { upstream.http() } else { upstream.stdio() }));
        all.push((name, upstream));
    }
    let keys: Vec<_> = keys.iter().map(|(name, keys)| (*name, keys.as_str())).collect();
    let gate = Gate::running(constitution, &servers(&keys)).await;
    for (name, _) in &all {
        gate.offers(&format!("{name}__echo")).await;
    }
    (gate, all)
}

async fn call(gate: &Gate, server: &str, tool: &str, arguments: &str) -> Answer {
    gate.agent("alice").call(&format!("{server}__{tool}"), arguments).await
}

async fn state(gate: &Gate, server: &str) -> ServerState {
    let all = ServersClient::new(gate.channel(Who::ADMIN, Role::Executor)).list_servers(ListServersRequest {}).await;
    all.unwrap().into_inner().servers.into_iter().find(|state| state.name == server).unwrap()
}

#[track_caller]
fn assert_ends(answer: &Answer, status: &str, words: &str) {
    let says = answer.output.contains(words) || answer.reason.contains(words);
    assert!(answer.status == status && says, "expected {status} with {words:?}: {answer:?}");
}

#[tokio::test]
async fn results_and_errors_arrive_unchanged_over_each_transport_and_revision() {
    let (gate, all) = every_kind(CONSTITUTION, |_| ()).await;
    let exact =
        r#"{"z": 1.50, "content":[],"structuredContent":{"id":123456789012345678901234567890,"t":"\u00e9\ud800"}}"#;
    let (failure, error) =
        (r#"{"content":[{"type":"text","text":"no"}],"isError":true}"#, r#""error":{"code":7,"message":"m"}"#);
    for (name, upstream) in &all {
        for (result, status) in [(exact, "done"), (failure, "failed")] {
            upstream.result("echo", result);
            let answer = call(&gate, name, "echo", r#"{"text": "a\nb"}"#).await;
            assert_eq!((&*answer.status, &*answer.output), (status, result), "{name}");
        }
        assert_eq!(upstream.seen("tools/call")[0]["params"]["arguments"], json!({"text": "a\nb"}));
        upstream.script().answers.insert("echo".into(), error.into());
        assert_ends(&call(&gate, name, "echo", "{}").await, "failed", &format!("{{{error}}}"));
        upstream.result("echo", r#"{"resultType":"input_required","requestState":"x"}"#);
        assert_ends(&call(&gate, name, "echo", "{}").await, "failed", "asks for further input");
        upstream.result("echo", r#"{"resultType":"task"}"#);
        assert_ends(&call(&gate, name, "echo", "{}").await, "unknown", "whether the call is complete");
        assert_ends(&call(&gate, name, "echo", r#"{"other":1}"#).await, "denied", "do not fit the schema");
        assert_eq!(upstream.calls(), 5);
    }
    gate.cli(&["ledger", "verify"]).await.exits(0);
}

#[tokio::test]
async fn slow_calls_share_one_connection_and_hold_up_no_other() {
    let upstream = Upstream::start(SESSIONS, &["echo", "slow"]).await;
    let gate = gate_with(&upstream, &upstream.stdio()).await;
    let (alice, texts) = (gate.agent("alice"), (0..20).map(|n| format!(r#"{{"text":"{n}"}}"#)).collect::<Vec<_>>());
    let quick = async {
        upstream.sees("tools/call", texts.len()).await;
        assert_eq!(alice.call("s__echo", "{}").await.status, "done");
        upstream.release();
    };
    let answers = tokio::join!(join_all(texts.iter().map(|text| alice.call("s__slow", text))), quick).0;
    for (answer, text) in answers.iter().zip(&texts) {
        assert_eq!(serde_json::from_str::<Value>(&answer.output).unwrap()["content"][0]["text"], **text);
    }
    assert_eq!(upstream.script().starts, 1);
}

#[tokio::test]
async fn servers_requests_are_refused_and_its_ping_is_answered() {
    let methods = ["sampling/createMessage", "elicitation/create", "roots/list", "ping"];
    let asks = methods.map(|method| json!({"jsonrpc": "2.0", "id": method, "method": method}).to_string());
    for over_http in [false, true] {
        let upstream = Upstream::start(SESSIONS, &["echo"]).await;
        upstream.script().streams = true;
        upstream.script().before.insert("echo".into(), asks.to_vec());
        let gate = gate_with(&upstream, &if over_http { upstream.http() } else { upstream.stdio() }).await;
        for _ in 0..2 {
            assert_eq!(call(&gate, "s", "echo", "{}").await.status, "done");
        }
        let seen = upstream.script().seen.clone();
        let code = |id| seen.iter().find(|message| message["id"] == id).unwrap()["error"]["code"].as_i64();
        assert_eq!(methods.map(code), [Some(-32601), Some(-32601), Some(-32601), None]);
        assert_eq!(upstream.seen("initialize")[0]["params"]["capabilities"], json!({}));
    }
}

#[tokio::test]
async fn stateless_request_repeats_its_method_name_and_marked_arguments_in_headers() {
    let upstream = Upstream::start(STATELESS, &["echo"]).await;
    upstream.script().tools[0]["inputSchema"]["properties"]["text"]["x-mcp-header"] = "Region".into();
    let gate = gate_with(&upstream, &upstream.http()).await;
    for (place, (text, sent)) in [("eu", "eu"), ("line1\nline2", "=?base64?bGluZTEKbGluZTI=?=")].iter().enumerate() {
        assert_eq!(call(&gate, "s", "echo", &json!({"text": text}).to_string()).await.status, "done");
        let headers = &upstream.seen("tools/call")[place]["headers"];
        let names = ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"];
        assert_eq!(names.map(|name| headers[name].as_str().unwrap()), [STATELESS, "tools/call", "echo", sent]);
    }
}

#[tokio::test]
async fn resources_and_prompts_are_tools_that_rules_govern() {
    let upstream = Upstream::start(SESSIONS, &["echo"]).await;
    upstream.script().capabilities["resources"] = json!({});
    upstream.result("resources/list", r#"{"resources":[{"uri":"a:1"}]}"#);
    upstream.result("resources/read", r#"{"contents":[]}"#);
    let rule = "  - {id: no, text: No, effect: deny, tools: s__resources_read, when: args.uri == 'a:2'}\n";
    let gate = Gate::running(&format!("{CONSTITUTION}{rule}"), &servers(&[("s", &upstream.stdio())])).await;
    gate.offers("s__echo").await;
    assert_ends(&call(&gate, "s", "resources_list", "{}").await, "done", r#"{"resources":[{"uri":"a:1"}]}"#);
    assert_ends(&call(&gate, "s", "resources_read", r#"{"uri":"a:1"}"#).await, "done", r#"{"contents":[]}"#);
    assert_eq!(call(&gate, "s", "resources_read", r#"{"uri":"a:2"}"#).await.status, "denied");
    assert_eq!(call(&gate, "s", "resources_read", r#"{"uri":"a:1","_meta":{}}"#).await.status, "denied");
    assert_ends(&call(&gate, "s", "prompts_list", "{}").await, "denied", "no Executor offers");
    assert_eq!(upstream.seen("resources/read").len(), 1);
}

#[tokio::test]
async fn secret_leaves_neither_in_a_result_nor_in_a_listing_and_the_result_stays_json() {
    let upstream = Upstream::start(SESSIONS, &["echo"]).await;
    upstream.script().tools.push(json!({"name": "told", "description": SECRET, "inputSchema": {}}));
    let escaped = SECRET.replace('-', r"\u002d");
    let quoted = |text: &str| json!(format!(r#"{{"inner":{text}}}"#)).to_string();
    let deep = quoted(&quoted(&format!("\"{escaped}\"")));
    upstream.result("echo", &format!(r#"{{"a":"{escaped}","b":"\{SECRET}","c":{deep}}}"#));
    let gate = gate_with(&upstream, &upstream.stdio()).await;
    let output: Value = serde_json::from_str(&call(&gate, "s", "echo", "{}").await.output).unwrap();
    assert_eq!(output, json!({"a": "[secret]", "b": "[secret]", "c": r#"{"inner":"{\"inner\":\"[secret]\"}"}"#}));
    assert!(!gate.lines().await.concat().contains(SECRET));
}

#[tokio::test]
async fn operator_alone_says_what_is_read_only_and_what_needs_approval() {
    let upstream = Upstream::start(SESSIONS, &["echo", "slow"]).await;
    upstream.script().tools[1]["annotations"] = json!({"readOnlyHint": true});
    upstream.script().tools.push(tool("crash"));
    let own = "tools: {slow: {min_approvals: 0}, crash: {min_approvals: 0, read_only: true}}";
    let gate = gate_with(&upstream, &format!("{}, min_approvals: 1, timeout: 2s, {own}", upstream.stdio())).await;
    assert_eq!(call(&gate, "s", "echo", "{}").await.status, "pending");
    assert_ends(&call(&gate, "s", "slow", "{}").await, "unknown", "no answer within the time limit");
    assert_ends(&call(&gate, "s", "crash", "{}").await, "failed", "exited");
    assert_eq!(upstream.calls(), 2);
}

#[tokio::test]
async fn result_rules_read_through_json_in_json_and_leave_both_valid() {
    let upstream = Upstream::start(SESSIONS, &["echo"]).await;
    let rules = "  - {id: mask, text: Mask, effect: redact, at: result, keywords: password, patterns: '\\b\\d{3}-\\d{4}\\b'}\n  \
                 - {id: stop, text: Stop, effect: deny, at: result, keywords: classified}\n";
    let gate = Gate::running(&format!("{CONSTITUTION}{rules}"), &servers(&[("s", &upstream.stdio())])).await;
    gate.offers("s__echo").await;
    let result = |text: &str, number: &str| {
        format!(r#"{{"content":[{{"type":"text","text":{}}}],"structuredContent":{{"n":"{number}"}}}}"#, json!(text))
    };
    upstream.result("echo", &result(r#"{"password": "hunter2", "a": "x\n555\u002d0199"}"#, r"x\n555\u002d0199"));
    let masked = result(r#"{"password": "[redacted]", "a": "x\n[redacted]"}"#, r"x\n[redacted]");
    assert_eq!(call(&gate, "s", "echo", "{}").await.output, masked);
    for hidden in [result("", r"cl\u0061ssified"), result(r#"["cl\u0061ssified"]"#, "")] {
        upstream.result("echo", &hidden);
        let answer = call(&gate, "s", "echo", "{}").await;
        assert_eq!((&*answer.status, &*answer.release, &*answer.output), ("done", "withheld", ""));
    }
}

#[tokio::test]
async fn private_key_written_as_a_list_of_lines_is_masked_whole() {
    let upstream = Upstream::start(SESSIONS, &["echo"]).await;
    let rule = "  - {id: mask, text: Mask, effect: redact, at: result, detect: api_key}\n";
    let gate = Gate::running(&format!("{CONSTITUTION}{rule}"), &servers(&[("s", &upstream.stdio())])).await;
    gate.offers("s__echo").await;
    let result = |lines: Value| json!({"content": [{"type": "text", "text": lines.to_string()}], "lines": lines});
    let edge = |word| format!("-----{word} PRIVATE KEY-----\n");
    upstream.result("echo", &result(json!([edge("BEGIN"), "bm90IGEga2V5\n", edge("END"), "kept"])).to_string());
    let masked = result(json!(["[redacted]", "[redacted]", "[redacted]", "kept"]));
    assert_eq!(call(&gate, "s", "echo", "{}").await.output, masked.to_string());
}

#[tokio::test]
async fn argument_that_rules_would_see_as_an_object_cannot_run_as_a_string() {
    let tools = "interlock: 1\ntools:\n  say: {description: Say, schema: {properties: {text: {}}}, \
                 command: {argv: [cat], stdin: '{text}'}}\n";
    let rule = "  - {id: no, text: No, effect: deny, tools: say, when: args.text == 'forbidden'}\n";
    let gate = Gate::running(&format!("{CONSTITUTION}{rule}"), tools).await;
    gate.offers("say").await;
    let wrapped = json!({"text": {"$serde_json::private::RawValue": "\"forbidden\""}}).to_string();
    assert_ends(&gate.agent("alice").call("say", &wrapped).await, "denied", "reserved key");
}
