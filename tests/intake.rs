//! What the Observer takes from an agent, and what it shows one.

use interlock_core::limits::{ARGUMENT_BYTES, CONTEXT_BYTES, NESTING};
use interlock_proto::{ActionRequest, ListActionsRequest, ListToolsRequest, SubmitRequest};
use tonic::Code;

use crate::harness::{Gate, PAY, TOOLS, request};

#[tokio::test]
async fn malformed_envelope_is_a_recorded_refusal() {
    let gate = Gate::standard().await;
    let alice = gate.agent("alice");
    let good = || request("pay", PAY);
    let deep = format!(r#"{{"amount":{}{}}}"#, "[".repeat(NESTING), "]".repeat(NESTING));
    let big = format!(r#"{{"amount":"{}"}}"#, "x".repeat(ARGUMENT_BYTES));
    for (envelope, cause) in [
        (request("pay", r#"{"amount":"#), "not valid JSON"),
        (request("pay", "[1]"), "not a JSON object"),
        (request("pay", r#"{"amount":1,"amount":1000}"#), "duplicate key"),
        (request("pay", &deep), "nested deeper"),
        (request("pay", &big), "limit"),
        (request("../pay", "{}"), "a name is"),
        (SubmitRequest { goal: "x".repeat(CONTEXT_BYTES + 1), ..good() }, "limit"),
        (SubmitRequest { context: "{".into(), ..good() }, "context"),
        (SubmitRequest { confidence: Some(1.5), ..good() }, "confidence"),
        (SubmitRequest { authorization: "approved".into(), ..good() }, "authorization"),
    ] {
        let answer = alice.submit(envelope).await.unwrap();
        assert!(answer.status == "denied" && answer.reason.contains(cause), "{cause}: {answer:?}");
        assert!(answer.receipt.is_some());
        assert_eq!(alice.trail(&answer.action).await, ["refusal"]);
    }
    assert_eq!(gate.provider.count(), 0);
}

#[tokio::test]
async fn agent_sees_only_its_own_actions() {
    let gate = Gate::standard().await;
    let action = gate.agent("alice").call("noop", "").await.action;
    for (name, code) in [("alice", Code::Ok), ("bob", Code::NotFound), ("carol", Code::NotFound)] {
        let (mut observer, asked) = (gate.agent(name).0, ActionRequest { action: action.clone() });
        let watched = async { observer.clone().watch_action(asked.clone()).await?.into_inner().message().await };
        let errors = [
            watched.await.err(),
            observer.get_action(asked.clone()).await.err(),
            observer.get_receipt(asked).await.err(),
        ];
        assert_eq!(errors.map(|error| error.map_or(Code::Ok, |status| status.code())), [code; 3], "{name}");
        let listed = observer.list_actions(ListActionsRequest::default()).await.unwrap().into_inner().actions;
        assert_eq!(listed.len(), usize::from(code == Code::Ok), "{name}");
    }
}

#[tokio::test]
async fn listing_pages_through_matching_actions_newest_first() {
    let gate = Gate::standard().await;
    let (mut alice, mut made, mut listed) = (gate.agent("alice"), Vec::new(), Vec::new());
    for _ in 0..3 {
        made.insert(0, alice.call("pay", r#"{"amount":101}"#).await.action);
        alice.call("pay", PAY).await;
        alice.call("launch", "").await;
    }
    let mut filter =
        ListActionsRequest { tool: "pay".into(), status: "denied".into(), page_size: 2, page_token: String::new() };
    loop {
        let page = alice.0.list_actions(filter.clone()).await.unwrap().into_inner();
        assert!(page.actions.len() <= 2);
        listed.extend(page.actions.into_iter().map(|summary| summary.action));
        filter.page_token = page.next_page_token;
        if filter.page_token.is_empty() {
            break;
        }
    }
    assert_eq!(listed, made);
}

#[tokio::test]
async fn check_rules_on_a_call_and_records_nothing() {
    let gate = Gate::standard().await;
    let before = gate.lines().await;
    for (arguments, decision) in
        [(PAY, "ALLOW"), (r#"{"amount":101}"#, "DENY_GOAL"), ("{}", "HARD_DENY"), ("{", "HARD_DENY")]
    {
        let ruling = gate.agent("alice").0.check(request("pay", arguments)).await.unwrap().into_inner();
        assert_eq!((&*ruling.decision, ruling.allowed), (decision, decision == "ALLOW"));
    }
    assert_eq!((gate.lines().await, gate.provider.count()), (before, 0));
}

#[tokio::test]
async fn agent_is_shown_only_the_tools_that_it_could_be_allowed() {
    let rules = "
interlock: 1
shadow: [carol]
rules:
  - {id: some, effect: allow, tools: [pay, refund, wire]}
  - {id: own, effect: allow, tools: noop, agents: bob}
  - {id: past, effect: allow, tools: slow, valid_until: 2001-01-01}
  - {id: cap, effect: deny, tools: pay, when: args.amount > 5}
  - {id: never, effect: deny, tools: refund, tenants: acme}
  - {id: ask, effect: review, tools: [wire, echo]}
  - {id: stop, effect: halt, tools: [d*, e*, f*, s*, w*, print_secret], agents: carol}
";
    let gate = Gate::running(rules, TOOLS).await;
    for (agent, shown) in [("alice", "pay wire"), ("bob", "noop pay wire"), ("carol", "noop pay refund")] {
        let tools = gate.agent(agent).0.list_tools(ListToolsRequest {}).await.unwrap().into_inner().tools;
        assert_eq!(tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>().join(" "), shown, "{agent}");
        assert!(tools.iter().any(|tool| tool.schema.contains(r#""required":["amount"]"#)));
    }
}
