//! `invariants`. They are read into a constitution of their own, so that nothing of them can reach a decision.

use interlock_core::Verdict;

use super::{Draft, Point, native::selectors, rule_list};
use crate::{
    Constitution, effect::Effect, error::Result, names, profile, review::Approvers, targets, text, yaml::Fields,
};

const KEYS: &[&str] = &["id", "text", "at_least", "tools", "agents", "tenants", "valid_from", "valid_until", "when"];

/// Each becomes the rule that would enforce it.
pub(crate) fn read(top: Fields<'_>) -> Result<Option<Constitution>> {
    let given = |key| top.get(key).filter(|node| !node.is_blank());
    let Some(list) = given("invariants") else { return Ok(None) };
    let profiles = given("tools").map(profile::read).transpose()?.unwrap_or_default();
    let mut draft = Draft { profiles, ..Draft::default() };
    let keys: Vec<_> = [KEYS, text::KEYS, targets::KEYS].concat().into_iter().filter(|key| *key != "env").collect();
    for node in rule_list(list)? {
        let invariant = node.fields()?.only(&keys)?;
        let effect = match invariant.require("at_least")?.choice("outcome", &[("review", false), ("deny", true)])? {
            true => Effect::Deny { alternative: None },
            false => Effect::Review(Approvers::default()),
        };
        let tools = invariant.get("tools").map(names::globs).transpose()?;
        let selectors = selectors(invariant, &effect, &mut draft)?;
        draft.add(invariant, Point::Call, effect, tools, selectors)?;
    }
    draft.finish(Verdict::Allow).map(Some)
}
