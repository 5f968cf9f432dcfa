//! AGT's `{field, operator, value}` in CEL.

use std::cmp::Ordering;

use interlock_core::limits::RULE_ID_BYTES;
use serde_json::Value;

use super::pattern;
use crate::{
    error::{Result, quoted},
    literal::{cel, string},
    yaml::Node,
};

pub(super) struct Condition {
    /// True whenever AGT's is, and of a value of the wrong type.
    pub may: String,
    /// True only when AGT's is.
    pub must: String,
    field: String,
    test: Test,
    /// Sorted.
    values: Vec<Key>,
}

#[derive(Clone, Copy, PartialEq)]
enum Test {
    Among,
    NotAmong,
    /// The side of the value that passes, and whether the value itself does.
    Beyond(Ordering, bool),
    Contains,
    Starts,
    Ends,
    Matches,
    Exists,
}

/// Each with its spelling in CEL.
const OPERATORS: &[(&str, (Test, &str))] = &[
    ("eq", (Test::Among, "==")),
    ("ne", (Test::NotAmong, "!=")),
    ("in", (Test::Among, "in")),
    ("not_in", (Test::NotAmong, "in")),
    ("gt", (Test::Beyond(Ordering::Greater, false), ">")),
    ("gte", (Test::Beyond(Ordering::Greater, true), ">=")),
    ("lt", (Test::Beyond(Ordering::Less, false), "<")),
    ("lte", (Test::Beyond(Ordering::Less, true), "<=")),
    ("contains", (Test::Contains, "contains")),
    ("startswith", (Test::Starts, "startsWith")),
    ("endswith", (Test::Ends, "endsWith")),
    ("matches", (Test::Matches, "matches")),
    ("regex", (Test::Matches, "matches")),
    ("exists", (Test::Exists, "")),
];

/// A value as AGT's merge compares it: in Python, where `true` is 1.
#[derive(PartialEq, PartialOrd)]
enum Key {
    Number(f64),
    Text(String),
}

impl Key {
    fn of(value: &Value) -> Self {
        let number = value.as_f64().unwrap_or(f64::from(u8::from(value.as_bool() == Some(true))));
        value.as_str().map_or(Self::Number(number), |text| Self::Text(text.into()))
    }

    fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
}

impl Condition {
    pub fn always() -> Self {
        Self { may: "true".into(), must: "true".into(), field: String::new(), test: Test::Exists, values: Vec::new() }
    }

    pub fn read(node: &Node) -> Result<Self> {
        let fields = node.fields()?.only(&["field", "operator", "value"])?;
        let field = fields.require("field")?;
        let (mut present, it) = access(field)?;
        let (test, sign) = fields.require("operator")?.choice("operator", OPERATORS)?;
        let (mut values, mut wrong_type) = (Vec::new(), None);
        let holds = if test == Test::Exists {
            if let Some(value) = fields.get("value").filter(|value| !value.is_blank()) {
                // AGT ignores the value, so `false` would say the opposite of what was meant.
                value.choice("value for `exists`", &[("true", ())])?;
            }
            "true".to_owned()
        } else {
            let node = fields.require("value")?;
            let items = if sign == "in" { node.list().and(node.one_or_more())? } else { std::slice::from_ref(node) };
            values = items.iter().map(scalar).collect::<Result<_>>()?;
            match (test, values.first().unwrap_or(&Value::Null)) {
                (Test::Among, _) if sign == "in" => format!("{it} in {}", cel(&values.clone().into())),
                (Test::NotAmong, _) if sign == "in" => format!("!({it} in {})", cel(&values.clone().into())),
                (Test::Among | Test::NotAmong, value) => format!("{it} {sign} {}", cel(value)),
                (Test::Beyond(..), value @ Value::Number(_)) => {
                    wrong_type = Some(format!("!(type({it}) in [int, uint, double])"));
                    format!("{it} {sign} {}", cel(value))
                }
                (Test::Beyond(..), _) => return Err(node.fault("this operator needs a number", "write one")),
                (_, Value::String(text)) => {
                    wrong_type = Some(format!("type({it}) != string"));
                    let text = if test == Test::Matches { pattern::regex(node)? } else { text.clone() };
                    format!("{it}.{sign}({})", string(&text))
                }
                _ => return Err(node.fault("this operator needs text", "put the value in quotes")),
            }
        };
        if !present.is_empty() {
            present += &format!("{it} != null && ");
        }
        let (may, must) = match wrong_type {
            Some(wrong) => (format!("{present}({wrong} || {holds})"), format!("{present}!({wrong}) && {holds}")),
            None => (format!("{present}{holds}"), format!("{present}{holds}")),
        };
        let mut values: Vec<_> = values.iter().map(Key::of).collect();
        values.sort_by(Key::order);
        Ok(Self { may, must, field: field.text()?.into(), test, values })
    }

    /// Whether AGT's merge takes the two never to hold together.
    pub fn excludes(&self, other: &Self) -> bool {
        self.field == other.field
            && match (self.test, other.test) {
                (Test::Among, _) => !self.values.iter().any(|value| other.may_accept(value)),
                (_, Test::Among) => other.excludes(self),
                (Test::Beyond(side, _), Test::Beyond(other_side, _)) => {
                    let reaches = |from: &Self, to: &Self| to.values.iter().all(|end| from.may_accept(end));
                    side != other_side && !(reaches(self, other) && reaches(other, self))
                }
                _ => false,
            }
    }

    fn may_accept(&self, value: &Key) -> bool {
        let listed = || self.values.binary_search_by(|own| own.order(value)).is_ok();
        match (self.test, value, self.values.first()) {
            (Test::Matches | Test::Exists, ..) => true,
            (Test::Among, ..) => listed(),
            (Test::NotAmong, ..) => !listed(),
            (Test::Beyond(side, closed), Key::Number(_), Some(end)) => value.order(end) == side || closed && listed(),
            (Test::Contains, Key::Text(text), Some(Key::Text(part))) => text.contains(part),
            (Test::Starts, Key::Text(text), Some(Key::Text(part))) => text.starts_with(part),
            (Test::Ends, Key::Text(text), Some(Key::Text(part))) => text.ends_with(part),
            _ => false,
        }
    }
}

/// CEL: the tests that the field is there, each ending in `&&`, and the field.
fn access(field: &Node) -> Result<(String, String)> {
    let name = field.text()?;
    let is_word = |part: &&str| part.chars().any(|c| c != '_') && part.chars().all(|c| c == '_' || c.is_alphanumeric());
    match name.split('.').collect::<Vec<_>>()[..] {
        ["tool_call", "name"] => Ok((String::new(), "tool.name".into())),
        ["envelope", "agent", "id"] => Ok((String::new(), "agent.name".into())),
        ["tool_call", "args", ref keys @ ..] if name.len() <= RULE_ID_BYTES && keys.iter().all(is_word) => {
            Ok(keys.iter().map(|key| string(key)).fold((String::new(), "args".into()), |(tests, map), key| {
                (format!("{tests}type({map}) == map && {key} in {map} && "), format!("{map}[{key}]"))
            }))
        }
        _ => Err(field.fault(
            format!("the field {} cannot be carried over", quoted(name)),
            "use `tool_call.name`, `tool_call.args.NAME` or `envelope.agent.id`, or write the rule natively",
        )),
    }
}

/// Text, or a number or truth value that every YAML reader takes alike, unlike `no`, `010`, `12:30` and `1e3`.
pub(super) fn scalar(node: &Node) -> Result<Value> {
    let value = node.json()?;
    let plain = match &value {
        Value::String(text) => node.is_quoted() || !text.chars().all(|c| c.is_ascii_digit() || "+-_:.".contains(c)),
        Value::Bool(_) => ["true", "True", "TRUE", "false", "False", "FALSE"].contains(&node.text()?),
        Value::Number(number) => {
            let text = node.text()?;
            let exact = number.as_f64().is_some_and(|number| number.abs() < 2_f64.powi(53));
            exact && !text.contains(['e', 'E']) && serde_json::from_str::<Value>(text).is_ok()
        }
        _ => false,
    };
    let fix = "write text in quotes, `true`, `false`, or a decimal number of up to 15 digits";
    plain.then_some(value).ok_or_else(|| node.fault("this value cannot be carried over", fix))
}
