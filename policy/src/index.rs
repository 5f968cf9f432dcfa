//! Finds the rules that a call can touch, so that the others cost nothing.

use std::collections::{BTreeMap, BTreeSet};

use globset::{Glob, GlobSet};

use crate::{
    error::{Fault, Result},
    rule::{Case, RuleNumber},
};

#[derive(Default)]
pub(crate) struct IndexBuilder {
    by_tool: BTreeMap<String, (Glob, Vec<RuleNumber>)>,
    by_text: BTreeSet<RuleNumber>,
    always: Vec<RuleNumber>,
}

pub(crate) struct Index {
    tools: GlobSet,
    /// The rules that name each glob of `tools`.
    by_tool: Vec<Vec<RuleNumber>>,
    /// Rules for every tool that cannot fire unless the text search finds them.
    by_text: BTreeSet<RuleNumber>,
    always: Vec<RuleNumber>,
}

impl IndexBuilder {
    /// `searched` says that the rule cannot fire unless the text search finds it.
    pub fn add(&mut self, number: RuleNumber, tools: Option<Vec<Glob>>, searched: bool) {
        match tools {
            Some(globs) => {
                for glob in globs {
                    self.by_tool.entry(glob.glob().into()).or_insert((glob, Vec::new())).1.push(number);
                }
            }
            None if searched => self.by_text.extend([number]),
            None => self.always.push(number),
        }
    }

    pub fn build(self) -> Result<Index> {
        let (globs, by_tool): (Vec<_>, _) = self.by_tool.into_values().unzip();
        let tools = GlobSet::new(globs)
            .map_err(|_| Fault::new(0..0, "the globs under `tools` are too many to compile", "use fewer"))?;
        Ok(Index { tools, by_tool, by_text: self.by_text, always: self.always })
    }
}

impl Index {
    pub fn candidates(&self, case: &Case<'_>) -> Vec<RuleNumber> {
        let mut rules: Vec<_> = self.whatever_the_text(case.call.tool).collect();
        if !self.by_text.is_empty() {
            rules.extend(case.text_hits().intersection(&self.by_text));
        }
        rules.sort_unstable();
        rules.dedup();
        rules
    }

    /// The rules that some call of the tool can touch.
    pub fn about(&self, tool: &str) -> impl Iterator<Item = RuleNumber> {
        self.whatever_the_text(tool).chain(self.by_text.iter().copied())
    }

    pub fn all(&self) -> BTreeSet<RuleNumber> {
        self.by_tool.iter().flatten().chain(&self.by_text).chain(&self.always).copied().collect()
    }

    fn whatever_the_text(&self, tool: &str) -> impl Iterator<Item = RuleNumber> {
        let named = self.tools.matches(tool).into_iter().filter_map(|glob| self.by_tool.get(glob)).flatten();
        self.always.iter().chain(named).copied()
    }
}
