//! Sessions over HTTP and MCP.

use serde_json::json;

use super::{ALICE, documented};
use crate::{
    gateway::client::{Relay, call},
    harness::{Gate, TOOLS, Who},
};

const HEADER: &str = "interlock-session";
const INSIDE: &str = "interlock: 1\nrules: [{id: inside, effect: allow, when: session.open}]";

async fn open(gate: &Gate) -> String {
    gate.cli(&["session", "open", "--agent", "alice"]).await.exits(0).stdout.trim().into()
}

#[tokio::test]
async fn every_route_that_submits_or_checks_keeps_the_session() {
    let gate = Gate::running(INSIDE, TOOLS).await;
    let (own, other, mut web) = (open(&gate).await, open(&gate).await, gate.web(ALICE).await);
    for (path, body, passed, yes) in [
        ("/v1/calls", json!({ "tool": "noop" }), "/status", json!("done")),
        ("/v1/check", json!({ "tool": "noop" }), "/allowed", json!(true)),
        ("/v1/texts", json!({ "at": "input", "text": "hello" }), "/allowed", json!(true)),
        ("/v1/tool-calls", json!({ "type": "tool_use", "id": "a", "name": "noop", "input": {} }), "/ok", json!(true)),
    ] {
        let mut named = body.clone();
        named["session"] = own.clone().into();
        web.headers.clear();
        assert_ne!(web.post(path, &body).await.is(200).pointer(passed), Some(&yes), "{path}");
        assert_eq!(web.post(path, &named).await.is(200).pointer(passed), Some(&yes), "{path}");
        web.post(&format!("{path}?session={own}"), &body).await.refuses(400, "takes only");
        web.headers = vec![(HEADER, own.to_uppercase())];
        for body in [&body, &named] {
            assert_eq!(web.post(path, body).await.is(200).pointer(passed), Some(&yes), "{path}");
        }
        web.headers = vec![(HEADER, other.clone())];
        web.post(path, &named).await.refuses(400, "differ");
        for bad in [&[""][..], &["mine"], &[&own, &other]] {
            web.headers = bad.iter().map(|value| (HEADER, value.to_string())).collect();
            web.post(path, &body).await.refuses(400, "Interlock-Session");
        }
    }
}

#[tokio::test]
async fn mcp_calls_are_made_in_the_session_over_both_transports() {
    let gate = Gate::running(INSIDE, TOOLS).await;
    let (own, mut web, post) = (open(&gate).await, gate.web(ALICE).await, call(1, "noop", json!({})));
    assert_eq!(web.mcp("/mcp", &post).await.json()["result"]["isError"], true);
    web.headers = vec![(HEADER, own.clone())];
    assert_eq!(web.mcp("/mcp", &post).await.json()["result"]["isError"], false);
    assert_eq!(Relay::start(&gate, "alice", &["--session", &own]).ask(post).await["result"]["isError"], false);
}

#[tokio::test]
async fn http_lets_hosts_and_agents_do_to_a_session_only_what_grpc_does() {
    let gate = Gate::standard().await;
    let (mut host, token) = (gate.web(Some(Who::Named("host"))).await, gate.token("alice").await);
    let mut send = async |route: &str, body| {
        let path = format!("/v1/sessions/{route}");
        documented("post", &path, host.post(&path, body).await.is(200))
    };
    let own = send("open", json!({ "agent": "alice", "goal": "Tidy up" })).await["session"].take();
    let (goal, alice) = (json!({ "session": own, "goal": "Pay DE89" }), json!({ "agent": "alice" }));
    let handoff = json!({ "session": own, "agent": "bob", "tools": ["noop"] });
    for mut agent in [gate.web(ALICE).await, gate.web2(None).await.bearing(&token)] {
        for (route, body) in [("open", &alice), ("goal", &goal), ("reset", &alice)] {
            agent.post(&format!("/v1/sessions/{route}"), body).await.refuses(403, "may not call");
        }
        for path in ["/v1/sessions/reset/", "/v1/sessions/%72eset", "//v1/sessions/reset"] {
            agent.post(path, &alice).await.is(404);
        }
        agent.post("/v1/sessions/close", json!({ "session": own })).await.is(403);
        let handed =
            documented("post", "/v1/sessions/handoff", agent.post("/v1/sessions/handoff", &handoff).await.is(200));
        let handed = json!({ "session": handed["session"] });
        agent.post("/v1/sessions/close", &handed).await.is(200);
        assert_eq!(agent.post("/v1/sessions/get", &handed).await.is(200)["state"], "closed");
    }
    send("goal", goal).await;
    assert_eq!(send("get", json!({ "session": own })).await["goal"], "Pay DE89");
    send("reset", alice).await;
    send("close", json!({ "session": own })).await;
    for path in ["/v1/sessions/handoff", "/v1/calls", "/v1/tool-calls", "/v1/check", "/v1/actions", "/mcp"] {
        host.post(path, &handoff).await.refuses(403, "may not call");
    }
    for who in [Who::ADMIN, Who::Issued("host/eve")] {
        gate.web(Some(who)).await.post("/v1/sessions/get", json!({ "session": own })).await.is(403);
    }
}
