//! A record as one aligned line for people.

use std::io::IsTerminal as _;

use clap::builder::styling::{AnsiColor, Style};
use interlock_core::{
    Fate, Verdict,
    entry::Entry,
    host::Runner,
    proposal::Proposal,
    record::{Extent, Record, Start},
    roster::Role,
    session::{Change, Turn},
};
use jiff::Timestamp;

use crate::{
    error::{Error, Result},
    terminal::{self, visible},
};

/// The length of an action's id.
const ACTION_WIDTH: usize = 36;

pub struct Rows {
    coloured: bool,
}

impl Rows {
    pub fn for_stdout() -> Self {
        let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { coloured: wanted && std::io::stdout().is_terminal() }
    }

    /// The row with its line end, or nothing for a seal.
    pub fn render(&self, line: &str) -> Result<String> {
        let unreadable = |_| Error::Unreadable(Role::Ledger);
        let entry = Entry::parse(line.as_bytes()).map_err(unreadable)?;
        let Some(record) = entry.record().map_err(unreadable)? else { return Ok(String::new()) };
        let time = Timestamp::from_millisecond(entry.time.cast_signed()).unwrap_or(Timestamp::MAX);
        let action = record.action().map_or("-".into(), |action| action.to_string());
        let (kind, colour, detail) = describe(&record);
        let style = if self.coloured { colour.on_default() } else { Style::new() };
        let row = format!("{:>6}  {time:.3}  {style}{kind:<10}{style:#}  {action:<ACTION_WIDTH$}", entry.index);
        Ok(format!("{row}  {style}{}{style:#}\n", visible(&detail)))
    }
}

/// The record's kind, its colour, and what it says.
pub fn describe(record: &Record) -> (&'static str, AnsiColor, String) {
    use AnsiColor::{Blue, Cyan, Green, Red, Yellow};
    match record {
        Record::Intent(intent) => {
            let session = intent.session.map(|session| format!(" in {session}")).unwrap_or_default();
            (
                "intent",
                Cyan,
                format!("{}/{} {}{}{session}", intent.tenant, intent.agent, intent.tool, by(intent.runner)),
            )
        }
        Record::Refusal(refusal) => ("refusal", Red, format!("{}/{} bad request", refusal.tenant, refusal.agent)),
        Record::Decision(decision) => {
            let colour = match decision.shadow {
                Some(_) => Yellow,
                None if decision.decision.allows() => Green,
                None if decision.review.is_some() => Yellow,
                None => Red,
            };
            let shadow = terminal::shadow(decision.shadow.map(Verdict::as_str).unwrap_or_default());
            let change = decision.transform.map(|change| format!("arguments {:.8} -> {:.8}", change.from, change.to));
            let ruling = terminal::ruling(decision.decision.as_str(), &decision.rules, &change.unwrap_or_default());
            ("decision", colour, shadow + &ruling + decision.grant.as_ref().map_or("", |grant| by(grant.runner)))
        }
        Record::Release(release) => {
            let colour = if release.extent == Extent::Whole { Green } else { Yellow };
            ("release", colour, terminal::ruling(release.extent.as_str(), &release.rules, ""))
        }
        Record::Withdrawal(_) => ("withdrawal", Yellow, "not_done".into()),
        Record::Claim(claim) => ("claim", Cyan, format!("by {}", claim.instance)),
        Record::Outcome(outcome) => {
            ("outcome", if outcome.status == Fate::Done { Green } else { Yellow }, outcome.status.to_string())
        }
        Record::Reported(said) => (
            "reported",
            if said.status == Fate::Done { Green } else { Yellow },
            format!("{}, says the host that ran it", said.status),
        ),
        Record::Session(Turn { tenant, agent, by, change, .. }) => {
            let what = match change {
                Change::Open { session, .. } => format!("opened {session}"),
                Change::Goal { session } => format!("new goal in {session}"),
                Change::Handoff { session, parent, tools } => {
                    let tools = tools.iter().map(|tool| &**tool).collect::<Vec<_>>().join(", ");
                    format!("handed {session} from {parent} with {tools}")
                }
                Change::Close { session } => format!("closed {session}"),
                Change::Reset => "reset".into(),
            };
            ("session", Blue, format!("{tenant}/{agent} {what}, by {by}"))
        }
        Record::Lapse(lapse) if lapse.closed => ("lapse", Yellow, "ended with its session".into()),
        Record::Lapse(lapse) => ("lapse", Yellow, if lapse.halted { "voided by a halt" } else { "out of time" }.into()),
        Record::Vote(vote) if vote.ballot.stance.approve => {
            ("vote", Green, format!("approved by {}", vote.ballot.voter))
        }
        Record::Vote(vote) => ("vote", Red, format!("rejected by {}", vote.ballot.voter)),
        Record::Resolution(said) => {
            ("resolution", Blue, format!("{}, says {}", if said.happened { "done" } else { "not_done" }, said.name))
        }
        Record::Contradiction(_) => ("conflict", Red, "the outcome contradicts the resolution, and stands".into()),
        Record::Halt(halt) => ("halt", Red, format!("{} of {}, {}", halt.id, halt.reach, halt.cause)),
        Record::Resume(resume) => ("resume", Blue, format!("{}, signed by {}", resume.halt, resume.name)),
        Record::Proposal(Proposal { proposer, amendment }) => {
            ("proposal", Blue, format!("{} version {}, by {proposer}", amendment.subject, amendment.version))
        }
        Record::Endorsement(signed) => {
            ("endorsed", Blue, format!("proposal {:.16}, by {}", signed.proposal, signed.admin))
        }
        Record::Amendment(amendment) => {
            let signers = amendment.signatures.keys().map(|name| &**name).collect::<Vec<_>>().join(", ");
            ("amendment", Blue, format!("{} version {}, signed by {signers}", amendment.subject, amendment.version))
        }
        Record::Catalogue(catalogue) => ("catalogue", Blue, format!("tools on offer: {}", catalogue.tools.len())),
        Record::Acceptance(accepted) => {
            let tools = accepted.tools.keys().map(|name| &**name).collect::<Vec<_>>().join(", ");
            ("accepted", Blue, format!("{tools}, by {}", accepted.name))
        }
        Record::Erasure(erasure) => {
            ("erasure", Red, format!("of {}, {}", super::erase::describe(&erasure.selects), erasure.by))
        }
        Record::Start(Start { role, version, uid, shared_uid, .. }) => {
            ("start", Blue, format!("{role} {version}, uid {uid}{}", if *shared_uid { " (shared)" } else { "" }))
        }
    }
}

fn by(runner: Runner) -> &'static str {
    if runner.is_executor() { "" } else { " (runner: host)" }
}
