//! `interlock budgets`.

use std::time::Duration;

use interlock_core::{budget::Amount, record::Subject, roster::Role};
use interlock_policy::{BudgetTerms, Constitution};
use interlock_proto::{Account, AccountsRequest, ledger_client::LedgerClient};
use interlock_runtime::{client, client::Remote};
use serde::Serialize;
use tonic::Code;

use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    terminal::{self, visible},
};

#[derive(clap::Args)]
pub struct Options {
    /// Show only this budget
    id: Option<String>,
}

#[derive(Serialize)]
pub struct Shown {
    pub id: String,
    pub limit: Amount,
    pub per: &'static str,
    pub window_ms: Option<u64>,
    /// Absent if they quote an argument, and the reader is no auditor.
    pub holders: Option<Vec<Holder>>,
}

#[derive(Serialize)]
pub struct Holder {
    pub holder: String,
    pub used: String,
    pub held: String,
    pub left: Amount,
}

pub async fn run(global: &Global, Options { id }: Options) -> Result<Exit> {
    let caller = Caller::person(&global.home(), global.identity.as_ref())?;
    let control = caller.control().await?;
    let constitution = Constitution::parse("the constitution", &control.enacted(Subject::Constitution).document)?;
    let budgets = all(&caller, &constitution, id.as_deref()).await?;
    match (id, budgets.is_empty()) {
        (Some(id), true) => {
            return Err(Error::Usage(format!("no budget `{id}` is in force; `interlock budgets` lists them")));
        }
        _ if global.json => terminal::print_json(&serde_json::json!({ "budgets": budgets }))?,
        (None, true) => terminal::print("The constitution in force has no budgets.")?,
        (_, false) => budgets.iter().try_for_each(print)?,
    }
    Ok(Exit::Done)
}

pub async fn all(caller: &Caller, constitution: &Constitution, only: Option<&str>) -> Result<Vec<Shown>> {
    let ledger = caller.remote(Role::Ledger);
    let mut budgets = Vec::new();
    for terms in constitution.budgets().filter(|terms| only.is_none_or(|id| id == terms.id)) {
        let holders = match holders(&ledger, &terms).await {
            Err(Error::Rpc(status)) if status.code() == Code::PermissionDenied && terms.per == "value" => None,
            holders => Some(holders?),
        };
        budgets.push(Shown {
            id: terms.id.into(),
            limit: terms.limit,
            per: terms.per,
            window_ms: terms.window_ms,
            holders,
        });
    }
    Ok(budgets)
}

async fn holders(ledger: &Remote, terms: &BudgetTerms<'_>) -> Result<Vec<Holder>> {
    let request = AccountsRequest { budget: terms.id.into(), per: terms.per.into(), window_ms: terms.window_ms };
    let pages = client!(LedgerClient, ledger.shared()).list_accounts(request).await;
    let (mut pages, mut holders) = (pages.map_err(|status| ledger.explain(status))?.into_inner(), Vec::new());
    while let Some(page) = pages.message().await.map_err(|status| ledger.explain(status))? {
        for Account { holder, spent, held } in page.accounts {
            // A sum too large to be an amount is past any limit.
            let left = [&spent, &held].iter().try_fold(terms.limit, |left, part| Some(left.less(part.parse().ok()?)));
            holders.push(Holder { holder, used: spent, held, left: left.unwrap_or_default() });
        }
    }
    Ok(holders)
}

impl Shown {
    pub fn terms(&self) -> String {
        let Self { limit, per, window_ms, .. } = self;
        let window = window_ms.map(|window| humantime::format_duration(Duration::from_millis(window)));
        let window = window.map_or("ever".into(), |window| format!("in any {window}"));
        let each = if *per == "everyone" { "in all".into() } else { format!("for each {per}") };
        format!("limit {limit} {each}, {window}")
    }
}

fn print(shown @ Shown { id, holders, .. }: &Shown) -> std::io::Result<()> {
    terminal::print(format_args!("{}: {}", visible(id), shown.terms()))?;
    match holders.as_deref() {
        None => terminal::print("  Only auditors see its holders, which quote an argument."),
        Some([]) => terminal::print("  Nothing is used or held."),
        Some(holders) => {
            terminal::print(format_args!("  {:>12} {:>12} {:>12}  holder", "used", "held", "left"))?;
            holders.iter().try_for_each(|Holder { holder, used, held, left }| {
                terminal::print(visible(&format!("  {used:>12} {held:>12} {left:>12}  {holder}")))
            })
        }
    }
}
