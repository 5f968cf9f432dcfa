//! A session that a host opened, with those handed on from it. They share a goal, an expiry and their marks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{SessionId, marks::Marks};
use crate::{Millis, Name, Rejection, control::Control, point::Point};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Family {
    pub root: SessionId,
    pub host: Name,
    pub tenant: Name,
    pub lifetime_ms: u64,
    pub expires: Millis,
    /// The entry that holds the latest goal.
    pub goal: u64,
    pub members: BTreeMap<SessionId, Member>,
    /// They change far more often than the rest, and are stored apart.
    #[serde(skip)]
    pub marks: Marks,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub agent: Name,
    /// Its parent, and all the tools that it may call.
    pub handed: Option<(SessionId, BTreeSet<Name>)>,
    pub closed: bool,
    /// From this entry on, what its agent did outside any session counts here too.
    pub(super) since: u64,
}

impl Member {
    /// No tool stands for a text that is only checked.
    pub fn offers(&self, tool: &str) -> bool {
        tool.is_empty()
            || Point::of_tool(tool).is_some()
            || self.handed.as_ref().is_none_or(|(_, tools)| tools.contains(tool))
    }
}

impl Family {
    pub fn is_opened_for(&self, agent: &str) -> bool {
        self.members.get(&self.root).is_some_and(|root| *root.agent == *agent)
    }

    /// The session, then its parent, and so on.
    pub fn lineage(&self, session: SessionId) -> impl Iterator<Item = (SessionId, &Member)> {
        let member = |id| Some((id, self.members.get(&id)?));
        std::iter::successors(member(session), move |(_, child)| member(child.handed.as_ref()?.0))
    }

    /// As in [`super::Facts::chain`].
    pub fn chain(&self, session: SessionId) -> Vec<(SessionId, Name)> {
        let mut chain: Vec<_> = self.lineage(session).skip(1).map(|(id, member)| (id, member.agent.clone())).collect();
        chain.reverse();
        chain
    }

    /// Demands that the session is the agent's, and has not ended.
    pub fn open(&self, session: SessionId, tenant: &str, agent: &str, now: Millis) -> Result<&Member, Rejection> {
        let member = self.members.get(&session).filter(|member| *member.agent == *agent && *self.tenant == *tenant);
        match member {
            None => Err(Rejection::NoSession),
            Some(_) if self.lineage(session).any(|(_, member)| member.closed) => Err(Rejection::SessionClosed),
            Some(_) if self.expires <= now => Err(Rejection::SessionExpired),
            Some(member) => Ok(member),
        }
    }

    /// Demands that all on whose word the session rests still have a say.
    pub(super) fn check_givers(&self, session: SessionId, control: &Control) -> Result<(), Rejection> {
        let (roster, tenant) = (control.roster(), &self.tenant);
        let stands = |agent: &Name| roster.agent(tenant, agent).is_some() && !control.halts().stop(tenant, agent);
        let all_stand = self.lineage(session).skip(1).all(|(_, giver)| stands(&giver.agent));
        (all_stand && roster.hosts.contains(&self.host)).then_some(()).ok_or(Rejection::SessionSuspended)
    }
}
