//! What calls leave on a session or an agent: labels, and when each tool last ran.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Usage;
use crate::{ActionId, Name, verdict::spelled};

spelled! {
    /// What an output is. The levels come lowest first.
    Label {
        Untrusted = "untrusted",
        Public = "public",
        Internal = "internal",
        Confidential = "confidential",
        Secret = "secret",
    }
}

pub type Labels = BTreeSet<Label>;

/// What a grant leaves when it is claimed or spent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Marking {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Whether some rule asks about the tool's runs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub run: bool,
}

/// What a rule can ask about earlier calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Ran(Name),
    Succeeded(Name),
    RanSince(Name, Name),
}

/// Each mark has the index of the entry that last made it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Marks {
    labels: BTreeMap<Label, u64>,
    runs: BTreeMap<Name, Run>,
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub(super) usage: Usage,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Run {
    at: u64,
    action: ActionId,
    succeeded: bool,
}

/// Several sets of marks taken together.
pub struct View<'a>(pub Vec<Part<'a>>);

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub marks: &'a Marks,
    /// The first entry that counts.
    pub since: u64,
    /// A label only ever restricts, and so travels freely. A run can satisfy a rule.
    pub with_runs: bool,
}

impl Label {
    /// The highest level among the labels.
    pub fn level(labels: &Labels) -> Option<Self> {
        labels.last().copied().filter(|&label| label != Self::Untrusted)
    }
}

impl Marking {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Question {
    /// `latest` gives the place of a tool's latest run among all runs, and whether that succeeded.
    pub fn answer(&self, latest: impl Fn(&Name) -> Option<(u64, bool)>) -> bool {
        match self {
            Self::Ran(tool) => latest(tool).is_some(),
            Self::Succeeded(tool) => latest(tool).is_some_and(|(_, succeeded)| succeeded),
            Self::RanSince(tool, other) => latest(tool).map(|run| run.0) > latest(other).map(|run| run.0),
        }
    }
}

impl Marks {
    pub fn mark(&mut self, marking: &Marking, tool: &Name, action: ActionId, at: u64) {
        self.labels.extend(marking.labels.iter().map(|&label| (label, at)));
        self.runs.extend(marking.run.then(|| (tool.clone(), Run { at, action, succeeded: false })));
    }

    /// A run that a later one has followed no longer counts.
    pub fn succeed(&mut self, tool: &Name, action: ActionId) {
        self.runs.get_mut(tool).into_iter().for_each(|run| run.succeeded |= run.action == action);
    }

    pub fn whole(&self) -> Part<'_> {
        Part { marks: self, since: 0, with_runs: true }
    }

    pub fn of(labels: Labels) -> Self {
        Self { labels: labels.into_iter().map(|label| (label, 0)).collect(), ..Self::default() }
    }
}

impl View<'_> {
    pub fn labels(&self) -> Labels {
        self.all_labels().map(|(label, _)| label).collect()
    }

    pub fn answer(&self, question: &Question) -> bool {
        question.answer(|tool| self.latest(tool).map(|run| (run.at, run.succeeded)))
    }

    pub fn merged(&self) -> Marks {
        let tools: BTreeSet<_> = self.0.iter().flat_map(|part| part.marks.runs.keys()).collect();
        let runs = tools.into_iter().filter_map(|tool| Some((tool.clone(), *self.latest(tool)?)));
        Marks { labels: self.all_labels().collect(), runs: runs.collect(), usage: self.usage() }
    }

    fn usage(&self) -> Usage {
        self.0.first().map(|part| part.marks.usage).unwrap_or_default()
    }

    fn all_labels(&self) -> impl Iterator<Item = (Label, u64)> {
        let labels = self.0.iter().flat_map(|part| part.marks.labels.iter().filter(|(_, at)| **at >= part.since));
        labels.map(|(&label, &at)| (label, at))
    }

    fn latest(&self, tool: &Name) -> Option<&Run> {
        let runs = self
            .0
            .iter()
            .filter_map(|part| part.marks.runs.get(tool).filter(|run| part.with_runs && run.at >= part.since));
        runs.max_by_key(|run| (run.at, run.succeeded))
    }
}
