//! The versions and the proposals that there have been.

use std::collections::BTreeMap;

use interlock_core::{
    Digest, Millis, Name,
    control::{Control, Enacted},
    proposal::Proposal,
    record::Subject,
};
use interlock_proto::ProposalState;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::{
    Global,
    caller::Caller,
    error::{Error, Result},
    terminal,
};

#[derive(Clone, Default)]
pub struct History {
    pub versions: Vec<Version>,
    /// Each proposal ever made or enacted, with the version that it was to be.
    ids: BTreeMap<Digest, (Subject, u64)>,
    /// The one earlier document that was asked for.
    pub wanted: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct Version {
    pub subject: Subject,
    pub version: u64,
    pub digest: Digest,
    pub id: Digest,
    pub signers: Vec<Name>,
    /// On the Ledger's word.
    pub time: Millis,
}

impl History {
    pub async fn read(caller: &Caller, wanted: Option<(Subject, u64)>) -> Result<(Control, Self)> {
        let mut history = Self::default();
        Ok((caller.follow_control(None, |control, time| history.note(control, time, wanted)).await?, history))
    }

    /// Adds what has happened since `known`, which it has been read up to.
    pub async fn after(mut self, caller: &Caller, known: Control) -> Result<(Control, Self)> {
        Ok((caller.follow_control(Some(known), |control, time| self.note(control, time, None)).await?, self))
    }

    /// The proposal whose id starts with `prefix`. One that is in force has only its state.
    pub fn find<'c>(&self, prefix: &str, control: &'c Control) -> Result<(ProposalState, Option<&'c Proposal>)> {
        let mut found = self.ids.iter().filter(|(id, _)| id.to_string().starts_with(prefix));
        let problem = match (found.next(), found.next()) {
            (None, _) => format!("no proposal has the id {prefix}; `interlock amend list` shows the open ones"),
            (Some(_), Some(_)) => format!("several proposals have an id that starts with {prefix}; give more of it"),
            (Some((&id, &(subject, version))), None) => match ProposalState::of(id, control) {
                Some(state) => return Ok((state, control.proposals().get(id))),
                None if version > control.enacted(subject).version => {
                    format!(
                        "proposal {prefix} was dropped, as its proposer has left or made many more; propose it again"
                    )
                }
                None => format!(
                    "proposal {prefix} is stale: it replaces {subject} version {}, and version {} is in force; \
                     propose the change again",
                    version - 1,
                    control.enacted(subject).version
                ),
            },
        };
        Err(Error::Amend(problem))
    }

    pub fn print(&self, global: &Global, control: &Control) -> Result<()> {
        if global.json {
            return Ok(terminal::print_json(&json!({ "versions": self.versions }))?);
        }
        for Version { subject, version, digest, signers, time, .. } in &self.versions {
            let time = Timestamp::from_millisecond(time.cast_signed()).unwrap_or(Timestamp::MAX);
            let signers = signers.iter().map(|name| &**name).collect::<Vec<_>>().join(", ");
            let mark = if control.enacted(*subject).version == *version { "  (in force)" } else { "" };
            terminal::print(format_args!(
                "{time:.0}  {subject:<12} {version:>3}  {digest:.16}  signed by {signers}{mark}"
            ))?;
        }
        Ok(())
    }

    fn note(&mut self, control: &Control, time: Millis, wanted: Option<(Subject, u64)>) {
        let open = control.proposals().iter().last();
        self.ids.extend(open.map(|(id, open)| (id, (open.amendment.subject, open.amendment.version))));
        for &subject in Subject::ALL {
            let &Enacted { version, digest, id, ref signers, ref document } = control.enacted(subject);
            let latest = self.versions.iter().rfind(|known| known.subject == subject);
            if version > latest.map_or(0, |latest| latest.version) {
                self.ids.insert(id, (subject, version));
                self.versions.push(Version { subject, version, digest, id, signers: signers.clone(), time });
                if wanted == Some((subject, version)) {
                    self.wanted = Some(document.clone());
                }
            }
        }
    }
}
