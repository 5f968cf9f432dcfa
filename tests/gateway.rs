//! MCP towards agents, by stdio and by HTTP.

pub mod client;
mod headers;
mod servers;
mod waiting;

use interlock_core::{limits::AGENT_MESSAGE_BYTES, record::Record, roster::Role};
use serde_json::{Value, json};

use self::client::{Relay, STATELESS, call, message, stateless};
use crate::harness::{Gate, TOOLS, Who};

const RULES: &str = r#"
interlock: 1
rules:
  - {id: desk, effect: allow, tools: [word_count, pay, refund, fail, drop, slow, echo]}
  - {id: cap, text: No payment over 100, effect: deny, tools: pay, when: args.amount > 100, alternative: Ask finance}
  - {id: look, text: A person looks first, effect: review, tools: refund}
  - {id: not-bob, effect: deny, tools: pay, agents: bob}
  - {id: quiet, text: Keep it quiet, effect: deny, at: result, tools: echo}
  - {id: careful, text: Count with care, effect: warn, tools: word_count, keywords: [fragile]}
"#;

async fn gate() -> Gate {
    Gate::running(RULES, TOOLS).await
}

/// The text of a tool's error.
#[track_caller]
fn error_text(response: &Value) -> &str {
    assert_eq!(response["result"]["isError"], true, "{response}");
    response["result"]["content"][0]["text"].as_str().unwrap()
}

fn names(response: &Value) -> Vec<&str> {
    let tools = response["result"]["tools"].as_array().unwrap_or_else(|| panic!("{response}"));
    tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

async fn amend(gate: &Gate, rules: &str) {
    std::fs::write(gate.path("next.yaml"), rules).unwrap();
    let proposal = gate.cli(&["--json", "amend", "propose", "next.yaml"]).await.exits(0).json();
    gate.cli(&["amend", "sign", proposal["id"].as_str().unwrap(), "--yes"]).await.exits(0);
}

#[tokio::test]
async fn mcp_client_sees_only_the_tools_that_it_could_be_allowed() {
    let gate = gate().await;
    let (mut alice, mut bob) = (Relay::start(&gate, "alice", &[]), Relay::start(&gate, "bob", &[]));
    let listed = alice.ask(stateless(message(1, "tools/list", json!({})))).await;
    assert_eq!(names(&listed), ["drop", "echo", "fail", "pay", "refund", "slow", "word_count"]);
    assert_eq!(listed["result"]["tools"][6]["annotations"]["readOnlyHint"], true);
    assert_eq!(listed["result"]["tools"][0]["inputSchema"]["type"], "object");
    assert_eq!((&listed["result"]["cacheScope"], &listed["result"]["ttlMs"]), (&json!("private"), &json!(0)));

    assert!(!names(&bob.ask(message(1, "tools/list", json!({}))).await).contains(&"pay"));
    assert!(error_text(&bob.ask(call(2, "pay", json!({"amount": 1}))).await).contains("Rule not-bob"));
    assert_eq!(bob.ask(call(3, "nonesuch", json!({}))).await["error"]["code"], -32602);
    assert!(matches!(gate.records().await.last(), Some(Record::Refusal(_))));
    assert_eq!(gate.provider.count(), 0);
}

#[tokio::test]
async fn both_revisions_open_and_call_over_both_transports() {
    let gate = gate().await;
    let (mut relay, mut web) = (Relay::start(&gate, "alice", &[]), gate.web(Some(Who::Named("alice"))).await);
    let count = call("n", "word_count", json!({"text": "one two"}));
    let counted = json!({"content": [{"type": "text", "text": "2\n"}], "isError": false});
    let opening = |version| message(1, "initialize", json!({"protocolVersion": version}));
    for (request, field, expected) in [
        (opening("2025-06-18"), "/result/protocolVersion", json!("2025-06-18")),
        (opening("1999-01-01"), "/result/protocolVersion", json!("2025-11-25")),
        (count.clone(), "/result", counted),
        (call(2, "fail", json!({})), "/result/isError", json!(true)),
        (stateless(message(3, "server/discover", json!({}))), "/result/supportedVersions/0", json!(STATELESS)),
        (stateless(count), "/result/resultType", json!("complete")),
    ] {
        for response in [relay.ask(request.clone()).await, web.mcp("/mcp", &request).await.json()] {
            assert_eq!((&response["id"], response.pointer(field)), (&request["id"], Some(&expected)), "{response}");
        }
    }
}

#[tokio::test]
async fn tool_error_tells_the_model_what_happened_and_what_to_do() {
    let gate = gate().await;
    let mut relay = Relay::start(&gate, "alice", &["--wait", "0"]);
    for (tool, arguments, status, words) in [
        ("pay", json!({"amount": 101}), "denied", ["nothing ran", "Rule cap", "Instead: Ask finance"]),
        ("pay", json!({"amount": "x"}), "denied", ["nothing ran", "schema", "amount"]),
        ("refund", json!({"amount": 1}), "pending", ["nothing has run", "Rule look", "repeat the same call"]),
        ("echo", json!({}), "done", ["withheld", "Rule quiet", "its effect did happen"]),
        ("drop", json!({}), "unknown", ["unknown", "may have taken effect", "Do not retry it blindly"]),
    ] {
        let response = relay.ask(call(1, tool, arguments)).await;
        assert!(words.iter().all(|words| error_text(&response).contains(words)), "{response}");
        assert_eq!(response["result"]["_meta"]["interlock/answer"]["status"], status);
    }
    let warned = relay.ask(call(1, "word_count", json!({"text": "fragile"}))).await;
    assert_eq!(warned["result"]["content"][0]["text"], "1\n");
    assert_eq!(warned["result"]["content"][1]["text"], "Interlock: Rule careful warns: Count with care.");
}

#[tokio::test]
async fn malformed_mcp_message_gets_an_error_and_the_relay_goes_on() {
    let gate = gate().await;
    let mut relay = Relay::start(&gate, "alice", &[]);
    let pay = |params: &str| format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    for (line, code) in [
        ("junk".into(), -32700),
        ("[".repeat(100_000), -32700),
        (r#"["2.0",1,"ping",null,null,null]"#.into(), -32600),
        (r#"{"id":1,"method":"ping"}"#.into(), -32600),
        (pay(r#"{"name":"word_count","name":"pay","arguments":{"amount":1}}"#), -32602),
        (pay(r#"{"name":"pay","arguments":{"amount":1},"requestState":"x"}"#), -32602),
        (pay(r#"["pay",null,{"amount":1}]"#), -32602),
        (pay(&" ".repeat(AGENT_MESSAGE_BYTES)), -32600),
    ] {
        relay.write(&line).await;
        assert_eq!(relay.next().await["error"]["code"], code, "{line:.200}");
    }
    relay.write(&pay(r#"{"name":"pay","arguments":{"amount":1000,"amount":1}}"#)).await;
    assert!(error_text(&relay.next().await).contains("amount"));
    assert_eq!(gate.provider.count(), 0);

    relay.write(&format!("\r\n\u{feff}{}\r", pay(r#"{"name":"pay","arguments":{"amount":1}}"#))).await;
    assert_eq!(relay.next().await["result"]["isError"], false);
}

#[tokio::test]
async fn slow_call_holds_up_no_other_and_a_key_names_one_action() {
    let gate = gate().await;
    let mut relay = Relay::start(&gate, "alice", &[]);
    relay.send(call(1, "slow", json!({}))).await;
    gate.provider.reach(1).await;
    let mut pay = call(2, "pay", json!({"amount": 1}));
    pay["params"]["_meta"] = json!({"interlock/idempotency_key": "k"});
    for _ in 0..2 {
        assert_eq!(relay.ask(pay.clone()).await["result"]["isError"], false);
    }
    gate.provider.release();
    assert_eq!((&relay.next().await["id"], gate.provider.count()), (&json!(1), 2));
}

#[tokio::test]
async fn relay_survives_a_restart_and_the_call_in_flight_runs_once() {
    let mut gate = gate().await;
    let mut relay = Relay::start(&gate, "alice", &[]);
    relay.send(call(1, "slow", json!({}))).await;
    gate.provider.reach(1).await;
    gate.kill(Role::Observer).await;
    relay.send(call(2, "pay", json!({"amount": 1}))).await;
    gate.start(&[Role::Observer]).await;
    assert_eq!(relay.next().await["id"], 2);
    gate.provider.release();
    let slow = relay.next().await;
    assert_eq!((&slow["id"], &slow["result"]["isError"], gate.provider.count()), (&json!(1), &json!(false), 2));
}

#[tokio::test]
async fn listening_client_hears_of_a_change_to_its_own_tools_alone() {
    let mut gate = gate().await;
    let (mut old, mut new) = (Relay::start(&gate, "alice", &[]), Relay::start(&gate, "alice", &[]));
    let changed = json!("notifications/tools/list_changed");
    old.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
    assert_eq!(old.next().await["method"], changed);
    new.send(stateless(message(7, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}})))).await;
    assert_eq!(new.next().await["method"], "notifications/subscriptions/acknowledged");

    amend(&gate, &RULES.replace("tools: pay, agents: bob", "tools: slow, agents: bob")).await;
    amend(&gate, &RULES.replace("drop, ", "")).await;
    assert_eq!(old.next().await["method"], changed);
    assert_eq!(new.next().await["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 7);
    for relay in [&mut old, &mut new] {
        assert!(!names(&relay.ask(message(1, "tools/list", json!({}))).await).contains(&"drop"));
    }

    gate.stop(Role::Observer).await;
    gate.start(&[Role::Observer]).await;
    assert_eq!((&old.next().await["method"], &new.next().await["method"]), (&changed, &changed));
}
