//! How a case ends, unless a decision refused it.

use std::sync::Arc;

use interlock_core::{
    Rejection, Status,
    action::State,
    limits::DECISION_ATTEMPTS,
    record::{Record, Withdrawal},
    roster::Role,
};
use interlock_proto::{Answer, AppendRequest, Batch, ExecuteReply, decide_reply, execute_reply, parse_rejection};
use interlock_runtime::{
    fresh,
    journal::AppendError,
    link::{self, LinkError},
};

use crate::{
    case::{Case, send},
    decision::Decided,
    flow::Flow,
};

/// Whether a grant can have led to a run.
#[derive(Clone, Copy)]
pub enum Reached {
    Never,
    Perhaps,
}

impl Flow {
    /// Turns the Executor's reply into the agent's answer.
    pub async fn finish(
        self: Arc<Self>,
        mut decided: Decided,
        ran: Result<ExecuteReply, LinkError>,
        intents: &Batch,
        attempt: usize,
    ) {
        let granted = decided.answer(Status::Running);
        let (reason, reached) = match ran.map(|reply| reply.result) {
            Ok(Some(execute_reply::Result::Finished(finished))) if decided.judged.screened => {
                return Box::pin(self.release(decided, finished)).await;
            }
            Ok(Some(execute_reply::Result::Finished(finished))) => {
                let interlock_proto::Finished { status, output, receipt, .. } = finished;
                return decided.case.answer(Answer { status, output, receipt, ..granted });
            }
            Ok(Some(execute_reply::Result::Rejected(json))) => {
                let rejection = parse_rejection(&json);
                if rejection == Rejection::UnknownKey(Role::Observer) {
                    // Only the Observer can seal the intent again.
                    return send(decided.case.reply, decide_reply::Result::Rejected(json));
                }
                if let Some(position) =
                    decided.learn(&rejection, &self.recollections).filter(|_| attempt + 1 < DECISION_ATTEMPTS)
                {
                    return self.decide_again(intents, vec![decided.case], attempt, position).await;
                }
                (format!("the Executor did not honour the grant: {rejection}"), Reached::Never)
            }
            Ok(Some(execute_reply::Result::Unavailable(cause))) | Err(LinkError::NotSent(cause)) => {
                (cause, Reached::Never)
            }
            Err(LinkError::Lost(cause)) => (cause, Reached::Perhaps),
            Ok(None) => ("the Executor's reply was empty".into(), Reached::Perhaps),
        };
        Box::pin(self.withdraw(decided.case, granted, reason, reached)).await;
    }

    /// Only the Ledger can say that an action will never run: it takes a withdrawal only if there is no claim.
    pub async fn withdraw(self: Arc<Self>, case: Case, so_far: Answer, reason: String, reached: Reached) {
        let (action, payload) = (case.intent.action, fresh::payload(&reason));
        let withdrawal = Record::Withdrawal(Withdrawal { action, reason: payload.digest() });
        let ended = match (self.journal.append(&withdrawal, vec![payload]).await, reached) {
            (Ok(recorded), _) => {
                Answer { reason, receipt: Some(recorded.receipt), ..Answer::new(action, Status::NotDone) }
            }
            (Err(AppendError::Link(_) | AppendError::Rejected(Rejection::UnknownAction)), Reached::Never) => {
                return case.unavailable(&reason);
            }
            // If the Executor is dead, the Ledger will not end the action before the claim's deadline.
            (Err(AppendError::Rejected(Rejection::WrongState(State::InFlight))), Reached::Perhaps) => {
                Answer::unknown(action, reason)
            }
            (Err(AppendError::Rejected(Rejection::WrongState(_))), _) => Answer::new(action, Status::Running),
            (Err(_), _) => Answer::unknown(action, reason),
        };
        case.answer(Answer { decision: so_far.decision, rules: so_far.rules, shadow: so_far.shadow, ..ended });
    }

    /// The Observer looks up the action that a repeat names, so that action must be on disk first.
    pub async fn reject(self: Arc<Self>, case: Case, rejection: String) {
        let (waiter, flushed) = link::waiter();
        self.journal.link.send(AppendRequest { durable: true, ..AppendRequest::default() }, vec![waiter]).await;
        match flushed.await {
            Ok(_) => send(case.reply, decide_reply::Result::Rejected(rejection)),
            Err(error) => case.unavailable(&error),
        }
    }
}
