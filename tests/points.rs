//! Verdicts that a host asks for at the points of the agent's loop.

use interlock_core::point::Point;
use interlock_proto::{Answer, SubmitRequest, TextRequest};
use serde_json::{Value, json};

use crate::harness::{Gate, TOOLS, Who, request};

const RULES: &str = r#"
interlock: 1
tools:
  inbox: {labels: [untrusted]}
rules:
  - {id: own, effect: allow, tools: [inbox, send, noop, (text)]}
  - {id: capped, effect: allow, tools: brief, controls: {timeout: 5s}}
  - {id: large, effect: review, at: pre_tool_call, tools: send, when: "has(args.n) && args.n > 5"}
  - {id: cards, effect: redact, tools: send, detect: card}
  - {id: mail, effect: redact, at: post_tool_call, detect: email}
  - {id: keep, effect: deny, at: result, keywords: [internal]}
  - {id: start, effect: deny, at: agent_startup, keywords: [falcon]}
  - {id: in, effect: deny, at: input, keywords: [falcon]}
  - {id: ask, effect: deny, at: pre_model_call, keywords: [falcon]}
  - {id: reply, effect: deny, at: post_model_call, keywords: [falcon]}
  - {id: out, effect: deny, at: output, keywords: [falcon]}
  - {id: stop, effect: deny, at: agent_shutdown, keywords: [falcon]}
  - {id: masks, effect: redact, at: input, detect: card}
  - {id: rude, effect: deny, at: output, when: has(args.annotations)}
  - {id: fed, effect: warn, at: output, when: "'untrusted' in session.labels"}
budgets:
  - {id: few, limit: 3, per: agent}
"#;

fn at(point: &str, snapshot: &Value) -> SubmitRequest {
    SubmitRequest { point: point.into(), ..request("", &snapshot.to_string()) }
}

async fn ask(gate: &Gate, point: &str, snapshot: Value) -> Answer {
    gate.agent("alice").submit(at(point, &snapshot)).await.unwrap()
}

fn calling(tool: &str, args: Value) -> Value {
    json!({ "tool_call": { "id": "1", "name": tool, "args": args } })
}

fn changed(answer: &Answer) -> Value {
    assert_eq!((&*answer.status, &*answer.decision), ("granted", "TRANSFORM_REQUIRED"), "{answer:?}");
    serde_json::from_str(&answer.output).unwrap()
}

#[tokio::test]
async fn each_point_has_its_own_rules_and_every_verdict_replays() {
    let gate = Gate::running(RULES, TOOLS).await;
    let points = Point::ALL.iter().filter(|point| !point.is_about_a_tool());
    for (point, rule) in points.zip(["start", "in", "ask", "reply", "out", "stop"]) {
        let (plain, refused) = (json!({ "text": "hello" }), json!({ "messages": ["Project FALCON"] }));
        let (plain, refused) = (ask(&gate, point.as_str(), plain).await, ask(&gate, point.as_str(), refused).await);
        assert!(plain.status == "granted" && plain.output.is_empty() && plain.receipt.is_some(), "{plain:?}");
        assert_eq!((&*refused.status, refused.rules), ("denied", vec![rule.to_owned()]));
    }
    let masked = ask(&gate, "input", json!({ "input": "pay 4111 1111 1111 1111", "n": 1 })).await;
    assert_eq!(changed(&masked), json!({ "input": "pay [redacted]", "n": 1 }));

    assert_eq!(ask(&gate, "pre_tool_call", calling("inbox", json!({}))).await.status, "granted");
    assert_eq!(ask(&gate, "output", json!({ "output": "Done" })).await.rules, ["fed"]);
    gate.cli(&["ledger", "verify"]).await.exits(0);
    assert_eq!(gate.cli(&["--json", "ledger", "replay"]).await.exits(0).json()["decisions"]["same"], 15);
}

#[tokio::test]
async fn tool_call_meets_the_rules_for_calls_before_and_those_for_results_after() {
    let gate = Gate::running(RULES, TOOLS).await;
    let card = ask(&gate, "pre_tool_call", calling("send", json!({ "to": "4111 1111 1111 1111" }))).await;
    assert_eq!(changed(&card), calling("send", json!({ "to": "[redacted]" })));
    for (tool, cause) in [("other", "No rule allows"), ("noop", "no host may run it"), ("brief", "controls")] {
        let refused = ask(&gate, "pre_tool_call", calling(tool, json!({}))).await;
        assert!(refused.status == "denied" && refused.reason.contains(cause), "{refused:?}");
    }
    let large = || ask(&gate, "pre_tool_call", calling("send", json!({ "n": 9 })));
    let waiting = large().await;
    assert_eq!(waiting.status, "pending");
    gate.cli(&["approve", &waiting.action, "--yes"]).await.exits(0);
    assert_eq!([large().await.status, large().await.status], ["granted", "pending"]);
    let send = || ask(&gate, "pre_tool_call", calling("send", json!({})));
    assert_eq!([send().await.status, send().await.status], ["granted", "denied"]);

    let after = |result: Value| json!({ "tool_call": { "name": "send", "args": {} }, "tool_result": result });
    let masked = ask(&gate, "post_tool_call", after(json!({ "from": "ann@example.com" }))).await;
    assert_eq!(changed(&masked), after(json!({ "from": "[redacted]" })));
    assert_eq!(ask(&gate, "post_tool_call", after("internal".into())).await.status, "denied");
    assert_eq!(ask(&gate, "post_tool_call", after("sent".into())).await.decision, "ALLOW");
    gate.cli(&["ledger", "replay"]).await.exits(0);
}

#[tokio::test]
async fn malformed_question_is_refused_with_its_cause() {
    let gate = Gate::running(RULES, TOOLS).await;
    let none = json!({});
    for (request, cause) in [
        (at("lunch", &none), "point: expected one of"),
        (at("pre_tool_call", &none), "`tool_call`"),
        (at("pre_tool_call", &calling("send", "text".into())), "`args`"),
        (at("post_tool_call", &calling("send", json!({}))), "`tool_result`"),
        (at("pre_tool_call", &calling("loop.input", json!({}))), "not what this request is about"),
        (SubmitRequest { tool: "noop".into(), ..at("input", &none) }, "leave it out"),
        (SubmitRequest { runner: "executor".into(), ..at("input", &none) }, "runner"),
        (SubmitRequest { runner: "host".into(), ..request("loop.input", "{}") }, "not what this request is about"),
    ] {
        let refused = gate.agent("alice").submit(request).await.unwrap();
        assert!(refused.status == "denied" && refused.reason.contains(cause), "{cause}: {refused:?}");
    }
}

#[tokio::test]
async fn http_and_text_checks_reach_the_same_rules() {
    let gate = Gate::running(RULES, TOOLS).await;
    let mut web = gate.web(Some(Who::Named("alice"))).await;
    let answer = web.post("/v1/calls", json!({ "point": "output", "arguments": { "output": "falcon" } })).await.is(200);
    assert_eq!((&answer["status"], &answer["rules"]), (&json!("denied"), &json!(["out"])));
    for (at, text, left) in [("output", "falcon", ""), ("input", "4111 1111 1111 1111", "[redacted]")] {
        let request = TextRequest { at: at.into(), text: text.into(), ..TextRequest::default() };
        assert_eq!(gate.agent("alice").0.check_text(request).await.unwrap().into_inner().text, left);
    }
}

#[tokio::test]
async fn points_can_be_tried_and_tested_from_files() {
    let gate = Gate::new(RULES, TOOLS).await;
    let (file, cases) = (gate.home.constitution_file().display().to_string(), gate.path("cases.yaml"));
    gate.cli(&["policy", "check", &file, "--at", "output", "--snapshot", r#"{"a": "falcon"}"#])
        .await
        .exits(3)
        .says("out");
    gate.cli(&["policy", "check", &file, "--at", "pre_tool_call", "--snapshot", "{}"]).await.exits(2).says("tool_call");
    let text = "- {at: input, snapshot: {a: falcon}, expect: deny, rule: in}
- {at: pre_tool_call, snapshot: {tool_call: {name: send, args: {n: 9}}}, expect: review}";
    std::fs::write(&cases, text).unwrap();
    assert_eq!(
        gate.cli(&["--json", "policy", "test", &file, cases.to_str().unwrap()]).await.exits(0).json()["passed"],
        2
    );
}

#[tokio::test]
async fn verdicts_between_refused_calls_do_not_put_off_safe_hold() {
    let gate = Gate::running(&format!("{RULES}safe_hold: {{refusals: 2}}"), TOOLS).await;
    let withheld = json!({ "tool_call": { "name": "send", "args": {} }, "tool_result": "internal" });
    for _ in 0..2 {
        assert_eq!(ask(&gate, "post_tool_call", withheld.clone()).await.status, "denied");
        assert_eq!(ask(&gate, "pre_model_call", json!({})).await.status, "granted");
        assert_eq!(ask(&gate, "pre_tool_call", calling("other", json!({}))).await.status, "denied");
    }
    assert!(ask(&gate, "pre_model_call", json!({})).await.reason.contains("halted"));
}
