//! `interlock ledger replay`.

use indicatif::{ProgressBar, ProgressFinish};
use interlock_core::{limits::REPLAY_DIFFERENCES, roster::Role};
use interlock_governor::{Difference, Retrial, Retried};
use interlock_proto::{GroundsRequest, ledger_client::LedgerClient};
use interlock_runtime::client;
use serde::Serialize;

use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    terminal::{self, visible},
};

#[derive(Default, Serialize)]
struct Report {
    entries: u64,
    decisions: Tally,
    releases: Tally,
    /// The first ones.
    differences: Vec<Difference>,
}

#[derive(Default, Serialize)]
struct Tally {
    same: u64,
    /// Counted in `same` too.
    assumed: u64,
    different: u64,
    erased: u64,
}

pub async fn run(global: &Global) -> Result<Exit> {
    let report = replay(&Caller::person(&global.home(), global.identity.as_ref())?).await?;
    if global.json { terminal::print_json(&report) } else { report.print() }?;
    Ok(if report.differences.is_empty() { Exit::Done } else { Exit::Error })
}

async fn replay(caller: &Caller) -> Result<Report> {
    let (ledger, mut retrial) = (caller.remote(Role::Ledger), Retrial::new(&caller.config.origin));
    let pages = client!(LedgerClient, ledger.channel()).list_grounds(GroundsRequest {}).await;
    let mut pages = pages.map_err(|status| ledger.explain(status))?.into_inner();
    let (bar, mut report) = (ProgressBar::no_length().with_finish(ProgressFinish::AndClear), Report::default());
    while let Some(page) = pages.message().await.map_err(|status| ledger.explain(status))? {
        for ground in &page.grounds {
            let retried = retrial.take(ground).map_err(|cause| Error::Replay { index: ground.index, cause })?;
            retried.into_iter().for_each(|(retried, is_release)| report.add(retried, is_release));
        }
        report.entries = page.reached;
        bar.set_length(page.size);
        bar.set_position(page.reached);
    }
    Ok(report)
}

impl Report {
    fn add(&mut self, retried: Retried, is_release: bool) {
        let tally = if is_release { &mut self.releases } else { &mut self.decisions };
        match retried {
            Retried::Same => tally.same += 1,
            Retried::Assumed => (tally.same, tally.assumed) = (tally.same + 1, tally.assumed + 1),
            Retried::Erased => tally.erased += 1,
            Retried::Differs(difference) => {
                tally.different += 1;
                self.differences.extend((self.differences.len() < REPLAY_DIFFERENCES).then_some(*difference));
            }
        }
    }

    fn print(&self) -> std::io::Result<()> {
        for Difference { index, action, fields } in &self.differences {
            terminal::print(format_args!("Entry {index}, of action {action}, differs:"))?;
            for (field, sides) in fields {
                let (recorded, derived) = (&sides.recorded, &sides.derived);
                terminal::print(visible(&format!("  {field}: recorded {recorded}, derived {derived}")))?;
            }
        }
        if self.decisions.different + self.releases.different > REPLAY_DIFFERENCES as u64 {
            terminal::print(format_args!("Only the first {REPLAY_DIFFERENCES} differences are listed."))?;
        }
        for (kind, Tally { same, different, erased, .. }) in
            [("Decisions", &self.decisions), ("Releases", &self.releases)]
        {
            terminal::print(format_args!("{kind}: {same} the same, {different} different, {erased} erased."))?;
        }
        match self.decisions.assumed {
            0 => Ok(()),
            count => terminal::print(format_args!(
                "Of those decisions, {count} rest on the Governor's word on which values were trusted, or that a budget or the open requests were at their limit."
            )),
        }
    }
}
