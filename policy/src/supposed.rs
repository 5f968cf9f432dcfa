//! A session that is only described, for trying a call out.

use std::sync::Arc;

use interlock_core::{
    Name, json,
    session::{Labels, Question, SessionId, Sought},
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

use crate::{Memory, Session};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Supposed {
    goal: String,
    #[serde(deserialize_with = "labels")]
    labels: Labels,
    /// The values of earlier results' trusted fields.
    trusted: Vec<Value>,
    /// In order.
    ran: Vec<Name>,
    succeeded: Vec<Name>,
}

impl Session {
    /// Reads an object with any of `goal`, `labels`, `trusted`, `ran` and `succeeded`.
    pub fn supposed(description: Value) -> serde_json::Result<Self> {
        let memory = Arc::new(serde_json::from_value::<Supposed>(description)?);
        Ok(Self { root: Some(SessionId::nil()), givers: Vec::new(), memory })
    }
}

impl Memory for Supposed {
    fn labels(&self) -> Labels {
        self.labels.clone()
    }

    fn answer(&self, question: Question) -> bool {
        question.answer(|tool| {
            let (place, succeeded) = (self.ran.iter().rposition(|ran| ran == tool), self.succeeded.contains(tool));
            place.map(|place| place as u64 + 1).or(succeeded.then_some(0)).map(|place| (place, succeeded))
        })
    }

    fn trusts(&self, value: Sought) -> bool {
        let is_it =
            |known: &Value| known.as_str().map_or_else(|| json(known) == value.text(), |text| text == value.text());
        self.trusted.iter().any(is_it) || value.stands_in(&self.goal)
    }
}

/// In any letter case, as in a constitution.
fn labels<'de, D: Deserializer<'de>>(listed: D) -> Result<Labels, D::Error> {
    Vec::<String>::deserialize(listed)?
        .iter()
        .map(|label| label.to_lowercase().parse().map_err(D::Error::custom))
        .collect()
}
