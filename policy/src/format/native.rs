//! Interlock's own format, in which every key is known.

use std::sync::LazyLock;

use interlock_core::{Verdict, limits::BUDGETS, point::Point as Loop};
use jiff::civil::Time;

use super::{Draft, Point, rule_list};
use crate::{
    Constitution,
    budget::{self, Budget},
    effect::Effect,
    error::Result,
    names::{self, Names},
    period::Period,
    profile,
    review::Oversight,
    rule::Selector,
    targets::{self, Scope},
    text,
    yaml::{Fields, Node},
};

pub(crate) const TOP_KEYS: &[&str] = &[
    "interlock",
    "default",
    "shadow",
    "confidence",
    "clearance",
    "safe_hold",
    "erase_after",
    "tools",
    "rules",
    "budgets",
    "manifest",
    "bundled",
    "invariants",
];

pub(crate) static RULE_KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let own =
        ["id", "text", "effect", "at", "notify", "tools", "agents", "tenants", "valid_from", "valid_until", "when"];
    let mut keys: Vec<_> = [&own, text::KEYS, targets::KEYS].concat().into_iter().chain(Effect::keys()).collect();
    keys.dedup();
    keys
});

const DEFAULTS: &[(&str, Verdict)] =
    &[("deny", Verdict::DenyGoal), ("review", Verdict::StructuredReviewRequired), ("allow", Verdict::Allow)];

const POINTS: &[(&str, Point)] = &[
    ("call", Point::Call),
    ("result", Point::Result),
    ("agent_startup", Point::Loop(Loop::AgentStartup)),
    ("input", Point::Loop(Loop::Input)),
    ("pre_model_call", Point::Loop(Loop::PreModelCall)),
    ("post_model_call", Point::Loop(Loop::PostModelCall)),
    ("pre_tool_call", Point::Call),
    ("post_tool_call", Point::Result),
    ("output", Point::Loop(Loop::Output)),
    ("agent_shutdown", Point::Loop(Loop::AgentShutdown)),
];

pub(super) fn read(top: Fields<'_>) -> Result<Constitution> {
    top.require("interlock")?.choice("version of the language", &[("1", ())])?;
    top.only(TOP_KEYS)?;
    super::invariants::read(top)?;
    let default = top.get("default").map_or(Ok(Verdict::DenyGoal), |node| node.choice("default", DEFAULTS))?;
    let given = |key| top.get(key).filter(|node| !node.is_blank());
    let mut draft = Draft {
        profiles: given("tools").map(profile::read).transpose()?.unwrap_or_default(),
        shadow: given("shadow").filter(|agents| !agents.items().is_empty()).map(Names::read).transpose()?,
        oversight: Oversight::read(top)?,
        clearance: top.get("clearance").map(profile::level).transpose()?,
        ..Draft::default()
    };
    for rule in given("rules").map_or(Ok(&[][..]), rule_list)? {
        let rule = rule.fields()?.only(&RULE_KEYS)?;
        let effect = Effect::read(rule)?;
        let (point, tools) = (point(rule, &effect)?, rule.get("tools").map(names::globs).transpose()?);
        let selectors = selectors(rule, &effect, &mut draft)?;
        draft.add(rule, point, effect, tools, selectors)?;
    }
    for (number, node) in given("budgets").map_or(Ok(&[][..]), Node::list)?.iter().enumerate() {
        if number == BUDGETS {
            return Err(node.fault(format!("the file is over the limit of {BUDGETS} budgets"), "merge some"));
        }
        let budget = node.fields()?.only(budget::KEYS)?;
        let (effect, tools) =
            (Effect::Budget(Budget::read(budget)?.into()), budget.get("tools").map(names::globs).transpose()?);
        let selectors = selectors(budget, &effect, &mut draft)?;
        draft.add(budget, Point::Budget, effect, tools, selectors)?;
    }
    Ok(Constitution { manifest: crate::manifest::read(top)?, ..draft.finish(default)? })
}

fn point(rule: Fields<'_>, effect: &Effect) -> Result<Point> {
    let Some(node) = rule.get("at") else { return Ok(Point::Call) };
    match (node.choice("point", POINTS)?, effect) {
        (Point::Loop(_), Effect::Allow(_)) => {
            Err(node.fault("this point is allowed unless a rule restricts it", "remove the rule"))
        }
        (point @ Point::Loop(_), _) => match ["tools"].iter().chain(targets::KEYS).find_map(|key| rule.get(key)) {
            Some(key) => Err(key.fault("there is no tool call at this point", "use `keywords`, `patterns` or `when`")),
            None => Ok(point),
        },
        (Point::Result, _) if rule.get("notify").is_some() => {
            Err(node.fault("a result sends no notice", "remove `notify`"))
        }
        (point @ Point::Call, _) | (point, Effect::Warn | Effect::Redact(_) | Effect::Deny { .. }) => Ok(point),
        _ => Err(node.fault("this effect cannot apply to a result", "use `redact`, `deny` or `warn`")),
    }
}

/// `when` comes last, so that it can fail only on a call that the rule is otherwise about.
pub(super) fn selectors(rule: Fields<'_>, effect: &Effect, draft: &mut Draft) -> Result<Vec<Selector>> {
    let selectors = [
        rule.get("agents").map(Names::read).transpose()?.map(Selector::Agents),
        rule.get("tenants").map(Names::read).transpose()?.map(Selector::Tenants),
        Period::read(rule.get("valid_from"), rule.get("valid_until"), Time::MAX)?.map(Selector::Period),
        draft.search.add_rule(draft.next_number(), rule)?.map(Selector::Text),
        Scope::read(rule, matches!(effect, Effect::Allow(_)))?.map(|scope| Selector::Scope(scope.into())),
        rule.get("when").map(|node: &Node| draft.compiler.compile(node)).transpose()?.map(Selector::When),
    ];
    Ok(selectors.into_iter().flatten().collect())
}
