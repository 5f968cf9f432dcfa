//! One intent, for as long as the Governor works on it.

use interlock_core::{Digest, Payload, Rejection, record::Intent, session::Known};
use interlock_proto::{Answer, DecideReply, decide_reply};
use interlock_runtime::{replies::Reply, trace::Stage};

use crate::{
    inquiry::{Belief, Recollections},
    judge::Asked,
};

/// A verified intent that is owed an answer.
pub struct Case {
    pub intent: Intent,
    pub hash: Digest,
    /// Its place in the Observer's batch.
    pub position: u32,
    pub arguments: Payload,
    pub context: Payload,
    pub reply: Reply<DecideReply>,
    pub stage: Stage,
    /// Why the last decision did not stand, where that bears on the next.
    pub lesson: Option<Rejection>,
    /// The budgets that the Ledger has found too small.
    pub over: Vec<String>,
    pub belief: Belief,
}

impl Case {
    pub fn asked(&self) -> Asked<'_> {
        let Intent { tenant, agent, tool, .. } = &self.intent;
        Asked {
            tenant,
            agent,
            tool,
            arguments: self.arguments.content(),
            context: self.context.content(),
            over: &self.over,
            belief: &self.belief,
        }
    }

    /// If deciding again can overcome the rejection: how many control records that takes.
    pub fn learn(&mut self, rejection: &Rejection, recollections: &Recollections) -> Option<u64> {
        match rejection {
            Rejection::Stale { position } => {
                // An amendment may have raised a limit.
                self.over.clear();
                return Some(*position);
            }
            Rejection::Approved(_) | Rejection::Halted | Rejection::TooManyRequests => {
                self.lesson = Some(rejection.clone())
            }
            Rejection::OverBudget(budgets) => {
                self.over.extend(budgets.iter().cloned());
                self.lesson = None;
            }
            Rejection::Moved(known) => {
                self.belief.learn(Known::clone(known));
                recollections.keep(&self.intent, &self.belief);
            }
            Rejection::NotApproved => drop(self.lesson.take()?),
            _ => return None,
        }
        Some(0)
    }

    pub fn answer(self, answer: Answer) {
        send(self.reply, decide_reply::Result::Answer(answer));
    }

    pub fn unavailable(self, cause: &impl ToString) {
        send(self.reply, decide_reply::Result::Unavailable(cause.to_string()));
    }
}

pub fn send(reply: Reply<DecideReply>, result: decide_reply::Result) {
    reply.send(DecideReply { ticket: 0, result: Some(result) });
}
