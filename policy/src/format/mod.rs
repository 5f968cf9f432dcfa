//! Reads either file format into the one set of rules.

pub(crate) mod acgs;
pub(crate) mod invariants;
pub(crate) mod native;

use std::collections::{BTreeMap, HashSet};

use globset::Glob;
use interlock_core::{Verdict, limits, point, session::Label};

use crate::{
    Constitution,
    effect::Effect,
    error::{Result, one_line, quoted},
    index::IndexBuilder,
    names::Names,
    profile::Profiles,
    review::Oversight,
    rule::{Rule, RuleNumber, Selector},
    text::SearchBuilder,
    when::Compiler,
    yaml::{Fields, Node},
};

pub(crate) fn read(root: &Node) -> Result<Constitution> {
    let top = root.fields().map_err(|_| root.fault("this is not a constitution", "start it with `interlock: 1`"))?;
    if top.get("interlock").is_some() { native::read(top) } else { acgs::read(top) }
}

/// What a rule judges.
#[derive(Clone, Copy)]
enum Point {
    Call,
    Result,
    Budget,
    /// A point of the agent's loop that is about no tool.
    Loop(point::Point),
}

/// A constitution being read.
#[derive(Default)]
struct Draft {
    rules: Vec<Rule>,
    ids: HashSet<String>,
    profiles: Profiles,
    shadow: Option<Names>,
    oversight: Oversight,
    clearance: Option<Label>,
    calls: IndexBuilder,
    results: IndexBuilder,
    budgets: IndexBuilder,
    moments: BTreeMap<point::Point, IndexBuilder>,
    search: SearchBuilder,
    compiler: Compiler,
}

impl Draft {
    fn next_number(&self) -> RuleNumber {
        self.rules.len()
    }

    fn add(
        &mut self,
        rule: Fields<'_>,
        point: Point,
        effect: Effect,
        tools: Option<Vec<Glob>>,
        selectors: Vec<Selector>,
    ) -> Result<()> {
        let id_node = rule.require("id")?;
        let id = one_line(id_node.text()?);
        if id.len() > limits::RULE_ID_BYTES {
            return Err(id_node.fault(format!("the id is over {} bytes", limits::RULE_ID_BYTES), "shorten it"));
        }
        if !self.ids.insert(id.clone()) {
            return Err(id_node.fault(format!("two rules have the id {}", quoted(&id)), "rename one"));
        }
        let rule = Rule { id, text: sentence(rule.get("text"))?, effect, notify: notifies(rule)?, selectors };
        let searched = |selector: &Selector| matches!(selector, Selector::Text(terms) if terms.are_all_searched());
        let (number, is_searched) = (self.next_number(), rule.selectors.iter().any(searched));
        match point {
            Point::Call => self.calls.add(number, tools, is_searched),
            // These must be found before there is a result to search.
            Point::Result => self.results.add(number, tools, false),
            Point::Loop(point) => self.moments.entry(point).or_default().add(number, None, is_searched),
            Point::Budget => self.budgets.add(number, tools, false),
        }
        self.rules.push(rule);
        Ok(())
    }

    fn finish(self, default: Verdict) -> Result<Constitution> {
        let has_levels = self.profiles.values().any(|it| it.clearance.or(Label::level(&it.labels)).is_some());
        let moments = self.moments.into_iter().map(|(point, rules)| Ok((point, rules.build()?)));
        Ok(Constitution {
            clearance: self.clearance.or(has_levels.then_some(Label::Public)),
            default,
            rules: self.rules,
            profiles: self.profiles,
            shadow: self.shadow,
            oversight: self.oversight,
            erases: false,
            manifest: None,
            calls: self.calls.build()?,
            results: self.results.build()?,
            budgets: self.budgets.build()?,
            moments: moments.collect::<Result<_>>()?,
            search: self.search.build()?,
            evaluator: self.compiler.finish()?,
        })
    }
}

fn rule_list(node: &Node) -> Result<&[Node]> {
    let rules = node.list()?;
    match rules.get(limits::RULES) {
        Some(extra) => Err(extra.fault(format!("the file is over the limit of {} rules", limits::RULES), "merge some")),
        None => Ok(rules),
    }
}

/// Each format has its own key for this, and refuses the other's.
pub(crate) fn notifies(rule: Fields<'_>) -> Result<bool> {
    let action = rule.get("workflow_action").and_then(|node| node.text().ok()).unwrap_or_default();
    let flag = rule.get("notify").map(|node| node.choice("flag", &[("true", true), ("false", false)]));
    flag.unwrap_or(Ok(action.trim().eq_ignore_ascii_case("block_and_notify")))
}

/// Text that goes into a reason.
pub(crate) fn sentence(node: Option<&Node>) -> Result<Option<String>> {
    let Some(node) = node else { return Ok(None) };
    match node.text()? {
        text if text.len() <= limits::RULE_TEXT_BYTES => Ok(Some(one_line(text))),
        _ => Err(node.fault(format!("the text is over {} bytes", limits::RULE_TEXT_BYTES), "shorten it")),
    }
}
