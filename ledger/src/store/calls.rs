//! Past records, and decided calls in bulk, newest first.

use interlock_core::{
    ActionId, Payload, Rejection, Salt, entry::Entry, json, limits::BATCH_BYTES, limits::PAGE_ACTIONS, record::Record,
    session::Known,
};
use interlock_proto::DecidedCall;
use rusqlite::{Row, params};

use super::{PAYLOAD_SLOTS, Result, Store, action_id};
use crate::{inbox::payload, recall};

/// An action's first entry is its intent, and its second is its first decision, if it has one.
const CALLS: &str = "SELECT id, tenant, agent, tool, actions.entries ->> 1, arguments.salted, context.salted,
        (SELECT line ->> '$.record.session' FROM entries WHERE idx = actions.entries ->> 0)
    FROM actions
    LEFT JOIN payloads AS arguments ON arguments.slot = (actions.entries ->> 0) * ?2
    LEFT JOIN payloads AS context ON context.slot = arguments.slot + 1
    WHERE id < ?1 ORDER BY id DESC LIMIT ?3";

type Payloads = Vec<(&'static str, Option<Payload>)>;

impl Store {
    pub fn record_at(&self, index: u64) -> Result<Record> {
        Ok(Entry::parse(self.line(index)?.as_bytes())?.record()?.ok_or(Rejection::NotSealed)?)
    }

    /// The payloads of the record at `index` by name, for a reader who checks them. An erased one is absent.
    pub fn payloads(&self, index: u64, record: &Record) -> Result<Payloads> {
        (0..).zip(record.payloads()).map(|(place, (name, _))| Ok((name, self.payload(index, place)?))).collect()
    }

    /// The same, each held to its digest.
    pub fn true_payloads(&self, index: u64, record: &Record) -> Result<Payloads> {
        let payloads = self.payloads(index, record)?;
        for ((name, payload), (_, digest)) in payloads.iter().zip(record.payloads()) {
            if payload.as_ref().is_some_and(|payload| payload.digest() != digest) {
                return Err(Rejection::malformed(format_args!("entry {index} has other {name} beside it")).into());
            }
        }
        Ok(payloads)
    }

    /// How many actions there are, up to `most`.
    pub fn count_actions(&self, most: u32) -> Result<u32> {
        let count = self.one("SELECT count(*) FROM (SELECT 1 FROM actions LIMIT ?)", [most], |row| Ok(row.get(0)?))?;
        Ok(count.unwrap_or(0))
    }

    /// One page of at most `most` calls before `id`, and the last action looked at: none at the end of history.
    pub fn calls_before(&self, id: ActionId, most: u32) -> Result<(Vec<DecidedCall>, Option<ActionId>)> {
        let mut statement = self.0.prepare_cached(CALLS)?;
        let mut rows = statement.query(params![id.as_bytes(), PAYLOAD_SLOTS, most.min(PAGE_ACTIONS)])?;
        let (mut calls, mut last, mut bytes) = (Vec::new(), None, 0);
        while bytes < BATCH_BYTES
            && let Some(row) = rows.next()?
        {
            last = Some(action_id(row)?);
            calls.extend(call(self, row)?.inspect(|call| bytes += call.arguments.len() + call.context.len()));
        }
        Ok((calls, last))
    }
}

fn call(store: &Store, row: &Row) -> Result<Option<DecidedCall>> {
    let content = |column| -> Result<_> {
        let salted = row.get::<_, Option<Vec<u8>>>(column)?;
        Ok(salted.and_then(|salted| salted.get(size_of::<Salt>()..).map(bytes::Bytes::copy_from_slice)))
    };
    let Some(second) = row.get(4)? else { return Ok(None) };
    let step = (second, store.record_at(second)?);
    let Record::Decision(decision) = &step.1 else { return Ok(None) };
    let values = recall::values(payload(store, &step, "values")?)?;
    let known = json(&Known { facts: decision.facts.clone(), values });
    let session = row.get::<_, Option<String>>(7)?.unwrap_or_default();
    let payloads = content(5)?.zip(content(6)?);
    let (erased, (arguments, context)) = (payloads.is_none(), payloads.unwrap_or_default());
    let (action, tenant, agent, tool) = (action_id(row)?.to_string(), row.get(1)?, row.get(2)?, row.get(3)?);
    Ok(Some(DecidedCall {
        action,
        tenant,
        agent,
        tool,
        judged_at: decision.judged_at,
        arguments,
        context,
        erased,
        session,
        known,
    }))
}
