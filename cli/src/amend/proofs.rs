//! What can be proved of a proposed constitution, before anyone signs it.

use interlock_core::{
    control::Control,
    record::{Amendment, Subject},
};
use interlock_policy::{Answer, Document, Proof, Prover};
use interlock_runtime::fresh;
use serde::Serialize;

use crate::{policy::z3::Z3, terminal::visible};

#[derive(Serialize)]
pub struct Proofs {
    allows_no_more: Answer,
    /// The proposal's own.
    invariants: Vec<Proof>,
    /// Those in force that it leaves out or rewrites, checked against its rules.
    dropped: Vec<Proof>,
}

impl Proofs {
    /// Nothing for a roster. The work owns all that it needs, so it can go to another thread.
    pub fn of(control: &Control, amendment: &Amendment) -> Option<impl FnOnce() -> Self + Send + use<>> {
        let texts = (control.enacted(Subject::Constitution).document.clone(), amendment.document.clone());
        let catalogue = control.catalogue().clone();
        (amendment.subject == Subject::Constitution).then_some(move || {
            let mut prover = Prover { solver: &mut Z3::start(), catalogue: &catalogue, now: fresh::now() };
            let (present, proposed) = (Document::parse("in force", &texts.0), Document::parse("proposed", &texts.1));
            let invariants = proposed.as_ref().map(|it| prover.invariants(it, it)).unwrap_or_default();
            match (present, proposed) {
                (Ok(present), Ok(proposed)) => {
                    let ids = present.dropped_by(&proposed);
                    let mut dropped = if ids.is_empty() { Vec::new() } else { prover.invariants(&present, &proposed) };
                    dropped.retain(|proof| ids.contains(&proof.id));
                    Self { allows_no_more: prover.allows_no_more(&present, &proposed), invariants, dropped }
                }
                (Err(error), _) | (_, Err(error)) => {
                    let allows_no_more = Answer::NotVerified { reason: error.to_string() };
                    Self { allows_no_more, invariants, dropped: Vec::new() }
                }
            }
        })
    }

    /// Each with its tone in the console.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let tone = |answer: &Answer| match answer {
            Answer::Proved => "good",
            Answer::Refuted { .. } => "bad",
            Answer::NotVerified { .. } => "wait",
        };
        let reach = match &self.allows_no_more {
            Answer::Proved => "Proved: it lets no call run that cannot run now, and takes none out of review.".into(),
            Answer::Refuted { example } => format!("It ALLOWS MORE than the constitution in force: {example}."),
            Answer::NotVerified { reason } => format!("Whether it allows more is not verified: {reason}."),
        };
        let own = self.invariants.iter().map(|proof| (tone(&proof.answer), format!("Invariant {proof}.")));
        let dropped =
            |it: &Proof| ("bad", format!("It DROPS or rewrites the invariant {}. Under its rules, {it}.", it.id));
        let lines =
            [(tone(&self.allows_no_more), reach)].into_iter().chain(own).chain(self.dropped.iter().map(dropped));
        lines.map(|(tone, line)| (tone, visible(&line).into_owned())).collect()
    }

    pub fn in_words(&self) -> String {
        self.lines().into_iter().map(|(_, line)| line + "\n").collect()
    }
}
