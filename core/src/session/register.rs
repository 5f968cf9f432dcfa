//! The open sessions and each agent's marks, as they follow from the log. The Ledger and a verifier both keep one.

mod turns;

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{
    Facts, Family, Flow, Labels, Member, SessionId, Usage,
    marks::{Label, Marks, Part, View},
};
use crate::{
    Fate, Millis, Name, Rejection,
    action::{Action, State},
    control::Control,
    host::Reported,
    record::{Lapse, Outcome, Record},
};

/// A family stays here until it is closed, or has expired and one of its agents gets a new session.
#[derive(Default)]
pub struct Sessions {
    agents: HashMap<Name, Standing>,
    families: HashMap<SessionId, Family>,
    roots: HashMap<SessionId, SessionId>,
}

/// What one agent has outside its sessions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    own: Marks,
    /// The entry of the latest reset. Sessions that were open before it still see the older marks.
    since: u64,
    /// Those of the sessions that have ended with no word that it has forgotten them.
    lapsed: Marks,
    #[serde(skip)]
    families: BTreeSet<SessionId>,
}

/// What one record has changed.
#[derive(Default)]
pub struct Changed {
    pub agents: Vec<Name>,
    pub family: Option<SessionId>,
    pub ended: Vec<Family>,
}

impl Sessions {
    pub fn new(agents: impl IntoIterator<Item = (Name, Standing)>, families: impl IntoIterator<Item = Family>) -> Self {
        let mut sessions = Self { agents: agents.into_iter().collect(), ..Self::default() };
        families.into_iter().for_each(|family| sessions.seat(family));
        sessions
    }

    pub fn family(&self, session: SessionId) -> Option<&Family> {
        self.families.get(self.roots.get(&session)?)
    }

    pub fn standing(&self, agent: &str) -> Option<&Standing> {
        self.agents.get(agent)
    }

    pub fn labels(&self, agent: &str, session: Option<SessionId>) -> Labels {
        self.view(agent, session).labels()
    }

    /// The true answers to the same questions.
    pub fn answer(&self, agent: &str, session: Option<SessionId>, asked: &Facts, control: &Control) -> Facts {
        let chain = session.and_then(|session| Some(self.family(session)?.chain(session))).unwrap_or_default();
        let usage = asked.usage.map(|_| self.usage(agent, session));
        if asked.labels.is_none() && asked.history.is_empty() {
            return Facts { chain, usage, ..Facts::default() };
        }
        let view = self.view(agent, session);
        let history = asked.history.iter().map(|(question, _)| (question.clone(), view.answer(question))).collect();
        let inherited = self.inherited(agent, control).into_iter().filter(|_| session.is_none());
        Facts {
            chain,
            labels: asked.labels.as_ref().map(|_| view.labels().into_iter().chain(inherited).collect()),
            history,
            usage,
        }
    }

    /// Demands that the agent may call the tool in the session now.
    pub fn admit(
        &self,
        seat: (&str, &str, SessionId),
        tool: &str,
        control: &Control,
        now: Millis,
    ) -> Result<(), Rejection> {
        let (family, member) = self.open(seat, now)?;
        family.check_givers(seat.2, control)?;
        member.offers(tool).then_some(()).ok_or(Rejection::NotHandedOn)
    }

    /// When the action's session ends, or 0 if it has. `None` outside a session.
    pub fn end_of(&self, action: &Action, now: Millis) -> Option<Millis> {
        let seat = (&*action.tenant, &*action.agent, action.session()?);
        Some(self.open(seat, now).map_or(0, |(family, _)| family.expires))
    }

    /// Checks a record that [`crate::action::step`] has taken. `action` is as it was before, unless the record began it.
    pub fn check(&self, record: &Record, action: &Action, control: &Control, now: Millis) -> Result<(), Rejection> {
        let facts = match record {
            Record::Session(turn) => return self.check_turn(turn, control, now),
            Record::Lapse(Lapse { closed: true, .. }) => {
                return (self.end_of(action, now) == Some(0)).then_some(()).ok_or(Rejection::NotDue);
            }
            Record::Intent(_) | Record::Vote(_) => None,
            Record::Decision(decision) => Some(&decision.facts),
            Record::Claim(_) => action.flow().map(|flow| &flow.facts),
            _ => return Ok(()),
        };
        if let Some(session) = action.session() {
            let tool = action.tool.as_deref().unwrap_or_default();
            self.admit((&action.tenant, &action.agent, session), tool, control, now)?;
        }
        match facts.map(|facts| (facts, self.answer(&action.agent, action.session(), facts, control))) {
            Some((facts, truth)) => {
                let usage = if matches!(record, Record::Claim(_)) { facts.usage } else { truth.usage };
                let truth = Facts { usage, ..truth };
                if truth == *facts { Ok(()) } else { Err(Rejection::moved(truth, Vec::new())) }
            }
            _ => Ok(()),
        }
    }

    /// Takes in the record at `index`, which has passed [`Self::check`].
    pub fn apply(
        &mut self,
        record: &Record,
        before: Option<&Action>,
        after: &Action,
        control: &Control,
        index: u64,
        now: Millis,
    ) -> Changed {
        // A grant that replaces an unclaimed one is the same call.
        let is_first = before.is_none_or(|before| before.state != State::Reserved);
        let uses = if let Record::Decision(decision) = record { decision.uses.filter(|_| is_first) } else { None };
        let counted = uses.map(|uses| self.mark(after, after.session(), |marks| marks.usage.add(uses)));
        let (source, starts) = match record {
            Record::Session(turn) => return self.turn(turn, control, index, now),
            Record::Claim(_) => (Some(after), true),
            Record::Decision(_) if after.state == State::Spent => (Some(after), true),
            Record::Outcome(Outcome { status: Fate::Done, .. }) => (before, false),
            Record::Reported(Reported { status: Fate::Done, .. }) => (before, false),
            _ => (None, false),
        };
        let flow = source.and_then(Action::flow).filter(|flow| flow.marks.run || starts && !flow.marks.is_empty());
        let (Some(Flow { session, marks: marking, .. }), Some(tool), Some(action)) =
            (flow, &after.tool, record.action())
        else {
            return counted.unwrap_or_default();
        };
        self.mark(after, *session, |marks| match starts {
            true => marks.mark(marking, tool, action, index),
            false => marks.succeed(tool, action),
        })
    }

    /// Changes the marks of the session, or outside one those of the action's agent.
    fn mark(&mut self, action: &Action, session: Option<SessionId>, change: impl FnOnce(&mut Marks)) -> Changed {
        let family = session.and_then(|session| self.roots.get(&session).copied());
        let (marks, agents) = match family.and_then(|root| self.families.get_mut(&root)) {
            Some(family) => (&mut family.marks, Vec::new()),
            None => (&mut self.agents.entry(action.agent.clone()).or_default().own, vec![action.agent.clone()]),
        };
        change(marks);
        Changed { agents, family, ended: Vec::new() }
    }

    fn usage(&self, agent: &str, session: Option<SessionId>) -> Usage {
        let family = session.and_then(|session| self.family(session)).map(|family| &family.marks);
        family.or_else(|| Some(&self.agents.get(agent)?.own)).map(|marks| marks.usage).unwrap_or_default()
    }

    fn open(&self, (tenant, agent, id): (&str, &str, SessionId), now: Millis) -> Result<(&Family, &Member), Rejection> {
        let family = self.family(id).ok_or(Rejection::NoSession)?;
        Ok((family, family.open(id, tenant, agent, now)?))
    }

    /// A restore into a new log has lost entries, so until its reset an agent may have read anything.
    fn inherited(&self, agent: &str, control: &Control) -> Labels {
        let is_in_doubt =
            control.has_predecessor() && self.agents.get(agent).is_none_or(|standing| standing.since == 0);
        if is_in_doubt { [Label::Untrusted, Label::Secret].into() } else { Labels::new() }
    }

    fn view(&self, agent: &str, session: Option<SessionId>) -> View<'_> {
        if let Some(family) = session.and_then(|session| self.family(session)) {
            return View(self.parts(family, true).collect());
        }
        let Some(standing) = self.agents.get(agent) else { return View(Vec::new()) };
        let sessions = self.families_of(agent).flat_map(|family| self.parts(family, family.is_opened_for(agent)));
        View(
            sessions.chain([Part { since: standing.since, ..standing.own.whole() }, standing.lapsed.whole()]).collect(),
        )
    }

    /// The family's marks, and those that its agents have made outside any session.
    fn parts<'a>(&'a self, family: &'a Family, with_runs: bool) -> impl Iterator<Item = Part<'a>> {
        let own = family.members.values().filter_map(move |Member { agent, since, handed, .. }| {
            Some(Part { marks: &self.agents.get(agent)?.own, since: *since, with_runs: with_runs && handed.is_none() })
        });
        own.chain([Part { with_runs, ..family.marks.whole() }])
    }

    fn families_of(&self, agent: &str) -> impl Iterator<Item = &Family> {
        let roots = self.agents.get(agent).into_iter().flat_map(|standing| &standing.families);
        roots.filter_map(|root| self.families.get(root))
    }

    fn seat(&mut self, family: Family) {
        for (&session, member) in &family.members {
            self.roots.insert(session, family.root);
            self.agents.entry(member.agent.clone()).or_default().families.insert(family.root);
        }
        self.families.insert(family.root, family);
    }

    fn unseat(&mut self, session: SessionId) -> Option<Family> {
        let family = self.families.remove(self.roots.get(&session)?)?;
        for (session, member) in &family.members {
            self.roots.remove(session);
            self.agents.get_mut(&member.agent).map(|standing| standing.families.remove(&family.root));
        }
        Some(family)
    }
}
