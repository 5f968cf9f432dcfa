//! Paths into a tool's JSON output.

use std::collections::HashSet;

use interlock_core::{canonical::parse_object, json, session::words};
use serde_json::Value;

use crate::{error::Result, yaml::Node};

const ANY_KEY: &str = "*";
const INSIDE_TEXT: &str = "(json)";

pub(crate) struct Path(Vec<String>);

impl Path {
    pub fn read(node: &Node) -> Result<Self> {
        match node.text()?.trim() {
            "." => Ok(Self(Vec::new())),
            path if path.split('.').any(|key| key.is_empty() || key.contains(['[', '$'])) => {
                Err(node.fault("this is not a path", "join keys with dots, as in `payees.iban`; lists need no index"))
            }
            path => Ok(Self(path.split('.').map(str::to_owned).collect())),
        }
    }
}

/// Shows `found` each text and number at the paths. An output that is no JSON is one text.
pub(crate) fn each_value(output: &str, paths: &[Path], found: &mut dyn FnMut(String)) {
    let whole = parse(output).unwrap_or_else(|| output.trim().into());
    paths.iter().for_each(|path| follow(&whole, &path.0, found));
}

/// What is left of a value when a tool has tidied it.
pub(crate) fn gist(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The gist of each key, text and number in a value, and of each word of those texts.
pub(crate) fn words_in(value: &Value) -> HashSet<String> {
    let (mut found, mut waiting) = (HashSet::new(), vec![value]);
    while let Some(value) = waiting.pop() {
        match value {
            Value::String(text) => found.extend(words(text).chain([&**text]).map(gist)),
            Value::Number(number) => drop(found.insert(gist(&json(number)))),
            Value::Array(items) => waiting.extend(items),
            Value::Object(map) => {
                found.extend(map.keys().map(|key| gist(key)));
                waiting.extend(map.values());
            }
            Value::Null | Value::Bool(_) => (),
        }
    }
    found
}

/// As strictly as arguments: a duplicate key may have been spliced in.
pub(crate) fn parse(text: &str) -> Option<Value> {
    serde_json::from_str::<serde::de::IgnoredAny>(text).ok()?;
    Some(
        parse_object(&format!("{{\"\":{text}}}"))
            .map_or(Value::Null, |mut wrapped| wrapped.get_mut("").map(Value::take).unwrap_or_default()),
    )
}

fn follow(value: &Value, path: &[String], found: &mut dyn FnMut(String)) {
    match (value, path) {
        (Value::Array(items), _) => items.iter().for_each(|item| follow(item, path, found)),
        (Value::String(text), []) => found(text.clone()),
        (Value::Number(number), []) => found(json(number)),
        (Value::String(text), [step, rest @ ..]) if step == INSIDE_TEXT => {
            parse(text).iter().for_each(|inner| follow(inner, rest, found));
        }
        (Value::Object(map), [step, rest @ ..]) if step == ANY_KEY => {
            map.values().for_each(|inner| follow(inner, rest, found));
        }
        (Value::Object(map), [key, rest @ ..]) => map.get(key).into_iter().for_each(|inner| follow(inner, rest, found)),
        _ => (),
    }
}
