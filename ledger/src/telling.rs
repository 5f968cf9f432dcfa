//! What an action's agent is told, built up from the action's records.

use std::collections::BTreeMap;

use interlock_core::{
    ActionId, Fate, Name, Verdict,
    action::State,
    record::{Extent, Record},
};
use interlock_proto::Answer;

pub struct Telling {
    pub answer: Answer,
    state: State,
    /// For each record still to come, the next one last: whether it is an outcome whose output the agent may read.
    readable: Vec<bool>,
    /// The answer's rules and reason before any outcome.
    decided: (Vec<String>, String),
    /// The latest outcome.
    fate: Option<Fate>,
    resolver: Option<Name>,
}

impl Telling {
    pub fn new<'a>(action: ActionId, state: State, records: impl Iterator<Item = &'a Record>) -> Self {
        let (mut readable, mut open) = (Vec::new(), false);
        for record in records {
            match (record, readable.last_mut()) {
                (Record::Decision(decision), _) => open = decision.grant.as_ref().is_some_and(|grant| !grant.screen),
                // A release covers the outcome just before it, and no later one.
                (Record::Release(release), Some(outcome)) => *outcome = release.extent == Extent::Whole,
                _ => {}
            }
            readable.push(open && matches!(record, Record::Outcome(_)));
        }
        readable.reverse();
        let answer = Answer { approved: state == State::Approved, ..Answer::new(action, state.into()) };
        Self { answer, state, readable, decided: Default::default(), fate: None, resolver: None }
    }

    /// Whether the next record's payloads are not for the agent.
    pub fn keeps_from_agent(&self, record: &Record) -> bool {
        matches!(record, Record::Outcome(_)) && self.readable.last() != Some(&true)
    }

    /// Takes the next record, with those of its payloads that the reader may see.
    pub fn after(mut self, record: Record, payloads: &BTreeMap<String, String>) -> Self {
        let text = |name| payloads.get(name).cloned().unwrap_or_default();
        let mut answer = self.answer;
        let (readable, is_last) = (self.readable.pop() == Some(true), self.readable.is_empty());
        if matches!(record, Record::Outcome(_) | Record::Resolution(_)) {
            // What was said while the action was unknown no longer holds.
            (answer.rules, answer.reason) = self.decided.clone();
            (answer.output, answer.release) = Default::default();
        }
        self.answer = match record {
            Record::Refusal(_) => answer.decided(Verdict::HardDeny, Vec::new(), text("reason")),
            Record::Decision(decision) => {
                self.decided = (decision.rules.clone(), text("reason"));
                answer.decided(decision.decision, decision.rules, text("reason")).shadowed(decision.shadow)
            }
            Record::Vote(vote) if is_last && self.state == State::Denied => {
                let reason = format!("Rejected by {}. {}", vote.ballot.voter, text("reason"));
                Answer { reason: reason.trim().into(), ..answer }
            }
            Record::Lapse(lapse) if lapse.halted => Answer { reason: "a halt voided the request".into(), ..answer },
            Record::Lapse(lapse) if lapse.closed => {
                Answer { reason: "the request ended with its session".into(), ..answer }
            }
            Record::Reported(_) => {
                let reason = format!("{} The host ran it, and this is the host's report.", answer.reason);
                Answer { reason: reason.trim().into(), output: text("output"), ..answer }
            }
            Record::Withdrawal(_) => Answer { reason: text("reason"), ..answer },
            Record::Outcome(outcome) => {
                self.fate = Some(outcome.status);
                match readable {
                    true => Answer { output: text("output"), ..answer },
                    // A late outcome gets no release.
                    false if (is_last && self.state.is_final()) || self.resolver.is_some() => {
                        withheld(answer, outcome.status)
                    }
                    false => answer,
                }
            }
            Record::Resolution(resolution) => {
                let verdict = if resolution.happened { "done" } else { "not done" };
                let reason = format!("Resolved as {verdict} by {}. {}", resolution.name, text("reason"));
                self.resolver = Some(resolution.name);
                Answer { reason: reason.trim().into(), ..answer }
            }
            Record::Contradiction(_) => {
                let (name, truth) = (self.resolver.as_deref(), self.fate.map(Fate::in_words));
                let (name, truth) = (name.unwrap_or_default(), truth.unwrap_or_default());
                Answer { reason: format!("A late outcome contradicts the resolution by {name}. {truth}"), ..answer }
            }
            Record::Release(release) => {
                let output =
                    if release.extent == Extent::Whole { std::mem::take(&mut answer.output) } else { text("output") };
                answer.released(release.extent, release.rules, &text("reason"), output)
            }
            Record::Lapse(_) if is_last => lapsed(answer, self.state, self.fate),
            _ => answer,
        };
        self
    }
}

/// An agent's client already knows a withheld output from an empty one.
pub fn erased(answer: Answer, is_for_agent: bool) -> Answer {
    let reason = format!("{} This action's arguments, reasons and output have been erased.", answer.reason);
    let has_run = matches!(answer.status.parse(), Ok(Fate::Done | Fate::Failed));
    let release = if is_for_agent && has_run { Extent::Withheld.as_str().into() } else { answer.release };
    Answer { erased: true, reason: reason.trim().into(), output: String::new(), release, ..answer }
}

fn lapsed(answer: Answer, state: State, fate: Option<Fate>) -> Answer {
    let reason = match (fate, state) {
        (Some(fate), _) => return withheld(answer, fate),
        (None, State::Unknown) => {
            "the Executor reported no outcome by its deadline, so the call may or may not have taken effect"
        }
        (None, State::Denied) => "the request expired before it was approved",
        (None, _) => "the action expired before it was claimed, so nothing ran",
    };
    Answer { reason: reason.into(), ..answer }
}

fn withheld(answer: Answer, fate: Fate) -> Answer {
    let reason = format!("The output was not screened in time, so it is withheld. {}", fate.in_words());
    answer.released(Extent::Withheld, Vec::new(), &reason, String::new())
}
