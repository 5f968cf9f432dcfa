//! One event, as any of the hosts writes it.

use std::io;

use interlock_core::{Digest, canonical, json, limits::HOOK_EVENT_BYTES};
use interlock_proto::HostReport;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::host::{Host, Stage};
use crate::{
    error::{Error, Result},
    input::{self, BOM},
};

pub enum Heard {
    /// It has no text if an agent wrote it for a subagent.
    Prompt {
        conversation: String,
        text: Option<String>,
    },
    Tool(Event),
}

pub struct Event {
    /// The host's id for it, or empty.
    pub conversation: String,
    pub stage: Stage,
    pub tool: String,
    pub arguments: Value,
    pub cwd: Option<String>,
    /// Names the call, and after it has run says how it ended.
    pub report: HostReport,
}

#[derive(Deserialize)]
struct Sent {
    hook_event_name: String,
    prompt: Option<String>,
    agent_id: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Box<RawValue>>,
    tool_use_id: Option<String>,
    session_id: Option<String>,
    conversation_id: Option<String>,
    cwd: Option<String>,
    workspace_roots: Option<Vec<String>>,
    #[serde(alias = "tool_output")]
    tool_response: Option<Box<RawValue>>,
    #[serde(alias = "error_message")]
    error: Option<Box<RawValue>>,
}

impl Heard {
    pub fn read(host: Host) -> Result<Self> {
        let bad =
            |cause: String| Error::Hook(format!("stdin is not a tool event or prompt of {}: {cause}", host.name()));
        let text = input::read_from(io::stdin(), HOOK_EVENT_BYTES).map_err(|cause| bad(cause.to_string()))?;
        let sent: Sent = serde_json::from_str(text.trim_start_matches(BOM)).map_err(|cause| bad(cause.to_string()))?;
        let known = host.events().find(|(name, _)| *name == sent.hook_event_name);
        let (_, stage) = known.ok_or_else(|| bad(format!("it is a `{:.60}`", sent.hook_event_name)))?;
        let conversation = sent.conversation_id.or(sent.session_id).unwrap_or_default();
        if stage == Stage::Prompt {
            let text = sent.prompt.filter(|_| !conversation.is_empty());
            let text = text.ok_or_else(|| bad("it lacks the `prompt` or the conversation's id".into()))?;
            let is_users = sent.agent_id.is_none_or(|id| id.is_empty());
            return Ok(Self::Prompt { conversation, text: is_users.then_some(text) });
        }
        let call = sent.tool_name.zip(sent.tool_input);
        let (tool, input) = call.ok_or_else(|| bad("it lacks `tool_name` or `tool_input`".into()))?;
        let arguments = canonical::parse_object(&unquoted(&input));
        let arguments = arguments.map_err(|cause| Error::Json { what: "tool_input", cause })?;

        // Gemini gives a call no id, so there the latest call with the same tool and arguments is meant.
        let id = sent.tool_use_id.filter(|id| !id.is_empty());
        let id = id.unwrap_or_else(|| Digest::of(json(&(&tool, &arguments))).to_string());
        let output = sent.error.or(sent.tool_response).as_deref().map(unquoted).unwrap_or_default();
        let has_error = |response: Value| response.get("error").is_some_and(|error| !error.is_null());
        let failed =
            stage == Stage::Failed || host == Host::Gemini && serde_json::from_str(&output).is_ok_and(has_error);
        Ok(Self::Tool(Event {
            stage,
            // Cursor's spelling is no name.
            tool: tool.strip_prefix("MCP:").map_or(tool.clone(), |tool| format!("mcp__{tool}")),
            arguments,
            cwd: sent.cwd.into_iter().chain(sent.workspace_roots.unwrap_or_default()).find(|dir| !dir.is_empty()),
            report: HostReport { call_id: format!("{}/{conversation}/{id}", host.name()), failed, output },
            conversation,
        }))
    }
}

/// The text in a JSON string, or any other value as it was written.
fn unquoted(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into())
}
