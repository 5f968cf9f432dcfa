//! Opening, handing on and closing sessions.

use super::{Changed, Sessions};
use crate::{
    Millis, Rejection,
    control::Control,
    limits::{AGENT_SESSIONS, HANDOFF_DEPTH, HANDOFF_TOOLS, HANDOFFS, MAX_SESSION_MS},
    session::{
        Change, Family, Member, SessionId, Turn, Usage,
        marks::{Marks, Part, View},
    },
};

impl Sessions {
    pub(super) fn check_turn(&self, turn: &Turn, control: &Control, now: Millis) -> Result<(), Rejection> {
        let Turn { tenant, agent, by, change, .. } = turn;
        let is_host = control.roster().hosts.contains(by);
        let is_entitled = match change {
            Change::Open { session, lifetime_ms } => {
                let days = MAX_SESSION_MS / 86_400_000;
                within((1..=MAX_SESSION_MS).contains(lifetime_ms), format_args!("a session lasts up to {days} days"))?;
                self.check_new(*session, turn, control, now).map(|()| is_host)?
            }
            Change::Reset => control.roster().agent(tenant, agent).map(|_| is_host).ok_or(Rejection::UnknownAgent)?,
            Change::Goal { session } => is_host && self.open((tenant, agent, *session), now)?.0.host == *by,
            Change::Close { session } => {
                let family = self.open((tenant, agent, *session), now)?.0;
                family.host == *by || family.lineage(*session).skip(1).any(|(_, giver)| giver.agent == *by)
            }
            Change::Handoff { session, parent, tools } => {
                let (family, giver) = self.open((tenant, by, *parent), now)?;
                family.check_givers(*parent, control)?;
                if control.halts().stop(tenant, by) {
                    return Err(Rejection::Halted);
                }
                within((1..=HANDOFF_TOOLS).contains(&tools.len()), format_args!("name 1 to {HANDOFF_TOOLS} tools"))?;
                let fits = family.members.len() <= HANDOFFS && family.lineage(*parent).count() <= HANDOFF_DEPTH;
                within(fits, format_args!("a session is handed on {HANDOFFS} times at most, {HANDOFF_DEPTH} deep"))?;
                tools.iter().all(|tool| giver.offers(tool)).then_some(()).ok_or(Rejection::NotHandedOn)?;
                self.check_new(*session, turn, control, now).map(|()| true)?
            }
        };
        is_entitled.then_some(()).ok_or(Rejection::NoSession)
    }

    fn check_new(&self, session: SessionId, turn: &Turn, control: &Control, now: Millis) -> Result<(), Rejection> {
        control.roster().agent(&turn.tenant, &turn.agent).ok_or(Rejection::UnknownAgent)?;
        if self.roots.contains_key(&session) {
            return Err(Rejection::Duplicate);
        }
        let open = self.families_of(&turn.agent).filter(|family| family.expires > now).count();
        within(open < AGENT_SESSIONS, format_args!("the agent has {AGENT_SESSIONS} open sessions; close some"))
    }

    pub(super) fn turn(
        &mut self,
        Turn { tenant, agent, by, change, .. }: &Turn,
        control: &Control,
        index: u64,
        now: Millis,
    ) -> Changed {
        let mut changed = Changed::default();
        if !matches!(change, Change::Goal { .. } | Change::Close { .. }) {
            self.lapse(agent, now, &mut changed);
        }
        let mut earlier = self.inherited(agent, control);
        let standing = self.agents.entry(agent.clone()).or_default();
        earlier.extend(View(vec![standing.lapsed.whole()]).labels());
        let since = standing.since;
        let member = |handed, since| Member { agent: agent.clone(), handed, closed: false, since };
        let family = match *change {
            Change::Reset => {
                (standing.since, standing.lapsed) = (index, Marks::default());
                standing.own.usage = Usage::default();
                changed.agents.push(agent.clone());
                None
            }
            Change::Open { session, lifetime_ms } => Some(Family {
                root: session,
                host: by.clone(),
                tenant: tenant.clone(),
                lifetime_ms,
                expires: now + lifetime_ms,
                goal: index,
                members: [(session, member(None, index))].into(),
                marks: Marks::default(),
            }),
            Change::Goal { session } => {
                self.unseat(session).map(|family| Family { goal: index, expires: now + family.lifetime_ms, ..family })
            }
            // No host has said that the taker's context is clean.
            Change::Handoff { session, parent, ref tools } => self.unseat(parent).map(|mut family| {
                family.members.insert(session, member(Some((parent, tools.clone())), since));
                Family { marks: View(vec![family.marks.whole(), Marks::of(earlier).whole()]).merged(), ..family }
            }),
            Change::Close { session } => self.unseat(session).map(|mut family| {
                family.members.entry(session).and_modify(|member| member.closed = true);
                family
            }),
        };
        match family {
            Some(family) if family.members.get(&family.root).is_some_and(|root| root.closed) => {
                self.end(family, true, &mut changed)
            }
            Some(family) => {
                changed.family = Some(family.root);
                self.seat(family);
            }
            None => (),
        }
        changed
    }

    fn lapse(&mut self, agent: &str, now: Millis, changed: &mut Changed) {
        let expired: Vec<_> = self.families_of(agent).filter(|it| it.expires <= now).map(|it| it.root).collect();
        for root in expired {
            self.unseat(root).into_iter().for_each(|family| self.end(family, false, changed));
        }
    }

    /// Its agents keep its marks, but for the one whose host has closed it.
    fn end(&mut self, family: Family, is_closed: bool, changed: &mut Changed) {
        let marks = View(self.parts(&family, true).collect()).merged();
        for Member { agent, .. } in family.members.values() {
            let is_first = family.is_opened_for(agent);
            if let Some(standing) = self.agents.get_mut(agent).filter(|_| !(is_first && is_closed)) {
                standing.lapsed =
                    View(vec![standing.lapsed.whole(), Part { with_runs: is_first, ..marks.whole() }]).merged();
                changed.agents.push(agent.clone());
            }
        }
        changed.ended.push(family);
    }
}

fn within(holds: bool, limit: std::fmt::Arguments) -> Result<(), Rejection> {
    if holds { Ok(()) } else { Err(Rejection::malformed(limit)) }
}
