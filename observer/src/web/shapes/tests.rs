use super::*;

const CHAT: &str = r#"{"id":"1","type":"function","function":{"name":"pay","arguments":"{}"}}"#;
const USE: &str = r#"{"type":"tool_use","id":"1","name":"pay","input":{}}"#;
const OWN: &str = r#"{"type":"tool_call","id":"1","name":"pay","args":{}}"#;

fn read(text: &str) -> Result<Found, String> {
    find(&text.replace("CHAT", CHAT).replace("USE", USE).replace("OWN", OWN))
}

#[test]
fn each_shape_gives_its_one_call() {
    for (shape, text) in [
        (Shape::OpenaiChat, "CHAT"),
        (Shape::OpenaiChat, r#"{"tool_calls":[{"function":{"name":"pay","arguments":""}}]}"#),
        (Shape::OpenaiChat, r#"{"role":"assistant","content":null,"function_call":null,"tool_calls":[CHAT]}"#),
        (Shape::OpenaiResponses, r#"{"item":{"type":"function_call","call_id":"1","name":"pay","arguments":"{}"}}"#),
        (Shape::OpenaiResponses, r#"{"response":{"output":[{"type":"function_call","name":"pay","arguments":{}}]}}"#),
        (Shape::Anthropic, r#"[{"type":"text","text":"a"},{"type":"thinking","thinking":"b"},USE]"#),
        (Shape::Anthropic, r#"{"content":[USE]}"#),
        (Shape::Anthropic, r#"{"name":"pay","input":{}}"#),
        (Shape::Gemini, r#"{"functionCall":{"name":"pay"},"thoughtSignature":"a"}"#),
        (Shape::GeminiSnake, r#"{"role":"model","parts":[{"text":null,"function_call":{"name":"pay","args":{}}}]}"#),
        (Shape::Langchain, r#"{"name":"pay","args":{}}"#),
        (
            Shape::Langchain,
            r#"{"type":"ai","content":["a",USE],"additional_kwargs":{"tool_calls":[CHAT]},"tool_calls":[OWN]}"#,
        ),
        (Shape::Mcp, r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","_meta":{}}}"#),
        (Shape::Mcp, r#"{"name":"pay","arguments":{}}"#),
        (Shape::ClaudeHook, r#"{"tool_name":"pay","tool_input":{}}"#),
    ] {
        let calls = read(text).unwrap_or_else(|why| panic!("{text}: {why}")).calls;
        let calls: Vec<_> = calls.iter().map(|call| (call.shape, &*call.request.tool)).collect();
        assert_eq!(calls, [(shape, "pay")], "{text}");
    }
}

#[test]
fn reply_without_a_call_has_none_and_the_providers_own_are_named() {
    assert!(
        read(r#"{"choices":[{"finish_reason":"length","message":{"role":"assistant","content":"a"}}]}"#)
            .unwrap()
            .calls
            .is_empty()
    );
    let found = read(r#"[{"type":"server_tool_use","id":"2","name":"web_search","input":{}},USE]"#).unwrap();
    assert_eq!((found.calls.len(), found.provider_ran), (1, ["server_tool_use".into()].into()));
}

#[test]
fn whatever_could_hide_or_change_a_call_is_refused() {
    let many = format!("[{}]", ["USE"; HTTP_BATCH_CALLS + 1].join(","));
    let deep = format!("{}USE{}", r#"{"item":"#.repeat(100_000), "}".repeat(100_000));
    for (text, why) in [
        ("{}", "unrecognised"),
        ("[]", "unrecognised"),
        ("[USE,{}]", "[1]: the shape is unrecognised"),
        ("[USE,7]", "expected an object"),
        (r#"{"text":"pay"}"#, "unrecognised"),
        (r#"{"method":"resources/read","params":{"name":"pay"}}"#, "unrecognised"),
        (r#"{"tool_calls":[CHAT,{"text":"a"}]}"#, "tool_calls[1]"),
        (r#"{"output":[{"type":"computer_call","call_id":"1"}]}"#, "`computer_call` is unrecognised"),
        (r#"{"tool_calls":[{"type":"custom","custom":{"name":"pay","input":"a"}}]}"#, "`custom` is unrecognised"),
        (r#"{"type":"response.output_item.added","item":USE}"#, "unrecognised"),
        (r#"{"choices":[{"delta":{"tool_calls":[CHAT]}}]}"#, "unrecognised"),
        (&deep, "unrecognised"),
        (r#"{"name":"pay","args":{},"input":{}}"#, "ambiguous"),
        (r#"{"tool_name":"noop","tool_input":{},"tool_calls":[CHAT]}"#, "ambiguous"),
        (r#"{"output":[],"tool_calls":[CHAT]}"#, "ambiguous"),
        (r#"[{"type":"text","text":"a","functionCall":{"name":"pay"}}]"#, "ambiguous"),
        (r#"{"role":"assistant","content":[USE],"tool_calls":[CHAT]}"#, "ambiguous"),
        (r#"{"type":"ai","content":[USE],"tool_calls":[]}"#, "ambiguous"),
        (r#"{"choices":[{"message":{"tool_calls":[CHAT]}},{"message":{"tool_calls":[CHAT]}}]}"#, "ambiguous"),
        (r#"{"type":"function_call","name":"pay","namespace":"bank","arguments":"{}"}"#, "ambiguous"),
        (r#"{"role":"assistant","function_call":{"name":"pay","arguments":"{}"}}"#, "deprecated"),
        (r#"{"type":"ai","tool_calls":[OWN],"invalid_tool_calls":[{}]}"#, "cannot be read"),
        (r#"{"role":"assistant","content":[USE],"stop_reason":"max_tokens"}"#, "not be complete"),
        (r#"{"functionCall":{"name":"pay","willContinue":true}}"#, "not complete"),
        (r#"[{"role":"assistant","content":[USE]},{"role":"user","content":"a"}]"#, "not the model's"),
        (r#"{"hook_event_name":"PostToolUse","tool_name":"pay","tool_input":{}}"#, "PreToolUse"),
        (r#"{"type":"tool_use","name":"pay"}"#, "`input` is missing"),
        (r#"{"name":"pay","args":{},"authorization":"a"}"#, "its own authorization"),
        (r#"{"tool_calls":[CHAT],"tool_calls":[]}"#, "duplicate key"),
        (r#"{"name":"pay","arguments":"{\"a\":1,\"a\":2}"}"#, "duplicate key"),
        (r#"{"name":"pay","args":{"a":18446744073709551617}}"#, "neither a 64-bit integer"),
        (&many, "past the limit"),
    ] {
        let refusal = read(text).err().unwrap_or_default();
        assert!(refusal.contains(why), "{text:.200}: {refusal}");
    }
}

#[test]
fn mcp_call_keeps_its_own_idempotency_key() {
    let calls = read(r#"{"name":"pay","arguments":{},"_meta":{"interlock/idempotency_key":"k"}}"#).unwrap().calls;
    assert_eq!(calls[0].request.idempotency_key, "k");
}
