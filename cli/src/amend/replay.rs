//! `interlock amend show`: the diff, and the recorded calls that a constitution would decide otherwise.

use std::{cmp::Reverse, collections::BTreeMap};

use indicatif::{ProgressBar, ProgressFinish};
use interlock_core::{
    Verdict,
    control::Control,
    limits::{REPLAY_EXAMPLE_CHARS, REPLAY_EXAMPLES, REPLAY_KINDS},
    record::{Amendment, Subject},
    roster::{Duty, Role},
};
use interlock_governor::{Change, Finding, Replay};
use interlock_proto::{DecidedCall, DecidedCallsRequest, ProposalState, ledger_client::LedgerClient};
use interlock_runtime::client;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Proofs, diff::diff, steps};
use crate::{
    Global,
    caller::Caller,
    error::Result,
    terminal::{self, visible},
};

#[derive(Default)]
pub struct Tally {
    pub replayed: u64,
    /// Calls whose agent or tool is gone.
    pub skipped: u64,
    pub erased: u64,
    pub changed: u64,
    kinds: BTreeMap<Change, Kind>,
}

#[derive(Default)]
pub struct Kind {
    pub count: u64,
    pub examples: Vec<Example>,
}

#[derive(Serialize)]
pub struct Example {
    pub action: String,
    pub agent: String,
    pub tool: String,
    /// Their start, if they are long.
    pub arguments: String,
}

pub async fn show(
    global: &Global,
    caller: &Caller,
    control: &Control,
    state: &ProposalState,
    amendment: &Amendment,
    last: u32,
) -> Result<()> {
    let diff = diff(control, amendment)?;
    if !global.json {
        terminal::print(format_args!("{}  {}\n\n{diff}", state.id, steps::in_words(state)))?;
    }
    let proofs = Proofs::of(control, amendment).map(|prove| prove());
    if let Some(proofs) = proofs.as_ref().filter(|_| !global.json) {
        terminal::print(proofs.in_words())?;
    }
    let tally = match (amendment.subject, control.roster().person(&caller.name, Duty::Auditor)) {
        (Subject::Roster, _) => None,
        (Subject::Constitution, Some(_)) => {
            let bar = ProgressBar::new(last.into()).with_finish(ProgressFinish::AndClear);
            let progress = |at_most, more| {
                bar.set_length(at_most);
                bar.inc(more);
            };
            Some(replay(caller, &Replay::new(control, &amendment.document), last, progress).await?)
        }
        (Subject::Constitution, None) => {
            terminal::note(format_args!(
                "No calls were replayed: only auditors read them, and `{}` is not one.",
                caller.name
            ));
            None
        }
    };
    if !global.json {
        return tally.map_or(Ok(()), |tally| tally.print());
    }
    let mut object = steps::as_json(state);
    object.extend([("diff".into(), diff.into()), ("replay".into(), tally.map(|tally| tally.as_json()).into())]);
    object.insert("proofs".into(), json!(proofs));
    Ok(terminal::print_json(&object)?)
}

/// `progress` is told how many calls there are at most, and how many more are done.
pub async fn replay(caller: &Caller, replay: &Replay, last: u32, progress: impl Fn(u64, u64)) -> Result<Tally> {
    let (ledger, mut tally) = (caller.remote(Role::Ledger), Tally::default());
    let pages = client!(LedgerClient, ledger.channel()).list_decided_calls(DecidedCallsRequest { last }).await;
    let mut pages = pages.map_err(|status| ledger.explain(status))?.into_inner();
    while let Some(page) = pages.message().await.map_err(|status| ledger.explain(status))? {
        page.calls.iter().for_each(|call| tally.add(replay, call));
        progress(page.at_most.into(), page.calls.len() as u64);
    }
    Ok(tally)
}

impl Tally {
    fn add(&mut self, replay: &Replay, call: &DecidedCall) {
        if call.erased {
            return self.erased += 1;
        }
        if !replay.covers(call) {
            return self.skipped += 1;
        }
        self.replayed += 1;
        let Some(change) = replay.change(call) else { return };
        self.changed += 1;
        if self.kinds.len() < REPLAY_KINDS || self.kinds.contains_key(&change) {
            let kind = self.kinds.entry(change).or_default();
            kind.count += 1;
            kind.examples.extend((kind.examples.len() < REPLAY_EXAMPLES).then(|| Example::of(call)));
        }
    }

    pub fn commonest_first(&self) -> Vec<(&Change, &Kind)> {
        let mut kinds: Vec<_> = self.kinds.iter().collect();
        kinds.sort_by_key(|(_, kind)| Reverse(kind.count));
        kinds
    }

    fn as_json(&self) -> Value {
        let side = |side: &Finding| json!({ "decision": side.verdict, "shadow": side.shadow, "rule": side.rule });
        let change = |(Change { old, new }, Kind { count, examples }): (&Change, &Kind)| json!({ "old": side(old), "new": side(new), "count": count, "examples": examples });
        let changes: Vec<_> = self.commonest_first().into_iter().map(change).collect();
        json!({ "replayed": self.replayed, "skipped": self.skipped, "erased": self.erased, "changed": self.changed, "changes": changes })
    }

    fn print(&self) -> Result<()> {
        let Self { replayed, skipped, changed, .. } = self;
        terminal::print(format_args!("Recorded calls replayed: {replayed}. Verdicts that would change: {changed}."))?;
        if *skipped > 0 {
            terminal::print(format_args!("Skipped, because the agent or the tool is gone: {skipped}."))?;
        }
        if self.erased > 0 {
            terminal::print(format_args!("Skipped, because their payloads were erased: {}.", self.erased))?;
        }
        let side = |Finding { verdict, shadow, rule }: &Finding| {
            let shadow = terminal::shadow(shadow.map(Verdict::as_str).unwrap_or_default());
            shadow + &terminal::ruling(verdict.as_str(), rule.as_slice(), "")
        };
        for (Change { old, new }, Kind { count, examples }) in self.commonest_first() {
            terminal::print(format_args!("\n{count:>7}  {} -> {}", side(old), side(new)))?;
            for Example { action, agent, tool, arguments } in examples {
                terminal::print(visible(&format!("         {action}  {agent}  {tool} {arguments}")))?;
            }
        }
        match changed - self.kinds.values().map(|kind| kind.count).sum::<u64>() {
            0 => Ok(()),
            rest => Ok(terminal::print(format_args!("\n{rest:>7}  of further kinds"))?),
        }
    }
}

impl Example {
    fn of(DecidedCall { action, agent, tool, arguments, .. }: &DecidedCall) -> Self {
        let whole = String::from_utf8_lossy(arguments);
        let mut arguments: String = whole.chars().take(REPLAY_EXAMPLE_CHARS).collect();
        arguments.extend((arguments.len() < whole.len()).then_some('…'));
        Self { action: action.clone(), agent: agent.clone(), tool: tool.clone(), arguments }
    }
}
