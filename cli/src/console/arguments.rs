//! A call's arguments, whole, laid out to be read.

use askama::Template;
use interlock_core::{canonical::parse_object, limits::CONSOLE_TEXT_BYTES};
use serde_json::{Map, Value};
use similar::TextDiff;

use super::{WAIT, text};

/// Arguments that editing tools pair. Their diff is shown as well as the two texts.
const EDITS: [(&str, &str); 4] =
    [("old_string", "new_string"), ("old_text", "new_text"), ("oldText", "newText"), ("old_str", "new_str")];
const COMMANDS: [&str; 4] = ["command", "cmd", "script", "sql"];
const PATCHES: [&str; 4] = ["diff ", "--- ", "@@ ", "*** Begin Patch"];
/// Longer JSON is not indented, which could make it a hundred times as long.
const INDENTED_BYTES: usize = 8 << 10;

#[derive(Template)]
#[template(path = "console/arguments.html")]
pub struct Arguments {
    /// Apart from the fields, so that none can pass for one.
    changes: Vec<(String, Vec<(&'static str, String)>)>,
    fields: Vec<(String, Shape)>,
}

enum Shape {
    Number(String),
    /// Its class, and its lines.
    Text(&'static str, Vec<String>),
    Diff(Vec<(&'static str, String)>),
    Json(String),
    TooLarge(usize),
}

impl Arguments {
    pub fn new(json: &str) -> Self {
        let whole = |shape| Self { changes: Vec::new(), fields: vec![("arguments".into(), shape)] };
        if json.len() > CONSOLE_TEXT_BYTES {
            return whole(Shape::TooLarge(json.len()));
        }
        let Ok(Value::Object(arguments)) = parse_object(json) else { return whole(Shape::Json(json.into())) };
        let changes = EDITS.iter().filter_map(|&(old, new)| change(&arguments, old, new)).collect();
        let indents = json.len() <= INDENTED_BYTES;
        Self {
            changes,
            fields: arguments.into_iter().map(|(name, value)| (name.clone(), shape(&name, value, indents))).collect(),
        }
    }
}

fn shape(name: &str, value: Value, indents: bool) -> Shape {
    match value {
        Value::Number(number) => Shape::Number(text::grouped(number)),
        Value::String(text) if PATCHES.iter().any(|start| text.starts_with(start)) => {
            Shape::Diff(text::diff_lines(&text))
        }
        Value::String(text) if !text.is_empty() => Shape::Text(
            if COMMANDS.contains(&name) { "command" } else { "prose" },
            text.split('\n').map(str::to_owned).collect(),
        ),
        other if indents => Shape::Json(format!("{other:#}")),
        other => Shape::Json(other.to_string()),
    }
}

fn change(arguments: &Map<String, Value>, old: &str, new: &str) -> Option<(String, Vec<(&'static str, String)>)> {
    let diff = TextDiff::configure()
        .timeout(WAIT / 10)
        .diff_lines(arguments.get(old)?.as_str()?, arguments.get(new)?.as_str()?);
    Some((
        format!("From {old} to {new}"),
        text::diff_lines(&diff.unified_diff().missing_newline_hint(false).to_string()),
    ))
}
