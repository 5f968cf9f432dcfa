//! The records that the Ledger owes: a halt for a `halt` rule or a run of refusals, and a contradiction's flag.

use std::collections::HashMap;

use interlock_core::{
    ActionId, Name,
    action::Action,
    control::Control,
    halt::{Cause, Halt, Reach},
    point::Point,
    record::{Decision, Record},
    resolution::Contradiction,
};
use interlock_runtime::fresh;

use crate::store::{Result, Store};

/// One agent's refusals in a row.
#[derive(Clone, Copy)]
pub struct Streak {
    pub refusals: u32,
    /// How many control records there were at the first. Any later halt ends the streak.
    pub epoch: u64,
}

pub struct Alarms {
    /// A copy of the stored ones, so that a grant reads and writes nothing unless it ends one.
    streaks: HashMap<Name, Streak>,
    /// The tenant and agent of each halt that is owed, the next one last.
    raised: Vec<(Name, Name, Cause)>,
    /// The actions whose outcomes have contradicted their resolutions.
    pub contradicted: Vec<ActionId>,
}

impl Alarms {
    pub fn load(store: &Store) -> Result<Self> {
        Ok(Self { streaks: store.streaks()?.into_iter().collect(), raised: Vec::new(), contradicted: Vec::new() })
    }

    /// Takes note of a decision that the log has taken.
    pub fn follow(&mut self, decision: &Decision, action: &Action, store: &Store, control: &Control) -> Result<()> {
        let Action { tenant, agent, .. } = action;
        if decision.alarms.halt {
            // It goes before a safe-hold of the same batch, which one person could lift.
            self.raised.push((tenant.clone(), agent.clone(), Cause::Rule(decision.action)));
        } else if let Some(grant) = &decision.grant {
            // A model is asked between any two tool calls, and that ends no run of refusals.
            let ended = Point::of_tool(&grant.tool).map_or_else(|| self.streaks.remove(agent), |_| None);
            ended.map_or(Ok(()), |_| store.end_streak(agent))?;
        } else if let Some(limit) = decision.alarms.hold_after.filter(|_| !control.halts().stop(tenant, agent)) {
            let before = self.streaks.get(agent).filter(|streak| !control.halts().void(tenant, agent, streak.epoch));
            let mut streak = before.copied().unwrap_or(Streak { refusals: 0, epoch: control.position() });
            streak.refusals = streak.refusals.saturating_add(1);
            store.put_streak(agent, streak)?;
            self.streaks.insert(agent.clone(), streak);
            if streak.refusals >= limit {
                self.raised.insert(0, (tenant.clone(), agent.clone(), Cause::Refusals(decision.action)));
            }
        }
        Ok(())
    }

    pub fn next(&mut self, control: &Control) -> Option<Record> {
        let flag = |action| Record::Contradiction(Contradiction { action });
        self.next_halt(control).map(Record::Halt).or_else(|| self.contradicted.pop().map(flag))
    }

    /// The next halt that is owed. Only a rule's halt stands in for another rule's, since the others are lifted apart.
    fn next_halt(&mut self, control: &Control) -> Option<Halt> {
        let mut raised = std::iter::from_fn(|| self.raised.pop());
        let is_ruled = |agent: &Name| {
            let reach = Reach::Agent(agent.clone());
            control.halts().active().any(|(halt, _)| halt.reach == reach && matches!(halt.cause, Cause::Rule(_)))
        };
        let (_, agent, cause) = raised.find(|(tenant, agent, cause)| match cause {
            Cause::Rule(_) => !is_ruled(agent),
            _ => !control.halts().stop(tenant, agent),
        })?;
        Some(Halt { id: fresh::id(), reach: Reach::Agent(agent), cause })
    }
}
