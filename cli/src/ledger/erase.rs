//! `interlock ledger erase`.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use interlock_core::{
    ActionId, Name,
    erasure::{Erasure, Selection},
    json,
    roster::Role,
};
use interlock_proto::{
    EraseRequest, ErasurePreview, ErasureState, ErasuresQuery, PreviewRequest, erasures_client::ErasuresClient,
};
use interlock_runtime::{client, client::Remote, fresh};
use jiff::Timestamp;
use serde_json::{Value, json};
use tonic::{Response, Status, transport::Channel};

use super::row::Rows;
use crate::{
    Global,
    caller::Caller,
    error::{Error, Result},
    signer::{self, Consent},
    terminal::{self, visible},
};

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Options {
    /// These actions [default, with no other option: list the latest erasures]
    #[arg(value_name = "ACTION")]
    actions: Vec<ActionId>,
    /// The actions of this tenant
    #[arg(long, value_name = "NAME")]
    tenant: Option<Name>,
    /// The actions that began longer ago than this, such as `90d`
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    #[command(flatten)]
    consent: Consent,
}

struct Ledger {
    remote: Remote,
    client: ErasuresClient<Channel>,
}

pub async fn run(global: &Global, Options { actions, tenant, older_than, consent }: Options) -> Result<()> {
    let home = global.home();
    let caller = Caller::person(&home, global.identity.as_ref())?;
    let remote = caller.remote(Role::Ledger);
    let ledger = Ledger { client: client!(ErasuresClient, remote.channel()), remote };
    let before = older_than.map(|age| fresh::now().saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX)));
    // What begins while the admin reads the preview is not what they sign for.
    let before = before.or_else(|| (actions.is_empty() && tenant.is_some()).then(|| fresh::now() + 1));
    let selects = Selection { actions: actions.into_iter().collect(), tenant, before };
    if selects == Selection::default() {
        return list(global, &ledger.states(None).await?);
    }

    let preview = ledger.preview(&selects).await?;
    // A mistyped id or tenant must not look like an erasure that worked.
    for &action in &selects.actions {
        super::Reader::new(&caller).action(action).await?;
    }
    if preview.actions == 0 {
        let problem = format!(
            "nothing was signed: no ended action with payloads is among {}; still open: {}",
            describe(&selects),
            preview.skipped
        );
        return Err(Status::not_found(problem).into());
    }
    terminal::note(format_args!("This erases, for good, the payloads of {}.", describe(&selects)));
    selects.actions.iter().for_each(|action| terminal::note(format_args!("  {action}")));
    terminal::note(format_args!(
        "Actions to erase: {}. Still open, and skipped: {}.",
        preview.actions, preview.skipped
    ));
    consent.ask(&format!("Sign this erasure as {}?", caller.name))?;

    let key = signer::key(&home, &caller)?;
    let erasure = json(&Erasure::signed(selects, caller.name.clone(), &caller.control().await?, &key));
    let state = ledger.answer(ledger.client.clone().erase(EraseRequest { erasure }).await)?;
    terminal::note(format_args!(
        "It is on record at entry {}, and goes on even if this command or the Ledger stops.",
        state.index
    ));
    let state = ledger.until_done(state, preview.actions).await?;
    Ok(if global.json { terminal::print_json(&as_json(&state)?) } else { terminal::print(outcome(&state)) }?)
}

impl Ledger {
    async fn preview(&self, selects: &Selection) -> Result<ErasurePreview> {
        let mut sum = ErasurePreview { next: Some(0), ..ErasurePreview::default() };
        while let Some(from) = sum.next {
            let part =
                self.answer(self.client.clone().preview(PreviewRequest { selects: json(selects), from }).await)?;
            sum = ErasurePreview { actions: sum.actions + part.actions, skipped: sum.skipped + part.skipped, ..part };
        }
        Ok(sum)
    }

    async fn until_done(&self, mut state: ErasureState, actions: u64) -> Result<ErasureState> {
        let bar = ProgressBar::new(actions).with_finish(ProgressFinish::AndClear);
        while !state.done {
            bar.set_position(state.erased);
            tokio::time::sleep(POLL).await;
            state = self.states(Some(state.index)).await?.pop().ok_or(Error::Unreadable(Role::Ledger))?;
        }
        Ok(state)
    }

    async fn states(&self, index: Option<u64>) -> Result<Vec<ErasureState>> {
        Ok(self.answer(self.client.clone().list_erasures(ErasuresQuery { index }).await)?.erasures)
    }

    fn answer<T>(&self, response: Result<Response<T>, Status>) -> Result<T> {
        Ok(response.map_err(|status| self.remote.explain(status))?.into_inner())
    }
}

pub fn describe(Selection { actions, tenant, before }: &Selection) -> String {
    let which = match (actions.first(), actions.len()) {
        (None, _) => "all actions".into(),
        (Some(action), 1) => format!("action {action}"),
        (_, count) => format!("{count} named actions"),
    };
    let tenant = tenant.as_ref().map(|tenant| format!(" of tenant {tenant}")).unwrap_or_default();
    let time = |ms: u64| Timestamp::from_millisecond(ms.try_into().unwrap_or(i64::MAX)).unwrap_or(Timestamp::MAX);
    which + &tenant + &before.map(|ms| format!(" begun before {:.3}", time(ms))).unwrap_or_default()
}

fn list(global: &Global, states: &[ErasureState]) -> Result<()> {
    if global.json {
        let erasures = states.iter().map(as_json).collect::<Result<Vec<_>>>()?;
        return Ok(terminal::print_json(&json!({ "erasures": erasures }))?);
    }
    if states.is_empty() {
        terminal::print("Nothing has been erased. To erase, name actions, or give --tenant or --older-than.")?;
    }
    let rows = Rows::for_stdout();
    states.iter().try_for_each(|state| Ok(terminal::print(rows.render(&state.entry)? + &outcome(state))?))
}

fn outcome(ErasureState { erased, skipped, open, done, .. }: &ErasureState) -> String {
    let files = if *done { "Their bytes are gone from the database's files." } else { "It is still under way." };
    let mut text = format!("Actions erased: {erased}. {files}");
    if *skipped > 0 {
        text += &format!("\nSkipped, since they were open: {skipped}. Erase them once they have ended:");
        text.extend(open.iter().map(|action| format!("\n  {}", visible(action))));
    }
    text
}

fn as_json(ErasureState { index, entry, erased, skipped, open, done }: &ErasureState) -> Result<Value> {
    let entry: Value = serde_json::from_str(entry).map_err(|_| Error::Unreadable(Role::Ledger))?;
    Ok(json!({ "index": index, "entry": entry, "erased": erased, "skipped": skipped, "open": open, "done": done }))
}
