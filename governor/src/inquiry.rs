//! What the rules ask of a session. The Governor answers from memory or guesses, and the Ledger corrects it.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use interlock_core::{
    Name,
    limits::{FACTS, REMEMBERED_SESSIONS},
    record::Intent,
    session::{Facts, Known, Labels, Question, SessionId, Sought, Usage},
};
use interlock_policy::Memory;

/// What the Governor takes to be true of a call's session.
#[derive(Clone, Default)]
pub struct Belief {
    pub session: Option<SessionId>,
    pub known: Known,
    /// The answer to any other question.
    pub guess: bool,
}

/// Answers by a belief, and notes each question.
pub struct Inquiry {
    belief: Belief,
    asked: Mutex<(Known, bool)>,
}

/// The facts that the Ledger last gave for each agent and session.
#[derive(Default)]
pub struct Recollections(Mutex<Remembered>);

type Remembered = HashMap<(Name, Option<SessionId>), Facts>;

impl Belief {
    /// What was recorded, with nothing else taken to hold.
    pub fn recorded(session: Option<SessionId>, known: Known) -> Self {
        Self { session, known, guess: false }
    }

    /// A loop stops at its first true or its first false item. The other guess brings out all its questions.
    pub fn learn(&mut self, known: Known) {
        self.known.learn(known);
        self.guess = !self.guess;
    }
}

impl Inquiry {
    pub fn new(belief: &Belief) -> Self {
        let facts = Facts { chain: belief.known.facts.chain.clone(), ..Facts::default() };
        Self { belief: belief.clone(), asked: Mutex::new((Known { facts, values: Vec::new() }, false)) }
    }

    /// The questions with the answers given, and whether there were more than a decision can carry.
    pub fn finish(&self) -> (Known, bool) {
        std::mem::take(&mut self.asked())
    }

    fn asked(&self) -> MutexGuard<'_, (Known, bool)> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reply<Q: PartialEq>(
        &self,
        question: Q,
        known: &[(Q, bool)],
        list: fn(&mut Known) -> &mut Vec<(Q, bool)>,
    ) -> bool {
        let find = |answers: &[(Q, bool)]| answers.iter().find(|(asked, _)| *asked == question).map(|(_, said)| *said);
        let (asked, overflows) = &mut *self.asked();
        let asked = list(asked);
        if let Some(answer) = find(asked) {
            return answer;
        }
        *overflows |= asked.len() == FACTS;
        if *overflows {
            return false;
        }
        let answer = find(known).unwrap_or(self.belief.guess);
        asked.push((question, answer));
        answer
    }
}

impl Memory for Inquiry {
    fn labels(&self) -> Labels {
        let believed = || self.belief.known.facts.labels.clone().unwrap_or_default();
        self.asked().0.facts.labels.get_or_insert_with(believed).clone()
    }

    fn usage(&self) -> Usage {
        *self.asked().0.facts.usage.get_or_insert(self.belief.known.facts.usage.unwrap_or_default())
    }

    fn answer(&self, question: Question) -> bool {
        self.reply(question, &self.belief.known.facts.history, |asked| &mut asked.facts.history)
    }

    fn trusts(&self, value: Sought) -> bool {
        self.belief.session.is_some() && self.reply(value, &self.belief.known.values, |asked| &mut asked.values)
    }
}

impl Recollections {
    pub fn belief(&self, Intent { agent, session, .. }: &Intent) -> Belief {
        let facts = self.facts().get(&(agent.clone(), *session)).cloned().unwrap_or_default();
        Belief { session: *session, known: Known { facts, values: Vec::new() }, guess: true }
    }

    pub fn keep(&self, Intent { agent, session, .. }: &Intent, belief: &Belief) {
        let mut facts = self.facts();
        if facts.len() >= REMEMBERED_SESSIONS {
            facts.clear();
        }
        facts.insert((agent.clone(), *session), belief.known.facts.clone());
    }

    fn facts(&self) -> MutexGuard<'_, Remembered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
