//! Why a call gets its verdict, in more detail than an agent is told.

use crate::{
    Call, Constitution,
    rule::{Certainty, Finding},
    ruling,
};

#[derive(Debug, serde::Serialize)]
pub struct Explanation {
    /// Strictest first, and then what a manifest said.
    pub fired: Vec<Fired>,
    /// What no allow rule covers, and so falls to the default.
    pub uncovered: Option<String>,
}

/// A rule that fired, that may apply, or that could not be evaluated.
#[derive(Debug, serde::Serialize)]
pub struct Fired {
    pub id: String,
    pub effect: &'static str,
    pub text: Option<String>,
    /// Why it is not certain that the rule applies.
    pub doubt: Option<String>,
}

impl Constitution {
    pub fn explain(&self, call: &Call<'_>) -> Explanation {
        let (mut tally, _) = self.tally(call, &[]);
        ruling::rank(&mut tally.findings);
        let mut said: Vec<_> = tally.said.iter().map(|said| said.fired()).collect();
        said.dedup_by(|a, b| a.id == b.id);
        Explanation { fired: tally.findings.iter().map(Fired::of).chain(said).collect(), uncovered: tally.gap }
    }
}

impl Fired {
    fn of(Finding { rule, certainty }: &Finding<'_>) -> Self {
        let doubt = match certainty {
            Certainty::Fired => None,
            Certainty::Doubt(cause) => Some(format!("may apply: {cause}")),
            Certainty::Failed(cause) => Some(format!("cannot be checked: {cause}")),
        };
        Self { id: rule.id.clone(), effect: rule.effect.name(), text: rule.text.clone(), doubt }
    }
}
