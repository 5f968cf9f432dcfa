//! The one byte form of a call's arguments: keys sorted, 64-bit integers exact, other numbers as shortest doubles.
//!
//! Text that this form would change in meaning is refused, so what is judged is what runs.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

use crate::limits::NESTING;

/// serde_json reads an object with this key as the JSON inside its string, so two readers would see two values.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("not a JSON object")]
    NotAnObject,
    #[error("nested deeper than the limit of {NESTING} levels")]
    TooDeep,
    #[error("the number {0:.40} is neither a 64-bit integer nor a double; send it as a string")]
    Inexact(String),
}

/// Parses a JSON object strictly. `Value::to_string` of the result is the canonical form.
pub fn parse_object(text: &str) -> Result<Value, JsonError> {
    check_tokens(text)?;
    let Strict(value) = serde_json::from_str(text)?;
    if value.is_object() { Ok(value) } else { Err(JsonError::NotAnObject) }
}

/// With the keys of every object in order. A map keeps the order of insertion, so sort what is digested or stored.
pub fn sorted(mut value: Value) -> Value {
    value.sort_all_objects();
    value
}

pub(crate) fn write_sorted<S: serde::Serializer>(map: &Map<String, Value>, to: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&sorted(map.clone().into()), to)
}

/// Checks what a serde visitor cannot see: depth before recursing, and each number as it was written.
fn check_tokens(text: &str) -> Result<(), JsonError> {
    let (mut rest, mut depth) = (text, 0usize);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest),
            '-' | '0'..='9' => {
                let number = rest.split(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')).next();
                let number = number.unwrap_or(rest);
                if !survives(number) {
                    return Err(JsonError::Inexact(number.to_owned()));
                }
                number.len()
            }
            '[' | '{' if depth == NESTING => return Err(JsonError::TooDeep),
            '[' | '{' => {
                depth += 1;
                1
            }
            ']' | '}' => {
                depth = depth.saturating_sub(1);
                1
            }
            other => other.len_utf8(),
        };
        rest = rest.get(length..).unwrap_or_default();
    }
    Ok(())
}

/// The length of the string literal that opens `text`, or all of it if the literal never closes.
fn string_length(text: &str) -> usize {
    let is_escaped = |at: usize| text.bytes().take(at).rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
    text.match_indices('"').skip(1).find(|&(at, _)| !is_escaped(at)).map_or(text.len(), |(at, _)| at + 1)
}

fn survives(literal: &str) -> bool {
    if literal.parse::<i64>().is_ok() || literal.parse::<u64>().is_ok() {
        return true;
    }
    // What is no number at all is left for the parser to report. A finite double is within a hair of the literal,
    // so equal digits mean equal values.
    literal.parse::<f64>().map_or(true, |double| {
        double.is_finite() && significant_digits(literal) == significant_digits(&format!("{double:e}"))
    })
}

fn significant_digits(literal: &str) -> String {
    let digits: String = literal.chars().take_while(|c| !matches!(c, 'e' | 'E')).filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}

struct Strict(Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StrictVisitor).map(Strict)
    }
}

struct StrictVisitor;

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;
        if value.fract() == 0.0 && value.abs() <= EXACT_INTEGERS {
            return Ok((value as i64).into());
        }
        Number::from_f64(value).map(Value::Number).ok_or_else(|| E::custom("number out of range"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Strict(item)) = access.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            if key == RESERVED_KEY {
                return Err(de::Error::custom(format_args!("reserved key \"{RESERVED_KEY}\"")));
            }
            if map.contains_key(&key) {
                return Err(de::Error::custom(format_args!(
                    "duplicate key \"{:.40}\"",
                    key.escape_debug().to_string()
                )));
            }
            map.insert(key, access.next_value::<Strict>()?.0);
        }
        map.sort_keys();
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(text: &str) -> Result<String, JsonError> {
        parse_object(text).map(|value| value.to_string())
    }

    #[test]
    fn spellings_of_one_value_share_one_form() {
        let form = canonical(r#"{ "b": [1.0, 1e2, -0, 0.10], "a": "\u00e9\\", "c": "\"1e999" }"#).unwrap();
        assert_eq!(form, r#"{"a":"é\\","b":[1,100,0,0.1],"c":"\"1e999"}"#);
        assert_eq!(canonical(&form).unwrap(), form);
    }

    #[test]
    fn key_that_another_parser_would_unwrap_is_refused() {
        let text = r#"{"a":{"$serde_json::private::RawValue":"[1]"}}"#;
        assert_eq!(serde_json::from_str::<Value>(text).unwrap().to_string(), r#"{"a":[1]}"#);
        assert!(canonical(text).unwrap_err().to_string().contains("reserved key"));
        assert!(canonical(&text.replace('$', r"\u0024")).is_err());
    }

    #[test]
    fn integers_past_a_double_stay_exact() {
        let text = r#"{"a":9007199254740993,"b":18446744073709551615,"c":-9223372036854775808}"#;
        assert_eq!(canonical(text).unwrap(), text);
    }

    #[test]
    fn numbers_that_would_change_are_refused() {
        for number in ["18446744073709551617", "0.1000000000000000000001", "1e400", "1e-400", "9007199254740993.0"] {
            assert!(matches!(canonical(&format!(r#"{{"a":{number}}}"#)), Err(JsonError::Inexact(_))), "{number}");
        }
    }

    #[test]
    fn duplicate_keys_are_refused_at_any_depth() {
        let error = canonical(r#"{"x":[{"a":1,"\u0061":2}]}"#).unwrap_err();
        assert!(error.to_string().contains("duplicate key \"a\""), "{error}");
    }

    #[test]
    fn nesting_stops_at_the_limit() {
        let nested = |levels: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1));
        assert!(canonical(&nested(NESTING)).is_ok());
        assert!(matches!(canonical(&nested(NESTING + 1)), Err(JsonError::TooDeep)));
        assert!(matches!(canonical(&nested(1_000_000)), Err(JsonError::TooDeep)));
    }

    #[test]
    fn only_objects_are_arguments() {
        assert!(matches!(canonical("[1]"), Err(JsonError::NotAnObject)));
    }
}
