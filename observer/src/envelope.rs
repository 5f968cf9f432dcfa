//! Checks what an agent sent, and gives it its canonical form.

use interlock_core::{
    BadName, Misspelled, Name, Payload,
    canonical::{self, JsonError},
    host::{Hosted, Runner, Site},
    limits::{ARGUMENT_BYTES, CONTEXT_BYTES},
    point::Point,
    record::Context,
    session::SessionId,
};
use interlock_proto::{HostCall, SubmitRequest, session_id};
use interlock_runtime::fresh;
use serde_json::{Map, Value};

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the request brings its own authorization; only the Governor grants, so leave it out")]
    OwnAuthorization,
    #[error("tool: {0}")]
    Tool(#[from] BadName),
    #[error("arguments: {0} bytes is past the limit of {ARGUMENT_BYTES}")]
    ArgumentsTooLarge(usize),
    #[error("goal, context and idempotency key: {0} bytes is past the limit of {CONTEXT_BYTES}")]
    ContextTooLarge(usize),
    #[error("{0}: {1}")]
    Json(&'static str, JsonError),
    #[error("confidence: expected a number from 0 to 1")]
    Confidence,
    #[error("runner: expected `executor`, or `host`, which alone takes the field `host`")]
    Runner,
    #[error("host: the working directory and each link's real path must be absolute")]
    RelativeSite,
    #[error("session: expected the UUID that opening it returned")]
    Session,
    #[error("point: {0}")]
    Point(#[from] Misspelled),
    #[error("tool: leave it out with a `point`, where the snapshot names the tool")]
    ToolAtPoint,
    #[error("the snapshot needs a `tool_call` with a `name`")]
    NoToolCall,
}

pub struct Envelope {
    pub tool: Name,
    pub runner: Runner,
    pub arguments: Payload,
    pub context: Payload,
    pub retry_key: String,
    /// Whether the caller says which action it means, so that it joins no other.
    pub is_named: bool,
    pub session: Option<SessionId>,
    /// Whether the call is made outside its session if that was never opened, or has expired.
    pub session_is_optional: bool,
}

impl TryFrom<SubmitRequest> for Envelope {
    type Error = Malformed;

    fn try_from(request: SubmitRequest) -> Result<Self, Malformed> {
        let SubmitRequest {
            tool,
            arguments,
            goal,
            context,
            confidence,
            idempotency_key,
            authorization,
            retry_key,
            runner,
            host,
            session,
            point,
        } = request;
        let session = session_id(&session).map_err(|_| Malformed::Session)?;
        let session_is_optional = host.as_ref().is_some_and(|host| host.session_is_optional);
        if !authorization.is_empty() {
            return Err(Malformed::OwnAuthorization);
        }
        if arguments.len() > ARGUMENT_BYTES {
            return Err(Malformed::ArgumentsTooLarge(arguments.len()));
        }
        let point: Option<Point> = (!point.is_empty()).then(|| point.parse()).transpose()?;
        let host = match (&*runner, host, point) {
            ("" | "executor", None, None) => None,
            ("host", host, _) | ("", host, Some(_)) => Some(hosted(host.unwrap_or_default(), point)?),
            _ => return Err(Malformed::Runner),
        };
        let host_bytes = host.as_ref().map_or(0, |host| interlock_core::json(host).len());
        let context_bytes = goal.len() + context.len() + idempotency_key.len() + retry_key.len() + host_bytes;
        if context_bytes > CONTEXT_BYTES {
            return Err(Malformed::ContextTooLarge(context_bytes));
        }
        if confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
            return Err(Malformed::Confidence);
        }
        let context =
            Context { goal, context: object("context", &context)?, confidence, idempotency_key, retry_key, host };
        // The canonical form can be longer: `1e15` is spelled out.
        let arguments = object("arguments", &arguments)?;
        let tool = match point {
            Some(_) if !tool.is_empty() => return Err(Malformed::ToolAtPoint),
            Some(point) => point.tool().or_else(|| named_tool(&arguments)).ok_or(Malformed::NoToolCall)?,
            None => tool,
        };
        let arguments = interlock_core::json(&arguments);
        if arguments.len() > ARGUMENT_BYTES {
            return Err(Malformed::ArgumentsTooLarge(arguments.len()));
        }
        Ok(Self {
            tool: tool.parse()?,
            runner: context.runner(),
            arguments: fresh::payload(arguments),
            context: fresh::payload(interlock_core::json(&context)),
            is_named: !context.idempotency_key.is_empty(),
            retry_key: context.retry_key,
            session,
            session_is_optional,
        })
    }
}

fn named_tool(snapshot: &Map<String, Value>) -> Option<String> {
    snapshot.get("tool_call")?.get("name")?.as_str().map(Into::into)
}

fn hosted(HostCall { call_id, cwd, links, .. }: HostCall, point: Option<Point>) -> Result<Hosted, Malformed> {
    let site = Site { cwd: Some(cwd).filter(|cwd| !cwd.is_empty()), links: links.into_iter().collect(), point };
    if !site.cwd.iter().chain(site.links.values()).all(|path| path.starts_with('/')) {
        return Err(Malformed::RelativeSite);
    }
    // A report is about a tool, so a later verdict must not take its name.
    Ok(Hosted { call_id: if point.and_then(Point::tool).is_some() { String::new() } else { call_id }, site })
}

fn object(field: &'static str, text: &str) -> Result<Map<String, Value>, Malformed> {
    if text.is_empty() {
        return Ok(Map::new());
    }
    match canonical::parse_object(text) {
        Ok(Value::Object(object)) => Ok(object),
        other => Err(Malformed::Json(field, other.err().unwrap_or(JsonError::NotAnObject))),
    }
}
