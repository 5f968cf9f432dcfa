//! Requests as those who are asked about them see them.

use std::sync::Arc;

use interlock_core::{
    ActionId, Millis, Payload, Rejection, Status,
    action::{Action, State},
    approval::{Ballot, Matter, Need},
    control::Control,
    json,
    limits::{BATCH_BYTES, PAGE_ACTIONS},
    record::{Context, Record},
    roster::Duty,
};
use interlock_proto::{ApprovalRequest, RequestList, SessionView};

use crate::{
    recall,
    store::{Result, Store, Stored},
};

pub struct Inbox {
    /// A person or a validator.
    pub reader: String,
    pub control: Arc<Control>,
    pub now: Millis,
}

impl Inbox {
    /// Reads a page's worth of open requests at most, and stops once it has a batch's worth of bytes.
    pub fn list(&self, store: &Store, after: ActionId) -> Result<RequestList> {
        let (ids, mut list, mut bytes) = (store.requests_after(after, PAGE_ACTIONS)?, RequestList::default(), 0);
        for (count, id) in (1..).zip(ids) {
            let is_shown = |Stored { action, .. }: &Stored| {
                action
                    .request()
                    .is_some_and(|request| self.is_auditor() || self.is_asked(&request.matter, &request.needs))
            };
            if let Some(stored) = store.action(id)?.filter(is_shown)
                && let Some(request) = self.read(store, id, &stored)?.filter(ApprovalRequest::is_open)
            {
                bytes += request.bytes();
                list.requests.push(request);
            }
            if bytes >= BATCH_BYTES || count == PAGE_ACTIONS {
                return Ok(RequestList { next_page_token: id.to_string(), ..list });
            }
        }
        Ok(list)
    }

    /// A request that the reader is not asked about looks just like one that does not exist.
    pub fn show(&self, store: &Store, id: ActionId) -> Result<Option<ApprovalRequest>> {
        store.action(id)?.map_or(Ok(None), |stored| self.read(store, id, &stored))
    }

    /// It goes by the action's records, since an action that has ended keeps no request.
    fn read(
        &self,
        store: &Store,
        id: ActionId,
        Stored { action, entries }: &Stored,
    ) -> Result<Option<ApprovalRequest>> {
        let read = |&index: &u64| Ok((index, store.record_at(index)?));
        let records = entries.iter().map(read).collect::<Result<Vec<_>>>()?;
        let reviewed = records.iter().rev().find_map(|step| match &step.1 {
            Record::Decision(decision) => Some((step, decision, decision.review.as_ref()?)),
            _ => None,
        });
        let (Some(first @ (_, Record::Intent(intent))), Some((asking, decision, review))) = (records.first(), reviewed)
        else {
            return Ok(None);
        };
        let matter = Matter {
            action: id,
            tenant: intent.tenant.clone(),
            agent: intent.agent.clone(),
            tool: intent.tool.clone(),
            definition: review.definition,
            arguments: decision.transform.map_or(intent.arguments, |transform| transform.to),
        };
        let asked = self.is_asked(&matter, &review.needs);
        if !asked && !self.is_auditor() {
            return Ok(None);
        }

        let cast = records.iter().rev().filter_map(|(_, record)| match record {
            Record::Vote(vote) => Some(&vote.ballot),
            _ => None,
        });
        let stands = |ballot: &&Ballot| action.request().is_none_or(|request| request.ballots.contains(ballot));
        let count = matter.count(cast.filter(stands), &self.control);
        let voters = |approve| {
            let ballots = count.ballots().iter().rev().filter(|ballot| ballot.stance.approve == approve);
            ballots.map(|ballot| ballot.voter.to_string()).collect()
        };
        let arguments = payload(store, if decision.transform.is_some() { asking } else { first }, "arguments")?;
        let context = payload(store, first, "context")?.map(|context| serde_json::from_slice(context.content()));
        let context: Context = context.transpose().map_err(Rejection::malformed)?.unwrap_or_default();
        let (session, origins) = match intent.session {
            Some(session) => {
                let view = recall::view(store, session, self.now)?;
                (view, recall::origins(store, session, asking.0, &recall::values(payload(store, asking, "values")?)?)?)
            }
            None => {
                let labels = decision.facts.labels.iter().flatten().map(ToString::to_string).collect();
                (decision.facts.labels.as_ref().map(|_| SessionView { labels, ..SessionView::default() }), Vec::new())
            }
        };
        Ok(Some(ApprovalRequest {
            session,
            origins,
            action: id.to_string(),
            tenant: matter.tenant.to_string(),
            agent: matter.agent.to_string(),
            tool: matter.tool.to_string(),
            definition: matter.definition.to_string(),
            arguments: arguments.map(|arguments| arguments.salted().clone()).unwrap_or_default(),
            goal: context.goal,
            context: json(&context.context),
            confidence: context.confidence,
            host: context.host.map(|host| json(&host.site)).unwrap_or_default(),
            rules: decision.rules.clone(),
            reason: payload(store, asking, "reason")?.map(|reason| reason.text().into()).unwrap_or_default(),
            needs: review.needs.iter().map(Into::into).collect(),
            approved_by: voters(true),
            rejected_by: voters(false),
            expires: action.request().map_or(review.expires, |request| request.expires),
            state: self.state(action, &records).into(),
            asked,
            erased: store.is_erased(entries)?,
        }))
    }

    /// A request whose time is up has expired, whether or not its lapse is on record yet.
    fn state(&self, action: &Action, records: &[(u64, Record)]) -> &'static str {
        match (action.state, records) {
            (state, _) if state.is_waiting() && action.due <= Some(self.now) => ApprovalRequest::EXPIRED,
            (state, _) if state.is_waiting() => state.as_str(),
            (_, [.., (_, Record::Lapse(lapse))]) if lapse.halted => "voided",
            (_, [.., (_, Record::Lapse(lapse))]) if lapse.closed => "ended",
            (State::Denied, [.., (_, Record::Lapse(_))]) | (_, [.., (_, Record::Vote(_)), (_, Record::Lapse(_))]) => {
                ApprovalRequest::EXPIRED
            }
            (_, [.., (_, Record::Vote(_))]) => "rejected",
            (state, _) => Status::from(state).as_str(),
        }
    }

    fn is_asked(&self, matter: &Matter, needs: &[Need]) -> bool {
        needs.iter().any(|need| matter.asks(need, &self.reader, self.control.roster()))
    }

    fn is_auditor(&self) -> bool {
        self.control.roster().person(&self.reader, Duty::Auditor).is_some()
    }
}

pub fn payload(store: &Store, (index, record): &(u64, Record), name: &str) -> Result<Option<Payload>> {
    let place = record.payloads().iter().position(|&(held, _)| held == name);
    place.map_or(Ok(None), |place| store.payload(*index, place as u64))
}
