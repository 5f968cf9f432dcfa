//! What to tell the model of its calls, in the shape in which it made them.

use interlock_core::{Status::Granted, json};
use interlock_proto::Answer;
use serde_json::{Value, json};
use tonic::Status;

use super::shapes::{Call, Shape};
use crate::mcp::{
    fault::Fault,
    message::{Members, Raw, member, members, raw},
    results,
};

/// A call and its answer in MCP's terms, from which the other shapes take their words.
pub struct Told<'a> {
    call: &'a Call,
    is_granted: bool,
    /// The error is a server's own JSON-RPC error.
    result: Result<Members, Raw>,
}

impl<'a> Told<'a> {
    pub fn new(call: &'a Call, answer: &Result<Answer, Status>, is_servers: bool) -> Self {
        let result = match answer {
            Ok(answer) if is_servers => results::of_server_tool(answer).or_else(|fault| match fault {
                Fault::Rpc(_, error) => Err(serde_json::from_str(&error).unwrap_or_default()),
                Fault::Gate(status) => Ok(not_taken(&status)),
            }),
            Ok(answer) => Ok(results::of_own_tool(answer)),
            Err(status) => Ok(not_taken(status)),
        };
        Self { call, is_granted: answer.as_ref().is_ok_and(|answer| answer.status == Granted.as_str()), result }
    }

    fn words(&self) -> (String, bool) {
        let result = match &self.result {
            Ok(result) => result,
            Err(fault) => return (json(fault), true),
        };
        let content: Vec<Value> = member(result, "content").unwrap_or_default();
        let text_of = |block: &Value| match block.get("text").or(block.pointer("/resource/text")) {
            Some(Value::String(text)) => text.clone(),
            _ => format!("[content of type {} is left out]", block.get("type").unwrap_or_default()),
        };
        let text =
            if content.is_empty() { json(result) } else { content.iter().map(text_of).collect::<Vec<_>>().join("\n") };
        (text, member(result, "isError").unwrap_or(false))
    }

    fn written(&self) -> Raw {
        let (Call { shape, id, request }, (text, is_error)) = (self.call, self.words());
        let name = &request.tool;
        raw(&match shape {
            Shape::OpenaiChat => json!({ "role": "tool", "tool_call_id": id, "content": text }),
            Shape::OpenaiResponses => json!({ "type": "function_call_output", "call_id": id, "output": text }),
            Shape::Anthropic => {
                json!({ "type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error })
            }
            Shape::Gemini | Shape::GeminiSnake => {
                let key = if *shape == Shape::Gemini { "functionResponse" } else { "function_response" };
                let mut response = members(
                    &json!({ "name": name, "response": { (if is_error { "error" } else { "output" }): text } }),
                );
                response.extend((!id.is_null()).then(|| ("id".into(), raw(id))));
                json!({ key: response })
            }
            Shape::Langchain => {
                let status = if is_error { "error" } else { "success" };
                json!({ "type": "tool", "tool_call_id": id, "name": name, "content": text, "status": status })
            }
            Shape::Mcp => {
                let (key, value) =
                    self.result.as_ref().map_or_else(|fault| ("error", raw(fault)), |result| ("result", raw(result)));
                let mut response = members(&json!({ "jsonrpc": "2.0", "id": id }));
                response.insert(key.into(), value);
                return raw(&response);
            }
            // The host's own permissions still apply.
            Shape::ClaudeHook if self.is_granted => json!({}),
            // That goes for a call that the Executor has run too, or the host would run it again.
            Shape::ClaudeHook => {
                let reason =
                    if is_error { text } else { format!("Interlock ran this call itself. Its output: {text}") };
                json!({ "hookSpecificOutput": {
                    "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
                }})
            }
        })
    }
}

fn not_taken(status: &Status) -> Members {
    let text = format!("Interlock could not take this call: {}", status.message());
    members(&json!({ "content": [{ "type": "text", "text": text }], "isError": true }))
}

/// Anthropic and Gemini want all the results of one turn in one message.
pub fn messages(told: &[Told]) -> Vec<Raw> {
    let turn = |run: &[Told]| {
        let written: Vec<_> = run.iter().map(Told::written).collect();
        match run.first().map(|told| told.call.shape) {
            Some(Shape::Anthropic) => vec![raw(&json!({ "role": "user", "content": written }))],
            Some(Shape::Gemini | Shape::GeminiSnake) => vec![raw(&json!({ "role": "user", "parts": written }))],
            _ => written,
        }
    };
    told.chunk_by(|one, next| one.call.shape == next.call.shape).flat_map(turn).collect()
}
