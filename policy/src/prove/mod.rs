//! Proofs about every call: that a constitution keeps its `invariants`, or allows nothing that another does not.
//!
//! The model holds all that the engine can do, and more where it guesses. So if the solver finds no call, there is
//! none, and a call that it does find counts only once the engine has confirmed it.

mod condition;
mod document;
mod example;
mod rules;
mod schema;
mod search;
mod smt;
#[cfg(test)]
mod tests;
mod value;
mod world;

use std::{collections::BTreeSet, fmt};

pub use document::Document;
pub use example::Example;
use interlock_core::{Millis, Name, catalogue::Catalogue};
use serde::Serialize;

use self::{
    search::Search,
    smt::{all, any, not},
    world::World,
};
use crate::lint;

/// A running solver.
pub trait Solver {
    /// What it prints for these SMT-LIB commands, or why it cannot be asked.
    fn ask(&mut self, commands: &str) -> Result<String, String>;
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Answer {
    Proved,
    Refuted { example: Box<Example> },
    NotVerified { reason: String },
}

/// What became of one invariant.
#[derive(Debug, Serialize)]
pub struct Proof {
    pub id: String,
    pub text: Option<String>,
    #[serde(flatten)]
    pub answer: Answer,
}

pub struct Prover<'a> {
    pub solver: &'a mut dyn Solver,
    pub catalogue: &'a Catalogue,
    /// Proofs hold at any time. Examples are at this one, where they can be.
    pub now: Millis,
}

impl<'a> Prover<'a> {
    /// Checks the invariants of `stating` against the rules of `document`.
    pub fn invariants(&mut self, stating: &Document, document: &Document) -> Vec<Proof> {
        let Some(set) = &stating.invariants else { return Vec::new() };
        // One about a misspelled tool would hold, and say nothing.
        let flaws = lint("", &stating.source, Some(self.catalogue), self.now).unwrap_or_default();
        let unasked = self.solver.ask("").err();
        let begin = |rule: &crate::rule::Rule| {
            let flaw = flaws.iter().find(|it| it.invariant && it.is_error() && it.rule.as_ref() == Some(&rule.id));
            let doubt = flaw.map(|flaw| format!("{}; {}", flaw.problem, flaw.fix)).or(unasked.clone());
            Proof {
                id: rule.id.clone(),
                text: rule.text.clone(),
                answer: doubt.map_or(Answer::Proved, Answer::unverified),
            }
        };
        let mut proofs: Vec<_> = set.engine.rules.iter().map(begin).collect();
        let asked = proofs.iter().filter(|proof| matches!(proof.answer, Answer::Proved));
        let mut open: BTreeSet<_> = asked.map(|proof| proof.id.clone()).collect();
        let (catalogue, tools) = (self.catalogue, self.tools([stating, document]));
        for tool in tools.iter().map(|tool| Some(tool.as_str())).chain([None]) {
            let mut world = self.world(tool, &tools);
            let mut about = world.about(set, &set.engine.calls);
            about.retain(|invariant| open.contains(&invariant.id));
            if about.is_empty() {
                continue;
            }
            let judged = world.judge(document);
            let mut breach = |it| Ok(world.firing(set, it)?.breach(it, judged.as_ref().map_err(String::clone)?));
            let goals: Vec<Result<_, String>> = about.iter().map(|&invariant| breach(invariant)).collect();
            let mut search = Search::new(self.solver, world, self.now);
            for (invariant, goal) in about.into_iter().zip(goals) {
                let confirm = |example: Example| example.breaking(document, catalogue, set, invariant);
                let answer = goal.map_or_else(Answer::unverified, |goal| search.find(&goal, confirm));
                if matches!(answer, Answer::Refuted { .. }) {
                    open.remove(&invariant.id);
                }
                if let Some(proof) = proofs.iter_mut().find(|proof| proof.id == invariant.id) {
                    proof.answer.add(answer);
                }
            }
        }
        proofs
    }

    /// Checks that whatever can run under `proposed` can run under `present`, with no more review.
    pub fn allows_no_more(&mut self, present: &Document, proposed: &Document) -> Answer {
        if let Err(cause) = self.solver.ask("") {
            return Answer::unverified(cause);
        }
        let (catalogue, tools) = (self.catalogue, self.tools([present, proposed]));
        let mut answer = present.loosened_by(proposed).map_or(Answer::Proved, Answer::unverified);
        for tool in tools.iter().map(|tool| Some(tool.as_str())).chain([None]) {
            let mut world = self.world(tool, &tools);
            let goal = world.judge(present).and_then(|old| {
                let new = world.judge(proposed)?;
                // Transforms that fire alike in both change a call alike.
                let changed = if old.unchanged == new.unchanged { smt::FALSE.into() } else { not(&old.unchanged) };
                if (&old.refused, &old.held, &*changed) == (&new.refused, &new.held, smt::FALSE) {
                    return Ok(changed);
                }
                let freer = any([old.refused, all([old.held, not(&new.held)]), changed]);
                Ok(all([new.settled, not(&new.refused), freer]))
            });
            let confirm = |example: Example| example.widening(present, proposed, catalogue);
            let mut search = Search::new(self.solver, world, self.now);
            answer.add(goal.map_or_else(Answer::unverified, |goal| search.find(&goal, confirm)));
            if matches!(answer, Answer::Refuted { .. }) {
                break;
            }
        }
        answer
    }

    /// The catalogue's tools, and then those that only a host could run and that a constitution names.
    fn tools(&self, documents: [&Document; 2]) -> Vec<String> {
        let sets = || documents.into_iter().flat_map(|it| it.invariants.iter().chain([&it.rules]));
        let listed =
            sets().flat_map(|set| set.written.values()).flat_map(|rule| rule.list("tools")).map(String::as_str);
        let named = listed.chain(sets().flat_map(|set| set.engine.profiles.keys()).map(|name| &**name));
        let hosted = named.filter(|name| name.parse::<Name>().is_ok() && !self.catalogue.tools.contains_key(*name));
        let offered = self.catalogue.tools.keys().map(|name| &**name);
        offered.chain(hosted.collect::<BTreeSet<_>>()).map(str::to_owned).collect()
    }

    fn world<'w>(&self, tool: Option<&'w str>, named: &[String]) -> World<'w>
    where
        'a: 'w,
    {
        let mut world = World::new(tool, tool.and_then(|tool| self.catalogue.tools.get(tool)), self.now);
        if tool.is_none() {
            let is_named = world.among(&world.call.tool.clone(), named);
            world.script.assert(&not(&is_named));
        }
        world
    }
}

impl Document {
    /// The ids of the invariants that `proposed` leaves out, or states otherwise.
    pub fn dropped_by(&self, proposed: &Self) -> Vec<String> {
        let key = |it: &Self, id: &str| Some(it.invariants.as_ref()?.written.get(id)?.key());
        let ids = self.invariants.iter().flat_map(|set| &set.engine.rules).map(|invariant| invariant.id.clone());
        let is_reread = self.is_reread_by(proposed);
        ids.filter(|id| is_reread || key(self, id) != key(proposed, id)).collect()
    }
}

impl Answer {
    fn unverified(reason: String) -> Self {
        Self::NotVerified { reason }
    }

    /// Takes in the answer for one more tool.
    fn add(&mut self, other: Self) {
        if matches!(self, Self::Proved) || matches!(other, Self::Refuted { .. }) {
            *self = other;
        }
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.text.as_ref().map_or(self.id.clone(), |text| format!("{} ({text})", self.id));
        match &self.answer {
            Answer::Proved => write!(f, "{name} is proved"),
            Answer::Refuted { example } => write!(f, "{name} is BROKEN: {example}"),
            Answer::NotVerified { reason } => write!(f, "{name} is not verified: {reason}"),
        }
    }
}
