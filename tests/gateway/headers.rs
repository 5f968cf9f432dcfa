//! What the headers of MCP over HTTP must say.

use serde_json::json;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

use super::{
    RULES,
    client::{STATELESS, call, message, stateless},
    gate,
};
use crate::harness::{Gate, TOOLS, Who, soon};

const ALICE: Option<Who> = Some(Who::Named("alice"));

#[tokio::test]
async fn mcp_request_from_a_stranger_or_a_web_page_is_refused() {
    let gate = gate().await;
    let pay = call(1, "pay", json!({"amount": 1}));
    assert_eq!(gate.web(None).await.mcp("/mcp", &pay).await.status, 401);
    let (pay, own) = (pay.to_string(), gate.config.observer.http.as_deref().unwrap());
    for (host, origin, status) in [
        ("localhost", "other.example", 403),
        ("rebound.example", "rebound.example", 403),
        ("localhost.example", "localhost.example", 403),
        ("LocalHost:1", "LocalHost:1", 200),
        (own, own, 200),
    ] {
        let (mut stream, mut response) = (gate.web_tls(ALICE, "http/1.1").await, String::new());
        let head = format!("Host: {host}\r\nOrigin: https://{origin}\r\nConnection: close");
        let request = format!("POST /mcp HTTP/1.1\r\n{head}\r\nContent-Length: {}\r\n\r\n{pay}", pay.len());
        stream.write_all(request.as_bytes()).await.unwrap();
        drop(soon(stream.read_to_string(&mut response)).await);
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{host} {origin}: {response}");
    }
    assert_eq!(gate.provider.count(), 2);
}

#[tokio::test]
async fn mcp_headers_that_differ_from_the_body_run_nothing() {
    let tools = TOOLS.replace("{amount: {type: number}}", "{amount: {type: number, x-mcp-header: Amount}}");
    let gate = Gate::running(RULES, &tools).await;
    let (mut web, pay) = (gate.web2(ALICE).await, stateless(call(1, "pay", json!({"amount": 1}))));
    let right = [
        ("mcp-protocol-version", STATELESS),
        ("mcp-method", "tools/call"),
        ("mcp-name", "pay"),
        ("mcp-param-amount", "1"),
    ];
    let right = right.map(|(name, value)| (name, value.to_owned()));
    for (place, wrong) in ["2025-11-25", "tools/list", "word_count", "2"].into_iter().enumerate() {
        let (name, value) = right[place].clone();
        for said in [&[wrong][..], &[], &[&value, wrong], &["=?base64?!?="]] {
            web.headers = right.to_vec();
            web.headers.splice(place..=place, said.iter().map(|value| (name, value.to_string())));
            assert_eq!(web.post("/mcp", &pay).await.is(400)["error"]["code"], -32020, "{:?}", web.headers);
        }
    }
    web.headers = vec![("mcp-name", "word_count".into())];
    assert_eq!(web.post("/mcp", call(1, "pay", json!({"amount": 1}))).await.is(400)["error"]["code"], -32020);
    assert_eq!(gate.provider.count(), 0);

    web.headers = right.to_vec();
    web.headers[2].1 = "=?base64?cGF5?=".into();
    assert_eq!(web.post("/mcp", &pay).await.json()["result"]["isError"], false);
}

#[tokio::test]
async fn http_status_follows_the_revision() {
    let gate = gate().await;
    let mut web = gate.web(ALICE).await;
    let unknown = message(1, "tasks/list", json!({}));
    assert_eq!(web.mcp("/mcp", &unknown).await.is(200)["error"]["code"], -32601);
    assert_eq!(web.mcp("/mcp", &stateless(unknown.clone())).await.is(404)["error"]["code"], -32601);
    let future = serde_json::from_str(&stateless(unknown).to_string().replace(STATELESS, "2030-01-01")).unwrap();
    assert_eq!(web.mcp("/mcp", &future).await.is(400)["error"]["data"]["supported"][0], STATELESS);
    assert!(web.mcp("/mcp", &message(1, "initialize", json!({}))).await.headers.contains_key("mcp-session-id"));
    web.mcp("/mcp/nonesuch", &message(1, "tools/list", json!({}))).await.refuses(200, "no server named `nonesuch`");
    web.post("/mcp?wait=3601", "").await.refuses(400, "the limit is 3600");
    web.headers.push(("mcp-protocol-version", STATELESS.into()));
    assert_eq!(web.get("/mcp").await.status, 405);
}
