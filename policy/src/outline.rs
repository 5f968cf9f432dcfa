//! What a constitution provides for, without the selectors, which may quote what they guard.

use interlock_core::{Millis, Verdict};

use crate::{Constitution, rule::Selector};

pub struct Outline {
    /// The verdict on a call that no allow rule covers.
    pub default: Verdict,
    /// Whether some agents' refusals are not enforced.
    pub shadow: bool,
    /// Budgets are among them.
    pub rules: Vec<RuleOutline>,
}

#[derive(serde::Serialize)]
pub struct RuleOutline {
    pub id: String,
    pub text: Option<String>,
    pub effect: &'static str,
    /// Whether it judges a tool's output, and not the call.
    pub screens: bool,
    pub notify: bool,
    /// Whether the time lies within its `valid_from` and `valid_until`.
    pub valid: bool,
}

impl Constitution {
    pub fn outline(&self, now: Millis) -> Outline {
        let screening = self.results.all();
        let lapsed = |selector: &Selector| matches!(selector, Selector::Period(period) if !period.contains(now));
        let rules = self.rules.iter().enumerate().map(|(number, rule)| RuleOutline {
            id: rule.id.clone(),
            text: rule.text.clone(),
            effect: rule.effect.name(),
            screens: screening.contains(&number),
            notify: rule.notify,
            valid: !rule.selectors.iter().any(lapsed),
        });
        Outline { default: self.default, shadow: self.shadow.is_some(), rules: rules.collect() }
    }
}
