//! What a report says. Its JSON is this, and its page shows the same.

use std::collections::BTreeMap;

use interlock_core::{Digest, Millis, Name, roster::Duty};
use interlock_policy::RuleOutline;
use serde::Serialize;

use super::{
    configured::Document,
    framework::Framework,
    measure::{Count, Kind, Measure},
    tally::{Tally, Version},
};
use crate::{
    error::{Error, Result},
    ledger::Head,
};

const NOTICE: &str = "This is a self-assessment. It is not a certification, an audit or legal advice, and it does not \
                      say that any control is met. It counts only what passed through this gate. The mapping from \
                      controls to evidence is model-labelled.";

#[derive(Serialize)]
pub struct Report {
    pub notice: &'static str,
    pub version: &'static str,
    pub made: Millis,
    pub since: Option<Millis>,
    pub until: Option<Millis>,
    pub checkpoint: Covered,
    pub constitution: Version,
    pub roster: Version,
    pub frameworks: Vec<Framework>,
    pub evidence: BTreeMap<Measure, Evidence>,
    pub rules: Vec<Rule>,
    pub people: Vec<Person>,
}

/// The checkpoint under which every counted entry lies.
#[derive(Serialize)]
pub struct Covered {
    pub origin: String,
    pub size: u64,
    pub root: Digest,
    pub note: String,
    pub key: String,
}

#[derive(Serialize)]
pub struct Evidence {
    pub kind: Kind,
    pub meaning: &'static str,
    #[serde(flatten)]
    pub found: Count,
}

#[derive(Serialize)]
pub struct Rule {
    #[serde(flatten)]
    pub outline: RuleOutline,
    pub fired: Count,
}

#[derive(Serialize)]
pub struct Person {
    pub name: Name,
    pub roles: Vec<Duty>,
    pub groups: Vec<Name>,
}

impl Report {
    pub fn new(options: &super::Options, head: Head, tally: Tally) -> Result<Self> {
        let Tally { mut counts, mut fired, catalogue: (entry, catalogue), .. } = tally;
        let (Some((constitution_version, constitution)), Some((roster_version, roster))) =
            (tally.constitution, tally.roster)
        else {
            return Err(Error::Usage("the period ends before this ledger began; give a later --until".into()));
        };
        let (constitution, made) = (constitution?, interlock_runtime::fresh::now());
        let outline = constitution.outline(options.until.map_or(made, |until| until.min(made)));
        Document { counts: &mut counts, entry: constitution_version.entry }.constitution(&constitution, &outline);
        Document { counts: &mut counts, entry: roster_version.entry }.roster(&roster);
        Document { counts: &mut counts, entry }.catalogue(&catalogue);

        let frameworks = options.files().map(|(name, file)| Framework::assess(name, file, &counts)).collect();
        let evidence = Measure::ALL.iter().map(|&measure| {
            let found = counts.remove(&measure).unwrap_or_default();
            (measure, Evidence { kind: measure.kind(), meaning: measure.meaning(), found })
        });
        let rule = |outline: RuleOutline| Rule { fired: fired.remove(&outline.id).unwrap_or_default(), outline };
        let people = roster.people.into_iter().map(|(name, person)| Person {
            name,
            roles: Vec::from_iter(person.roles),
            groups: Vec::from_iter(person.groups),
        });
        let Head { note, checkpoint, key } = head;
        let (origin, size, root) = (checkpoint.origin, checkpoint.size, checkpoint.root);
        Ok(Self {
            notice: NOTICE,
            version: env!("CARGO_PKG_VERSION"),
            made,
            since: options.since,
            until: options.until,
            checkpoint: Covered { origin, size, root, note, key: key.to_string() },
            constitution: constitution_version,
            roster: roster_version,
            frameworks,
            evidence: evidence.collect(),
            rules: outline.rules.into_iter().map(rule).collect(),
            people: people.collect(),
        })
    }
}
