//! One level of a JSON object. Its values stay text, so that arguments keep their meaning.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error as _, MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// The keys under which some shape keeps a call, a part of one, or an authorization.
const SIGNS: &[&str] = &[
    "args",
    "arguments",
    "authorization",
    "candidates",
    "choices",
    "content",
    "delta",
    "function",
    "functionCall",
    "function_call",
    "input",
    "item",
    "message",
    "method",
    "name",
    "namespace",
    "output",
    "parameters",
    "params",
    "partialArgs",
    "partial_args",
    "parts",
    "response",
    "tool_call_chunks",
    "tool_calls",
    "tool_input",
    "tool_name",
    "toolset_name",
];

pub struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn of(value: &'a RawValue) -> Result<Self, String> {
        serde_json::from_str(value.get()).map_err(|cause| cause.to_string())
    }

    /// SDKs write `null` for a field that is absent.
    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0.get(key).copied().filter(|value| value.get() != "null")
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn first<'k>(&self, keys: &[&'k str]) -> Option<&'k str> {
        keys.iter().copied().find(|key| self.has(key))
    }

    pub fn need(&self, key: &str) -> Result<&'a RawValue, String> {
        self.get(key).ok_or_else(|| format!("`{key}` is missing"))
    }

    /// Empty if absent.
    pub fn read<T: Deserialize<'a> + Default>(&self, key: &str) -> Result<T, String> {
        let read = self.get(key).map_or(Ok(T::default()), |value| serde_json::from_str(value.get()));
        read.map_err(|cause| format!("`{key}`: {cause}"))
    }

    pub fn text(&self, key: &str) -> Result<String, String> {
        self.read(key)
    }

    /// Refuses an object that could be read in another way too.
    pub fn has_only(&self, own: &[&str]) -> Result<(), String> {
        match SIGNS.iter().find(|sign| self.has(sign) && !own.contains(sign)) {
            Some(&"authorization") => Err(crate::envelope::Malformed::OwnAuthorization.to_string()),
            Some(sign) => Err(format!("the shape is ambiguous, since `{sign}` does not belong in it")),
            None => Ok(()),
        }
    }
}

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(BTreeMap::new()))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut access: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = access.next_entry::<String, _>()? {
            if self.0.contains_key(&key) {
                return Err(A::Error::custom(format_args!("duplicate key \"{key:.40}\"")));
            }
            self.0.insert(key, value);
        }
        Ok(self)
    }
}
