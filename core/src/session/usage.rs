//! What a session, or an agent outside one, has used so far. It is counted only while a manifest is in force.

use serde::{Deserialize, Serialize};

use crate::Millis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    pub tool_calls: u64,
    pub tokens: u64,
    /// In millionths of a dollar.
    pub cost: u64,
    /// The time of the first decision that was counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Millis>,
}

impl Usage {
    pub fn add(&mut self, more: Self) {
        // Past this, a reader of JSON could round.
        let sum = |a: u64, b: u64| a.saturating_add(b).min((1 << 53) - 1);
        *self = Self {
            tool_calls: sum(self.tool_calls, more.tool_calls),
            tokens: sum(self.tokens, more.tokens),
            cost: sum(self.cost, more.cost),
            started: self.started.or(more.started),
        };
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
