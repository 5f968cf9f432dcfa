//! Why a record cannot stand in the log.

use serde::{Deserialize, Serialize};

use crate::{
    ActionId,
    action::State,
    limits::{OPEN_PROPOSALS, OPEN_REQUESTS},
    request::Approval,
    roster::Role,
    session::{Facts, Known, Values},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Rejection {
    #[error("malformed: {0}")]
    Malformed(String),
    #[error("the seal is for another ledger")]
    OtherLedger,
    #[error("the seal's key is not one that the roster gives {}", .0.title())]
    UnknownKey(Role),
    #[error("the seal's signature is not valid")]
    BadSignature,
    #[error("the records are not the ones that were sealed")]
    NotSealed,
    #[error("{} may not write this kind of record", .0.title())]
    NotItsKind(Role),
    #[error("a payload is missing or is not the one that its record names")]
    WrongPayload,
    #[error("the roster has no such agent in that tenant")]
    UnknownAgent,
    #[error("the ledger has no such action")]
    UnknownAction,
    #[error("the action is already {0}")]
    WrongState(State),
    #[error("it does not match the action's {0}")]
    Mismatch(String),
    #[error("it has expired")]
    Expired,
    #[error("its time is not yet up")]
    NotDue,
    /// `position` counts the control records that must be known before trying again.
    #[error("the constitution, the roster or the tool changed after the decision")]
    Stale { position: u64 },
    #[error("it repeats action {0}")]
    Repeats(ActionId),
    #[error("the idempotency key already names action {0}, which has another tool or other arguments")]
    KeyReused(ActionId),
    #[error("the agent is halted, or has been since it asked")]
    Halted,
    #[error("the approvals do not meet every review")]
    NotApproved,
    #[error("the call's rules do not let an approval cover repeats, or not for that long")]
    LongRepeats,
    #[error("the signature is not that of someone who may do this")]
    NotEntitled,
    #[error("it is already on record")]
    Duplicate,
    #[error("no such halt is in force")]
    NoSuchHalt,
    /// The Governor can grant the call with these.
    #[error("approvals already meet the review")]
    Approved(Box<Approval>),
    #[error("the agent already has {OPEN_REQUESTS} requests waiting for approval")]
    TooManyRequests,
    #[error("it would go over the budget {}", .0.join(" and "))]
    OverBudget(Vec<String>),
    #[error("there is no such session, or it is another's")]
    NoSession,
    #[error("the session has been closed")]
    SessionClosed,
    #[error("the session has expired")]
    SessionExpired,
    #[error("the session's host, or an agent that handed it on, is halted or no longer in the roster")]
    SessionSuspended,
    #[error("the session was not handed on with that tool")]
    NotHandedOn,
    /// With the true answers.
    #[error("the session is not as the decision took it to be")]
    Moved(Box<Known>),
    #[error("the amendment does not replace the version in force")]
    NotNext,
    #[error("the amendment needs {needed} admin signatures and has {valid} valid ones")]
    NoQuorum { valid: usize, needed: usize },
    #[error("no such proposal is open; it is stale once its subject has changed")]
    NoSuchProposal,
    #[error(
        "the proposer already has {OPEN_PROPOSALS} open proposals, or too large ones; have one signed, or ask an admin to propose"
    )]
    TooManyProposals,
}

impl Rejection {
    pub fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }

    pub fn moved(facts: Facts, values: Values) -> Self {
        Self::Moved(Known { facts, values }.into())
    }

    /// Demands that `what` is the same in a record and in the action that it continues.
    pub fn unless_same<T: PartialEq>(what: &str, left: T, right: T) -> Result<(), Self> {
        if left == right { Ok(()) } else { Err(Self::Mismatch(what.into())) }
    }
}
