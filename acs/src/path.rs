//! Paths such as `$snap.messages[0]["content"]`.

use serde::Deserialize;
use serde_json::Value;

use crate::Failure;

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Path {
    pub text: String,
    pub root: Root,
    steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Root {
    Snapshot,
    Input,
    Target,
    Tool,
}

#[derive(Clone)]
enum Step {
    Key(String),
    Index(usize),
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse(&text) {
            Some((root, steps)) => Ok(Self { text, root, steps }),
            None => Err(format!("`{text:.60}` is not a path such as `$snap.input.text`")),
        }
    }
}

fn parse(text: &str) -> Option<(Root, Vec<Step>)> {
    let (root, mut rest) = word(text);
    let root = match root {
        "$" | "$snap" => Root::Snapshot,
        "$pi" => Root::Input,
        "$policy_target" | "$target" => Root::Target,
        "$tool" => Root::Tool,
        _ => return None,
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = if let Some(after) = rest.strip_prefix('.') {
            Some(word(after)).filter(|(key, _)| !key.is_empty()).map(|(key, after)| (Step::Key(key.into()), after))?
        } else if rest.starts_with("[\"") {
            let mut strings = serde_json::Deserializer::from_str(rest.get(1..)?).into_iter();
            (Step::Key(strings.next()?.ok()?), rest.get(1 + strings.byte_offset()..)?.strip_prefix(']')?)
        } else {
            let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
            (Step::Index(index.parse().ok()?), after)
        };
        steps.push(step);
        rest = after;
    }
    Some((root, steps))
}

fn word(text: &str) -> (&str, &str) {
    text.split_at(text.find(['.', '[']).unwrap_or(text.len()))
}

impl Path {
    /// `value` is what the path's root stands for.
    pub fn get<'a>(&self, value: &'a Value) -> Result<&'a Value, Failure> {
        self.steps.iter().try_fold(value, |value, step| {
            let found = match (step, value) {
                (Step::Key(key), Value::Object(map)) => map.get(key),
                (Step::Index(index), Value::Array(items)) => items.get(*index),
                _ => return Err(Failure::new("path_type_mismatch", format!("`{}` meets another type", self.text))),
            };
            found.ok_or_else(|| Failure::new("path_missing", format!("there is nothing at `{}`", self.text)))
        })
    }

    pub fn get_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        self.steps.iter().try_fold(value, |value, step| match step {
            Step::Key(key) => value.get_mut(key),
            Step::Index(index) => value.get_mut(index),
        })
    }
}
