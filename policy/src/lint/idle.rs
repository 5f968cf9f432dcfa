//! Rules that can never fire, or never change a verdict.

use std::collections::HashSet;

use globset::GlobSet;
use interlock_core::Verdict;

use super::{FlawKind::NeverFires, Linter, Written};
use crate::{
    effect::Effect,
    error::{Fault, Result},
    names,
    rule::Selector,
    yaml::Node,
};

/// A key of a rule, and the readings that give it something to match.
pub(super) type Need = (&'static str, &'static [&'static str]);

pub(super) const NEEDS: &[Need] = &[
    ("commands", &["shell"]),
    ("env", &["shell"]),
    ("paths", &["path", "shell", "cwd", "url"]),
    ("hosts", &["url", "email", "shell"]),
    ("sql", &["sql"]),
];

/// The tools that some rule allows, and those that some rule always refuses.
pub(super) struct Reach<'a> {
    allowed: Tools<'a>,
    refused: Tools<'a>,
}

/// The `tools` of several rules together.
struct Tools<'a> {
    spelled: HashSet<&'a str>,
    globs: GlobSet,
}

impl<'a> Reach<'a> {
    pub fn of(rules: &[Written<'a>]) -> Result<Self> {
        let allows = |rule: &&Written<'_>| matches!(rule.loaded.effect, Effect::Allow(_));
        let refuses = |rule: &&Written<'_>| {
            rule.loaded.effect.verdict() >= Verdict::ReplanRequired
                && rule.loaded.selectors.is_empty()
                && rule
                    .fields
                    .get("at")
                    .is_none_or(|at| at.choice("point", &[("call", ()), ("pre_tool_call", ())]).is_ok())
        };
        Ok(Self { allowed: Tools::of(rules.iter().filter(allows))?, refused: Tools::of(rules.iter().filter(refuses))? })
    }
}

impl<'a> Tools<'a> {
    fn of<'r>(rules: impl Iterator<Item = &'r Written<'a>>) -> Result<Self>
    where
        'a: 'r,
    {
        let (mut all, mut globs) = (HashSet::new(), HashSet::new());
        for rule in rules {
            all.extend(spelled(rule));
            globs.extend(rule.fields.get("tools").map(names::globs).transpose()?.unwrap_or_default());
        }
        let globs =
            GlobSet::new(globs).map_err(|_| Fault::new(0..0, "the globs are too many to compile", "use fewer"))?;
        Ok(Self { spelled: all, globs })
    }

    /// Whether every tool that a name or glob stands for is certain to be among these.
    fn hold(&self, name: &str) -> bool {
        self.spelled.contains("*") || self.spelled.contains(name) || !is_glob(name) && self.globs.is_match(name)
    }
}

/// The rule's `tools` as they are written.
pub(super) fn spelled<'a>(rule: &Written<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let tools = rule.fields.get("tools");
    let named = tools.map_or(&[][..], Node::items).iter().filter_map(|node| node.text().ok());
    named.chain(tools.is_none().then_some("*"))
}

pub(super) fn is_glob(name: &str) -> bool {
    name.contains(['*', '?', '[', '{'])
}

impl<'a> Linter<'a> {
    pub(super) fn idle(&mut self, rule: &Written<'a>, reach: &Reach<'_>) -> Result<()> {
        let ended = |selector: &Selector| matches!(selector, Selector::Period(period) if period.is_over(self.now));
        if rule.loaded.selectors.iter().any(ended) {
            let until = rule.fields.require("valid_until")?;
            self.report(NeverFires, until, "the rule has expired", "move `valid_until`, or remove the rule");
        }
        let tools: Vec<_> = match self.catalogue {
            Some(_) => self.offered().filter(|tool| rule.selects(tool)).collect(),
            None => spelled(rule).filter(|_| rule.is_about_tools()).collect(),
        };
        // Its unknown tools have been reported.
        if tools.is_empty() {
            return Ok(());
        }
        for (key, wanted) in NEEDS {
            let mut kinds = self.readings.iter().filter(|(tool, _)| rule.selects(tool)).flat_map(|(_, kinds)| kinds);
            if let Some(node) = rule.fields.get(key)
                && !kinds.any(|kind| wanted.contains(&kind.as_str()))
            {
                let problem = format!("`{key}` has nothing to match in any tool of this rule");
                let fix = format!(
                    "under the top-level `tools`, use `reads_as` to read an argument as {}, or name a host's tool",
                    wanted.join(" or ")
                );
                self.report(super::FlawKind::Unread, node, &problem, &fix);
            }
        }
        let effect = rule.fields.get("effect");
        let never_allowed =
            |tool: &&str| reach.allowed.spelled.is_empty() || !is_glob(tool) && !reach.allowed.hold(tool);
        match (effect, &rule.loaded.effect) {
            (Some(node), Effect::Allow(_)) if tools.iter().all(|tool| reach.refused.hold(tool)) => {
                let problem = "another rule refuses every call that this one allows";
                self.report(NeverFires, node, problem, "narrow that rule, since a refusal always wins");
            }
            (Some(node), Effect::Warn | Effect::Review(_) | Effect::Set(_) | Effect::Redact(_))
                if self.constitution.default == Verdict::DenyGoal && tools.iter().all(never_allowed) =>
            {
                let problem = "no rule allows this rule's tools, so `default: deny` refuses their calls anyway";
                self.report(NeverFires, node, problem, "add an allow rule for them");
            }
            _ => {}
        }
        Ok(())
    }
}
