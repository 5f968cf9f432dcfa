//! The parts of a request that revision 2026-07-28 repeats in HTTP headers.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use interlock_core::mirror::{MARK, Mirror, marked};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::tools::template::as_text;

/// The header of each argument that asks for one, and a pointer to that argument in `params`.
#[derive(Debug, Default, PartialEq)]
pub struct Mirrors(Vec<(HeaderName, String)>);

impl Mirrors {
    pub const NONE: &Self = &Self(Vec::new());

    pub fn of(schema: &Value) -> Result<Self, String> {
        let mut found = Vec::new();
        for Mirror { name, pointer, schema } in marked(schema) {
            if !name.is_empty()
                && let Some("string" | "integer" | "boolean") = schema.get("type").and_then(Value::as_str)
                && let Ok(name) = HeaderName::try_from(format!("mcp-param-{name}"))
                && found.iter().all(|(other, _)| *other != name)
            {
                found.push((name, format!("/arguments{pointer}")));
            }
        }
        match found.len() == marks(schema) {
            true => Ok(Self(found)),
            false => Err(format!("`{MARK}` must give a string, integer or boolean property a header of its own")),
        }
    }

    pub fn headers(&self, method: &str, params: &str) -> HeaderMap {
        let params: Value = serde_json::from_str(params).unwrap_or_default();
        let named = match method {
            "tools/call" | "prompts/get" => params.get("name"),
            "resources/read" => params.get("uri"),
            _ => None,
        };
        let own = [("mcp-method", Some(method.into())), ("mcp-name", named.and_then(as_text))];
        let own = own.into_iter().map(|(name, text)| (HeaderName::from_static(name), text));
        let asked = self.0.iter().map(|(name, place)| (name.clone(), params.pointer(place).and_then(as_text)));
        own.chain(asked).filter_map(|(name, text)| Some((name, encoded(&text?)?))).collect()
    }
}

fn marks(node: &Value) -> usize {
    match node {
        Value::Array(items) => items.iter().map(marks).sum(),
        Value::Object(map) => {
            usize::from(map.get(MARK).is_some_and(Value::is_string)) + map.values().map(marks).sum::<usize>()
        }
        _ => 0,
    }
}

fn encoded(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    let looks_encoded = text.starts_with("=?base64?") && text.ends_with("?=");
    let text = if is_plain && !looks_encoded { text.into() } else { format!("=?base64?{}?=", STANDARD.encode(text)) };
    text.try_into().ok()
}
