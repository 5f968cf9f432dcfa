//! Asks the solver for a call of which something is true.

use std::collections::BTreeSet;

use interlock_core::{Millis, limits::PROOF_WISHES};

use super::{
    Answer, Example, Solver,
    example::Model,
    smt::{self, FALSE, Term},
    world::World,
};

/// A world that the solver has been told of.
pub(super) struct Search<'s, 'a> {
    solver: &'s mut dyn Solver,
    world: World<'a>,
    wishes: Vec<Term>,
    now: Millis,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(solver: &'s mut dyn Solver, mut world: World<'a>, now: Millis) -> Self {
        world.fit_schema();
        let wishes = std::mem::take(&mut world.script.wishes);
        Self { solver, world, wishes, now }
    }

    /// `Proved` if there is no such call. Only one that `confirm` accepts is given as an example.
    pub fn find(&mut self, goal: &str, confirm: impl Fn(Example) -> Option<Example>) -> Answer {
        self.try_find(goal, confirm).unwrap_or_else(Answer::unverified)
    }

    fn try_find(&mut self, goal: &str, confirm: impl Fn(Example) -> Option<Example>) -> Result<Answer, String> {
        if goal == FALSE {
            return Ok(Answer::Proved);
        }
        let script = &self.world.script.text;
        let question =
            format!("(reset)(set-option :produce-unsat-cores true)(push)\n{script}(assert {goal})(check-sat)");
        match &*self.ask(&question)? {
            "unsat" => return Ok(Answer::Proved),
            "sat" => {}
            _ => return Err("the solver gave up, or ran out of time".into()),
        }
        let first = self.model()?;
        let models: Vec<_> = self.plainest().ok().flatten().into_iter().chain([first]).collect();
        if let Some(example) = models.iter().flat_map(|model| self.world.examples(model, self.now)).find_map(confirm) {
            return Ok(Answer::Refuted { example: example.into() });
        }
        let guesses = || self.world.guesses.iter();
        let needed = guesses().filter(|guess| models.first().is_some_and(|model| model.holds(&guess.holds)));
        let mut causes: BTreeSet<_> = needed.map(|guess| guess.what.as_str()).collect();
        if causes.is_empty() {
            causes.extend(guesses().map(|guess| guess.what.as_str()).take(3).chain(["the tool's schema"]));
        }
        Err(format!(
            "the engine did not confirm the solver's call of {}; not modelled exactly: {}",
            self.world.tool.map_or("a host's tool".into(), |tool| format!("`{tool}`")),
            Vec::from_iter(causes).join(", ")
        ))
    }

    /// A model that meets most wishes. Of those that stand against each other, the last is given up.
    fn plainest(&mut self) -> Result<Option<Model>, String> {
        let declare = |(number, wish)| format!("(declare-const w{number} Bool)(assert (=> w{number} {wish}))\n");
        self.ask(&self.wishes.iter().enumerate().map(declare).collect::<String>())?;
        let mut kept: Vec<_> = (0..self.wishes.len()).map(|number| format!("w{number}")).collect();
        for _ in 0..PROOF_WISHES {
            match &*self.ask(&format!("(check-sat-assuming ({}))", kept.join(" ")))? {
                "sat" => return self.model().map(Some),
                "unsat" => {}
                _ => break,
            }
            let core = self.ask("(get-unsat-core)")?;
            let core: BTreeSet<_> = core.split(['(', ')', ' ', '\n']).collect();
            let Some(last) = kept.iter().rposition(|wish| core.contains(&**wish)) else { break };
            kept.remove(last);
        }
        Ok(None)
    }

    fn model(&mut self) -> Result<Model, String> {
        let terms: Vec<_> = self.world.observed().into_iter().cloned().collect();
        let values =
            self.ask(&terms.iter().map(|term| format!("(eval {term} :completion true)\n")).collect::<String>())?;
        Ok(Model(terms.into_iter().zip(values.lines().map(smt::value)).collect()))
    }

    /// After an error the solver goes on with part of the question, so its answer counts for nothing.
    fn ask(&mut self, commands: &str) -> Result<String, String> {
        let answer = self.solver.ask(commands)?;
        match answer.lines().find(|line| line.starts_with("(error")) {
            Some(error) => Err(format!("the solver said {error:.200}")),
            None => Ok(answer.trim().into()),
        }
    }
}
