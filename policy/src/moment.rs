//! A host's question at one point of the agent's loop.

use interlock_core::{Verdict, json, point::Point};
use serde_json::Value;

use crate::{Call, Constitution, Release, Ruling, index::Index, ruling::Tally};

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub point: Point,
    /// What the host sent. Around a tool call, the call's `tool` and `args` come from it; elsewhere it is the `args`.
    pub snapshot: &'a Value,
}

impl Call<'_> {
    /// Whether it asks that a tool may run.
    pub fn runs_a_tool(&self) -> bool {
        self.moment.is_none_or(|moment| moment.point == Point::PreToolCall)
    }
}

impl Constitution {
    /// Whether some rule reads [`Call::usage`], so that the Ledger must count it.
    pub fn counts_usage(&self) -> bool {
        false
    }

    /// The rules that judge the call, if there are any at its point.
    pub(crate) fn index_at(&self, call: &Call<'_>) -> Option<&Index> {
        match call.moment.filter(|_| !call.runs_a_tool()) {
            Some(moment) => self.moments.get(&moment.point),
            None => Some(&self.calls),
        }
    }

    /// Screens the snapshot's `tool_result`. The ruling's `arguments` are the snapshot with that masked.
    pub(crate) fn after_tool(&self, call: &Call<'_>, snapshot: &Value) -> Ruling {
        let result = &snapshot["tool_result"];
        let screening = self.screen(call, &result.as_str().map_or_else(|| json(result), Into::into));
        let (verdict, arguments) = match screening.release {
            Release::Withheld => (Verdict::DenyGoal, None),
            Release::Whole if screening.reason.is_empty() => (Verdict::Allow, None),
            Release::Whole => (Verdict::AllowWithControls, None),
            Release::Redacted(masked) => {
                let parsed = serde_json::from_str(&masked).ok().filter(|_| !result.is_string());
                let mut members = snapshot.as_object().cloned().unwrap_or_default();
                members.insert("tool_result".into(), parsed.unwrap_or(Value::String(masked)));
                (Verdict::TransformRequired, Some(members.into()))
            }
        };
        let plain = Tally::default().ruling(self.default, arguments);
        Ruling { verdict, rules: screening.rules, reason: screening.reason, ..plain }
    }
}
