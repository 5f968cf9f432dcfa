//! Finds the recorded calls that a proposed constitution would decide otherwise than the one in force.

use interlock_core::{
    Verdict,
    control::Control,
    record::{Context, Subject},
};
use interlock_proto::DecidedCall;

use crate::{
    inquiry::Belief,
    judge::{Asked, Judge},
};

/// Both constitutions judge each call afresh, so approvals, halts and earlier amendments make no difference.
pub struct Replay {
    in_force: Judge,
    proposed: Judge,
}

/// How the two constitutions differ on one call.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub old: Finding,
    pub new: Finding,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub verdict: Verdict,
    /// The refusal that shadow mode does not enforce.
    pub shadow: Option<Verdict>,
    /// The strictest rule that fired.
    pub rule: Option<String>,
}

impl Replay {
    pub fn new(control: &Control, proposed: &str) -> Self {
        let in_force = Judge::new(control.supposing(&control.enacted(Subject::Constitution).document).into(), None);
        Self { proposed: Judge::new(control.supposing(proposed).into(), Some(&in_force)), in_force }
    }

    /// Whether the call's agent and tool still exist. No constitution has a say on other calls.
    pub fn covers(&self, call: &DecidedCall) -> bool {
        let control = &self.in_force.control;
        let is_hosted = serde_json::from_slice::<Context>(&call.context).is_ok_and(|context| context.host.is_some());
        control.roster().agent(&call.tenant, &call.agent).is_some()
            && control.catalogue().tools.contains_key(&*call.tool) != is_hosted
    }

    pub fn change(&self, call: &DecidedCall) -> Option<Change> {
        let DecidedCall { tenant, agent, tool, arguments, context, judged_at, session, known, .. } = call;
        let belief = &Belief::recorded(session.parse().ok(), serde_json::from_str(known).unwrap_or_default());
        let [old, new] = [&self.in_force, &self.proposed].map(|judge| {
            let judged = judge.judge(&Asked { tenant, agent, tool, arguments, context, over: &[], belief }, *judged_at);
            Finding { verdict: judged.verdict, shadow: judged.shadow, rule: judged.rules.into_iter().next() }
        });
        ((old.verdict, old.shadow) != (new.verdict, new.shadow)).then_some(Change { old, new })
    }
}
