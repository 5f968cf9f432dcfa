//! Reserves, settles and frees what actions use of their budgets, inside the commit.

use std::borrow::Cow;

use interlock_core::{
    ActionId, Digest, Millis, Payload, Rejection,
    action::Action,
    budget::{Charge, Standing, Usage},
    limits::PAGE_ACTIONS,
    record::Record,
};
use interlock_proto::{Account, Accounts, AccountsRequest};

use crate::{
    book::NotTaken,
    store::{Result, Store},
};

/// Starts the name of a holder whose value was erased. A value is in lower case, so none looks like this.
const HIDDEN: &str = "value ERASED ";

pub struct Budgets<'a> {
    pub store: &'a Store,
    pub now: Millis,
}

impl Budgets<'_> {
    /// The charges of a decision, if each fits its budget once the action's earlier reservation is given back.
    pub fn check(
        &self,
        record: &Record,
        payloads: &[Payload],
        before: Option<&Action>,
    ) -> Result<Vec<Charge>, NotTaken> {
        let (Record::Decision(decision), Some(payload)) = (record, payloads.last()) else { return Ok(Vec::new()) };
        if decision.grant.as_ref().is_none_or(|grant| grant.charges.is_none()) {
            return Ok(Vec::new());
        }
        let charges: Vec<Charge> = serde_json::from_slice(payload.content()).map_err(|_| Rejection::WrongPayload)?;
        if !charges.is_sorted_by(|a, b| (&a.budget, &a.holder) < (&b.budget, &b.holder)) {
            return Err(Rejection::malformed("a grant charges each account once, in order").into());
        }
        let own =
            if before.is_some_and(Action::is_charged) { self.store.charges(decision.action)? } else { Vec::new() };
        let over = self.overruns(&charges, &own)?;
        if over.is_empty() { Ok(charges) } else { Err(Rejection::OverBudget(over).into()) }
    }

    /// The budgets that `charges` would go over in place of the `earlier` ones.
    pub fn overruns(&self, charges: &[Charge], earlier: &[Charge]) -> Result<Vec<String>> {
        let mut over = Vec::new();
        for charge in charges {
            let mut usage = self.store.usage(&charge.budget, &self.holder(charge)?, charge.window_ms, self.now)?;
            let replaced = earlier.iter().filter(|own| (&own.budget, &own.holder) == (&charge.budget, &charge.holder));
            replaced.for_each(|own| usage.held = usage.held.less(own.amount));
            over.extend((!usage.admits(charge)).then(|| charge.budget.clone()));
        }
        over.dedup();
        Ok(over)
    }

    /// The accounts in use among one page of holders, and the holder with whom the next page starts.
    pub fn page(&self, request: &AccountsRequest, from: &str) -> Result<(Accounts, Option<String>)> {
        let mut holders = self.store.holders(&request.budget, &request.per, from, PAGE_ACTIONS + 1)?;
        let next = if holders.len() > PAGE_ACTIONS as usize { holders.pop() } else { None };
        let mut accounts = Vec::new();
        for holder in holders {
            let usage = self.store.usage(&request.budget, &holder, request.window_ms, self.now)?;
            if usage != Usage::default() {
                accounts.push(Account { holder, spent: usage.spent.into(), held: usage.held.into() });
            }
        }
        Ok((Accounts { accounts }, next))
    }

    /// Follows a record that has been taken. `charges` are what [`Self::check`] returned.
    pub fn follow(
        &self,
        id: ActionId,
        record: &Record,
        before: Option<&Action>,
        after: &Action,
        charges: &[Charge],
    ) -> Result<()> {
        if let Some(before) = before.filter(|before| before.is_charged()) {
            let from = before.state.into();
            let to = if matches!(record, Record::Decision(_)) { Standing::Free } else { after.state.into() };
            if from != to {
                self.store.charges(id)?.iter().try_for_each(|charge| self.shift(charge, from, to))?;
            }
            // While a late outcome can still come, it may need them.
            if !after.is_charged() {
                self.store.drop_charges(id)?;
            }
        }
        if !charges.is_empty() {
            charges.iter().try_for_each(|charge| self.shift(charge, Standing::Free, after.state.into()))?;
            if after.is_charged() {
                self.store.put_charges(id, charges)?;
            }
        }
        Ok(())
    }

    /// Hides the values that an action's charges quote. Their accounts go on under digests, so nothing is freed.
    pub fn erase(&self, id: ActionId, action: &Action, charges: &[Charge]) -> Result<()> {
        for charge in charges {
            hidden(charge).map_or(Ok(()), |to| self.store.rename_holder(&charge.budget, &charge.holder, &to))?;
        }
        if action.is_charged() {
            let hide = |charge: Charge| Charge { holder: hidden(&charge).unwrap_or(charge.holder), ..charge };
            self.store.put_charges(id, &self.store.charges(id)?.into_iter().map(hide).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// The name under which the charge's account is kept.
    fn holder<'c>(&self, charge: &'c Charge) -> Result<Cow<'c, str>> {
        Ok(match hidden(charge) {
            Some(hidden) if self.store.has_account(&charge.budget, &hidden)? => hidden.into(),
            _ => charge.holder.as_str().into(),
        })
    }

    /// What was once spent stays spent, even if a late outcome says otherwise.
    fn shift(&self, charge: &Charge, from: Standing, to: Standing) -> Result<()> {
        let holder = self.holder(charge)?;
        let mut account = self.store.account(&charge.budget, &holder)?;
        if from == Standing::Held {
            account.held = account.held.less(charge.amount);
        }
        match to {
            Standing::Held => account.held = account.held.plus(charge.amount),
            Standing::Spent => account.total = account.total.plus(charge.amount),
            Standing::Free => {}
        }
        self.store.put_account(&charge.budget, &holder, account, (to == Standing::Spent).then_some(self.now))
    }
}

/// What stands for the holder after an erasure, if it quotes an argument.
fn hidden(Charge { budget, holder, .. }: &Charge) -> Option<String> {
    let quotes = holder.starts_with("value ") && !holder.starts_with(HIDDEN);
    quotes.then(|| format!("{HIDDEN}{:.32}", Digest::of(format!("{budget}\n{holder}"))))
}
