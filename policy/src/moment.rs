//! A host's question at one point of the agent's loop.

use interlock_core::{json, point::Point, session::Usage};
use serde_json::Value;

use crate::{Call, Constitution, Release, Ruling, index::Index, ruling::Tally};

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub point: Point,
    /// What the host sent. Around a tool call, the call's `tool` and `args` come from it; elsewhere it is the `args`.
    pub snapshot: &'a Value,
}

impl<'a> Moment<'a> {
    /// The tool and the arguments that the rules judge. A point that is about no tool has the name `own`.
    pub fn subject(self, own: &'a str) -> Result<(&'a str, &'a Value), String> {
        if !self.point.is_about_a_tool() {
            return Ok((own, self.snapshot));
        }
        let call = &self.snapshot["tool_call"];
        let subject = call["name"].as_str().zip(Some(&call["args"]).filter(|args| args.is_object()));
        if self.point == Point::PostToolCall && self.snapshot.get("tool_result").is_none() {
            return Err("the snapshot needs a `tool_result`".into());
        }
        subject.ok_or("the snapshot needs a `tool_call` with a `name`, and an object as its `args`".into())
    }

    /// The snapshot that a ruling's changed `arguments` stand for.
    pub fn changed(self, arguments: Value) -> Value {
        match self.point {
            Point::PreToolCall => {
                with(self.snapshot, "tool_call", with(&self.snapshot["tool_call"], "args", arguments))
            }
            _ => arguments,
        }
    }

    /// The `tokens` and `cost_usd` in the snapshot's `usage`, after a model's call.
    pub fn usage(self) -> Result<Usage, String> {
        let Some(usage) = self.snapshot.get("usage").filter(|_| self.point == Point::PostModelCall) else {
            return Ok(Usage::default());
        };
        let amount = |key| usage.as_object()?.get(key).map_or(Some(0.0), Value::as_f64).filter(|&it| it >= 0.0);
        let amounts = amount("tokens").zip(amount("cost_usd"));
        let (tokens, cost) = amounts.ok_or("usage: expected `tokens` and `cost_usd` as numbers from 0")?;
        let mut usage = Usage::default();
        usage.add(Usage { tokens: tokens.ceil() as u64, cost: (cost * 1e6).round() as u64, ..usage });
        Ok(usage)
    }
}

fn with(object: &Value, key: &str, value: Value) -> Value {
    let mut members = object.as_object().cloned().unwrap_or_default();
    members.insert(key.into(), value);
    members.into()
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
        self.manifest.as_ref().is_some_and(|manifest| manifest.counts_usage())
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
        let changed = match &screening.release {
            Release::Redacted(masked) => {
                let parsed = serde_json::from_str(masked).ok().filter(|_| !result.is_string());
                Some(with(snapshot, "tool_result", parsed.unwrap_or_else(|| masked.as_str().into())))
            }
            _ => None,
        };
        let plain = Tally::default().ruling(self.default, changed);
        Ruling { verdict: screening.verdict(), rules: screening.rules, reason: screening.reason, ..plain }
    }
}
