//! MCP servers, as a client of the gateway sees them.

use serde_json::{Value, json};

use super::{
    client::{Relay, call, message, stateless},
    error_text, names,
};
use crate::harness::{
    Gate, Who,
    mcp::{SESSIONS, STATELESS, Upstream, servers},
};

const RULES: &str = r#"
interlock: 1
default: allow
rules:
  - {id: hide, effect: deny, tools: "*__hidden"}
  - {id: private, text: Private files stay so, effect: deny, tools: "*__resources_read", keywords: [private]}
  - {id: mask, effect: redact, at: result, tools: "*__search", patterns: ['\d{3}-\d{2}-\d{4}']}
"#;

/// The servers `a`, by stdio in the older revision, and `b`, by HTTP in the newer. Each has a library of its own.
async fn two_servers(prepare: impl Fn(&Upstream)) -> (Gate, [Upstream; 2]) {
    let tools = ["search", "hidden", "dotted.name"];
    let both = [Upstream::start(SESSIONS, &tools).await, Upstream::start(STATELESS, &tools).await];
    for (upstream, name) in both.iter().zip(["a", "b"]) {
        upstream.script().capabilities = json!({"tools": {}, "resources": {}, "prompts": {}, "completions": {}});
        let template = json!({"name": "t", "uriTemplate": format!("{name}://{{path}}")});
        let resources = [format!("doc://{name}"), "doc://both".into()].map(|uri| json!({"name": "r", "uri": uri}));
        for (method, result) in [
            ("resources/list", json!({"resources": resources})),
            ("resources/templates/list", json!({"resourceTemplates": [template]})),
            ("resources/read", json!({"contents": [{"text": name}], "ttlMs": 9000, "cacheScope": "public"})),
            ("prompts/list", json!({"prompts": [{"name": "greet"}]})),
            ("prompts/get", json!({"messages": [], "description": name})),
            ("completion/complete", json!({"completion": {"values": [name]}})),
        ] {
            upstream.result(method, &result.to_string());
        }
        prepare(upstream);
    }
    let gate = Gate::running(RULES, &servers(&[("a", &both[0].stdio()), ("b", &both[1].http())])).await;
    gate.offers("a__search").await;
    gate.offers("b__search").await;
    (gate, both)
}

#[tokio::test]
async fn client_sees_every_page_of_two_servers_under_stable_names_and_no_hidden_tool() {
    let (gate, [a, b]) = two_servers(|upstream| {
        let mut script = upstream.script();
        script.tools.extend(["four", "five"].map(crate::harness::mcp::tool));
        script.tools[0]["unheard-of"] = json!({"kept": true});
        (script.page, script.streams) = (2, true);
        let noise = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {}}).to_string();
        script.before.insert("tools/list".into(), vec![noise, "junk".into()]);
    })
    .await;
    let list = message(1, "tools/list", json!({}));
    let (mut all, mut one) = (Relay::start(&gate, "alice", &[]), Relay::start(&gate, "alice", &["--server", "b"]));
    let listed = all.ask(list.clone()).await;
    let is_plain =
        |name: &&str| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    assert!(names(&listed).iter().all(is_plain) && names(&listed).len() == 8, "{listed}");
    assert!(names(&listed).contains(&"a__search") && names(&listed).contains(&"b__search"));
    assert_eq!(gate.web(Some(Who::Named("alice"))).await.mcp("/mcp", &list).await.json(), listed);

    let own = one.ask(list).await;
    assert_eq!(names(&own), ["dotted.name", "five", "four", "search"]);
    assert_eq!(own["result"]["tools"][3], b.script().tools[0]);
    assert!(error_text(&one.ask(call(2, "hidden", json!({}))).await).contains("Rule hide"));
    assert_eq!(one.ask(call(2, "a__search", json!({}))).await["error"]["code"], -32602);
    assert!(one.ask(call(3, "dotted.name", json!({}))).await["result"]["content"].is_array());
    assert_eq!((a.calls(), b.calls(), &b.seen("tools/call")[0]["params"]["name"]), (0, 1, &json!("dotted.name")));
}

#[tokio::test]
async fn servers_result_reaches_the_client_unchanged_unless_a_rule_masks_it() {
    let (gate, [a, _]) = two_servers(|_| ()).await;
    let (mut relay, mut web) = (Relay::start(&gate, "alice", &[]), gate.web(Some(Who::Named("alice"))).await);
    let search = call(1, "a__search", json!({}));
    for answer in [
        r#""result":{"content":[{"type":"text","text":"no such page"}],"isError":true}"#,
        r#""result":{"content":[],"structuredContent":{"z": 1.50,"id":123456789012345678901234567890,"t":"\u00e9"}}"#,
        r#""result":{"_meta":{"k":1},"content":[{"type":"hologram"}],"error":{"code":1},"unheard-of":1e2}"#,
        r#""error":{"code":-32000,"message":"busy","data":[1.0]}"#,
    ] {
        a.script().answers.insert("search".into(), answer.into());
        relay.send(search.clone()).await;
        let expected = format!(r#"{{"jsonrpc":"2.0","id":1,{answer}}}"#);
        assert_eq!(relay.line().await, expected);
        assert!(web.mcp("/mcp", &search).await.text.contains(&expected));
    }
    a.result("search", r#"{"content":[{"type":"text","text":"is 078-05-1120"}]}"#);
    let content = relay.ask(search).await["result"]["content"].take();
    assert_eq!(content[0]["text"], "is [redacted]");
    assert_eq!(content[1]["text"], "Interlock: Rule mask masks part of the output.");
}

#[tokio::test]
async fn unknown_method_batch_and_call_without_an_id_never_reach_upstream() {
    let (gate, [a, _]) = two_servers(|_| ()).await;
    let (mut relay, mut web) =
        (Relay::start(&gate, "alice", &["--server", "a"]), gate.web(Some(Who::Named("alice"))).await);
    let (search, before) = (call(1, "search", json!({})), a.script().seen.len());
    let mut nameless = search.clone();
    nameless.as_object_mut().unwrap().remove("id");
    for unanswered in
        [nameless, call(Value::Null, "search", json!({})), json!({"jsonrpc": "2.0", "id": 1, "result": {}})]
    {
        relay.send(unanswered.clone()).await;
        assert_eq!(web.mcp("/mcp/a", &unanswered).await.status, 202);
    }
    for (request, code) in [
        (message(1, "admin/wipe", json!({})), -32601),
        (message(1, "Tools/Call", search["params"].clone()), -32601),
        (message(1, "resources/subscribe", json!({"uri": "doc://a"})), -32601),
        (call(1, "a__resources_read", json!({"uri": "doc://a"})), -32602),
        (json!([search]), -32600),
    ] {
        relay.send(request.clone()).await;
        for response in [relay.next().await, web.mcp("/mcp/a", &request).await.json()] {
            assert_eq!(response["error"]["code"], code, "{request}");
        }
    }
    relay.ask(search).await;
    assert_eq!(a.script().seen.len(), before + 1);
}

#[tokio::test]
async fn resource_reads_and_prompts_are_governed_and_reach_only_their_own_server() {
    let (gate, [a, b]) = two_servers(|_| ()).await;
    let mut relay = Relay::start(&gate, "alice", &[]);
    let mut ask = async |method, params| relay.ask(stateless(message(1, method, params))).await;
    assert_eq!(ask("resources/list", json!({})).await["result"]["resources"].as_array().unwrap().len(), 4);
    for uri in ["doc://b", "b://some/path"] {
        let read = ask("resources/read", json!({"uri": uri})).await["result"].take();
        assert_eq!((&read["contents"][0]["text"], &read["cacheScope"]), (&json!("b"), &json!("private")));
    }
    for (uri, words) in [("b://private", "Rule private"), ("doc://both", "several"), ("doc://none", "no server")] {
        let refused = ask("resources/read", json!({"uri": uri})).await;
        assert!(refused["error"]["message"].as_str().unwrap().contains(words), "{refused}");
    }
    assert_eq!((a.seen("resources/read").len(), b.seen("resources/read").len()), (0, 2));

    let prompts = ask("prompts/list", json!({})).await;
    assert_eq!(prompts["result"]["prompts"], json!([{"name": "a__greet"}, {"name": "b__greet"}]));
    assert_eq!(ask("prompts/get", json!({"name": "a__greet"})).await["result"]["description"], "a");
    assert_eq!(a.seen("prompts/get")[0]["params"], json!({"name": "greet"}));
    for reference in
        [json!({"type": "ref/prompt", "name": "b__greet"}), json!({"type": "ref/resource", "uri": "b://{path}"})]
    {
        let params = json!({"ref": reference, "argument": {"name": "path", "value": ""}});
        assert_eq!(ask("completion/complete", params).await["result"]["completion"]["values"][0], "b");
    }
    assert_eq!(b.seen("completion/complete")[0]["params"]["ref"]["name"], "greet");
}
