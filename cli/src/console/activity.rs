//! The latest of the ledger, with a row for each action.

use askama::Template;
use interlock_core::{ActionId, Millis, Verdict, entry::Entry, limits::CONSOLE_RECORDS, record::Record, roster::Role};
use interlock_proto::{FoundEntry, SearchRequest};

use super::{Console, frame::Page, routes::Form, text};
use crate::{
    error::{Error, Result},
    ledger::row,
};

const FILTERS: [&str; 5] = ["tenant", "agent", "tool", "rule", "decision"];

#[derive(Template)]
#[template(path = "console/activity.html")]
struct ActivityPage<'a> {
    query: &'a Form,
    /// What each field offers to fill in.
    known: [(&'static str, Vec<String>); 3],
    rows: Vec<Row>,
    is_filtered: bool,
    /// The query of the next page.
    older: Option<String>,
}

#[derive(Default)]
struct Row {
    action: Option<ActionId>,
    time: Millis,
    agent: String,
    tool: String,
    decision: &'static str,
    rules: String,
    /// The kind of its latest record, and what that says.
    kind: &'static str,
    latest: String,
}

impl Console {
    pub(super) async fn activity_page(&self, query: &Form) -> Result<Page> {
        let values = |name| Some(query.text(name).to_owned()).filter(|value| !value.is_empty());
        let [tenants, agents, tools, rules, decisions] = FILTERS.map(|name| values(name).into_iter().collect());
        let (last, before) = (Some(CONSOLE_RECORDS as u64), query.given("before")?);
        let request =
            SearchRequest { tenants, agents, tools, decisions, rules, last, before, ..SearchRequest::default() };
        let (mut pages, mut entries) = (self.reader.search(request).await?, Vec::new());
        while let Some(page) = pages.message().await.map_err(|status| self.reader.explain(status))? {
            entries.extend(page.entries);
        }
        let filters = || FILTERS.into_iter().filter_map(|name| Some((name, values(name)?)));
        // Records with one place stay together, so the next page starts with all of the first one's.
        let older =
            entries.first().and_then(|first| first.place).filter(|_| entries.len() >= CONSOLE_RECORDS).map(|place| {
                let mut older = url::form_urlencoded::Serializer::new(String::new());
                older.extend_pairs(filters()).append_pair("before", &(place.at + 1).to_string()).finish()
            });
        let control = &self.known().0;
        let agents = &control.roster().agents;
        let tenants: std::collections::BTreeSet<_> = agents.values().map(|agent| agent.tenant.to_string()).collect();
        let known = [
            ("tenant", tenants.into_iter().collect()),
            ("agent", agents.keys().map(ToString::to_string).collect()),
            ("tool", control.catalogue().tools.keys().map(ToString::to_string).collect()),
        ];
        let body = ActivityPage { query, known, rows: rows(entries)?, is_filtered: filters().count() > 0, older };
        Page::new("activity", "Activity", &body)
    }
}

/// Newest first, by each action's latest record.
fn rows(entries: Vec<FoundEntry>) -> Result<Vec<Row>> {
    let mut rows: Vec<Row> = Vec::new();
    for FoundEntry { line, tenant, agent, tool, .. } in entries.into_iter().rev() {
        let read = Entry::parse(line.as_bytes()).ok().and_then(|entry| Some((entry.time, entry.record().ok()??)));
        let (time, record) = read.ok_or(Error::Unreadable(Role::Ledger))?;
        let action = record.action();
        let place = rows.iter().position(|row| action.is_some() && row.action == action).unwrap_or_else(|| {
            let (kind, _, latest) = row::describe(&record);
            let agent = if agent.is_empty() { agent } else { format!("{tenant}/{agent}") };
            rows.push(Row { action, time, agent, tool, kind, latest, ..Row::default() });
            rows.len() - 1
        });
        match (rows.get_mut(place).filter(|row| row.decision.is_empty()), record) {
            (Some(row), Record::Decision(it)) => {
                (row.decision, row.rules) = (it.decision.as_str(), it.rules.join(", "))
            }
            (Some(row), Record::Refusal(_)) => row.decision = Verdict::HardDeny.as_str(),
            _ => (),
        }
    }
    Ok(rows)
}
