//! One request's hold on the action whose answer it waits for.

use std::sync::{Mutex, MutexGuard, PoisonError};

use interlock_core::{ActionId, Status};
use interlock_proto::Answer;
use interlock_runtime::{fresh, server::Hangup, web::Standing};

use crate::{
    desk::{Agent, nothing_ran},
    envelope::Envelope,
    slots::{Call, Slots},
};

pub struct Visit<'a> {
    slots: &'a Mutex<Slots>,
    caller: Hangup,
    standing: Standing,
    /// Absent for a tool that has no effect to repeat.
    call: Option<Call>,
    key: u64,
    held: Option<(ActionId, Origin)>,
}

/// Who first asked for an action.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    ThisRequest,
    /// A request that a key or the Ledger ties to this one.
    Named,
    /// An identical request that never got its answer.
    Unanswered,
}

impl<'a> Visit<'a> {
    pub fn new(slots: &'a Mutex<Slots>, caller: Hangup, standing: Standing) -> Self {
        Self { slots, caller, standing, call: None, key: 0, held: None }
    }

    /// After a wait, nothing starts for a caller that has left or would no longer be let in.
    pub fn may_start(&self) -> Result<(), tonic::Status> {
        self.standing.check()?;
        if self.caller.has_happened() { Err(nothing_ran("the caller hung up")) } else { Ok(()) }
    }

    /// Says which call this is. Without that, nothing is remembered.
    pub fn is_for(&mut self, agent: &Agent, Envelope { tool, arguments, retry_key, .. }: &Envelope) {
        // An action that was named before its call was known has no slot yet.
        self.held.take_if(|_| self.call.is_none());
        let slots = self.slots();
        self.call = Some((slots.tag(&agent.tenant, agent.name.as_bytes()), slots.tag(tool, arguments.content())));
        if !retry_key.is_empty() {
            self.key = u128::from_be_bytes(slots.tag(retry_key, &[])) as u64;
        }
    }

    /// The id to ask under. A repeat uses that of the unanswered action, so the Ledger takes only one of the two
    /// intents, whichever comes first.
    pub fn choose(&mut self, may_join: bool) -> Result<ActionId, tonic::Status> {
        let found = self.call.filter(|_| may_join).and_then(|call| self.slots().find(call, self.key, fresh::now()));
        let (action, origin) = match found {
            Some((action, is_own)) => (action, if is_own { Origin::Named } else { Origin::Unanswered }),
            None => (fresh::id(), Origin::ThisRequest),
        };
        self.hold(action, origin).map(|()| action)
    }

    pub fn is_repeat(&self) -> bool {
        self.held.is_some_and(|(_, origin)| origin != Origin::ThisRequest)
    }

    /// Waits for an action that is on record, in place of any other.
    pub fn switch(&mut self, action: ActionId) -> Result<(), tonic::Status> {
        if self.call.is_some() && self.held.is_some_and(|(held, _)| held == action) {
            return Ok(());
        }
        self.leave();
        self.hold(action, Origin::Named)
    }

    /// Waits for an action that the agent names by its id, if its answer is owed.
    pub fn resume(&mut self, agent: &Agent, action: ActionId) -> Result<(), tonic::Status> {
        let slots = self.slots();
        self.call = slots.call_of(slots.tag(&agent.tenant, agent.name.as_bytes()), action);
        drop(slots);
        self.switch(action)
    }

    /// This request ran nothing. What an earlier one may have run is still owed an answer.
    pub fn leave(&mut self) {
        let Some((call, (action, origin))) = self.call.zip(self.held.take()) else { return };
        let mut slots = self.slots();
        if !slots.leave(call, action, &self.caller) && origin == Origin::ThisRequest {
            slots.clear(call, action);
        }
    }

    pub fn forget(&mut self) {
        if let Some((call, (action, _))) = self.call.zip(self.held.take()) {
            self.slots().clear(call, action);
        }
    }

    /// The action stays owed if it may have had an effect that the caller will not hear of.
    pub fn answer(mut self, mut answer: Answer) -> Answer {
        let status = answer.status.parse().unwrap_or(Status::Unknown);
        let has_run = matches!(status, Status::Done | Status::Failed);
        if has_run && self.held.is_some_and(|(_, origin)| origin == Origin::Unanswered) {
            let note = "This answers an identical earlier call that never got its answer. Nothing ran twice.";
            answer.reason = format!("{} {note}", answer.reason).trim().into();
        }
        if !(status == Status::Unknown || has_run && self.caller.has_happened()) {
            self.forget();
        } else if let Some((call, (action, _))) = self.call.zip(self.held) {
            // A stream's line stays open, though this caller waits no more.
            self.slots().leave(call, action, &self.caller);
        }
        answer
    }

    fn hold(&mut self, action: ActionId, origin: Origin) -> Result<(), tonic::Status> {
        self.held = Some((action, origin));
        let held =
            self.call.map_or(Ok(()), |call| self.slots().hold(call, action, self.key, &self.caller, fresh::now()));
        held.map_err(|cause| {
            self.leave();
            nothing_ran(format_args!("the Observer cannot take note of the call: {cause}"))
        })
    }

    fn slots(&self) -> MutexGuard<'a, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
