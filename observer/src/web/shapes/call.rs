//! One tool call, as each family of clients writes it.

use interlock_core::host::Runner;
use interlock_proto::{HostCall, SubmitRequest};
use serde::Serialize;
use serde_json::Value;

use super::object::Object;
use crate::envelope::Envelope;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Gemini,
    /// As its Python SDK spells it.
    #[serde(rename = "gemini")]
    GeminiSnake,
    Langchain,
    Mcp,
    ClaudeHook,
}

pub struct Call {
    pub shape: Shape,
    pub id: Value,
    pub request: SubmitRequest,
}

impl Call {
    /// `None` if the object is no call.
    pub fn of(object: &Object, kind: &str) -> Result<Option<Self>, String> {
        let inner = |key| Object::of(object.need(key)?);
        let call = match (kind, object.first(&["tool_name", "method", "function", "functionCall", "function_call"])) {
            ("function_call", _) => Self::new(Shape::OpenaiResponses, id(object, "call_id")?, object, "arguments"),
            ("tool_use", _) => Self::new(Shape::Anthropic, id(object, "id")?, object, "input"),
            ("tool_call", _) => Self::new(Shape::Langchain, id(object, "id")?, object, "args"),
            ("", Some("tool_name")) => Self::of_hook(object),
            ("", Some("method")) if object.text("method")? == "tools/call" => {
                object.has_only(&["method", "params"])?;
                Self::new(Shape::Mcp, id(object, "id")?, &inner("params")?, "arguments")
            }
            ("" | "function", Some("function")) => {
                object.has_only(&["function"])?;
                Self::new(Shape::OpenaiChat, id(object, "id")?, &inner("function")?, "arguments")
            }
            ("", Some(key @ ("functionCall" | "function_call"))) if !object.has("role") => {
                object.has_only(&[key])?;
                let (call, shape) =
                    (inner(key)?, if key == "functionCall" { Shape::Gemini } else { Shape::GeminiSnake });
                Self::new(shape, id(&call, "id")?, &call, "args")
            }
            ("", None) => match object.first(&["args", "input", "arguments"]) {
                Some("args") => Self::new(Shape::Langchain, id(object, "id")?, object, "args"),
                Some("input") => Self::new(Shape::Anthropic, id(object, "id")?, object, "input"),
                Some(key) => Self::new(Shape::Mcp, id(object, "id")?, object, key),
                None => return Ok(None),
            },
            _ => return Ok(None),
        }?;
        Envelope::try_from(call.request.clone()).map_err(|malformed| malformed.to_string())?;
        Ok(Some(call))
    }

    fn new(shape: Shape, id: Value, call: &Object, arguments: &str) -> Result<Self, String> {
        call.has_only(&["name", arguments])?;
        let goes_on = call.read("willContinue")? || call.read("will_continue")?;
        if goes_on || !matches!(&*call.text("status")?, "" | "completed") {
            return Err("the call is not complete".into());
        }
        let may_omit = matches!(shape, Shape::Gemini | Shape::GeminiSnake | Shape::Mcp) && !call.has(arguments);
        let arguments = if may_omit { String::new() } else { text_of(call, arguments)? };
        let tool = call.need("name").and_then(|_| call.text("name"))?;
        let idempotency_key = match shape {
            Shape::Mcp if call.has("_meta") => Object::of(call.need("_meta")?)?.text("interlock/idempotency_key")?,
            _ => String::new(),
        };
        Ok(Self { shape, id, request: SubmitRequest { tool, arguments, idempotency_key, ..SubmitRequest::default() } })
    }

    fn of_hook(event: &Object) -> Result<Self, String> {
        event.has_only(&["tool_name", "tool_input"])?;
        if !matches!(&*event.text("hook_event_name")?, "" | "PreToolUse") || event.has("tool_response") {
            return Err("only a PreToolUse event asks for a call; /v1/reports takes its outcome".into());
        }
        let host = HostCall { call_id: event.text("tool_use_id")?, cwd: event.text("cwd")?, ..HostCall::default() };
        let request = SubmitRequest {
            tool: event.text("tool_name")?,
            arguments: text_of(event, "tool_input")?,
            runner: Runner::Host.to_string(),
            host: Some(host),
            ..SubmitRequest::default()
        };
        Ok(Self { shape: Shape::ClaudeHook, id: id(event, "tool_use_id")?, request })
    }
}

/// Arguments are an object, or a string that holds one.
fn text_of(call: &Object, key: &str) -> Result<String, String> {
    let written = call.need(key)?.get();
    if written.starts_with('"') { call.text(key) } else { Ok(written.into()) }
}

fn id(object: &Object, key: &str) -> Result<Value, String> {
    let id: Value = object.read(key)?;
    let is_exact = id.is_null() || id.is_string() || id.is_i64() || id.is_u64();
    is_exact.then_some(id).ok_or_else(|| format!("`{key}`: expected a string or a 64-bit integer"))
}
