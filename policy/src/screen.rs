//! `at: result`: what an agent may read of a tool's output.

use interlock_core::Verdict;

use crate::{
    Call, Constitution,
    decide::transforms,
    effect::Effect,
    rule::{Case, Finding, Rule},
    ruling::{self, Subject},
    text::{Redaction, output},
};

#[must_use]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Screening {
    pub release: Release,
    /// The ids of the rules that fired or could not be evaluated, strictest first and then by id.
    pub rules: Vec<String>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Release {
    Whole,
    Redacted(String),
    Withheld,
}

impl Screening {
    pub fn verdict(&self) -> Verdict {
        match self.release {
            Release::Whole if self.rules.is_empty() => Verdict::Allow,
            Release::Whole => Verdict::AllowWithControls,
            Release::Redacted(_) => Verdict::TransformRequired,
            Release::Withheld => Verdict::DenyGoal,
        }
    }
}

impl Constitution {
    /// Screens the output of a call whose ruling said so. A rule that cannot be evaluated withholds it.
    pub fn screen(&self, call: &Call<'_>, output: &str) -> Screening {
        self.consult_on_output(call, output, |output| self.screen_by_rules(call, output))
    }

    fn screen_by_rules(&self, call: &Call<'_>, output: &str) -> Screening {
        if self.results.about(call.tool).next().is_none() {
            return Screening { release: Release::Whole, rules: Vec::new(), reason: String::new() };
        }
        let texts = output::texts(output);
        let mut findings = Vec::new();
        for call in call.for_each_agent() {
            let searched = Call { tool: "", args: &texts, ..call };
            let case = Case::new(self, &call, &searched);
            findings.extend(self.candidates(&self.results, &case).filter_map(|rule| rule.judge(&case)));
        }
        let release = match ruling::rank(&mut findings).allows() {
            true => redact(&transforms(&findings), output).map_err(|refusal| findings.push(refusal)).ok(),
            false => None,
        };
        let strictest = ruling::rank(&mut findings);
        let reason = ruling::explain(&findings, strictest, Subject::Result);
        Screening { release: release.unwrap_or(Release::Withheld), rules: ruling::ids(&findings), reason }
    }
}

fn redact<'r>(rules: &[&'r Rule], output: &str) -> Result<Release, Finding<'r>> {
    let Some(first) = rules.first() else { return Ok(Release::Whole) };
    let redactors = rules.iter().filter_map(|rule| match &rule.effect {
        Effect::Redact(redactor) => Some(redactor),
        _ => None,
    });
    match output::redact(output, Redaction(&redactors.collect::<Vec<_>>())) {
        Ok(text) if text == output => Ok(Release::Whole),
        Ok(text) => Ok(Release::Redacted(text)),
        Err(failure) => Err(Finding::failed(first, failure)),
    }
}
