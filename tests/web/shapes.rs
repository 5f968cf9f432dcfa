//! Tool calls as models and hosts write them.

use interlock_core::roster::Role;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{ALICE, documented};
use crate::harness::{
    CONSTITUTION, Gate, Web, eventually,
    mcp::{STATELESS, Upstream, servers},
};

const PATH: &str = "/v1/tool-calls";

async fn send(web: &mut Web, body: impl ToString) -> Value {
    documented("post", PATH, web.post(PATH, body).await.is(200))
}

fn statuses(results: &Value) -> Vec<&str> {
    results["calls"]
        .as_array()
        .unwrap()
        .iter()
        .map(|call| call["answer"]["status"].as_str().unwrap_or("error"))
        .collect()
}

fn uses(tools: &[&str]) -> Value {
    let input = |tool| if tool == "pay" { json!({ "amount": 1 }) } else { json!({}) };
    let block = |(id, &tool)| json!({ "type": "tool_use", "id": id, "name": tool, "input": input(tool) });
    tools.iter().enumerate().map(block).collect()
}

#[tokio::test]
async fn denied_call_in_a_whole_reply_is_refused_and_an_empty_object_is_unrecognised() {
    let gate = Gate::standard().await;
    let mut web = gate.web(ALICE).await;
    let (count, pay) = (json!({ "text": "one two" }), json!({ "amount": 500 }));
    let both = |write: fn(&str, &Value) -> Value| [write("word_count", &count), write("pay", &pay)];
    let chat = both(
        |name, args| json!({ "id": name, "type": "function", "function": { "name": name, "arguments": args.to_string() } }),
    );
    let [one, two] = both(
        |name, args| json!({ "type": "function_call", "id": "fc", "call_id": name, "name": name, "arguments": args.to_string() }),
    );
    let blocks = both(|name, args| json!({ "type": "tool_use", "id": name, "name": name, "input": args }));
    let parts = both(|name, args| json!({ "functionCall": { "name": name, "args": args } }));
    let own = both(|name, args| json!({ "type": "tool_call", "id": name, "name": name, "args": args }));
    let mcp = both(
        |name, args| json!({ "jsonrpc": "2.0", "id": name, "method": "tools/call", "params": { "name": name, "arguments": args } }),
    );
    let message = json!({ "role": "assistant", "content": null, "tool_calls": chat });
    for (reply, output, refusal, (pointer, mark)) in [
        (
            json!({ "object": "chat.completion", "choices": [{ "finish_reason": "tool_calls", "message": message }] }),
            "/0/content",
            "/1/content",
            ("/1/tool_call_id", json!("pay")),
        ),
        (
            json!({ "object": "response", "status": "completed", "output": [{ "type": "reasoning", "summary": [] }, one, two] }),
            "/0/output",
            "/1/output",
            ("/1/call_id", json!("pay")),
        ),
        (
            json!({ "type": "message", "role": "assistant", "stop_reason": "tool_use", "content": blocks }),
            "/0/content/0/content",
            "/0/content/1/content",
            ("/0/content/1/is_error", json!(true)),
        ),
        (
            json!({ "candidates": [{ "finishReason": "STOP", "content": { "role": "model", "parts": parts } }] }),
            "/0/parts/0/functionResponse/response/output",
            "/0/parts/1/functionResponse/response/error",
            ("/0/role", json!("user")),
        ),
        (
            json!({ "type": "ai", "content": "", "tool_calls": own }),
            "/0/content",
            "/1/content",
            ("/1/status", json!("error")),
        ),
        (json!(mcp), "/0/result/content/0/text", "/1/result/content/0/text", ("/1/result/isError", json!(true))),
    ] {
        let results = send(&mut web, &reply).await;
        assert_eq!((statuses(&results), &results["ok"]), (vec!["done", "denied"], &json!(false)), "{reply}");
        let at = |pointer| results["messages"].pointer(pointer).unwrap_or_else(|| panic!("{pointer}: {results}"));
        assert_eq!((at(output), at(pointer)), (&json!("2\n"), &mark));
        assert!(at(refusal).as_str().unwrap().contains("No payment over 100"));
    }
    web.post(PATH, "{}").await.refuses(400, "unrecognised");
    assert_eq!(gate.provider.count(), 0);
}

#[tokio::test]
async fn unparseable_child_refuses_the_batch_before_anything_runs() {
    let gate = Gate::standard().await;
    let (mut web, pay) = (gate.web(ALICE).await, &uses(&["pay"])[0]);
    for child in
        [r#"{"name":"pay","arguments":"{\"amount\":"}"#, r#"{"name":"pay","args":{"amount":1,"amount":2}}"#, "{}"]
    {
        web.post(PATH, format!("[{pay},{child}]")).await.refuses(400, "[1]");
    }
    let own = send(&mut gate.web(ALICE).await.bearing("a-grant"), pay).await;
    assert_eq!((statuses(&own), gate.provider.count()), (vec!["denied"], 0));

    let exact = send(&mut web, r#"{"name":"pay","args":{"amount":-9007199254740993}}"#).await;
    let action = gate.agent("alice").action(exact["calls"][0]["answer"]["action"].as_str().unwrap()).await.unwrap();
    assert_eq!(action.trail[0].payloads["arguments"], r#"{"amount":-9007199254740993}"#);
    web.headers.push(("idempotency-key", "turn-1".into()));
    for _ in 0..2 {
        assert_eq!(send(&mut web, uses(&["pay", "pay"])).await["ok"], true);
    }
    assert_eq!(gate.provider.count(), 3);
}

#[tokio::test]
async fn call_that_a_list_of_events_holds_twice_does_not_run() {
    let gate = Gate::standard().await;
    let call = json!({ "type": "function_call", "call_id": "1", "name": "pay", "arguments": r#"{"amount":1}"# });
    let events = json!([
        { "type": "response.output_item.done", "item": call },
        { "type": "response.completed", "response": { "output": [call] } },
    ]);
    gate.web(ALICE).await.post(PATH, events).await.refuses(400, "comes twice");
    assert_eq!(gate.provider.count(), 0);
}

#[tokio::test]
async fn call_of_a_langchain_message_that_was_cut_short_does_not_run() {
    let gate = Gate::standard().await;
    let calls = json!([{ "type": "tool_call", "id": "1", "name": "pay", "args": { "amount": 1 } }]);
    let message = |why| json!({ "type": "ai", "tool_calls": calls, "response_metadata": { "stop_reason": why } });
    let mut web = gate.web(ALICE).await;
    web.post(PATH, message("max_tokens")).await.refuses(400, "not be complete");
    assert_eq!((statuses(&send(&mut web, message("tool_use")).await), gate.provider.count()), (vec!["done"], 1));
}

#[tokio::test]
async fn older_call_of_a_langchain_message_is_not_passed_over() {
    let gate = Gate::standard().await;
    let older = json!({ "function_call": { "name": "pay", "arguments": r#"{"amount":1}"# } });
    let (mut web, mut message) = (gate.web(ALICE).await, json!({ "type": "ai", "additional_kwargs": older }));
    web.post(PATH, &message).await.refuses(400, "deprecated");
    message["tool_calls"] = json!([{ "id": "1", "name": "pay", "args": { "amount": 1 } }]);
    assert_eq!((statuses(&send(&mut web, message).await), gate.provider.count()), (vec!["done"], 1));
}

#[tokio::test]
async fn hook_event_is_granted_to_the_host_unless_the_tool_is_the_executors() {
    let gate = Gate::standard().await;
    let mut web = gate.web(ALICE).await;
    let event = |tool, input| json!({ "hook_event_name": "PreToolUse", "cwd": "/srv", "tool_use_id": "t", "tool_name": tool, "tool_input": input });
    let granted = send(&mut web, event("Bash", json!({ "command": "ls" }))).await;
    assert_eq!((statuses(&granted), &granted["messages"]), (vec!["granted"], &json!([{}])));
    assert_eq!(web.post("/v1/reports", json!({ "call_id": "t" })).await.is(200)["status"], "done");
    for (amount, status) in [(1, "done"), (500, "denied")] {
        let results = send(&mut web, event("pay", json!({ "amount": amount }))).await;
        let decision = &results["messages"][0]["hookSpecificOutput"]["permissionDecision"];
        assert_eq!((statuses(&results), decision), (vec![status], &json!("deny")));
    }
}

#[tokio::test]
async fn batch_stops_when_its_caller_hangs_up_and_a_repeat_runs_nothing_twice() {
    let gate = Gate::standard().await;
    let (mut web, batch) = (gate.web(ALICE).await, uses(&["pay", "slow", "echo"]));
    tokio::select! {
        got = web.post(PATH, &batch) => panic!("{got:?}"),
        () = gate.provider.reach(2) => drop(web),
    }
    let mut web = gate.web(ALICE).await;
    web.get("/v1/tools").await.is(200);
    gate.provider.release();
    let done = async || (web.get("/v1/actions?status=done").await.is(200)["actions"][1].is_object()).then_some(());
    eventually("the slow call ends", done).await;
    assert_eq!((statuses(&send(&mut web, &batch).await), gate.provider.count()), (vec!["done"; 3], 3));
    assert_eq!(web.get("/v1/actions").await.is(200)["actions"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn batch_stops_when_its_token_is_revoked_and_is_answered_through_a_stop() {
    let mut gate = Gate::standard().await;
    let token = gate.token("alice").await;
    let (mut web, mut probe) = (gate.web(None).await.bearing(&token), gate.web(None).await.bearing(&token));
    let meanwhile = async {
        gate.provider.reach(1).await;
        gate.cli(&["token", "revoke", "--agent", "alice", "--yes"]).await.exits(0);
        super::credentials::is_shut_out(&mut probe).await;
        gate.signal(Role::Observer, Signal::SIGTERM);
        eventually("the Observer drains", async || probe.send("GET", "/v1/tools", "").await.err()).await;
        gate.provider.release();
    };
    let results = tokio::join!(send(&mut web, uses(&["slow", "pay"])), meanwhile).0;
    assert_eq!((statuses(&results), gate.provider.count()), (vec!["done", "error"], 1));
    assert_eq!(results["calls"][1]["error"]["code"], "unauthenticated");
    assert!(gate.exit_of(Role::Observer).await.success());
}

#[tokio::test]
async fn result_of_a_servers_tool_is_text_for_a_model_and_unchanged_for_mcp() {
    let upstream = Upstream::start(STATELESS, &["look", "broken"]).await;
    let content =
        json!([{ "type": "text", "text": "a cat" }, { "type": "image", "data": "AA==", "mimeType": "image/png" }]);
    upstream.result("look", &json!({ "content": content }).to_string());
    upstream.script().answers.insert("broken".into(), r#""error":{"code":-32602,"message":"no"}"#.into());
    let gate = Gate::running(CONSTITUTION, &servers(&[("a", &upstream.http())])).await;
    gate.offers("a__look").await;
    let mut web = gate.web(ALICE).await;
    eventually("the tool is listed", async || web.get("/v1/tools").await.text.contains("a__look").then_some(())).await;

    let told = send(&mut web, uses(&["a__look", "a__broken"])).await["messages"][0]["content"].take();
    assert_eq!(told[0]["content"], "a cat\n[content of type \"image\" is left out]");
    assert_eq!((&told[0]["is_error"], &told[1]["is_error"]), (&json!(false), &json!(true)));
    let calls =
        ["a__look", "a__broken"].map(|name| json!({ "id": 7, "method": "tools/call", "params": { "name": name } }));
    let told = send(&mut web, json!(calls)).await["messages"].take();
    assert_eq!((&told[0]["result"]["content"], &told[1]["error"]["code"]), (&content, &json!(-32602)));
}
