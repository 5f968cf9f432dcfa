//! The HTTP/JSON door: its routes, and what it shares with gRPC.

mod credentials;
mod sessions;
mod shapes;

use std::collections::BTreeSet;

use interlock_core::{
    limits::{AGENT_MESSAGE_BYTES, ARGUMENT_BYTES, CALLER_BYTES, CALLER_CONNECTIONS},
    roster::Role,
};
use prost::Message as _;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

use crate::harness::{Gate, TOOLS, Who, eventually, request, soon};

const ALICE: Option<Who> = Some(Who::Named("alice"));
const PAY: &str = r#"{"tool": "pay", "arguments": {"amount": 1}}"#;
const RULES: &str = "interlock: 1
rules:
  - {id: desk, text: Agents run the desk, effect: allow, tools: '*'}
  - {id: cap, text: No payment over 100, effect: deny, tools: pay, when: args.amount > 100}
  - {id: refunds, text: A person approves refunds, effect: review, tools: refund}
";

fn openapi() -> Value {
    serde_json::from_str(include_str!("../proto/openapi.json")).unwrap()
}

/// Demands that a response is what the document says of its operation.
#[track_caller]
fn documented(method: &str, path: &str, response: Value) -> Value {
    let document = openapi();
    let schema = &document["paths"][path][method]["responses"]["200"]["content"]["application/json"]["schema"];
    let schema = json!({ "allOf": [schema], "components": document["components"] });
    jsonschema::validate(&schema, &response).unwrap_or_else(|error| panic!("{path}: {error}"));
    response
}

#[tokio::test]
async fn every_route_answers_as_documented_over_both_versions_of_http() {
    let gate = Gate::running(RULES, TOOLS).await;
    let token = gate.token("alice").await;
    for mut web in [gate.web(ALICE).await, gate.web2(None).await.bearing(&token)] {
        let paid = documented("post", "/v1/calls", web.post("/v1/calls", format!("\u{feff}{PAY}\r\n")).await.is(200));
        assert_eq!((&paid["status"], &paid["decision"]), (&json!("done"), &json!("ALLOW")));
        let too_much = json!({ "tool": "pay", "arguments": { "amount": 101 } });
        assert_eq!(documented("post", "/v1/calls", web.post("/v1/calls", &too_much).await.is(200))["status"], "denied");
        assert_eq!(documented("post", "/v1/check", web.post("/v1/check", &too_much).await.is(200))["allowed"], false);
        let text = json!({ "at": "output", "text": "hello", "context": { "a": 1 } });
        assert_eq!(documented("post", "/v1/texts", web.post("/v1/texts", text).await.is(200))["text"], "hello");
        assert!(documented("get", "/v1/tools", web.get("/v1/tools").await.is(200))["tools"][0]["schema"].is_object());

        let own = json!({ "tool": "Edit", "runner": "host", "host": { "call_id": "c" } });
        assert_eq!(web.post("/v1/calls", own).await.is(200)["status"], "granted");
        let reported = web.post("/v1/reports", json!({ "call_id": "c", "output": "ok" })).await.is(200);
        assert_eq!(documented("post", "/v1/reports", reported)["status"], "done");

        let listed = web.get("/v1/actions?tool=pay&status=done&page_size=50").await.is(200);
        assert_eq!(documented("get", "/v1/actions", listed)["actions"][0]["action"], paid["action"]);
        let path = format!("/v1/actions/{}", paid["action"].as_str().unwrap());
        let action = documented("get", "/v1/actions/{action}", web.get(&format!("{path}?wait=80")).await.is(200));
        assert_eq!(action["summary"]["agent"], "alice");
        let again = web.post(&format!("{path}/proceed"), "").await.is(200);
        assert_eq!(documented("post", "/v1/actions/{action}/proceed", again)["receipt"], paid["receipt"]);
        let receipt = web.get(&format!("{path}/receipt")).await;
        assert!(receipt.is(200).is_object() && receipt.text.contains(paid["action"].as_str().unwrap()));
        assert_eq!(gate.web(Some(Who::Named("bob"))).await.get(&path).await.is(404)["error"]["code"], "not_found");
        assert_eq!(web.get("/v1/openapi.json").await.is(200), openapi());
    }
    assert_eq!(gate.provider.count(), 2);

    let (mut web, mut host) = (gate.web(ALICE).await, gate.web(Some(Who::Named("host"))).await);
    for (path, operations) in openapi()["paths"].as_object().unwrap() {
        for method in ["GET", "POST", "PUT", "DELETE", "OPTIONS"] {
            let is_hosts = path.starts_with("/v1/sessions/") && !path.ends_with("handoff");
            let web = if is_hosts { &mut host } else { &mut web };
            let got = web.send(method, &path.replace("{action}", "a"), "").await.unwrap();
            assert_eq!(got.status == 405, operations.get(method.to_lowercase()).is_none(), "{method} {path}");
        }
    }
    web.post("/interlock.v1.Observer/Submit", "").await.refuses(404, "no such route");
}

#[test]
fn openapi_has_the_fields_of_the_proto_messages() {
    let files = prost_types::FileDescriptorSet::decode(interlock_proto::DESCRIPTORS).unwrap().file;
    let (document, mut compared) = (openapi(), 0);
    for message in files.iter().flat_map(|file| &file.message_type) {
        if let Some(properties) = document["components"]["schemas"][message.name()]["properties"].as_object() {
            let fields: BTreeSet<_> = message.field.iter().map(|field| field.name()).collect();
            assert_eq!(fields, properties.keys().map(String::as_str).collect(), "{}", message.name());
            compared += 1;
        }
    }
    assert!(compared >= 12, "{compared}");
}

#[tokio::test]
async fn arguments_reach_the_intake_as_they_were_written() {
    let gate = Gate::standard().await;
    let mut web = gate.web(ALICE).await;
    let mut pay =
        async |arguments: &str| web.post("/v1/calls", format!(r#"{{"tool":"pay","arguments":{arguments}}}"#)).await;
    let huge = format!(r#"{{"a":"{}"}}"#, "a".repeat(ARGUMENT_BYTES));
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (arguments, why) in [
        (r#"{"amount":500,"amount":1}"#, "duplicate key"),
        (r#"{"amount":-18446744073709551617}"#, "neither a 64-bit integer"),
        ("[1]", "not a JSON object"),
        (&huge, "past the limit"),
        (&deep, "nested deeper"),
    ] {
        assert!(pay(arguments).await.is(200)["reason"].as_str().unwrap().contains(why), "{why}");
    }
    assert_eq!(gate.provider.count(), 0);
    let action = pay(r#"{"amount":-9007199254740993}"#).await.is(200)["action"].take();
    let trail = gate.agent("alice").action(action.as_str().unwrap()).await.unwrap().trail;
    assert_eq!(trail[0].payloads["arguments"], r#"{"amount":-9007199254740993}"#);

    for (body, why) in [
        (r#"{"tool":"noop","tool":"pay"}"#, "duplicate field"),
        (r#"{"tool":"pay","agent":"bob"}"#, "unknown field"),
        (r#"["pay"]"#, "expected a JSON object"),
    ] {
        web.post("/v1/calls", body).await.refuses(400, why);
    }
    web.get("/v1/actions?agent=bob").await.refuses(400, "takes only");
    web.headers.push(("idempotency-key", "once".into()));
    assert_eq!(web.post("/v1/calls", PAY).await.is(200)["action"], web.post("/v1/calls", PAY).await.is(200)["action"]);

    let mut raw = gate.web_tls(ALICE, "http/1.1").await;
    let head = format!("POST /v1/calls HTTP/1.1\r\ncontent-length: {}\r\n\r\n{{", AGENT_MESSAGE_BYTES + 1);
    raw.write_all(head.as_bytes()).await.unwrap();
    assert_eq!(status_of(&mut raw).await, "413");
    web.headers.push(("x-long", "a".repeat(interlock_core::limits::HTTP_HEAD_BYTES)));
    assert_eq!(web.get("/v1/tools").await.status, 431);
}

async fn status_of(stream: &mut (impl tokio::io::AsyncRead + Unpin)) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(soon(stream.read_u8()).await.unwrap());
    }
    String::from_utf8_lossy(&head[9..12]).into()
}

#[tokio::test]
async fn waiting_ends_with_the_approval_and_the_call_then_runs_once() {
    let gate = Gate::running(RULES, TOOLS).await;
    let mut web = gate.web(ALICE).await;
    let pending = web.post("/v1/calls", PAY.replace("pay", "refund")).await.is(200);
    let action = pending["action"].as_str().unwrap();
    assert_eq!(web.get(&format!("/v1/actions/{action}?wait=1")).await.is(200)["answer"]["approved"], false);
    let (path, approve) = (format!("/v1/actions/{action}?wait=300"), ["approve", action, "--yes"]);
    let (waited, _) = tokio::join!(web.get(&path), gate.cli(&approve));
    assert_eq!((&waited.is(200)["answer"]["approved"], gate.provider.count()), (&json!(true), 0));
    for _ in 0..2 {
        assert_eq!(web.post(&format!("/v1/actions/{action}/proceed"), "").await.is(200)["status"], "done");
    }
    assert_eq!(gate.provider.count(), 1);
}

#[tokio::test]
async fn outage_is_an_error_that_says_nothing_ran() {
    let mut gate = Gate::standard().await;
    gate.kill(Role::Governor).await;
    gate.web(ALICE).await.post("/v1/calls", PAY).await.refuses(503, "ran nothing");
}

#[tokio::test]
async fn both_doors_draw_on_one_share_for_each_agent() {
    let gate = Gate::standard().await;
    let (alices, bobs) = (gate.token("alice").await, gate.token("bob").await);
    let mut stalled = Vec::new();
    for _ in 0..CALLER_BYTES / AGENT_MESSAGE_BYTES {
        // The connection is bob's, and the request on it alice's.
        let mut pooled = gate.web_tls(None, "http/1.1").await;
        let head = |token, length| {
            format!("/v1/check HTTP/1.1\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n")
        };
        let both = format!("HEAD {}POST {}{{", head(&bobs, 0), head(&alices, AGENT_MESSAGE_BYTES));
        pooled.write_all(both.as_bytes()).await.unwrap();
        assert_eq!(status_of(&mut pooled).await, "405");
        stalled.push(pooled);
    }
    let shed = eventually("alice is shed", async || gate.agent("alice").submit(request("noop", "")).await.err()).await;
    assert!(shed.message().contains("bytes"), "{shed}");
    assert_eq!(gate.agent("bob").call("noop", "").await.status, "done");

    let (carol, mut open) = (Some(Who::Named("carol")), Vec::new());
    for _ in 0..CALLER_CONNECTIONS {
        open.push(gate.web(carol).await);
        open.last_mut().unwrap().get("/v1/openapi.json").await.is(200);
    }
    gate.web(carol).await.get("/v1/tools").await.refuses(429, "connections");
}
