//! Which intents are repeats of an action that is already on record.

use interlock_core::{
    ActionId, Digest, Fate, Millis, Name, Payload, Rejection,
    action::{Action, State},
    control::Control,
    entry::Entry,
    limits::REPEAT_MS,
    record::{Context, Intent, Record},
};
use interlock_proto::Scope;

use crate::{
    book::NotTaken,
    requests::{call_digest, call_of, in_session},
    store::{ERASED_CALL, Result, Store, Stored},
};

/// The kind of key by which a host reports. It makes no call a repeat.
const HOST_KEY: &str = "host";

pub struct Repeats<'a> {
    pub store: &'a Store,
    pub control: &'a Control,
    pub now: Millis,
}

impl Repeats<'_> {
    /// A key names one action for good. Unless the caller chose the key, a call also joins an identical one that is
    /// unanswered, open or unknown. The Observer names an unanswered one by using its id again: that is `earlier`.
    pub fn check(&self, intent: &Intent, payloads: &[Payload], earlier: Option<&Stored>) -> Result<(), NotTaken> {
        let [arguments, context] = payloads else { return Err(Rejection::WrongPayload.into()) };
        // The same salt makes it a replay of the very intent, which `step` rejects.
        if let Some(&first) = earlier.and_then(|earlier| earlier.entries.first())
            && self.store.payload(first, 0)?.as_ref() == Some(arguments)
        {
            return Ok(());
        }
        let context: Context = serde_json::from_slice(context.content()).map_err(|_| Rejection::WrongPayload)?;
        Rejection::unless_same("runner", context.runner(), intent.runner)?;
        let call = call_digest(&intent.tenant, &intent.agent, &intent.tool, context.host.as_ref(), arguments.content());
        let is_chosen = !context.idempotency_key.is_empty();
        let [key, host_key] = keys(&intent.tenant, &intent.agent, &context);
        match key.map(|key| self.store.key(key)).transpose()?.flatten() {
            Some((first_call, action)) if [call, ERASED_CALL].contains(&first_call) => {
                return Err(Rejection::Repeats(action).into());
            }
            Some((_, action)) => return Err(Rejection::KeyReused(action).into()),
            None => (),
        }
        let joined = match earlier {
            Some(earlier) if is_chosen || !self.is_owed(earlier)? => {
                return Err(Rejection::WrongState(earlier.action.state).into());
            }
            Some(_) => Some(intent.action),
            None if is_chosen => None,
            None => self.store.unsettled_call(in_session(call, intent.session), call)?,
        };
        let is_erased = earlier.map_or(Ok(false), |earlier| self.store.is_erased(&earlier.entries))?;
        for key in [key, host_key].into_iter().flatten() {
            self.store.put_key(key, if is_erased { ERASED_CALL } else { call }, joined.unwrap_or(intent.action))?;
            joined.map_or(Ok(()), |action| self.store.put_joined_key(action, key))?;
        }
        joined.map_or(Ok(()), |action| Err(Rejection::Repeats(action).into()))
    }

    /// Keeps the unknown actions in step with a record that has been taken.
    pub fn follow(
        &self,
        id: ActionId,
        record: &Record,
        before: Option<&Stored>,
        after: &Action,
    ) -> Result<(), NotTaken> {
        let Some(before) = before else { return Ok(()) };
        let awaits_release = matches!(record, Record::Outcome(outcome) if outcome.status == Fate::Unknown);
        if after.state.is_final() && matches!(before.action.state, State::Unknown | State::Screening) {
            self.store.drop_unknown(id)?;
        } else if (after.state == State::Unknown || awaits_release) && !self.only_reads(after.tool.as_ref()) {
            self.store.put_unknown(id, call_of(self.store, before, None)?)?;
        }
        Ok(())
    }

    /// Whether it may still have an effect, or lately had one.
    fn is_owed(&self, Stored { action, entries }: &Stored) -> Result<bool> {
        let (State::Done | State::Failed, Some(&last)) = (action.state, entries.last()) else {
            return Ok(!action.state.is_final());
        };
        // An entry of the batch at hand has no line yet.
        Ok(last >= self.store.size()? || self.now < Entry::parse(self.store.line(last)?.as_bytes())?.time + REPEAT_MS)
    }

    fn only_reads(&self, tool: Option<&Name>) -> bool {
        tool.is_some_and(|tool| self.control.catalogue().only_reads(tool))
    }
}

/// The agent's latest action that its host called `call_id`.
pub fn hosted(store: &Store, scope: &Scope, call_id: &str) -> Result<Option<(ActionId, Stored)>> {
    let Some((_, id)) = store.key(key_digest(&scope.tenant, &scope.agent, HOST_KEY, call_id))? else { return Ok(None) };
    Ok(store.action(id)?.map(|stored| (id, stored)))
}

/// Leaves the action's keys, so that it cannot run again, and takes from them the digest of its call.
pub fn erase(store: &Store, id: ActionId, Stored { action, entries }: &Stored) -> Result<()> {
    let context = entries.first().map(|&intent| store.payload(intent, 1)).transpose()?.flatten();
    let context = context.and_then(|context| serde_json::from_slice(context.content()).ok()).unwrap_or_default();
    let [key, host_key] = keys(&action.tenant, &action.agent, &context);
    for key in store.take_joined_keys(id)?.into_iter().chain(key).chain(host_key) {
        store.forget_call(key, id)?;
    }
    host_key.filter(|_| action.state != State::Spent).map_or(Ok(()), |key| store.drop_key(key, id))
}

/// The digests of the key that names a call, and of the one by which its host reports.
fn keys(tenant: &str, agent: &str, context: &Context) -> [Option<Digest>; 2] {
    let is_chosen = !context.idempotency_key.is_empty();
    let own = if is_chosen { ("chosen", &*context.idempotency_key) } else { ("retry", &*context.retry_key) };
    let hosts = (HOST_KEY, context.host.as_ref().map_or("", |host| &host.call_id));
    [own, hosts].map(|(kind, key)| (!key.is_empty()).then(|| key_digest(tenant, agent, kind, key)))
}

fn key_digest(tenant: &str, agent: &str, kind: &str, key: &str) -> Digest {
    Digest::of(format!("{tenant}\n{agent}\n{kind}\n{key}"))
}
