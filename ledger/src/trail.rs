//! Actions as their readers see them.

use std::collections::BTreeMap;

use interlock_certs::Identity;
use interlock_core::{
    ActionId, Rejection, Status,
    action::State,
    control::Control,
    entry::Entry,
    merkle::leaf_hash,
    record::Record,
    roster::{Duty, Role, Roster},
};
use interlock_proto::{Action, ActionList, ActionSummary, Answer, Receipt, Reopening, Scope, TrailEntry};

use crate::{
    store::{Result, Store, Stored},
    telling::{self, Telling},
};

/// Rows that one page of a listing may look at, so that a rare filter cannot scan history.
const SCAN_ROWS: u32 = 10_000;

/// What a caller may see.
#[derive(Clone)]
pub enum Viewer {
    /// Its own actions, with their payloads but for output that was not released.
    Agent(Scope),
    /// Every action, with payloads.
    Auditor,
    /// Every action, without payloads.
    Admin,
}

pub struct Filter {
    /// Narrows what the viewer may see. An empty field matches everything.
    pub scope: Scope,
    pub tool: String,
    pub status: Option<Status>,
    pub before: ActionId,
    pub page_size: u32,
}

impl Viewer {
    pub fn of(caller: &Identity, scope: Option<Scope>, roster: &Roster) -> Result<Self, tonic::Status> {
        match (caller, scope) {
            (Identity::Daemon(Role::Observer), Some(scope)) => Ok(Self::Agent(scope)),
            (Identity::Person(name), _) if roster.person(name, Duty::Auditor).is_some() => Ok(Self::Auditor),
            (Identity::Person(name), _) if roster.person(name, Duty::Admin).is_some() => Ok(Self::Admin),
            _ => Err(tonic::Status::permission_denied("only auditors and admins read the ledger")),
        }
    }

    /// Demands the right to read every call's payloads.
    pub fn reads_calls(&self) -> Result<(), tonic::Status> {
        let refusal = || tonic::Status::permission_denied("only auditors read the arguments of calls");
        matches!(self, Self::Auditor).then_some(()).ok_or_else(refusal)
    }

    /// Another agent's action looks just like one that does not exist.
    pub fn find(&self, store: &Store, id: ActionId) -> Result<Option<Stored>> {
        Ok(store.action(id)?.filter(|stored| self.sees(stored)))
    }

    /// The action, and whether no record can follow.
    pub fn action(&self, store: &Store, origin: &str, id: ActionId) -> Result<Option<(Action, bool)>> {
        let Some(stored) = self.find(store, id)? else { return Ok(None) };
        let read = |&index: &u64| -> Result<_> {
            let line = store.line(index)?;
            Ok((index, Entry::parse(line.as_bytes())?.record()?.ok_or(Rejection::NotSealed)?, line))
        };
        let entries = stored.entries.iter().map(read).collect::<Result<Vec<_>>>()?;
        let mut telling = Telling::new(id, stored.action.state, entries.iter().map(|(_, record, _)| record));
        let (mut receipt, mut trail) = (None, Vec::new());
        for (index, record, line) in entries {
            let hidden = match self {
                Self::Agent(_) => telling.keeps_from_agent(&record),
                Self::Auditor => false,
                Self::Admin => true,
            };
            let mut payloads = if hidden { BTreeMap::new() } else { payloads(store, index, &record)? };
            if let Self::Agent(_) = self {
                // They would tell it of its other sessions' goals, and of nothing that it needs.
                payloads.remove("goal");
            }
            telling = telling.after(record, &payloads);
            receipt = Some(Receipt { origin: origin.into(), index, leaf: leaf_hash(line.as_bytes()).to_string() });
            trail.push(TrailEntry { entry: line, payloads });
        }
        let mut answer = Answer { receipt, ..telling.answer };
        // Asked last, so that an erasure during this reading is not missed.
        if store.is_erased(&stored.entries)? {
            answer = telling::erased(answer, matches!(self, Self::Agent(_)));
        }
        let action = Action { summary: Some(summary(id, &stored)), answer: Some(answer), trail };
        Ok(Some((action, stored.action.state.is_final())))
    }

    /// What the Observer needs to ask for a waiting action again, if deciding it again could change anything.
    pub fn reopening(&self, store: &Store, id: ActionId, control: &Control) -> Result<Reopening> {
        let Some(Stored { action, entries }) = self.find(store, id)? else { return Ok(Reopening::default()) };
        let is_ripe =
            |basis| action.state == State::Approved || action.state == State::Pending && basis != control.basis();
        let (Some(request), Some(&intent)) =
            (action.request().filter(|request| is_ripe(request.basis)), entries.first())
        else {
            return Ok(Reopening::default());
        };
        let salted =
            |place| -> Result<_> { Ok(store.payload(intent, place)?.ok_or(Rejection::WrongPayload)?.salted().clone()) };
        let (decision, tool) = (request.decision.to_string(), request.matter.tool.to_string());
        let session = action.session().map(String::from).unwrap_or_default();
        Ok(Reopening { decision, tool, arguments: salted(0)?, context: salted(1)?, session })
    }

    pub fn list(&self, store: &Store, mut filter: Filter) -> Result<ActionList> {
        let agent = Some(filter.scope.agent.as_str()).filter(|agent| !agent.is_empty());
        let mut actions = Vec::new();
        for _ in 0..SCAN_ROWS / filter.page_size {
            let rows = store.actions_before(filter.before, agent, filter.page_size)?;
            let is_last = rows.len() < filter.page_size as usize;
            for (id, stored) in rows {
                if actions.len() == filter.page_size as usize {
                    return Ok(ActionList { actions, next_page_token: filter.before.to_string() });
                }
                filter.before = id;
                actions.extend((self.sees(&stored) && filter.matches(&stored)).then(|| summary(id, &stored)));
            }
            if is_last {
                return Ok(ActionList { actions, next_page_token: String::new() });
            }
        }
        Ok(ActionList { actions, next_page_token: filter.before.to_string() })
    }

    fn sees(&self, Stored { action, .. }: &Stored) -> bool {
        match self {
            Self::Agent(scope) => scope.tenant == *action.tenant && scope.agent == *action.agent,
            Self::Auditor | Self::Admin => true,
        }
    }
}

impl Filter {
    fn matches(&self, Stored { action, .. }: &Stored) -> bool {
        (self.scope.tenant.is_empty() || self.scope.tenant == *action.tenant)
            && (self.tool.is_empty() || Some(self.tool.as_str()) == action.tool.as_deref())
            && self.status.is_none_or(|status| status == action.state.into())
    }
}

pub fn summary(id: ActionId, Stored { action, .. }: &Stored) -> ActionSummary {
    ActionSummary {
        action: id.to_string(),
        tenant: action.tenant.to_string(),
        agent: action.agent.to_string(),
        tool: action.tool.as_deref().unwrap_or_default().into(),
        status: Status::from(action.state).to_string(),
    }
}

fn payloads(store: &Store, index: u64, record: &Record) -> Result<BTreeMap<String, String>> {
    let held = store.true_payloads(index, record)?.into_iter();
    Ok(held.filter_map(|(name, payload)| Some((name.into(), payload?.text().into_owned()))).collect())
}
