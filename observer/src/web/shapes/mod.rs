//! Finds every tool call in what a model or a host wrote, or refuses all of it.

mod call;
mod object;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use call::{Call, Shape};
use interlock_core::limits::{HTTP_BATCH_CALLS, HTTP_REPLY_LEVELS};
use object::Object;
use serde_json::value::RawValue;

/// The `type`s, or for Gemini the keys, of the parts of a reply that ask for nothing.
const PROSE: &[&str] = &[
    "text",
    "output_text",
    "refusal",
    "thinking",
    "redacted_thinking",
    "reasoning",
    "compaction",
    "container_upload",
    "inlineData",
    "inline_data",
    "thoughtSignature",
    "thought_signature",
];
/// Likewise, of the calls that the model's provider has run itself, and their results.
const PROVIDERS: &[&str] = &[
    "server_tool_use",
    "mcp_tool_use",
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
    "server_tool_call",
    "executableCode",
    "executable_code",
    "codeExecutionResult",
    "code_execution_result",
    "toolCall",
    "toolResponse",
];
/// Why a reply stopped, if its last call may lack some of its arguments or be missing.
const CUT_SHORT: &[&str] = &[
    "length",
    "max_tokens",
    "MAX_TOKENS",
    "model_context_window_exceeded",
    "incomplete",
    "in_progress",
    "content_filter",
    "refusal",
];
const DEPRECATED: &str = "a message's `function_call` is deprecated; ask the model with `tools`";
const UNRECOGNISED: &str = "the shape is unrecognised; send a tool call, a list of them, or a model's whole reply";

#[derive(Default)]
pub struct Found {
    pub calls: Vec<Call>,
    pub provider_ran: BTreeSet<String>,
}

pub fn find(text: &str) -> Result<Found, String> {
    let mut found = Found::default();
    let body: &RawValue = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
    match serde_json::from_str::<Vec<&RawValue>>(body.get()) {
        Ok(items) if items.is_empty() => Err(UNRECOGNISED.into()),
        Ok(items) => found.list("", &items, 0),
        Err(_) => found.item(body, 0),
    }?;
    // A stream's events repeat each call, and so may a list of a reply and its parts.
    let mut seen = BTreeSet::new();
    let mut named = found.calls.iter().filter(|call| !call.id.is_null() && call.id != "");
    match named.find(|call| !seen.insert((call.id.to_string(), &call.request.tool))) {
        Some(call) => Err(format!("the call {:.40} comes twice; send each once, with its own id", call.id.to_string())),
        None => Ok(found),
    }
}

impl Found {
    fn list(&mut self, key: &str, items: &[&RawValue], level: usize) -> Result<(), String> {
        let mut each = items.iter().enumerate();
        each.try_for_each(|(at, item)| self.item(item, level + 1).map_err(|why| format!("{key}[{at}]: {why}")))
    }

    fn item(&mut self, value: &RawValue, level: usize) -> Result<(), String> {
        if level > HTTP_REPLY_LEVELS {
            return Err(UNRECOGNISED.into());
        }
        let (object, before) = (Object::of(value)?, self.calls.len());
        let kind = object.text("type")?;
        if let Some(call) = Call::of(&object, &kind)? {
            self.calls.push(call);
            let fits = self.calls.len() <= HTTP_BATCH_CALLS;
            return fits.then_some(()).ok_or(format!("it is past the limit of {HTTP_BATCH_CALLS} calls"));
        }
        let holders =
            ["choices", "candidates", "output", "response", "item", "message", "parts", "tool_calls", "content"];
        match (&*kind, object.first(&holders)) {
            ("", Some(key @ ("choices" | "candidates"))) => {
                object.has_only(&[key])?;
                match object.read::<Vec<_>>(key)?[..] {
                    [only] => self.list(key, &[only], level),
                    _ => Err(format!("`{key}` are alternatives, so the shape is ambiguous; send exactly one")),
                }
            }
            ("", Some(key @ ("output" | "parts"))) => {
                object.has_only(&[key])?;
                check_role(&object)?;
                self.list(key, &object.read::<Vec<_>>(key)?, level)
            }
            ("" | "response.completed", Some(key @ "response"))
            | ("" | "response.output_item.done", Some(key @ "item"))
            | ("", Some(key @ "message")) => self.within(&object, key, level),
            ("", Some("content")) if !object.has("role") && object.need("content")?.get().starts_with('{') => {
                self.within(&object, "content", level)
            }
            ("" | "message" | "ai", key) if key == Some("tool_calls") || object.has("role") || !kind.is_empty() => {
                self.message(&object, kind == "ai", level)
            }
            ("", Some("content")) if object.need("content")?.get().starts_with('[') => {
                self.message(&object, false, level)
            }
            _ if level > 0 => self.aside(&object, &kind),
            _ => Err(UNRECOGNISED.into()),
        }?;
        // LangChain keeps the provider's reason apart, and completes a call's JSON that was cut short.
        let metadata = object.get("response_metadata").map(Object::of).transpose()?;
        metadata.iter().chain([&object]).try_for_each(|object| check_ending(object, self.calls.len() > before))
    }

    fn within(&mut self, object: &Object, key: &str, level: usize) -> Result<(), String> {
        object.has_only(&[key])?;
        self.item(object.need(key)?, level + 1).map_err(|why| format!("{key}: {why}"))
    }

    fn message(&mut self, message: &Object, is_langchain: bool, level: usize) -> Result<(), String> {
        if message.has("function_call") {
            return Err(DEPRECATED.into());
        }
        message.has_only(&["content", "tool_calls", "name"])?;
        check_role(message)?;
        if !message.read::<Vec<&RawValue>>("invalid_tool_calls")?.is_empty() {
            return Err("`invalid_tool_calls` holds a call that cannot be read".into());
        }
        let start = self.calls.len();
        for (at, call) in message.read::<Vec<&RawValue>>("tool_calls")?.into_iter().enumerate() {
            self.item(call, level + 1).map_err(|why| format!("tool_calls[{at}]: {why}"))?;
            if self.calls.len() != start + at + 1 {
                return Err(format!("tool_calls[{at}]: {UNRECOGNISED}"));
            }
        }
        let listed = self.calls.len();
        if message.get("content").is_some_and(|content| !content.get().starts_with('"')) {
            let mut blocks: Vec<&RawValue> = message.read("content")?;
            blocks.retain(|block| !block.get().starts_with('"'));
            self.list("content", &blocks, level)?;
        }
        if let Some(extra) = message.get("additional_kwargs").map(Object::of).transpose()? {
            // Beside `tool_calls` it is a copy of one of them.
            if extra.has("function_call") && listed == start {
                return Err(DEPRECATED.into());
            }
            self.list("additional_kwargs.tool_calls", &extra.read::<Vec<_>>("tool_calls")?, level)?;
        }
        if listed == start && !is_langchain {
            return Ok(());
        }
        // LangChain keeps the provider's own form of each call beside its own.
        let (others, own) = (self.calls.split_off(listed), self.calls.get(start..).unwrap_or_default());
        let is_copy =
            |other: &Call| own.iter().any(|call| call.id == other.id && call.request.tool == other.request.tool);
        match others.iter().all(|other| is_langchain && is_copy(other)) {
            true => Ok(()),
            false => Err("the shape is ambiguous, since it has a call outside `tool_calls`".into()),
        }
    }

    /// Anything that is not known to ask for nothing might be a call.
    fn aside(&mut self, object: &Object, kind: &str) -> Result<(), String> {
        let kind = if kind.is_empty() { object.first(PROVIDERS).or(object.first(PROSE)).unwrap_or("") } else { kind };
        if PROVIDERS.contains(&kind) || kind.ends_with("_tool_result") {
            self.provider_ran.insert(kind.into());
            return object.has_only(&["name", "input", "args", "arguments", "output", "content"]);
        }
        match kind {
            "reasoning" | "compaction" => object.has_only(&["content"]),
            _ if PROSE.contains(&kind) => object.has_only(&[]),
            "" => Err(UNRECOGNISED.into()),
            _ => Err(format!("the type `{kind:.40}` is unrecognised, and may be a call that the gate cannot run")),
        }
    }
}

/// A conversation's earlier calls have run already.
fn check_role(message: &Object) -> Result<(), String> {
    let is_models = matches!(&*message.text("role")?, "" | "assistant" | "model");
    is_models.then_some(()).ok_or("the message is not the model's; send only its latest reply".into())
}

fn check_ending(reply: &Object, has_calls: bool) -> Result<(), String> {
    for key in ["finish_reason", "finishReason", "stop_reason", "status"] {
        let reason = reply.text(key)?;
        if reason == "MALFORMED_FUNCTION_CALL" || has_calls && CUT_SHORT.contains(&&*reason) {
            return Err(format!("`{key}` is `{reason}`, so a call may not be complete"));
        }
    }
    Ok(())
}
