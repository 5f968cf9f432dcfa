//! A call's arguments, whole, laid out to be read.

use askama::Template;
use interlock_core::canonical::parse_object;
use serde_json::{Map, Value};
use similar::TextDiff;

use super::{WAIT, text};

/// Arguments that editing tools pair. Their diff is shown as well as the two texts.
const EDITS: [(&str, &str); 4] =
    [("old_string", "new_string"), ("old_text", "new_text"), ("oldText", "newText"), ("old_str", "new_str")];
const COMMANDS: [&str; 4] = ["command", "cmd", "script", "sql"];
const PATCHES: [&str; 4] = ["diff ", "--- ", "@@ ", "*** Begin Patch"];
/// A longer text gets no element for each line.
const COLOURED_BYTES: usize = 256 << 10;

#[derive(Template)]
#[template(path = "console/arguments.html")]
pub struct Arguments {
    /// Apart from the fields, so that none can pass for it.
    change: Option<Vec<(&'static str, String)>>,
    fields: Vec<(String, Shape)>,
}

enum Shape {
    Number(String),
    /// Its class, the text, and how many lines that has.
    Text(&'static str, String, usize),
    Diff(Vec<(&'static str, String)>),
    Json(String),
}

impl Arguments {
    pub fn new(json: &str) -> Self {
        let Ok(Value::Object(arguments)) = parse_object(json) else {
            return Self { change: None, fields: vec![("arguments".into(), Shape::Json(json.into()))] };
        };
        let change = change(&arguments);
        Self {
            change,
            fields: arguments.into_iter().map(|(name, value)| (name.clone(), shape(&name, value))).collect(),
        }
    }
}

fn shape(name: &str, value: Value) -> Shape {
    match value {
        Value::Number(number) => Shape::Number(text::grouped(number)),
        Value::String(text) if text.len() <= COLOURED_BYTES && PATCHES.iter().any(|start| text.starts_with(start)) => {
            Shape::Diff(text::diff_lines(&text))
        }
        Value::String(text) if !text.is_empty() => {
            let lines = text.split('\n').count();
            Shape::Text(if COMMANDS.contains(&name) { "command" } else { "prose" }, text, lines)
        }
        other => Shape::Json(format!("{other:#}")),
    }
}

fn change(arguments: &Map<String, Value>) -> Option<Vec<(&'static str, String)>> {
    let text = |name: &str| arguments.get(name)?.as_str().filter(|text| text.len() <= COLOURED_BYTES);
    let (old, new) = EDITS.iter().find_map(|(old, new)| text(old).zip(text(new)))?;
    let diff = TextDiff::configure().timeout(WAIT / 10).diff_lines(old, new);
    Some(text::diff_lines(&diff.unified_diff().missing_newline_hint(false).to_string()))
}
