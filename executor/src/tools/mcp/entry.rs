//! What a server lists, checked one entry at a time, so that a bad one costs only itself.

use std::{collections::BTreeMap, sync::Arc};

use interlock_core::{
    Digest, Name, canonical,
    catalogue::{Catalogue, Upstream},
    json,
    limits::{NAME_BYTES, SERVER_CATALOGUE_BYTES},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{mirror::Mirrors, weight};
use crate::tools::schema;

pub const CALL: &str = "tools/call";

/// A governed method besides [`CALL`].
pub struct Method {
    pub name: &'static str,
    capability: &'static str,
    description: &'static str,
    /// The member of its result that comes in pages.
    pub items: Option<&'static str>,
}

const fn method(name: &'static str, capability: &'static str, description: &'static str) -> Method {
    Method { name, capability, description, items: None }
}

pub static METHODS: [Method; 6] = [
    Method { items: Some("resources"), ..method("resources/list", "resources", "List the resources") },
    Method {
        items: Some("resourceTemplates"),
        ..method("resources/templates/list", "resources", "List the templates")
    },
    method("resources/read", "resources", "Read a resource"),
    Method { items: Some("prompts"), ..method("prompts/list", "prompts", "List the prompts") },
    method("prompts/get", "prompts", "Get a prompt"),
    method("completion/complete", "completions", "Complete an argument"),
];

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    pub entries: BTreeMap<Name, Arc<Entry>>,
    /// Why, by the server's own name for each.
    pub unusable: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub upstream: Upstream,
    pub digest: Digest,
    pub description: String,
    pub schema: Value,
    pub mirrors: Mirrors,
    /// Its share of a catalogue.
    pub bytes: usize,
}

impl Listing {
    /// `tools` are the entries of `tools/list`, as JSON text.
    pub fn new(server: &Name, capabilities: &Value, tools: &[String], over_http: bool) -> Self {
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }

        let mut listing = Self::default();
        let upstream = |method: &str, listed| Upstream { server: server.clone(), method: method.into(), listed };
        for method in METHODS.iter().filter(|method| capabilities.get(method.capability).is_some_and(Value::is_object))
        {
            listing.add(method.name, Entry::new(upstream(method.name, None), over_http));
        }
        for (place, text) in tools.iter().enumerate() {
            let name = serde_json::from_str(text).map_or_else(|_| format!("#{}", place + 1), |Named { name }| name);
            let listed = canonical::parse_object(text).map_err(|error| error.to_string());
            listing.add(&name, listed.and_then(|listed| Entry::new(upstream(CALL, Some(listed)), over_http)));
        }
        listing
    }

    /// What the server listed when the catalogue was made.
    pub fn recalled(server: &Name, catalogue: &Catalogue, over_http: bool) -> Option<Self> {
        let served = catalogue.servers.get(server).filter(|served| served.seen)?;
        let mut listing = Self { unusable: served.unusable.clone(), ..Self::default() };
        for (name, upstream) in catalogue.upstream().chain(&served.held).filter(|(_, it)| it.server == *server) {
            listing.add(name, Entry::new(upstream.clone(), over_http));
        }
        Some(listing)
    }

    fn add(&mut self, key: &str, entry: Result<Entry, String>) {
        let key = format!("{key:.128}");
        let taken: usize = self.entries.values().map(|entry| entry.bytes).sum();
        let why = match entry.and_then(|entry| Ok((entry.name()?, entry))) {
            Ok((name, _)) if self.entries.remove(&name).is_some() => "it is listed twice".into(),
            Ok(_) if self.unusable.contains_key(&key) => return,
            Ok((_, entry)) if taken + entry.bytes > SERVER_CATALOGUE_BYTES => {
                format!("this server's tools pass the limit of {SERVER_CATALOGUE_BYTES} bytes")
            }
            Ok((name, entry)) => return drop(self.entries.insert(name, entry.into())),
            Err(why) => format!("{why:.300}"),
        };
        self.unusable.insert(key, why);
    }
}

impl Entry {
    fn new(upstream: Upstream, over_http: bool) -> Result<Self, String> {
        let (description, schema) = match &upstream.listed {
            Some(listed) => {
                let name = listed.get("name").and_then(Value::as_str).filter(|name| !name.is_empty());
                if METHODS.iter().any(|method| name == Some(method.name)) || name.is_none() {
                    return Err("it needs a name, other than that of an MCP method".into());
                }
                let schema = listed.get("inputSchema").ok_or("it has no `inputSchema`")?;
                weight::check(schema)?;
                (listed.get("description").and_then(Value::as_str), schema::close(schema.clone())?.0)
            }
            None => {
                let method = METHODS.iter().find(|method| method.name == upstream.method);
                (method.map(|method| method.description), parameters(&upstream.method))
            }
        };
        let mirrors = if over_http { Mirrors::of(&schema)? } else { Mirrors::default() };
        let description = description.unwrap_or_default().to_owned();
        let bytes = json(&(&upstream, &description, &schema)).len();
        Ok(Self { digest: upstream.digest(), description, schema, mirrors, bytes, upstream })
    }

    /// The server's own name for the tool, or else the method.
    pub fn key(&self) -> &str {
        self.upstream.listed.as_ref().and_then(|listed| listed.get("name")?.as_str()).unwrap_or(&self.upstream.method)
    }

    /// It follows from this entry alone, so no other entry's coming or going renames it.
    fn name(&self) -> Result<Name, String> {
        let plain = self.key().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let name = format!("{}__{plain}", self.upstream.server);
        let is_reserved = METHODS.iter().any(|method| method.name.replace('/', "_") == plain);
        let name = match self.upstream.listed.is_some() && (plain != self.key() || is_reserved) {
            false if name.len() <= NAME_BYTES => name,
            _ => format!("{name:.*}-{:.8}", NAME_BYTES - 9, Digest::of(self.key())),
        };
        name.parse::<Name>().map_err(|error| error.to_string())
    }
}

fn parameters(method: &str) -> Value {
    let (text, object) = (json!({"type": "string"}), json!({"type": "object"}));
    let (properties, required) = match method {
        "resources/read" => (json!({"uri": text}), vec!["uri"]),
        "prompts/get" => (json!({"name": text, "arguments": object}), vec!["name"]),
        "completion/complete" => {
            (json!({"ref": object, "argument": object, "context": object}), vec!["ref", "argument"])
        }
        _ => (json!({}), Vec::new()),
    };
    canonical::sorted(
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false}),
    )
}
