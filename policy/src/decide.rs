//! Judges a call, and each form that its transforms give it.

use interlock_core::{Verdict, budget::Charge, limits::TRANSFORM_ROUNDS, point::Point};
use serde_json::Value;

use crate::{
    Call, Constitution, Ruling,
    effect::Effect,
    index::Index,
    review::Approvers,
    rule::{Case, Certainty, Failure, Finding, Rule},
    ruling::Tally,
    transform,
};

impl Constitution {
    /// Judges a call. A rule that cannot be evaluated gives `HARD_DENY`.
    pub fn decide(&self, call: &Call<'_>) -> Ruling {
        self.decide_over(call, &[])
    }

    /// Judges a call that the Ledger has found would go over these budgets.
    pub fn decide_over(&self, call: &Call<'_>, over: &[String]) -> Ruling {
        if let Some(moment) = call.moment.filter(|moment| moment.point == Point::PostToolCall) {
            return self.after_tool(call, moment.snapshot);
        }
        let (mut tally, arguments) = self.tally(call, over);
        // A halt that only may apply must not be dodged by a call that is written to be unclear.
        let may_halt = tally.findings.iter().any(|finding| matches!(finding.rule.effect, Effect::Halt));
        let said = std::mem::take(&mut tally.said);
        let (mut ruling, threshold) = (tally.ruling(self.default, arguments).joined(said), self.oversight.confidence);
        if let Some(confidence) = call.confidence.filter(|&confidence| confidence < threshold) {
            let why = format!("The stated confidence of {confidence} is under {threshold}, so it needs review.");
            ruling = ruling.reviewed(Approvers::default(), &why);
        }
        if let Some(why) = self.uncleared(call).filter(|_| call.runs_a_tool() && ruling.verdict < Verdict::DenyGoal) {
            (ruling.verdict, ruling.reason) = (Verdict::DenyGoal, format!("This call is refused: {why}."));
        }
        ruling.screened |= self.brings_trust(call);
        if !may_halt && call.for_each_agent().all(|call| self.shadows(call.agent)) { ruling.shadowed() } else { ruling }
    }

    /// What the rules find, and the changed arguments.
    pub(crate) fn tally(&self, call: &Call<'_>, over: &[String]) -> (Tally<'_>, Option<Value>) {
        let mut tally = Tally::default();
        self.judge_form(call, &mut tally);
        let arguments = self.transform(call, &mut tally);
        let arguments = self.consult(call, arguments, &mut tally);
        if arguments.is_none() {
            tally.findings.retain(|finding| finding.verdict() != Verdict::TransformRequired);
        }
        let as_run = Call { args: arguments.as_ref().unwrap_or(call.args), ..*call };
        as_run.for_each_agent().filter(Call::runs_a_tool).for_each(|call| self.charge(&call, over, &mut tally));
        tally.charges.sort_unstable_by(|a, b| (&a.budget, &a.holder).cmp(&(&b.budget, &b.holder)));
        tally.charges.dedup();
        (tally, arguments)
    }

    /// A budget that the call goes over restricts it. If the call runs all the same, it is charged with no limit.
    fn charge<'a>(&'a self, call: &Call<'_>, over: &[String], tally: &mut Tally<'a>) {
        let case = Case::new(self, call, call);
        for finding in self.candidates(&self.budgets, &case).filter_map(|rule| rule.judge(&case)) {
            let (rule, Effect::Budget(budget)) = (finding.rule, &finding.rule.effect) else { continue };
            match budget.charge(&rule.id, call) {
                _ if finding.certainty != Certainty::Fired => tally.findings.push(finding),
                Ok(charge) if over.contains(&rule.id) || charge.amount > budget.limit => {
                    tally.findings.push(finding);
                    tally.charges.push(Charge { limit: None, ..charge });
                }
                Ok(charge) => tally.charges.push(charge),
                Err(failure) => tally.findings.push(Finding::failed(rule, failure)),
            }
        }
    }

    pub(crate) fn candidates(&self, index: &Index, case: &Case<'_>) -> impl Iterator<Item = &Rule> {
        index.candidates(case).into_iter().filter_map(|number| self.rules.get(number))
    }

    pub(crate) fn judge_form<'a>(&'a self, call: &Call<'_>, tally: &mut Tally<'a>) {
        for call in call.for_each_agent() {
            let searched = if call.runs_a_tool() { call } else { Call { tool: "", ..call } };
            let case = Case::new(self, &call, &searched);
            let rules = self.index_at(&call).into_iter().flat_map(|index| self.candidates(index, &case));
            let findings: Vec<_> = rules.filter_map(|rule| rule.judge(&case)).collect();
            if call.runs_a_tool() {
                tally.gap = tally.gap.take().or_else(|| gap(&findings, &case));
                // Each is tried, so that the decision holds every fact that screening will read.
                tally.screened |=
                    self.candidates(&self.results, &case).filter(|rule| rule.awaits_result(&case)).count() > 0;
            }
            tally.findings.extend(findings);
        }
    }

    /// The changed arguments, if any rule changes them. A changed call can fire further transforms.
    pub(crate) fn transform<'a>(&'a self, call: &Call<'_>, tally: &mut Tally<'a>) -> Option<Value> {
        let (mut changed, mut applied) = (None, 0);
        for round in 0.. {
            let rules = transforms(&tally.findings);
            let Some(&last) = rules.last().filter(|_| rules.len() > applied) else { break };
            applied = rules.len();
            let endless = || Failure(format!("transforms set off further ones over {TRANSFORM_ROUNDS} times"));
            let next = match round < TRANSFORM_ROUNDS {
                true => transform::apply(&rules, call.args),
                false => Err(Finding::failed(last, endless())),
            };
            match next {
                Ok(args) if args == *call.args => changed = None,
                Ok(args) => self.judge_form(&Call { args: changed.insert(args), ..*call }, tally),
                Err(refusal) => {
                    tally.findings.push(refusal);
                    return None;
                }
            }
        }
        changed
    }
}

/// The `set` and `redact` rules among the findings, once each, in the order of their ids.
pub(crate) fn transforms<'a>(findings: &[Finding<'a>]) -> Vec<&'a Rule> {
    let transforms = findings.iter().filter(|finding| finding.verdict() == Verdict::TransformRequired);
    let mut rules: Vec<_> = transforms.map(|finding| finding.rule).collect();
    rules.sort_unstable_by_key(|rule| &rule.id);
    rules.dedup_by_key(|rule| rule.id.as_ptr());
    rules
}

/// What the allow rules that fired leave uncovered, if anything.
fn gap(findings: &[Finding<'_>], case: &Case<'_>) -> Option<String> {
    let allows = |finding: &&Finding<'_>| {
        matches!((&finding.rule.effect, &finding.certainty), (Effect::Allow(_), Certainty::Fired))
    };
    // A rule with no scope covers the whole call.
    let scopes: Vec<_> = findings.iter().filter(allows).map(|finding| finding.rule.scope()).collect::<Option<_>>()?;
    match case.targets() {
        Ok(targets) if !scopes.is_empty() => targets.uncovered(&scopes),
        targets => targets.ok().and_then(|targets| targets.uncovered(&[])).or_else(|| Some("this call".into())),
    }
}
