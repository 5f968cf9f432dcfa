//! The usage that the Governor expects the Ledger to hold. Every decision changes it, so rounds that read it take turns.

use std::collections::HashMap;

use interlock_core::{
    Name, Rejection,
    limits::REMEMBERED_SESSIONS,
    session::{SessionId, Usage},
};

use crate::{case::Case, decision::Decided, judged::Judged};

#[derive(Default)]
pub struct Counts(HashMap<Holder, Usage>);

#[derive(PartialEq, Eq, Hash)]
enum Holder {
    Family(SessionId),
    Agent(Name),
}

impl Counts {
    /// Judges as if the Ledger will take every decision sealed so far.
    pub fn judge(&mut self, case: &mut Case, judge: impl FnOnce(&Case) -> Judged) -> Judged {
        case.belief.known.facts.usage = self.0.get(&Holder::of(case)).copied();
        let judged = judge(case);
        self.note(case, after(case, &judged));
        judged
    }

    /// Takes in what the Ledger said of each decision, in their order.
    pub fn correct(&mut self, Decided { case, judged, .. }: &Decided, rejection: Option<&Rejection>) {
        let usage = match rejection {
            None => after(case, judged),
            Some(Rejection::Moved(truth)) => truth.facts.usage,
            Some(_) => judged.known.facts.usage,
        };
        self.note(case, usage);
    }

    fn note(&mut self, case: &Case, usage: Option<Usage>) {
        if self.0.len() >= REMEMBERED_SESSIONS {
            self.0.clear();
        }
        self.0.extend(usage.map(|usage| (Holder::of(case), usage)));
    }
}

impl Holder {
    fn of(Case { intent, belief, .. }: &Case) -> Self {
        let root = belief.known.facts.chain.first().map(|(root, _)| *root).or(intent.session);
        root.map_or_else(|| Self::Agent(intent.agent.clone()), Self::Family)
    }
}

fn after(case: &Case, judged: &Judged) -> Option<Usage> {
    let mut usage = judged.known.facts.usage?;
    usage.add(judged.uses(&case.intent).unwrap_or_default());
    Some(usage)
}
