//! Sessions: the records that open, hand on and close them, and what a decision may read of them.

mod family;
mod marks;
mod provenance;
mod register;
mod usage;

use std::collections::BTreeSet;

pub use family::{Family, Member};
pub use marks::{Label, Labels, Marking, Marks, Question};
pub use provenance::{Sought, links, words};
pub use register::{Changed, Sessions, Standing};
use serde::{Deserialize, Serialize};
pub use usage::Usage;

use crate::{ActionId, Digest, Name};

pub type SessionId = uuid::Uuid;

/// A change to a session. It is an action of its own, so it has a receipt, and its goal can be erased.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    pub action: ActionId,
    pub tenant: Name,
    /// Whose session it is. In a handoff, who takes it.
    pub agent: Name,
    /// The host or agent that asked.
    pub by: Name,
    pub change: Change,
    /// The user's words. They are empty unless the change opens a session or replaces its goal.
    pub goal: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    Open {
        session: SessionId,
        lifetime_ms: u64,
    },
    Goal {
        session: SessionId,
    },
    Handoff {
        session: SessionId,
        parent: SessionId,
        tools: BTreeSet<Name>,
    },
    Close {
        session: SessionId,
    },
    /// The agent's context outside its sessions has been emptied.
    Reset,
}

/// What a decision read of its session, or of its agent outside one. The Ledger takes it only while all of it is true.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    /// The sessions from which the call's was handed on, and their agents, the first one first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<(SessionId, Name)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Labels>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<(Question, bool)>,
    /// As it was before the decision. A claim does not rest on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// Whether each value is trusted. They quote a call's arguments, so they travel as a payload.
pub type Values = Vec<(Sought, bool)>;

/// Questions, with their answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub facts: Facts,
    pub values: Values,
}

/// What an action keeps of its session until it ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    pub session: Option<SessionId>,
    /// Those of its grant.
    pub facts: Facts,
    pub marks: Marking,
}

impl Change {
    pub fn session(&self) -> Option<SessionId> {
        match self {
            Self::Open { session, .. } | Self::Goal { session } => Some(*session),
            Self::Handoff { session, .. } | Self::Close { session } => Some(*session),
            Self::Reset => None,
        }
    }
}

impl Facts {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Known {
    /// Takes in newer answers, and keeps those to other questions.
    pub fn learn(&mut self, Self { facts: Facts { chain, labels, history, usage }, values }: Self) {
        fn update<Q: PartialEq>(old: &mut Vec<(Q, bool)>, new: Vec<(Q, bool)>) {
            old.retain(|(question, _)| new.iter().all(|(other, _)| other != question));
            old.extend(new);
        }
        (self.facts.chain, self.facts.labels) = (chain, labels.or(self.facts.labels.take()));
        self.facts.usage = usage.or(self.facts.usage);
        update(&mut self.facts.history, history);
        update(&mut self.values, values);
    }
}
