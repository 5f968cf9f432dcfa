//! What becomes of a server's list of tools.

use interlock_core::catalogue::Catalogue;
use serde_json::{Value, json};

use super::{assert_ends, call, gate_with, state};
use crate::harness::{
    CONSTITUTION, Gate, eventually,
    mcp::{SESSIONS, STATELESS, Upstream, servers, tool},
};

async fn catalogue(gate: &Gate) -> Catalogue {
    gate.forge().await.control.catalogue().clone()
}

fn names(catalogue: &Catalogue) -> Vec<&str> {
    catalogue.tools.keys().map(|name| &**name).collect()
}

#[tokio::test]
async fn five_tools_in_pages_of_two_are_all_offered_and_a_repeating_cursor_is_an_error() {
    let (paged, endless) =
        (Upstream::start(STATELESS, &["a", "b", "c", "d", "e"]).await, Upstream::start(SESSIONS, &["a"]).await);
    paged.script().page = 2;
    endless.script().loops = true;
    let gate = Gate::running(CONSTITUTION, &servers(&[("s", &paged.stdio()), ("endless", &endless.http())])).await;
    gate.offers("s__e").await;
    let failed = async || Some(state(&gate, "endless").await).filter(|state| state.state == "down");
    assert!(eventually("the listing fails", failed).await.problem.contains("repeats a cursor"));
    assert_eq!(names(&catalogue(&gate).await), ["s__a", "s__b", "s__c", "s__d", "s__e"]);
}

#[tokio::test]
async fn notification_and_junk_before_the_list_change_nothing_and_hidden_tools_stay_hidden() {
    let upstream = Upstream::start(SESSIONS, &["echo", "hidden"]).await;
    let stray = json!({"jsonrpc": "2.0", "id": "other", "result": {"tools": [tool("stray")]}}).to_string();
    let junk =
        [r#"{"jsonrpc":"2.0","method":"notifications/message"}"#, "Listening…", "", "[3,null,{},null]", "{", &stray];
    upstream.script().before.insert("tools/list".into(), junk.map(String::from).into());
    let rule = "  - {id: hide, text: Hidden, effect: deny, tools: s__hidden}\n";
    let gate = Gate::running(&format!("{CONSTITUTION}{rule}"), &servers(&[("s", &upstream.stdio())])).await;
    gate.offers("s__echo").await;
    let listed = async || {
        let tools =
            gate.agent("alice").0.list_tools(interlock_proto::ListToolsRequest {}).await.unwrap().into_inner().tools;
        (!tools.is_empty()).then(|| tools.into_iter().map(|tool| tool.name).collect::<Vec<_>>())
    };
    assert_eq!(eventually("the tools are listed", listed).await, ["s__echo"]);
    assert_eq!(call(&gate, "s", "hidden", "{}").await.status, "denied");
    assert_eq!((upstream.calls(), upstream.script().starts), (0, 1));
}

#[tokio::test]
async fn two_servers_search_and_awkward_names_each_get_a_stable_name_of_their_own() {
    let long = "x".repeat(100);
    let awkward = ["search", "a.b", "a_b", "a b", "resources_read", "поиск", &long, &long[1..]];
    let (one, two) = (Upstream::start(SESSIONS, &awkward).await, Upstream::start(STATELESS, &["search"]).await);
    let gate = Gate::running(CONSTITUTION, &servers(&[("one", &one.stdio()), ("two", &two.http())])).await;
    gate.offers("one__search").await;
    gate.offers("two__search").await;
    let before = catalogue(&gate).await;
    let form = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
    for name in names(&before) {
        assert!(form.is_match(name), "{name}");
        assert_eq!(gate.agent("alice").call(name, "{}").await.status, "done");
    }
    let mut called: Vec<_> = one.seen("tools/call").iter().map(|call| call["params"]["name"].to_string()).collect();
    called.sort();
    called.dedup();
    assert_eq!((called.len(), two.calls()), (awkward.len(), 1));

    one.script().tools.reverse();
    one.script().tools.retain(|tool| tool["name"] != "a_b");
    one.announce().await;
    let shorter = async || Some(catalogue(&gate).await).filter(|now| now.tools.len() < before.tools.len());
    let after = eventually("the tool is gone", shorter).await;
    assert!(after.tools.len() == awkward.len() && after.tools.iter().all(|(name, offer)| before.tools[name] == *offer));
}

/// What is on offer, and why the rest is not, once a server lists `echo` and tools with these schemas.
async fn listed(schemas: Vec<Value>) -> (usize, String) {
    let upstream = Upstream::start(SESSIONS, &["echo"]).await;
    let tool = |(n, schema)| json!({"name": format!("t{n}"), "inputSchema": schema});
    upstream.script().tools.extend(schemas.into_iter().enumerate().map(tool));
    let catalogue = catalogue(&gate_with(&upstream, &upstream.http()).await).await;
    (catalogue.tools.len(), format!("{:?}", catalogue.servers["s"].unusable))
}

/// Closing it copies the long name to each property.
fn swelling(name_bytes: usize, properties: usize) -> Value {
    let properties: Value = (0..properties).map(|n| (format!("p{n}"), json!({"$ref": "#/definitions/a"}))).collect();
    let definitions = json!({"a": {"properties": {"x".repeat(name_bytes): {}}}});
    json!({"$schema": "http://json-schema.org/draft-07/schema#", "definitions": definitions, "properties": properties})
}

#[tokio::test]
async fn schema_cannot_hide_what_its_references_lead_to() {
    let rebased = |id: &str, draft: &str| {
        let inner = json!({id: "urn:a", "definitions": {"b": {"type": "string"}}, "not": {"$ref": "#/definitions/b"}});
        let (draft, not) = (format!("http://json-schema.org/{draft}/schema#"), json!({"$ref": "#/definitions/a/not"}));
        json!({"$schema": draft, "definitions": {"a": inner, "b": {}}, "not": not})
    };
    let harmless = json!({"$id": "urn:a", "default": {"id": "a"}});
    let (offered, why) = listed(vec![rebased("$id", "draft-07"), rebased("id", "draft-04"), harmless]).await;
    assert_eq!((offered, why.matches("below the top").count()), (2, 2), "{why}");
}

#[tokio::test]
async fn schema_that_would_swell_is_refused_before_it_is_closed() {
    let (offered, why) = listed(vec![swelling(100_000, 400)]).await;
    assert!(offered == 1 && why.contains("bytes of paths"), "{why}");
}

#[tokio::test]
async fn one_server_cannot_fill_the_catalogue() {
    let (offered, why) = listed(vec![swelling(50_000, 100); 2]).await;
    assert!(offered == 2 && why.contains("this server's tools pass the limit"), "{why}");
}

#[tokio::test]
async fn bad_tool_costs_only_itself_and_no_schema_is_fetched() {
    let upstream = Upstream::start(STATELESS, &["echo", "twice", "twice", "twice"]).await;
    let elsewhere = Upstream::start(STATELESS, &[]).await;
    let chain = |length: usize, link: fn(Value) -> Value| {
        let step = |n: usize| (format!("d{n}"), link(json!({"$ref": format!("#/$defs/d{}", n + 1)})));
        let defs: Value = (0..length).map(step).chain([(format!("d{length}"), json!({}))]).collect();
        json!({"$defs": defs, "not": {"$ref": "#/$defs/d0"}})
    };
    let schemas = [
        ("remote", json!({"not": {"$ref": elsewhere.url()}})),
        ("dialect", json!({"$schema": elsewhere.url()})),
        ("invalid", json!({"properties": {"a": {"pattern": "("}}})),
        ("array", json!({"type": "array"})),
        ("deep", (0..70).fold(json!({}), |inner, _| json!({"not": inner}))),
        ("chain", chain(5000, |next| next)),
        ("doubling", chain(30, |next| json!({"allOf": [next, next]}))),
        ("header", json!({"properties": {"a": {"type": "string", "x-mcp-header": "a\nb"}}})),
    ];
    let cyclic = json!({"name": "cyclic", "inputSchema": {"allOf": [{"$ref": "#"}]}});
    let tools = schemas.iter().map(|(name, schema)| json!({"name": name, "inputSchema": schema}));
    upstream.script().tools.extend([json!(7), json!({"name": "bare"}), cyclic].into_iter().chain(tools));
    let gate = gate_with(&upstream, &format!("{}, tools: {{ecko: {{min_approvals: 1}}}}", upstream.http())).await;
    let catalogue = catalogue(&gate).await;
    let unusable: Vec<_> = catalogue.servers["s"].unusable.keys().collect();
    let bad =
        ["#5", "array", "bare", "chain", "deep", "dialect", "doubling", "ecko", "header", "invalid", "remote", "twice"];
    assert_eq!(unusable, bad);
    assert_eq!(names(&catalogue), ["s__cyclic", "s__echo"]);
    for tool in ["cyclic", "echo"] {
        assert_ends(&call(&gate, "s", tool, "{}").await, "done", "content");
    }
    assert_eq!(elsewhere.script().requests, 0);
}
