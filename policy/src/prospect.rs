//! Which tools an agent could be allowed, before any arguments are known.

use interlock_core::{Millis, Verdict};

use crate::{
    Constitution,
    effect::Effect,
    rule::{Rule, Selector},
};

impl Constitution {
    /// False only if every call of the tool would be refused, whatever its arguments and whoever approves.
    pub fn could_allow(&self, tool: &str, tenant: &str, agent: &str, now: Millis) -> bool {
        // Whether the rule applies to every such call; `None` if it applies to none.
        let reach = |rule: &Rule| {
            rule.selectors.iter().try_fold(true, |always, selector| match selector {
                Selector::Agents(names) => names.contains(agent).then_some(always),
                Selector::Tenants(names) => names.contains(tenant).then_some(always),
                Selector::Period(period) => period.contains(now).then_some(always),
                Selector::Context(_) | Selector::Text(_) | Selector::Scope(_) | Selector::When(_) => Some(false),
            })
        };
        let (mut covered, mut certain) = (self.default <= Verdict::StructuredReviewRequired, Verdict::Allow);
        for rule in self.calls.about(tool).filter_map(|number| self.rules.get(number)) {
            match (reach(rule), &rule.effect) {
                (Some(_), Effect::Allow(_)) => covered = true,
                (Some(true), effect) => certain = certain.max(effect.verdict()),
                _ => (),
            }
        }
        match self.shadows(agent) {
            true => certain < Verdict::HardDeny,
            false => covered && certain <= Verdict::StructuredReviewRequired,
        }
    }
}
