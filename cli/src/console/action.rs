//! One action from its intent to its outcome, as its verified receipt proves it.

use std::collections::BTreeMap;

use askama::Template;
use interlock_core::{Millis, entry::Entry, json, limits::CONSOLE_TEXT_BYTES, roster::Role};
use interlock_proto::{ActionSummary, Answer, TrailEntry};

use super::{Console, arguments::Arguments, frame::Page, routes::Form, text};
use crate::{
    error::{Error, Result},
    ledger::row,
};

#[derive(Template)]
#[template(path = "console/action.html")]
struct ActionPage<'a> {
    summary: ActionSummary,
    answer: Answer,
    steps: Vec<Step>,
    origin: &'a str,
}

struct Step {
    index: u64,
    time: Millis,
    kind: &'static str,
    detail: String,
    author: Role,
    arguments: Option<Arguments>,
    payloads: BTreeMap<String, String>,
    line: String,
}

impl Console {
    pub(super) async fn action_page(&self, query: &Form) -> Result<Page> {
        let (action, _) = self.reader.proven(query.parsed("id")?).await?;
        let steps = action.trail.into_iter().map(step).collect::<Option<_>>().ok_or(Error::Unreadable(Role::Ledger))?;
        let (summary, answer) = (action.summary.unwrap_or_default(), action.answer.unwrap_or_default());
        Page::new("activity", "Action", &ActionPage { summary, answer, steps, origin: &self.reader.origin })
    }

    pub(super) async fn receipt(&self, query: &Form) -> Result<String> {
        Ok(json(&self.reader.receipt(query.parsed("id")?).await?) + "\n")
    }
}

fn step(TrailEntry { entry: line, mut payloads }: TrailEntry) -> Option<Step> {
    let entry = Entry::parse(line.as_bytes()).ok()?;
    let (index, time, record) = (entry.index, entry.time, entry.record().ok()??);
    let ((kind, _, detail), arguments) = (row::describe(&record), payloads.remove("arguments"));
    payloads.retain(|name, content| !content.is_empty() && (name != "context" || content != "{}"));
    let arguments = arguments.as_deref().map(Arguments::new);
    Some(Step { index, time, kind, detail, author: record.author(), arguments, payloads, line })
}
