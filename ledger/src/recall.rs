//! What the Ledger can tell of a session: its state, whether it trusts a value, and where a value first appeared.

use std::sync::Arc;

use interlock_core::{
    Millis, Payload, Rejection,
    control::Control,
    json,
    limits::{ORIGIN_BYTES, ORIGIN_RESULTS, READINGS_SHOWN},
    session::{Family, Known, SessionId, Sought, Values},
};
use interlock_proto::{Origin, Reading, Recollection, Scope, SessionView, session_id, session_status};
use interlock_runtime::fresh;
use tonic::Status;

use crate::{
    reader::Pool,
    store::{Result, Store},
};

/// Reads a decision's payload of values. An erased one has none.
pub fn values(payload: Option<Payload>) -> Result<Values, Rejection> {
    payload.map_or(Ok(Vec::new()), |payload| serde_json::from_slice(payload.content()).map_err(Rejection::malformed))
}

/// The true answers about the same values.
pub fn trust(store: &Store, family: Option<&Family>, asked: &Values) -> Result<Values> {
    let goal = family.map(|family| goal(store, family)).transpose()?.unwrap_or_default();
    let is_trusted = |value: &Sought| match family {
        Some(family) => Ok(store.is_trusted(family.root, value.text())? || value.stands_in(&goal)),
        None => Ok(false),
    };
    asked.iter().map(|(value, _)| is_trusted(value).map(|trusted| (value.clone(), trusted))).collect()
}

/// For a call that is only checked. A session that would refuse it is an error.
pub async fn answer(readers: &Arc<Pool>, asked: Recollection, control: Arc<Control>) -> Result<Recollection, Status> {
    let (session, Scope { tenant, agent }) = (session_id(&asked.session)?, asked.scope.unwrap_or_default());
    let Known { facts, values } =
        serde_json::from_str(&asked.known).map_err(|cause| Status::invalid_argument(format!("known: {cause}")))?;
    let known = readers.read(move |store| {
        let sessions = match session {
            Some(session) => store.sessions_with(None, store.family(session)?.into_iter().collect())?,
            None => store.sessions(Some(&agent))?,
        };
        let admit = |session| sessions.admit((&tenant, &agent, session), &asked.tool, &control, fresh::now());
        let values = trust(store, session.and_then(|session| sessions.family(session)), &values)?;
        Ok(session
            .map_or(Ok(()), admit)
            .map(|()| Known { facts: sessions.answer(&agent, session, &facts, &control), values }))
    });
    let known = known.await?.map_err(|rejection| session_status(&rejection))?;
    Ok(Recollection { known: json(&known), ..Recollection::default() })
}

pub fn view(store: &Store, session: SessionId, now: Millis) -> Result<Option<SessionView>> {
    let Some(family) = store.family(session)? else { return Ok(None) };
    let member = family.members.get(&session).ok_or(Rejection::NoSession)?;
    let labels = store.sessions_with(None, vec![family.clone()])?.labels(&member.agent, Some(session));
    let state = match family.open(session, &family.tenant, &member.agent, now) {
        Ok(_) => "open",
        Err(Rejection::SessionExpired) => "expired",
        Err(_) => "closed",
    };
    let read = store.last_readings(family.root, READINGS_SHOWN)?.into_iter().map(|index| reading(store, index));
    Ok(Some(SessionView {
        session: session.into(),
        tenant: family.tenant.to_string(),
        agent: member.agent.to_string(),
        host: family.host.to_string(),
        state: state.into(),
        expires: family.expires,
        labels: labels.iter().map(ToString::to_string).collect(),
        handed_by: family.chain(session).iter().map(|(_, agent)| agent.to_string()).collect(),
        tools: member.handed.iter().flat_map(|(_, tools)| tools).map(ToString::to_string).collect(),
        goal: goal(store, &family)?,
        read: read.collect::<Result<_>>()?,
    }))
}

/// For each value that was not trusted, the first result before the entry `before` that holds it.
pub fn origins(store: &Store, session: SessionId, before: u64, values: &Values) -> Result<Vec<Origin>> {
    let doubted = values.iter().filter(|(_, trusted)| !trusted);
    let mut origins: Vec<_> =
        doubted.map(|(value, _)| Origin { value: value.text().into(), ..Origin::default() }).collect();
    let Some(family) = store.family(session)?.filter(|_| !origins.is_empty()) else { return Ok(origins) };
    let (results, mut bytes) = (store.first_readings(family.root, before, ORIGIN_RESULTS)?, 0);
    for &index in &results {
        let Some(output) = store.payload(index, 0)? else { continue };
        let output = output.text();
        for origin in origins.iter_mut().filter(|origin| origin.first_in.is_none()) {
            bytes += output.len();
            let escaped = json(&origin.value);
            let forms = [&*origin.value, escaped.get(1..escaped.len() - 1).unwrap_or_default()];
            if bytes <= ORIGIN_BYTES && forms.iter().any(|form| output.contains(form)) {
                origin.first_in = Some(reading(store, index)?);
            }
        }
        if bytes > ORIGIN_BYTES || origins.iter().all(|origin| origin.first_in.is_some()) {
            break;
        }
    }
    let complete = bytes <= ORIGIN_BYTES && results.len() < ORIGIN_RESULTS as usize;
    Ok(origins.into_iter().map(|origin| Origin { complete, ..origin }).collect())
}

fn goal(store: &Store, family: &Family) -> Result<String> {
    Ok(store.payload(family.goal, 0)?.map(|goal| goal.text().into()).unwrap_or_default())
}

fn reading(store: &Store, index: u64) -> Result<Reading> {
    let action = store.record_at(index)?.action().ok_or(Rejection::UnknownAction)?;
    let tool = store.action(action)?.and_then(|stored| stored.action.tool);
    Ok(Reading { action: action.into(), tool: tool.as_deref().unwrap_or_default().into() })
}
