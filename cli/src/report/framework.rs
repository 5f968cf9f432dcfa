//! The frameworks' data files, and where each control stands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::measure::{Count, Kind, Measure};

pub const FILES: &[(&str, &str)] = &[
    ("eu-ai-act", include_str!("frameworks/eu-ai-act.yaml")),
    ("nist-ai-rmf", include_str!("frameworks/nist-ai-rmf.yaml")),
    ("iso-42001", include_str!("frameworks/iso-42001.yaml")),
    ("soc2", include_str!("frameworks/soc2.yaml")),
    ("gdpr", include_str!("frameworks/gdpr.yaml")),
    ("hipaa", include_str!("frameworks/hipaa.yaml")),
];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Framework {
    #[serde(skip_deserializing)]
    pub name: &'static str,
    pub title: String,
    pub source: String,
    pub edition: String,
    /// Which of its parts are listed.
    pub scope: String,
    /// What the numbers and subjects were compared with.
    pub checked: String,
    pub controls: Vec<Control>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Control {
    pub id: String,
    pub subject: String,
    /// Empty if a gate can never evidence it.
    #[serde(default)]
    pub evidence: Vec<Measure>,
    /// What the control asks for that this evidence does not show.
    pub beyond: Option<String>,
    #[serde(skip_deserializing)]
    pub status: Status,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Recorded,
    Configured,
    NoEvidence,
    #[default]
    Outside,
}

impl Framework {
    #[expect(clippy::expect_used, reason = "the files are built in, and a test reads each")]
    pub fn assess(name: &'static str, file: &str, counts: &BTreeMap<Measure, Count>) -> Self {
        let mut framework = Self { name, ..serde_saphyr::from_str(file).expect("the framework's file is valid") };
        for control in framework.controls.iter_mut().filter(|control| !control.evidence.is_empty()) {
            let has = |kind| control.evidence.iter().any(|found| found.kind() == kind && counts.contains_key(found));
            control.status = match (has(Kind::Recorded), has(Kind::Configured)) {
                (true, _) => Status::Recorded,
                (false, true) => Status::Configured,
                (false, false) => Status::NoEvidence,
            };
        }
        framework
    }

    pub fn with(&self, status: Status) -> Vec<&Control> {
        self.controls.iter().filter(|control| control.status == status).collect()
    }

    /// The controls that a gate could evidence, and for which this one has nothing.
    pub fn gaps(&self) -> String {
        let ids: Vec<_> = self.with(Status::NoEvidence).iter().map(|control| control.id.as_str()).collect();
        if ids.is_empty() { "none".into() } else { ids.join(", ") }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn all(counts: &BTreeMap<Measure, Count>) -> impl Iterator<Item = Framework> {
        FILES.iter().map(|(name, file)| Framework::assess(name, file, counts))
    }

    #[test]
    fn each_control_is_listed_once_and_says_what_its_evidence_does_not_show() {
        for framework in all(&BTreeMap::new()) {
            let mut ids = BTreeSet::new();
            for Control { id, evidence, beyond, .. } in &framework.controls {
                assert!(ids.insert(id), "{id} twice");
                assert_eq!(beyond.is_some(), !evidence.is_empty(), "{id}");
            }
        }
    }

    #[test]
    fn every_measure_serves_a_control_and_no_caution_does() {
        let nothing = BTreeMap::new();
        let controls = all(&nothing).flat_map(|framework| framework.controls);
        let used: BTreeSet<_> = controls.flat_map(|control| control.evidence).collect();
        assert_eq!(used, Measure::ALL.iter().copied().filter(|measure| measure.kind() != Kind::Caution).collect());
    }

    #[test]
    fn no_count_evidences_what_lies_outside_a_gate() {
        let everything = Measure::ALL.iter().map(|&measure| (measure, Count::default())).collect();
        for (bare, full) in all(&BTreeMap::new()).zip(all(&everything)) {
            let outside = bare.with(Status::Outside).len();
            assert!(outside > 0 && outside == full.with(Status::Outside).len(), "{}", bare.name);
            assert_eq!(outside + bare.with(Status::NoEvidence).len(), bare.controls.len());
            assert_eq!(full.gaps(), "none");
        }
    }
}
