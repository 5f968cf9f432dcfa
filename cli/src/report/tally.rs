//! Counts a log's entries as they stream by. Memory follows the documents in force, never the length of the log.

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
};

use interlock_core::{
    Digest, Fate, Millis, Rejection, Verdict,
    catalogue::Catalogue,
    entry::Entry,
    halt::Cause,
    host::Runner,
    point::Point,
    record::{Amendment, Decision, Extent, Record, Subject},
    roster::Roster,
};
use interlock_policy::{Constitution, LoadError};
use serde::Serialize;

use super::measure::{Count, Example, Measure};

pub struct Tally {
    period: RangeInclusive<Millis>,
    pub counts: BTreeMap<Measure, Count>,
    /// For each rule of `constitution`, its firings in the period under that very version.
    pub fired: HashMap<String, Count>,
    /// An old version that no longer loads matters only if it is the one to report on.
    pub constitution: Option<(Version, Result<Constitution, LoadError>)>,
    pub roster: Option<(Version, Roster)>,
    /// With its entry.
    pub catalogue: (u64, Catalogue),
}

#[derive(Clone, Copy, Serialize)]
pub struct Version {
    pub version: u64,
    pub digest: Digest,
    pub entry: u64,
}

impl Tally {
    pub fn new(period: RangeInclusive<Millis>) -> Self {
        let (counts, fired, catalogue) = Default::default();
        Self { period, counts, fired, constitution: None, roster: None, catalogue }
    }

    /// Takes the next line on trust: the tally means nothing until the same lines have verified.
    pub fn push(&mut self, line: &[u8]) -> Result<(), Rejection> {
        let entry = Entry::parse(line)?;
        if entry.time > *self.period.end() {
            return Ok(());
        }
        let record = entry.record()?;
        if self.period.contains(&entry.time) {
            self.count(entry.index, record.as_ref());
        }
        match record {
            Some(Record::Amendment(amendment)) => self.enact(entry.index, &amendment)?,
            Some(Record::Catalogue(catalogue)) => self.catalogue = (entry.index, catalogue),
            _ => (),
        }
        Ok(())
    }

    fn count(&mut self, entry: u64, record: Option<&Record>) {
        let example = Example { action: record.and_then(Record::action), ..Example::at(entry) };
        for measure in record.map_or_else(|| vec![Measure::Seals], |record| self.measures(record)) {
            self.counts.entry(measure).or_default().add(example.clone());
        }
        let rules = match record {
            Some(Record::Decision(decision)) => &decision.rules,
            Some(Record::Release(release)) => &release.rules,
            _ => return,
        };
        for rule in rules {
            if let Some(count) = self.fired.get_mut(rule) {
                count.add(example.clone());
            }
        }
    }

    fn measures(&self, record: &Record) -> Vec<Measure> {
        use Measure::*;
        let roster = self.roster.as_ref().map(|(_, roster)| roster);
        match record {
            Record::Intent(intent) if intent.renews.is_none() => vec![Requests],
            Record::Refusal(_) => vec![Requests],
            Record::Decision(decision) => of_decision(decision),
            Record::Vote(vote) if !roster.is_some_and(|roster| roster.people.contains_key(&vote.ballot.voter)) => {
                vec![ValidatorVotes]
            }
            Record::Vote(vote) if vote.ballot.stance.approve => vec![Approvals],
            Record::Vote(_) => vec![Rejections],
            Record::Outcome(outcome) if outcome.status == Fate::Unknown => vec![Outcomes, UnknownOutcomes],
            Record::Outcome(_) => vec![Outcomes],
            Record::Release(release) if release.extent == Extent::Whole => vec![Screenings],
            Record::Release(_) => vec![Screenings, Withholdings],
            Record::Resolution(_) => vec![Resolutions],
            Record::Contradiction(_) => vec![Contradictions],
            Record::Lapse(_) => vec![Lapses],
            Record::Halt(halt) if matches!(halt.cause, Cause::Person { .. }) => vec![Halts],
            Record::Halt(_) => vec![AutomaticHalts],
            Record::Resume(_) => vec![Resumes],
            Record::Amendment(amendment) if amendment.version > 1 => match amendment.subject {
                Subject::Constitution => vec![ConstitutionChanges],
                Subject::Roster if roster.is_some_and(|roster| revokes(roster, amendment)) => {
                    vec![RosterChanges, Revocations]
                }
                Subject::Roster => vec![RosterChanges],
            },
            Record::Catalogue(_) => vec![Catalogues],
            Record::Acceptance(_) => vec![Acceptances],
            Record::Erasure(_) => vec![Erasures],
            Record::Start(start) if start.shared_uid => vec![SharedUser],
            _ => Vec::new(),
        }
    }

    fn enact(&mut self, entry: u64, amendment: &Amendment) -> Result<(), Rejection> {
        let Amendment { subject, version, document, .. } = amendment;
        let version = Version { version: *version, digest: Digest::of(document), entry };
        match subject {
            Subject::Roster => {
                let roster = Roster::parse(document).map_err(Rejection::Malformed)?;
                if self.roster.is_none() && roster.predecessor.is_some() {
                    self.counts.entry(Measure::Predecessor).or_default().add(Example::at(entry));
                }
                self.roster = Some((version, roster));
            }
            Subject::Constitution => {
                let loaded = Constitution::parse(&format!("constitution version {}", version.version), document);
                let rules = loaded.iter().flat_map(|constitution| constitution.outline(0).rules);
                self.fired = rules.map(|rule| (rule.id, Count::default())).collect();
                self.constitution = Some((version, loaded));
            }
        }
        Ok(())
    }
}

fn of_decision(decision: &Decision) -> Vec<Measure> {
    let grant = decision.grant.as_ref();
    let measures = [
        (Measure::Decisions, true),
        (Measure::Refusals, decision.decision > Verdict::StructuredReviewRequired),
        (Measure::Reviews, decision.review.is_some()),
        (Measure::Transforms, decision.decision == Verdict::TransformRequired),
        (Measure::Charges, grant.is_some_and(|grant| grant.charges.is_some())),
        (Measure::Alerts, decision.alarms.notify),
        (Measure::Unenforced, decision.shadow.is_some()),
        (
            Measure::HostGrants,
            grant.is_some_and(|grant| grant.runner == Runner::Host && Point::of_tool(&grant.tool).is_none()),
        ),
    ];
    measures.into_iter().filter_map(|(measure, holds)| holds.then_some(measure)).collect()
}

fn revokes(before: &Roster, amendment: &Amendment) -> bool {
    let mut names = before.people.keys().chain(before.agents.keys()).chain(&before.hosts);
    Roster::parse(&amendment.document)
        .is_ok_and(|after| names.any(|name| !after.has_name(name)) || !after.revoked.is_subset(&before.revoked))
}
