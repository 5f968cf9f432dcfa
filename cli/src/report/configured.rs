//! Counts what the constitution, the roster and the catalogue provide for.

use std::collections::BTreeMap;

use interlock_core::{
    Verdict,
    catalogue::Catalogue,
    roster::{Duty, Roster},
};
use interlock_policy::{Constitution, Outline};

use super::measure::{Count, Example, Measure};

/// Adds to the counts what the document in one entry holds.
pub struct Document<'a> {
    pub counts: &'a mut BTreeMap<Measure, Count>,
    pub entry: u64,
}

impl Document<'_> {
    pub fn constitution(mut self, constitution: &Constitution, outline: &Outline) {
        let settings = [
            (Measure::ClosedDefault, !outline.default.allows()),
            (Measure::OpenDefault, outline.default == Verdict::Allow),
            (Measure::ShadowMode, outline.shadow),
            (Measure::Retention, constitution.erases()),
            (Measure::SafeHold, constitution.safe_hold().is_some()),
        ];
        self.add(None, settings);
        for rule in outline.rules.iter().filter(|rule| rule.valid) {
            let measures = [
                (Measure::AllowRules, rule.effect == "allow"),
                (Measure::RefusingRules, !rule.screens && matches!(rule.effect, "replan" | "deny" | "halt")),
                (Measure::ReviewRules, rule.effect == "review"),
                (Measure::MaskingRules, rule.effect == "redact"),
                (Measure::ScreeningRules, rule.screens),
                (Measure::HaltRules, rule.effect == "halt"),
                (Measure::NotifyRules, rule.notify),
                (Measure::Budgets, rule.effect == "budget"),
            ];
            self.add(Some(&rule.id), measures);
        }
    }

    pub fn roster(mut self, roster: &Roster) {
        self.add(None, [(Measure::AdminQuorum, roster.quorum() > 1), (Measure::SoleAdmin, roster.quorum() == 1)]);
        let duties =
            [(Measure::Admins, Duty::Admin), (Measure::Approvers, Duty::Approver), (Measure::Auditors, Duty::Auditor)];
        for (name, person) in &roster.people {
            self.add(Some(name), duties.map(|(measure, duty)| (measure, person.roles.contains(&duty))));
        }
        roster.agents.keys().for_each(|name| self.add(Some(name), [(Measure::Agents, true)]));
    }

    pub fn catalogue(mut self, catalogue: &Catalogue) {
        for (name, offer) in &catalogue.tools {
            let measures = [
                (Measure::Tools, true),
                (Measure::GuardedTools, offer.min_approvals > 0),
                (Measure::PinnedTools, offer.mcp.as_ref().is_some_and(|upstream| upstream.listed.is_some())),
            ];
            self.add(Some(name), measures);
        }
    }

    fn add(&mut self, name: Option<&str>, measures: impl IntoIterator<Item = (Measure, bool)>) {
        for (measure, _) in measures.into_iter().filter(|(_, holds)| *holds) {
            self.counts
                .entry(measure)
                .or_default()
                .add(Example { name: name.map(Into::into), ..Example::at(self.entry) });
        }
    }
}
