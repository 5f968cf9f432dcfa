//! JSON-RPC as MCP uses it. What a client or a server wrote stays raw text.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::StatusCode;
use interlock_core::json;
use interlock_runtime::batch::offload;
use serde::{Deserialize, Serialize, de::DeserializeOwned, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::fault::{Fault, INTERNAL, INVALID_REQUEST, PARSE_ERROR, UNSUPPORTED_VERSION};

pub const STATELESS: &str = "2026-07-28";
pub const LATEST_WITH_OPENING: &str = "2025-11-25";
/// The revisions that open with `initialize`.
pub const OPENED: [&str; 3] = [LATEST_WITH_OPENING, "2025-06-18", "2025-03-26"];

pub type Raw = Box<RawValue>;
/// An object whose values are kept byte for byte.
pub type Members = BTreeMap<String, Raw>;

#[derive(Default)]
pub struct Message {
    /// Absent if no answer is due.
    pub id: Option<Raw>,
    pub method: String,
    pub params: Params,
    pub raw_params: Option<Raw>,
    /// Whether it is of the revision that has no `initialize`.
    pub is_stateless: bool,
}

/// What the gateway reads of any method's parameters. A key that comes twice is refused.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Params {
    pub name: Option<String>,
    pub uri: Option<String>,
    pub arguments: Option<Raw>,
    #[serde(rename = "ref")]
    pub reference: Option<Raw>,
    pub cursor: Option<String>,
    pub protocol_version: Option<String>,
    pub request_id: Option<Raw>,
    pub notifications: Filter,
    pub input_responses: Option<IgnoredAny>,
    pub request_state: Option<IgnoredAny>,
    #[serde(rename = "_meta")]
    pub meta: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    pub tools_list_changed: bool,
}

#[derive(Default, Deserialize)]
pub struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Option<IgnoredAny>,
    #[serde(rename = "progressToken")]
    pub progress_token: Option<Token>,
    #[serde(rename = "interlock/idempotency_key")]
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a string or a number")]
pub enum Token {
    Text(String),
    Number(serde_json::Number),
}

pub struct Reply {
    pub status: StatusCode,
    /// One line.
    pub json: String,
}

impl Message {
    /// `header` is the revision that the transport names.
    pub async fn read(bytes: Bytes, header: Option<String>) -> Result<Self, Reply> {
        offload(bytes.len(), move || {
            let mut message = Self::default();
            match message.parse(&bytes).and_then(|()| message.settle_revision(header.as_deref())) {
                Ok(()) => Ok(message),
                Err(fault) => Err(message.reply(Err(fault))),
            }
        })
        .await
    }

    pub fn reply(&self, outcome: Result<Members, Fault>) -> Reply {
        let (status, key, body) = match outcome {
            Ok(result) => (StatusCode::OK, "result", json(&self.completed(result))),
            Err(Fault::Rpc(status, error)) => (status, "error", error),
            Err(Fault::Gate(status)) => return self.reply(Err(Fault::new(INTERNAL, status.message(), None))),
        };
        // Before the stateless revision, a client takes a 404 for the end of its session.
        let status = if self.is_stateless || status != StatusCode::NOT_FOUND { status } else { StatusCode::OK };
        let id = self.id.as_deref().map_or("null", RawValue::get);
        // In JSON, a raw line break can only be spacing.
        Reply { status, json: format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{body}}}"#).replace(['\n', '\r'], " ") }
    }

    fn completed(&self, mut result: Members) -> Members {
        let is_cacheable =
            self.method.ends_with("/list") || matches!(&*self.method, "resources/read" | "server/discover");
        if self.is_stateless {
            result.insert("resultType".into(), raw(&"complete"));
        }
        // A copy in a cache would be read without a decision, and a shared one by another agent.
        if self.is_stateless && is_cacheable {
            result.extend([("ttlMs".into(), raw(&0)), ("cacheScope".into(), raw(&"private"))]);
        }
        result
    }

    fn parse(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        #[derive(Deserialize)]
        struct Wire {
            jsonrpc: String,
            id: Option<Raw>,
            method: Option<String>,
            params: Option<Raw>,
            result: Option<IgnoredAny>,
            error: Option<IgnoredAny>,
        }
        let invalid = |why: &str| Fault::new(INVALID_REQUEST, why, None).bad();
        let whole: &RawValue = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
            .map_err(|cause| Fault::new(PARSE_ERROR, format_args!("the message is not JSON: {cause}"), None).bad())?;
        let wire: Wire = object(whole).map_err(|cause| invalid(&format!("send one message, not a batch: {cause}")))?;
        if wire.id.as_deref().is_some_and(|id| id.get().starts_with(['{', '[', 't', 'f'])) {
            return Err(invalid("an id is a string or a number"));
        }
        // The gateway makes no requests, so a response answers nothing.
        if wire.method.is_none() && wire.result.or(wire.error).is_some() {
            return Ok(());
        }
        self.id = wire.id;
        let method = wire.method.filter(|_| wire.jsonrpc == "2.0");
        self.method = method.ok_or_else(|| invalid("a request has `jsonrpc: \"2.0\"` and a method"))?;
        let params = wire.params.as_deref().map(object).transpose();
        self.params = params.map_err(|cause| Fault::params(format_args!("params: {cause}")).bad())?.unwrap_or_default();
        self.raw_params = wire.params;
        Ok(())
    }

    fn settle_revision(&mut self, header: Option<&str>) -> Result<(), Fault> {
        let Meta { version, capabilities, .. } = &self.params.meta;
        let named = version.as_deref().or(header);
        self.is_stateless = named.into_iter().chain(header).any(|version| !OPENED.contains(&version))
            || matches!(&*self.method, "server/discover" | "subscriptions/listen");
        if !self.is_stateless || self.id.is_none() {
            return Ok(());
        }
        if header.is_some() && named != header {
            return Err(Fault::mismatch("MCP-Protocol-Version"));
        }
        if let Some(named) = named.filter(|named| *named != STATELESS && !OPENED.contains(named)) {
            let data = json!({"supported": versions(), "requested": named});
            return Err(Fault::new(UNSUPPORTED_VERSION, "Interlock does not speak this revision", Some(data)).bad());
        }
        if version.is_none() || capabilities.is_none() {
            let why =
                "_meta needs io.modelcontextprotocol/protocolVersion and io.modelcontextprotocol/clientCapabilities";
            return Err(Fault::params(why).bad());
        }
        Ok(())
    }
}

pub fn versions() -> Vec<&'static str> {
    [STATELESS].into_iter().chain(OPENED).collect()
}

pub fn notification(method: &str, params: &Value) -> String {
    json(&json!({"jsonrpc": "2.0", "method": method, "params": params}))
}

pub fn raw(value: &impl Serialize) -> Raw {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

pub fn members(object: &Value) -> Members {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), raw(value))).collect()
}

/// The member, if it is there and of this type.
pub fn member<T: DeserializeOwned>(object: &Members, key: &str) -> Option<T> {
    serde_json::from_str(object.get(key)?.get()).ok()
}

/// Left to itself, serde would fill a struct from an array too.
pub fn object<T: DeserializeOwned>(text: &RawValue) -> serde_json::Result<T> {
    match text.get().starts_with('{') {
        true => serde_json::from_str(text.get()),
        false => Err(serde::de::Error::custom("expected an object")),
    }
}
