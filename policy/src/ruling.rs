//! Adds up the rules that fired into one answer, whatever their order.

use std::collections::HashSet;

use interlock_core::{Controls, Verdict, approval::Need, budget::Charge, limits::REASON_RULES, record::Alarms};
use serde_json::Value;

use crate::{
    effect::Effect,
    review::{Approvers, Reviews},
    rule::{Certainty, Finding},
};

/// What a constitution says of one call.
#[must_use]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub verdict: Verdict,
    /// The ids of the rules that fired or could not be evaluated, strictest first and then by id.
    pub rules: Vec<String>,
    /// For the agent: which rule, why, and what to do instead. Empty for a plain allow.
    pub reason: String,
    /// The tightest controls of the allow rules that fired.
    pub controls: Controls,
    /// The arguments after the transforms, if those changed them. Only these may run.
    pub arguments: Option<Value>,
    /// Whether the output must pass [`crate::Constitution::screen`] before the agent reads it.
    pub screened: bool,
    /// The refusal that was not enforced, because the agent is in shadow mode.
    pub shadow: Option<Verdict>,
    /// What a verdict of review asks for.
    pub reviews: Reviews,
    pub alarms: Alarms,
    /// What the call reserves if it is granted, by budget.
    pub charges: Vec<Charge>,
}

/// What the rules found in every form of one call.
#[derive(Default)]
pub(crate) struct Tally<'a> {
    pub findings: Vec<Finding<'a>>,
    /// What no allow rule covers.
    pub gap: Option<String>,
    pub charges: Vec<Charge>,
    pub screened: bool,
    pub said: Vec<crate::manifest::Said>,
}

/// What a rule judged.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Call,
    Result,
}

impl Tally<'_> {
    pub fn ruling(self, default: Verdict, arguments: Option<Value>) -> Ruling {
        let Self { mut findings, gap, screened, charges, .. } = self;
        let strictest = rank(&mut findings);
        let controls = findings.iter().filter_map(Finding::controls).fold(Controls::default(), tightest);
        let mut reviews = Reviews::default();
        let reviewed = findings.iter().filter(|finding| finding.verdict() == Verdict::StructuredReviewRequired);
        reviewed.for_each(|finding| reviews.add(finding.rule.effect.approvers()));
        if gap.is_some() && default == Verdict::StructuredReviewRequired {
            reviews.add(Approvers::default());
        }
        let halts = |finding: &Finding<'_>| {
            matches!((&finding.rule.effect, &finding.certainty), (Effect::Halt, Certainty::Fired))
        };
        let notify = findings.iter().any(|finding| finding.rule.notify);
        let alarms = Alarms { halt: findings.iter().any(halts), notify, hold_after: None };
        // A deny rule says more than a default of deny does: it may know an alternative.
        let (verdict, reason) = match gap.filter(|_| strictest < default.min(Verdict::DenyOperationWithAlternative)) {
            None => (strictest, explain(&findings, strictest, Subject::Call)),
            Some(gap) if default == Verdict::DenyGoal => (default, format!("No rule allows {gap}.")),
            Some(gap) => (default, format!("No rule allows {gap}, so it needs review.")),
        };
        Ruling {
            verdict,
            rules: ids(&findings),
            reason,
            controls,
            arguments,
            screened,
            shadow: None,
            reviews,
            alarms,
            charges,
        }
    }
}

impl Ruling {
    /// Adds a tool's `min_approvals`, which holds in shadow mode too.
    pub fn demanding(self, min_approvals: u32) -> Self {
        if min_approvals == 0 {
            return self;
        }
        let approvers = Approvers { need: Need::people(min_approvals), ..Approvers::default() };
        self.reviewed(approvers, &format!("The tool needs the approval of {min_approvals} or more people."))
    }

    /// Adds a review that no rule asked for, unless the call is refused anyway.
    pub(crate) fn reviewed(mut self, approvers: Approvers, why: &str) -> Self {
        if self.verdict <= Verdict::StructuredReviewRequired {
            self.verdict = Verdict::StructuredReviewRequired;
            self.reason = format!("{} {why}", self.reason).trim_start().into();
            // Where a rule says how long a request waits, that holds.
            let expires_ms = if self.reviews.needs.is_empty() { approvers.expires_ms } else { self.reviews.expires_ms };
            self.reviews.add(Approvers { expires_ms, ..approvers });
        }
        self
    }

    /// Lets a refused call run. `HARD_DENY` stands, since it is a halt or a rule that may have been one.
    pub(crate) fn shadowed(self) -> Self {
        if self.verdict.allows() || self.verdict == Verdict::HardDeny {
            return self;
        }
        let reason = format!("Not enforced, in shadow mode: this would have been {}. {}", self.verdict, self.reason);
        let verdict = if self.arguments.is_some() { Verdict::TransformRequired } else { Verdict::AllowWithControls };
        Self { verdict, reason, shadow: Some(self.verdict), reviews: Reviews::default(), ..self }
    }
}

/// Puts the strictest findings first, keeps one for each rule, and returns the strictest verdict.
pub(crate) fn rank(findings: &mut Vec<Finding<'_>>) -> Verdict {
    findings
        .sort_unstable_by(|a, b| (b.verdict(), &a.rule.id, &a.certainty).cmp(&(a.verdict(), &b.rule.id, &b.certainty)));
    if findings.len() > 1 {
        let mut seen = HashSet::new();
        findings.retain(|finding| seen.insert(finding.rule.id.as_str()));
    }
    findings.first().map_or(Verdict::Allow, Finding::verdict)
}

pub(crate) fn ids(findings: &[Finding<'_>]) -> Vec<String> {
    findings.iter().map(|finding| finding.rule.id.clone()).collect()
}

pub(crate) fn explain(findings: &[Finding<'_>], verdict: Verdict, subject: Subject) -> String {
    let deciding = findings.iter().take_while(|finding| verdict != Verdict::Allow && finding.verdict() == verdict);
    deciding.take(REASON_RULES).map(|finding| finding.explain(subject)).collect::<Vec<_>>().join(" ")
}

impl Finding<'_> {
    fn controls(&self) -> Option<Controls> {
        match self.rule.effect {
            Effect::Allow(controls) => Some(controls),
            _ => None,
        }
    }

    fn explain(&self, subject: Subject) -> String {
        let does = match (&self.certainty, &self.rule.effect, subject) {
            (Certainty::Failed(_), _, Subject::Call) => "cannot be checked, so this call is refused",
            (Certainty::Failed(_), _, Subject::Result) => "cannot be checked, so the output is withheld",
            (Certainty::Doubt(_), ..) => "may apply",
            (_, Effect::Allow(_), _) => "limits this call",
            (_, Effect::Warn, _) => "warns",
            (_, Effect::Redact(_), Subject::Result) => "masks part of the output",
            (_, Effect::Redact(_) | Effect::Set(_), _) => "changes this call",
            (_, Effect::Review(_), _) => "asks for review",
            (_, Effect::Replan { .. }, _) => "asks for another plan",
            (_, Effect::Deny { .. }, Subject::Call) => "denies this call",
            (_, Effect::Deny { .. }, Subject::Result) => "withholds the output",
            (_, Effect::Budget(_), _) => "has too little left for this call",
            (_, Effect::Halt, _) => "stops this call",
        };
        let last = match (&self.certainty, &self.rule.effect) {
            (Certainty::Failed(cause) | Certainty::Doubt(cause), _) => Some(format!("Cause: {cause}")),
            (_, Effect::Replan { alternative } | Effect::Deny { alternative }) => {
                alternative.as_ref().map(|alternative| format!("Instead: {alternative}"))
            }
            (_, Effect::Budget(budget)) => {
                let window =
                    budget.window_ms.map(|window| humantime::format_duration(std::time::Duration::from_millis(window)));
                Some(format!(
                    "Its limit is {}{}",
                    budget.limit,
                    window.map_or(String::new(), |window| format!(" in {window}"))
                ))
            }
            _ => None,
        };
        let kind = if matches!(self.rule.effect, Effect::Budget(_)) { "Budget" } else { "Rule" };
        let text = self.rule.text.as_ref().map_or(String::new(), |text| format!(": {text}"));
        let sentences = [format!("{kind} {} {does}{text}", self.rule.id)].into_iter().chain(last);
        let close = |sentence: String| if sentence.ends_with(['.', '!', '?']) { sentence } else { sentence + "." };
        sentences.map(close).collect::<Vec<_>>().join(" ")
    }
}

fn tightest(a: Controls, b: Controls) -> Controls {
    let least = |a: Option<u64>, b| a.into_iter().chain(b).min();
    Controls { timeout_ms: least(a.timeout_ms, b.timeout_ms), output_bytes: least(a.output_bytes, b.output_bytes) }
}
