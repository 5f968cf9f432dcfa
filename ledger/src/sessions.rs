//! Holds each record to its session inside the commit, and stores what it changes.

use interlock_core::{
    Millis, Payload, Rejection,
    action::Action,
    control::Control,
    limits::{FACTS, GOAL_BYTES, RESULT_VALUES},
    record::Record,
    session::{Change, Changed, SessionId, Sessions, Turn},
};

use crate::{
    book::NotTaken,
    recall,
    store::{Result, Store},
};

pub struct Keeper {
    register: Sessions,
    /// No waiting request's session ends before this.
    pub next_end: Millis,
}

/// A record that is being taken.
pub struct Step<'a> {
    pub record: &'a Record,
    pub payloads: &'a [Payload],
    pub control: &'a Control,
    pub index: u64,
    pub now: Millis,
}

impl Keeper {
    pub fn load(store: &Store) -> Result<Self> {
        Ok(Self { register: store.sessions(None)?, next_end: 0 })
    }

    pub fn register(&self) -> &Sessions {
        &self.register
    }

    /// Adds to [`Sessions::check`] what takes payloads, or the sessions that have ended.
    pub fn check(
        &self,
        store: &Store,
        record: &Record,
        payloads: &[Payload],
        action: &Action,
        control: &Control,
        now: Millis,
    ) -> Result<(), NotTaken> {
        if let Err(rejection) = self.register.check(record, action, control, now) {
            let named = match record {
                Record::Session(Turn { change: Change::Handoff { parent, .. }, by, .. }) => Some((*parent, by)),
                Record::Session(turn) => turn.change.session().map(|session| (session, &turn.agent)),
                _ => action.session().map(|session| (session, &action.agent)),
            };
            let ended = |(session, agent): (SessionId, &interlock_core::Name)| -> Result<_> {
                Ok(store.family(session)?.and_then(|family| family.open(session, &action.tenant, agent, now).err()))
            };
            let cause = named.filter(|_| rejection == Rejection::NoSession).map(ended).transpose()?.flatten();
            return Err(cause.unwrap_or(rejection).into());
        }
        match record {
            Record::Session(_) if payloads.iter().any(|goal| goal.content().len() > GOAL_BYTES) => {
                Err(Rejection::malformed(format_args!("the goal is past the limit of {GOAL_BYTES} bytes")).into())
            }
            Record::Session(Turn {
                change: Change::Open { session, .. } | Change::Handoff { session, .. }, ..
            }) => store.family(*session)?.map_or(Ok(()), |_| Err(Rejection::Duplicate.into())),
            Record::Decision(decision) if decision.values.is_some() => {
                let said = recall::values(named(record, payloads, "values").cloned())?;
                if said.len() > FACTS {
                    return Err(Rejection::WrongPayload.into());
                }
                let truth = recall::trust(store, action.session().and_then(|id| self.register.family(id)), &said)?;
                if truth == said { Ok(()) } else { Err(Rejection::moved(decision.facts.clone(), truth).into()) }
            }
            _ => Ok(()),
        }
    }

    pub fn follow(&mut self, store: &Store, step: Step, before: Option<&Action>, after: &Action) -> Result<()> {
        let Step { record, payloads, control, index, now } = step;
        let Changed { agents, family, ended } = self.register.apply(record, before, after, control, index, now);
        for agent in agents {
            self.register.standing(&agent).map_or(Ok(()), |standing| store.put_standing(&agent, standing))?;
        }
        let live = family.and_then(|root| self.register.family(root)).map(|family| (family, true));
        for (family, is_live) in ended.iter().map(|family| (family, false)).chain(live) {
            store.put_marks(family)?;
            if let Record::Session(_) = record {
                store.put_family(family, is_live)?;
            }
        }
        let root = before.and_then(Action::session).and_then(|id| self.register.family(id)).map(|family| family.root);
        match (record, root) {
            (Record::Session(Turn { change: Change::Close { .. }, .. }), _) => self.next_end = 0,
            (Record::Decision(_), Some(_)) if after.state.is_waiting() => {
                self.next_end = self.next_end.min(self.register.end_of(after, now).unwrap_or(0));
            }
            (Record::Outcome(_) | Record::Reported(_), Some(root)) => store.put_reading(root, index)?,
            (Record::Release(release), Some(root)) => {
                let listed = named(record, payloads, "trusted").map(|list| serde_json::from_slice(list.content()));
                let values: Vec<String> = listed.and_then(Result::ok).unwrap_or_default();
                values
                    .iter()
                    .take(RESULT_VALUES)
                    .try_for_each(|value| store.put_trusted(root, value, release.action))?;
            }
            _ => (),
        }
        Ok(())
    }
}

fn named<'a>(record: &Record, payloads: &'a [Payload], name: &str) -> Option<&'a Payload> {
    record.payloads().iter().zip(payloads).find_map(|((held, _), payload)| (*held == name).then_some(payload))
}
