//! What the headers of an HTTP request must say.

use std::net::IpAddr;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use http::{HeaderMap, StatusCode, header, request::Parts, uri::Authority};
use interlock_certs::server_name;
use interlock_core::{
    mirror::{Mirror, marked},
    roster::Role,
};
use interlock_runtime::home::Place;
use serde_json::Value;

use super::{
    Client,
    fault::Fault,
    message::{Message, object},
    tools::listed,
};

pub const VERSION: &str = "mcp-protocol-version";

/// The server has refused any other Origin. This keeps out a web page that rebound its own name to our address.
pub fn check_host(head: &Parts, own: &Place) -> Result<(), Fault> {
    let host = head.uri.authority().cloned().or_else(|| one(&head.headers, header::HOST.as_str())?.parse().ok());
    let why = "Host must be an IP address, localhost, or the Observer's name in interlock.yaml";
    host.filter(|host| is_ours(host.host(), own)).map(drop).ok_or_else(|| Fault::request(StatusCode::FORBIDDEN, why))
}

fn is_ours(host: &str, own: &Place) -> bool {
    let named = own.http.iter().chain([&own.address]).filter_map(|address| address.parse::<Authority>().ok());
    let mut names = named.map(|own| own.host().into()).chain(["localhost".into(), server_name(Role::Observer)]);
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || names.any(|name| name.eq_ignore_ascii_case(host))
}

impl Client {
    /// A proxy may have routed or filtered by the headers, so they must repeat the body. Older revisions may omit them.
    pub(super) fn check_agreement(&self, headers: &HeaderMap, message: &Message) -> Result<(), Fault> {
        let Message { id, method, params, is_stateless, .. } = message;
        let check = |name: &str, agrees: &dyn Fn(Option<&str>) -> bool| {
            let holds = match headers.contains_key(name) {
                true => one(headers, name).and_then(decoded).is_some_and(|text| agrees(Some(&text))),
                false => !is_stateless || id.is_none() || agrees(None),
            };
            holds.then_some(()).ok_or_else(|| Fault::mismatch(name))
        };
        check("MCP-Protocol-Version", &|said| said.is_some())?;
        check("Mcp-Method", &|said| said == Some(method))?;
        match method.as_str() {
            "tools/call" | "prompts/get" => check("Mcp-Name", &|said| said == params.name.as_deref())?,
            "resources/read" => check("Mcp-Name", &|said| said == params.uri.as_deref())?,
            _ => (),
        }
        let Some(name) = params.name.as_deref().filter(|_| method == "tools/call") else { return Ok(()) };
        let control = self.desk.journal.control.now();
        let schema = self.find_tool(control.catalogue(), name).and_then(|(_, offer)| match listed(offer) {
            Some(entry) => entry.get("inputSchema"),
            None => Some(&offer.schema),
        });
        let mirrors = schema.map(marked).unwrap_or_default();
        let arguments = params.arguments.as_deref().filter(|_| !mirrors.is_empty());
        let arguments: Value = arguments.and_then(|arguments| object(arguments).ok()).unwrap_or_default();
        for Mirror { name, pointer, .. } in mirrors {
            check(&format!("Mcp-Param-{name}"), &|said| match (arguments.pointer(&pointer), said) {
                (Some(Value::String(text)), Some(said)) => text == said,
                (Some(Value::Bool(truth)), Some(said)) => truth.to_string() == said,
                (Some(Value::Number(number)), Some(said)) => said.parse().ok() == number.as_f64(),
                (value, said) => said.is_none() && value.is_none_or(Value::is_null),
            })?;
        }
        Ok(())
    }
}

/// A header that is there exactly once.
pub fn one<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok().map(str::trim)
}

fn decoded(text: &str) -> Option<String> {
    match text.strip_prefix("=?base64?").and_then(|text| text.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(text.into()),
    }
}
