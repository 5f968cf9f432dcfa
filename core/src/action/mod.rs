//! The life of an action. The Ledger runs [`step`] inside each commit, and a verifier runs it again over the log.

mod deciding;
mod running;

use serde::{Deserialize, Serialize};

pub use crate::state::State;
use crate::{
    Digest, Fate, Millis, Name, Rejection,
    control::Control,
    host::Runner,
    limits::CLOCK_SKEW_MS,
    record::{Basis, Lapse, Record},
    request::Request,
    seal::Signed,
    session::{Flow, SessionId},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub tenant: Name,
    pub agent: Name,
    /// Absent if the request was too malformed to name one, or was about a session.
    pub tool: Option<Name>,
    pub state: State,
    /// When the action lapses unless its next step comes first.
    pub due: Option<Millis>,
    pub chain: Chain,
}

/// What the next record must name. It is emptied once no record can follow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    #[serde(skip_serializing_if = "Option::is_none")]
    asked: Option<Asked>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<Box<Request>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grant: Option<(Digest, Basis)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    claim: Option<Digest>,
    /// Whether the grant demands a release.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    screen: bool,
    /// Whether the grant reserves part of a budget.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    charged: bool,
    /// Whether a person said that the effect happened, until an outcome agrees or a contradiction is on record.
    #[serde(skip_serializing_if = "Option::is_none")]
    resolved: Option<bool>,
    /// The outcome that awaits its release.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<(Digest, Fate)>,
    /// Absent if the action has no session, read no facts and leaves no marks.
    #[serde(skip_serializing_if = "Option::is_none")]
    flow: Option<Box<Flow>>,
}

/// The latest intent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Asked {
    hash: Digest,
    arguments: Digest,
    context: Digest,
    #[serde(default, skip_serializing_if = "Runner::is_executor")]
    runner: Runner,
    /// How many control records there were at the first intent. Any later halt voids the action.
    epoch: u64,
}

/// The action after one more record, given what it was before (`None` if the log has not seen it).
pub fn step(before: Option<&Action>, signed: &Signed, control: &Control, now: Millis) -> Result<Action, Rejection> {
    let mut action = match (before, signed.record()) {
        (None, Record::Intent(intent)) => Action::ask(intent, signed.hash(), control, now)?,
        (None, Record::Refusal(refusal)) => Action::ended(&refusal.tenant, &refusal.agent, State::Denied),
        (None, Record::Session(turn)) => Action::ended(&turn.tenant, &turn.agent, State::Done),
        (None, _) => return Err(Rejection::UnknownAction),
        (Some(before), record) => {
            let mut action = before.clone();
            match record {
                Record::Intent(intent) => action.ask_again(intent, signed.hash(), control, now),
                Record::Decision(decision) => action.decide(decision, signed.hash(), control, now),
                Record::Vote(vote) => action.vote(vote, control, now),
                Record::Withdrawal(_) => action.withdraw(),
                Record::Claim(claim) => action.claim(claim, signed.hash(), control, now),
                Record::Outcome(outcome) => action.finish(outcome, signed.hash(), now),
                Record::Reported(reported) => action.report(reported),
                Record::Release(release) => action.release(release),
                Record::Resolution(resolution) => action.resolve(resolution, control),
                Record::Contradiction(_) => action.contradict(),
                Record::Lapse(lapse) => action.lapse(lapse, control, now),
                _ => Err(Rejection::WrongState(action.state)),
            }?;
            action
        }
    };
    if action.is_closed() {
        (action.due, action.chain) = (None, Chain::default());
    }
    Ok(action)
}

impl Action {
    /// Whether no record can follow, not even a late outcome.
    pub fn is_closed(&self) -> bool {
        self.state.is_final() && self.chain.claim.is_none() && !self.is_contradicted()
    }

    /// Whether a further record could change what it uses of a budget.
    pub fn is_charged(&self) -> bool {
        self.chain.charged
    }

    /// The leaf hash of its claim, until the Executor has said how that ended.
    pub fn open_claim(&self) -> Option<Digest> {
        self.chain.claim
    }

    /// The leaf hash of the grant on which its host has yet to report.
    pub fn spent_grant(&self) -> Option<Digest> {
        self.chain.grant.filter(|_| self.state == State::Spent).map(|(grant, _)| grant)
    }

    /// What was asked of people, from the review until the action ends.
    pub fn request(&self) -> Option<&Request> {
        self.chain.request.as_deref()
    }

    pub fn flow(&self) -> Option<&Flow> {
        self.chain.flow.as_deref()
    }

    /// Its session, until it ends.
    pub fn session(&self) -> Option<SessionId> {
        self.flow()?.session
    }

    /// Whether a halt is in force for the agent, or has been since it asked.
    pub fn is_void(&self, control: &Control) -> bool {
        self.chain.asked.is_some_and(|asked| control.halts().void(&self.tenant, &self.agent, asked.epoch))
    }

    fn ended(tenant: &Name, agent: &Name, state: State) -> Self {
        Self { tenant: tenant.clone(), agent: agent.clone(), tool: None, state, due: None, chain: Chain::default() }
    }

    /// Whether a session has ended is for [`crate::session::Sessions::check`] to say.
    fn lapse(&mut self, lapse: &Lapse, control: &Control, now: Millis) -> Result<(), Rejection> {
        let due = self.due.ok_or(Rejection::WrongState(self.state))?;
        let is_due = match (lapse.halted, lapse.closed) {
            (false, false) => due <= now,
            (true, _) => self.state.is_waiting() && self.is_void(control),
            (false, true) => self.state.is_waiting() && self.session().is_some(),
        };
        if !is_due {
            return Err(Rejection::NotDue);
        }
        self.state = match (self.chain.outcome.take(), self.state) {
            (Some((_, fate)), _) => fate.into(),
            (None, State::InFlight) => State::Unknown,
            (None, state) if state == State::Pending || lapse.halted || lapse.closed => State::Denied,
            (None, _) => State::NotDone,
        };
        self.due = None;
        Ok(())
    }

    fn expect(&self, states: &[State]) -> Result<(), Rejection> {
        states.contains(&self.state).then_some(()).ok_or(Rejection::WrongState(self.state))
    }

    fn check_due(&self, now: Millis) -> Result<(), Rejection> {
        self.due.filter(|&due| due > now).map(drop).ok_or(Rejection::Expired)
    }

    fn check_halts(&self, control: &Control) -> Result<(), Rejection> {
        if self.is_void(control) { Err(Rejection::Halted) } else { Ok(()) }
    }
}

fn check_basis(basis: Basis, control: &Control) -> Result<(), Rejection> {
    (basis == control.basis()).then_some(()).ok_or(Rejection::Stale { position: control.position() })
}

/// Demands a time that is still to come, and no more than `span_ms` away.
fn check_ahead(time: Millis, now: Millis, span_ms: u64) -> Result<(), Rejection> {
    if time <= now {
        Err(Rejection::Expired)
    } else if time - now > span_ms + CLOCK_SKEW_MS {
        Err(Rejection::malformed("its time limit lies too far ahead; check the daemons' clocks"))
    } else {
        Ok(())
    }
}
