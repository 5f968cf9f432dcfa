//! A call's session, as the rules see it: clearances, marks, and the values that a result makes trusted.

use std::{collections::BTreeSet, sync::Arc};

use interlock_core::{
    Name,
    limits::{RESULT_VALUES, TRUSTED_BYTES},
    session::{Label, Labels, Marking, Question, SessionId, Sought, Usage},
};
use serde_json::{Map, Value};

use crate::{Call, Constitution, fields};

/// Answers the rules' questions about earlier calls.
pub trait Memory: Send + Sync {
    fn labels(&self) -> Labels;
    fn answer(&self, question: Question) -> bool;
    fn trusts(&self, value: Sought) -> bool;
    fn usage(&self) -> Usage {
        Usage::default()
    }
}

/// A call's session, or outside one, its agent's past.
pub struct Session {
    /// The one that a host opened, from which the call's own may have been handed on.
    pub root: Option<SessionId>,
    /// The agents that handed it on, with their attributes.
    pub givers: Vec<(Name, Map<String, Value>)>,
    pub memory: Arc<dyn Memory>,
}

impl<'a> Call<'a> {
    /// The call itself, and then as each agent that handed its session on would have made it.
    pub(crate) fn for_each_agent(self) -> impl Iterator<Item = Self> {
        let givers = self.session.into_iter().flat_map(|session| &session.givers);
        std::iter::once(self).chain(givers.map(move |(agent, attributes)| Self { agent, attributes, ..self }))
    }

    pub(crate) fn labels(&self) -> Labels {
        self.session.map(|session| session.memory.labels()).unwrap_or_default()
    }

    /// What was used before this call.
    pub fn usage(&self) -> Usage {
        self.session.map(|session| session.memory.usage()).unwrap_or_default()
    }

    pub(crate) fn root(&self) -> Option<SessionId> {
        self.session?.root
    }
}

impl Constitution {
    /// What a grant of the tool leaves on its session.
    pub fn marking(&self, tool: &str) -> Marking {
        let labels = self.profiles.get(tool).map(|profile| profile.labels.clone()).unwrap_or_default();
        Marking { labels, run: self.evaluator.asks_about(tool) }
    }

    /// The values in the trusted fields of a result. What the call itself holds could be an echo, and is left out.
    pub fn trusted_in(&self, call: &Call<'_>, output: &str) -> Vec<String> {
        let Some(profile) = self.profiles.get(call.tool).filter(|_| self.brings_trust(call)) else { return Vec::new() };
        let (echoes, mut values) = (fields::words_in(call.args), BTreeSet::new());
        fields::each_value(output, &profile.trusted, &mut |value| {
            if values.len() < RESULT_VALUES && value.len() <= TRUSTED_BYTES && !echoes.contains(&fields::gist(&value)) {
                values.insert(value);
            }
        });
        values.into_iter().collect()
    }

    /// A host's report comes with the agent's own certificate, so it vouches for nothing.
    pub(crate) fn brings_trust(&self, call: &Call<'_>) -> bool {
        call.root().is_some()
            && call.links.is_none()
            && self.profiles.get(call.tool).is_some_and(|profile| !profile.trusted.is_empty())
    }

    /// Why the tool may not be called after what has been read, if it may not.
    pub(crate) fn uncleared(&self, call: &Call<'_>) -> Option<String> {
        let (default, profile) = (self.clearance.filter(|_| !call.tool.is_empty())?, self.profiles.get(call.tool));
        let own = profile.and_then(|profile| Label::level(&profile.labels)).unwrap_or(default).max(default);
        let clearance = profile.and_then(|profile| profile.clearance).unwrap_or(own);
        let level = (clearance < Label::Secret).then(|| Label::level(&call.labels()))??;
        (level > clearance)
            .then(|| format!("{level} data has been read, and `{}` is cleared only for {clearance}", call.tool))
    }
}
