//! The preconditions that only the Ledger can check of a request, since they compare payloads across actions.

use interlock_core::{
    ActionId, Digest, Millis, Payload, Rejection,
    action::{Action, State},
    control::Control,
    host::Hosted,
    json,
    limits::OPEN_REQUESTS,
    record::{Context, Decision, Record},
    request::Approval,
    session::SessionId,
};
use serde::{Deserialize, Serialize};

use crate::{
    book::NotTaken,
    store::{Result, Store, Stored},
};

/// An approval that covers repeats of its call.
#[derive(Serialize, Deserialize)]
pub struct Cover {
    approval: Approval,
    /// How many control records there were when it was first used. Any later halt voids it.
    epoch: u64,
}

pub struct Requests<'a> {
    pub store: &'a Store,
    pub control: &'a Control,
    pub now: Millis,
}

/// Names one agent's call of one tool with one set of arguments and, if a host runs it, at one site.
pub fn call_digest(tenant: &str, agent: &str, tool: &str, host: Option<&Hosted>, arguments: &[u8]) -> Digest {
    let site = host.map(|host| json(&host.site) + "\n").unwrap_or_default();
    Digest::of_parts(&[format!("{tenant}\n{agent}\n{tool}\n{site}").as_bytes(), arguments])
}

impl Requests<'_> {
    /// Keeps the open requests and the covers in step with a record that `step` has taken.
    pub fn follow(
        &self,
        id: ActionId,
        record: &Record,
        payloads: &[Payload],
        before: Option<&Stored>,
        after: &Action,
    ) -> Result<(), NotTaken> {
        let Some(before) = before else { return Ok(()) };
        let changed = |decision: &Decision| {
            decision.transform.and_then(|transform| payloads.iter().find(|payload| payload.digest() == transform.to))
        };
        match record {
            Record::Decision(decision) if after.state.is_waiting() => self.open(id, changed(decision), before, after),
            Record::Decision(decision) if decision.grant.is_some() => {
                self.grant(decision, changed(decision), before)?;
                if after.state == State::Spent && before.action.request().is_some() {
                    self.store.close_request(id)?;
                }
                Ok(())
            }
            _ if before.action.request().is_some() && after.due.is_none() => Ok(self.store.close_request(id)?),
            _ => Ok(()),
        }
    }

    /// A review that approvals already meet goes back to the Governor, with those approvals.
    fn open(&self, id: ActionId, changed: Option<&Payload>, before: &Stored, after: &Action) -> Result<(), NotTaken> {
        let request = after.request().ok_or(Rejection::NotApproved)?;
        let asked = approved_call(self.store, before, None, after.session())?;
        let met = match after.state {
            State::Approved => Some(request.approval(self.control, self.now)),
            _ => self
                .cover(
                    if changed.is_some() {
                        approved_call(self.store, before, changed, after.session())?
                    } else {
                        asked
                    },
                    after,
                )?
                .map(|cover| Approval { needs: request.needs.clone(), ..cover }),
        };
        if let Some(approval) = met.filter(|met| met.check(&request.matter, 0, self.control, self.now).is_ok()) {
            return Err(Rejection::Approved(approval.into()).into());
        }
        if before.action.request().is_none() && self.store.open_requests(&after.agent)? >= OPEN_REQUESTS {
            return Err(Rejection::TooManyRequests.into());
        }
        Ok(self.store.open_request(id, asked, &after.agent)?)
    }

    fn grant(&self, decision: &Decision, changed: Option<&Payload>, before: &Stored) -> Result<(), NotTaken> {
        let Some((grant, approval)) = decision.grant.as_ref().and_then(|grant| Some((grant, grant.approval.as_ref()?)))
        else {
            return Ok(());
        };
        let call = approved_call(self.store, before, changed, before.action.session())?;
        if approval.repeats.is_some() {
            let cover = self.cover(call, &before.action)?;
            let stands = cover.is_some_and(|cover| {
                cover.repeats == approval.repeats
                    && approval.ballots.iter().all(|ballot| cover.ballots.contains(ballot))
            });
            return stands.then_some(()).ok_or(Rejection::NotApproved.into());
        }
        if let Some(until) = approval.ballots.iter().filter_map(|ballot| ballot.stance.repeats_until).max() {
            let approval = Approval { repeats: Some(grant.matter(decision.action)), ..approval.clone() };
            self.store.put_cover(call, until, &Cover { approval, epoch: self.control.position() }, self.now)?;
        }
        Ok(())
    }

    fn cover(&self, call: Digest, action: &Action) -> Result<Option<Approval>> {
        let stands = |cover: &Cover| !self.control.halts().void(&action.tenant, &action.agent, cover.epoch);
        let Some(Cover { mut approval, .. }) = self.store.cover(call)?.filter(stands) else { return Ok(None) };
        // A grant ends with the first of its ballots, so one that has ended must not come along.
        approval.ballots.retain(|ballot| ballot.stance.repeats_until > Some(self.now));
        Ok(Some(approval))
    }
}

/// A repeat finds its request by what the agent sent, and its cover by what would run, since people approved that.
pub fn call_of(store: &Store, Stored { action, entries }: &Stored, changed: Option<&Payload>) -> Result<Digest> {
    let arguments = match changed {
        Some(changed) => Some(changed.clone()),
        None => entries.first().map(|&intent| store.payload(intent, 0)).transpose()?.flatten(),
    };
    let (tool, arguments) = (action.tool.as_deref().unwrap_or_default(), arguments.ok_or(Rejection::WrongPayload)?);
    let context = entries.first().map(|&intent| store.payload(intent, 1)).transpose()?.flatten();
    let context = context.and_then(|context| serde_json::from_slice::<Context>(context.content()).ok());
    let host = context.ok_or(Rejection::WrongPayload)?.host;
    Ok(call_digest(&action.tenant, &action.agent, tool, host.as_ref(), arguments.content()))
}

/// An approval holds in one session alone.
pub fn in_session(call: Digest, session: Option<SessionId>) -> Digest {
    session.map_or(call, |session| Digest::of_parts(&[&call.0, session.as_bytes()]))
}

pub fn approved_call(
    store: &Store,
    stored: &Stored,
    changed: Option<&Payload>,
    session: Option<SessionId>,
) -> Result<Digest> {
    Ok(in_session(call_of(store, stored, changed)?, session))
}
