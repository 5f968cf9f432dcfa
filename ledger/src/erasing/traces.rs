//! Removes one action's payloads, and what other tables have made of them.

use interlock_core::{
    ActionId,
    budget::Charge,
    record::{Decision, Record},
};

use crate::{
    budgets::Budgets,
    inbox::payload,
    repeats,
    requests::approved_call,
    store::{Result, Store, Stored},
};

/// The tables `requests` and `unknowns` have no row of an action that has ended.
pub fn erase(store: &Store, id: ActionId, stored: &Stored) -> Result<()> {
    repeats::erase(store, id, stored)?;
    store.drop_trusted(id)?;
    let mut session = None;
    for &index in &stored.entries {
        let step = (index, store.record_at(index)?);
        let decision = match &step.1 {
            Record::Decision(decision) => decision,
            Record::Intent(intent) => {
                session = intent.session;
                continue;
            }
            _ => continue,
        };
        let Decision { grant: Some(grant), .. } = &**decision else { continue };
        if grant.approval.is_some() {
            store
                .drop_cover(approved_call(store, stored, payload(store, &step, "arguments")?.as_ref(), session)?, id)?;
        }
        if let Some(charges) = payload(store, &step, "charges")? {
            let charges: Vec<Charge> = serde_json::from_slice(charges.content()).unwrap_or_default();
            Budgets { store, now: 0 }.erase(id, &stored.action, &charges)?;
        }
    }
    stored.entries.iter().try_for_each(|&index| store.drop_payloads(index))
}
