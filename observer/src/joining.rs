//! Learns from the Ledger how an action ends.

use std::{
    sync::{Arc, PoisonError, Weak},
    time::Duration,
};

use interlock_core::{
    ActionId, Payload, Rejection,
    entry::Entry,
    limits::GLANCE_MS,
    record::{Context, Extent, Record},
    session::SessionId,
};
use interlock_proto::{Action, Answer, LedgerActionRequest, Reopening, TrailEntry};
use interlock_runtime::Stream;
use tokio::{sync::Semaphore, time::timeout};
use tokio_stream::StreamExt as _;
use tonic::Status;

use crate::{
    desk::{Agent, Desk, is_running, nothing_ran, relay},
    envelope::Envelope,
    visit::Visit,
};

impl Desk {
    /// Waits for the answer to an action that is on record, and asks for it again if it has been approved.
    pub async fn join(
        &self,
        agent: &Agent,
        action: ActionId,
        repeat: Option<&Envelope>,
        visit: &mut Visit<'_>,
    ) -> Result<Answer, Status> {
        let closed = || Status::unavailable("the Ledger closed the stream");
        let (request, mut changes) = self.follow(agent, action).await?;
        let (mut change, mut may_have_run) = (changes.try_next().await?, false);
        while let Some(Action { answer, trail, .. }) = change {
            if let Some(answer) = answer.filter(|answer| !is_running(answer)) {
                if repeat.is_some_and(|repeat| repeat.session != session_of(&trail)) {
                    return Ok(kept_in_session(answer));
                }
                let answer = if is_pending(&answer) {
                    self.renew(agent, action, request.clone(), answer, visit).await?
                } else {
                    Some(answer)
                };
                if let Some(answer) = answer {
                    return Ok(answer);
                }
                may_have_run = true;
            }
            let next = tokio::select! {
                biased;
                next = changes.next() => next.unwrap_or_else(|| Err(closed())),
                // A Ledger that cannot write cannot end the action either.
                fault = self.node.health.next_fault() => Err(Status::unavailable(fault)),
            };
            change = match next {
                // An error would say that this request ran nothing.
                Err(status) if may_have_run => return Ok(Answer::unknown(action, status.message())),
                next => Some(next?),
            };
        }
        Err(closed())
    }

    /// A daemon went away under the call, and the Ledger may know better or be about to.
    pub async fn glance(&self, agent: &Agent, action: ActionId) -> Option<Answer> {
        let ended = async {
            let answers = self.follow(agent, action).await.ok()?.1.map_while(|change| change.ok()?.answer);
            answers.filter(|answer| !is_running(answer) && !is_pending(answer)).next().await
        };
        timeout(Duration::from_millis(GLANCE_MS), ended).await.ok()?
    }

    async fn follow(&self, agent: &Agent, action: ActionId) -> Result<(LedgerActionRequest, Stream<Action>), Status> {
        let request = LedgerActionRequest { action: action.to_string(), scope: agent.scope() };
        let place = self.watches(agent).acquire_owned().await.map_err(nothing_ran)?;
        Ok((request.clone(), self.watch(request, place).await?))
    }

    /// `None` if the action has moved on, so that the Ledger will have more to say.
    async fn renew(
        &self,
        agent: &Agent,
        action: ActionId,
        request: LedgerActionRequest,
        pending: Answer,
        visit: &mut Visit<'_>,
    ) -> Result<Option<Answer>, Status> {
        let _turn = self.renewal(action).acquire_owned().await.map_err(nothing_ran)?;
        let reopening = relay(&self.ledger, self.ledger_client().reopen(request).await)?.into_inner();
        let Reopening { decision, tool, arguments, context, session } = reopening;
        let (Ok(decision), Ok(tool)) = (decision.parse(), tool.parse()) else {
            // If it was approved a moment ago, another caller has taken it up.
            return Ok(Some(pending).filter(|pending| !pending.approved));
        };
        if visit.may_start().is_err() {
            return Ok(Some(pending));
        }
        let (arguments, context) = (Payload::from_salted(arguments), Payload::from_salted(context));
        let runner = serde_json::from_slice::<Context>(context.content()).map_err(nothing_ran)?.runner();
        let envelope = Envelope {
            tool,
            runner,
            arguments,
            context,
            retry_key: String::new(),
            is_named: true,
            session: session.parse().ok(),
            session_is_optional: false,
        };
        self.note(agent, &envelope, visit);
        visit.switch(action)?;
        Ok(match self.ask(agent, action, &envelope, Some(decision)).await? {
            Ok(answer) if !is_running(&answer) => Some(answer),
            Ok(_) | Err(Rejection::WrongState(_) | Rejection::Mismatch(_)) => None,
            Err(rejection) => Some(Answer { reason: format!("it cannot be asked again: {rejection}"), ..pending }),
        })
    }

    /// Repeats take turns. Two in one millisecond would sign the same intent, and one's grant could replace the other's.
    fn renewal(&self, action: ActionId) -> Arc<Semaphore> {
        let mut renewals = self.renewals.lock().unwrap_or_else(PoisonError::into_inner);
        renewals.retain(|_, turns| turns.strong_count() > 0);
        let turns = renewals.get(&action).and_then(Weak::upgrade).unwrap_or_else(|| Semaphore::new(1).into());
        renewals.insert(action, Arc::downgrade(&turns));
        turns
    }
}

pub fn is_pending(answer: &Answer) -> bool {
    answer.status == interlock_core::Status::Pending.as_str()
}

fn session_of(trail: &[TrailEntry]) -> Option<SessionId> {
    match Entry::parse(trail.first()?.entry.as_bytes()).ok()?.record().ok()?? {
        Record::Intent(intent) => intent.session,
        _ => None,
    }
}

/// The action's labels went to its own session, so its output goes to no other.
fn kept_in_session(answer: Answer) -> Answer {
    let reason = "This repeats a call that was made in another session, and its output stays there.";
    answer.released(Extent::Withheld, Vec::new(), reason, String::new())
}
