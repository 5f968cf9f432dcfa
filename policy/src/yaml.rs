//! YAML as a tree in which every node knows its place, so that any reader can point at a mistake.

use std::{fmt, ops::Range};

use interlock_core::limits::{CONSTITUTION_BYTES, NESTING, YAML_NODES};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Location, MessageFormatter, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use crate::error::{Fault, Result, quoted, suggest};

pub(crate) struct Node {
    span: Range<usize>,
    kind: Kind,
}

enum Kind {
    /// A number, boolean or null keeps its spelling, since the keywords `007` and `no` are text.
    Scalar(Value, String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// The entries of a mapping.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    node: &'a Node,
    entries: &'a [(Node, Node)],
}

pub(crate) fn parse(source: &str) -> Result<Node> {
    if source.len() > CONSTITUTION_BYTES {
        let problem = format!("the file is over the limit of {CONSTITUTION_BYTES} bytes");
        return Err(Fault::new(0..0, problem, "shorten it"));
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        // An unquoted `when: !args.ok` is a YAML tag, and dropping it would drop the negation.
        reject_unsupported_tags: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        budget: serde_saphyr::budget! {
            max_depth: NESTING,
            max_nodes: YAML_NODES,
            max_events: 2 * YAML_NODES,
            max_recorded_anchor_events: YAML_NODES / 10,
            max_total_scalar_bytes: CONSTITUTION_BYTES,
            // One list shared by every rule is ordinary, and the totals above count what aliases repeat.
            enforce_alias_anchor_ratio: false,
        },
    };
    let mut root: Node = serde_saphyr::from_str_with_options(source, options).map_err(|error| {
        let fix = match error.budget_breach() {
            Some(_) => format!(
                "keep within {NESTING} levels, {YAML_NODES} values and {CONSTITUTION_BYTES} bytes, aliases included"
            ),
            None => "correct the YAML; quote a value that starts with `*`, `!`, `[` or `{`, or holds `: `".into(),
        };
        // A syntax error knows its place only in characters.
        let chars = error.location().map_or(0, |location| location.span().offset() as usize);
        let at = source.chars().take(chars).map(char::len_utf8).sum();
        Fault::new(at..at, UserMessageFormatter.format_message(&error), fix)
    })?;
    root.restore_spelling(source)?;
    Ok(root)
}

impl Node {
    pub fn fault(&self, problem: impl Into<String>, fix: impl Into<String>) -> Fault {
        Fault::new(self.span.clone(), problem, fix)
    }

    pub fn offset(&self) -> usize {
        self.span.start
    }

    /// Whether the value is null or the empty string.
    pub fn is_blank(&self) -> bool {
        matches!(&self.kind, Kind::Scalar(value, text) if value.is_null() || text.is_empty())
    }

    pub fn is_quoted(&self) -> bool {
        matches!(&self.kind, Kind::Scalar(_, text) if text.len() != self.span.len())
    }

    pub fn text(&self) -> Result<&str> {
        match &self.kind {
            Kind::Scalar(_, text) if !text.trim().is_empty() => Ok(text),
            Kind::Scalar(..) => Err(self.fault("the value is empty", "give one, or remove it")),
            _ => Err(self.fault("expected text", "write a single value, in quotes if it holds punctuation")),
        }
    }

    /// The meaning of one word out of a fixed set, in any letter case.
    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        let word = self.text()?.trim();
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        found.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.fault(format!("unknown {what} {}", quoted(word)), suggest(word, &names))
        })
    }

    pub fn millis(&self) -> Result<u64> {
        let millis = humantime::parse_duration(self.text()?).ok().and_then(|time| time.as_millis().try_into().ok());
        millis
            .filter(|&millis| millis > 0)
            .ok_or_else(|| self.fault("this is not a length of time", "write `10s` or `1h`"))
    }

    pub fn list(&self) -> Result<&[Node]> {
        match &self.kind {
            Kind::List(items) => Ok(items),
            _ => Err(self.fault("expected a list", "start each item with `- `")),
        }
    }

    /// The items of a list. A single value counts as a list of one.
    pub fn items(&self) -> &[Node] {
        self.list().unwrap_or(std::slice::from_ref(self))
    }

    /// As `items`, where none would leave a rule that can never fire.
    pub fn one_or_more(&self) -> Result<&[Node]> {
        match self.items() {
            [] => Err(self.fault("the list is empty, so the rule could never fire", "add an item, or remove the key")),
            items => Ok(items),
        }
    }

    pub fn fields(&self) -> Result<Fields<'_>> {
        match &self.kind {
            Kind::Map(entries) => Ok(Fields { node: self, entries }),
            _ => Err(self.fault("expected keys and values", "write them as `key: value`")),
        }
    }

    pub fn json(&self) -> Result<Value> {
        match &self.kind {
            Kind::Scalar(value, _) => Ok(value.clone()),
            Kind::List(items) => items.iter().map(Node::json).collect(),
            Kind::Map(entries) => {
                let members = entries.iter().map(|(key, value)| Ok((key.text()?, value.json()?)));
                Ok(members.collect::<Result<std::collections::BTreeMap<_, _>>>()?.into_iter().collect())
            }
        }
    }

    fn restore_spelling(&mut self, source: &str) -> Result<()> {
        // The one tag that the library lets by is a bare `!`, as in `when: ! args.ok`.
        if source.get(..self.span.start).is_some_and(|before| before.trim_end_matches([' ', '\t']).ends_with('!')) {
            return Err(self.fault("YAML reads the `!` before this value as a tag", "quote the whole value"));
        }
        match &mut self.kind {
            Kind::Scalar(Value::String(_) | Value::Null, _) => Ok(()),
            Kind::Scalar(value, text) => {
                *text = source.get(self.span.clone()).map_or_else(|| value.to_string(), str::to_owned);
                Ok(())
            }
            Kind::List(items) => items.iter_mut().try_for_each(|item| item.restore_spelling(source)),
            Kind::Map(entries) => entries
                .iter_mut()
                .flat_map(|(key, value)| [key, value])
                .try_for_each(|node| node.restore_spelling(source)),
        }
    }
}

impl<'a> Fields<'a> {
    pub fn entries(self) -> &'a [(Node, Node)] {
        self.entries
    }

    pub fn get(self, key: &str) -> Option<&'a Node> {
        self.entries.iter().find(|(name, _)| name.text().is_ok_and(|name| name == key)).map(|(_, value)| value)
    }

    pub fn require(self, key: &str) -> Result<&'a Node> {
        self.get(key).ok_or_else(|| self.node.fault(format!("`{key}` is missing"), format!("add `{key}:`")))
    }

    /// Refuses any key but the `known` ones.
    pub fn only(self, known: &[&str]) -> Result<Self> {
        for (key, _) in self.entries {
            let name = key.text()?;
            if !known.contains(&name) {
                return Err(key.fault(format!("unknown key {}", quoted(name)), suggest(name, known)));
            }
        }
        Ok(self)
    }
}

fn span(location: Location) -> Range<usize> {
    let start = location.span().byte_offset().unwrap_or(0) as usize;
    start..start + location.span().byte_len().unwrap_or(0) as usize
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::<Kind>::deserialize(deserializer).map(|node| Self { span: span(node.defined), kind: node.value })
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KindVisitor)
    }
}

struct KindVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Kind, E> {
            Ok(Kind::Scalar(value.into(), value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for KindVisitor {
    type Value = Kind;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Kind, E> {
        Ok(Kind::Scalar(Value::Null, String::new()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Kind, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose()).collect::<Result<_, _>>().map(Kind::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Kind, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Kind::Map)
    }
}
