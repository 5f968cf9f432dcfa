//! Agent Control Specification manifests, with their Rego and Cedar policies run in process.
//!
//! `files` merges a manifest with its parents, `manifest` checks it, and `evaluate` takes a snapshot to a verdict.
//!
//! This crate is pure. It sees only the files that it is handed, and one snapshot always gets the same answer.

mod cedar;
mod evaluate;
mod files;
mod manifest;
mod path;
mod rego;
#[cfg(test)]
mod tests;
mod verdict;

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
};

pub use evaluate::{Evaluation, Failure};
pub use files::{Files, Read, within};
use interlock_core::{limits::REASON_CODE_BYTES, point::Point};
pub use manifest::Manifest;
use serde_json::Value;
pub use verdict::{Decision, Verdict};

/// A manifest whose policies are compiled.
pub struct Runtime {
    manifest: Manifest,
    policies: BTreeMap<&'static str, Policy>,
    files: Files,
    /// The short words that stand in quotes in the files.
    codes: BTreeSet<String>,
}

enum Policy {
    Rego(Box<rego::Rego>),
    Cedar(Box<cedar::Cedar>),
}

impl Runtime {
    /// `top` is the name of the manifest's file, at the root of the tree that `read` serves.
    pub fn load(top: &str, read: &mut Read<'_>) -> Result<Self, String> {
        let mut files = Files::new();
        let read = &mut |path: &str, wanted: fn(&str) -> bool| {
            read(path, wanted).inspect(|found: &Files| files.extend(found.clone()))
        };
        let (manifest, mut policies) = (Manifest::load(top, read)?, BTreeMap::new());
        for (point, binding) in &manifest.points {
            let (id, definition) = (&binding.policy.id, manifest.definition(binding)?);
            let misplaced = ["entities_path", "policy_path", "schema_path", "policy_set", "entities", "bundle_url"];
            if let Some(key) = misplaced.into_iter().find(|key| binding.policy.settings.contains_key(*key)) {
                return Err(format!("`{point}`: `{key}` is not read here, so move it to the policy `{id}`"));
            }
            let policy = match definition.get("type").and_then(Value::as_str) {
                Some("rego") => rego::Rego::load(definition, &binding.policy, read).map(|it| Policy::Rego(it.into())),
                Some("cedar") => cedar::Cedar::load(definition, read).map(|it| Policy::Cedar(it.into())),
                _ => Err("only the types `rego` and `cedar` can run here".into()),
            };
            policies.insert(*point, policy.map_err(|cause| format!("policy `{id}`: {cause}"))?);
        }
        let quoted = files.values().flat_map(|text| text.split('"')).map(|word| word.trim_end_matches('\\'));
        let codes = quoted.filter(|word| is_code(word)).map(str::to_owned).collect();
        Ok(Self { manifest, policies, files, codes })
    }

    /// Every file that loading read.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// The id of the policy that the point is bound to.
    pub fn policy(&self, point: Point) -> Option<&str> {
        self.manifest.points.get(point.as_str()).map(|binding| &*binding.policy.id)
    }

    /// The path of the point's target, as it was written.
    pub fn target(&self, point: Point) -> Option<&str> {
        self.manifest.points.get(point.as_str()).map(|binding| &*binding.policy_target.text)
    }

    /// Whether the files spell this reason out. Any other may have been made from a call's own text.
    pub fn spells(&self, reason: &str) -> bool {
        self.codes.contains(reason)
    }

    pub fn evaluate(&self, point: Point, snapshot: Value, annotations: &Value) -> Result<Evaluation, Failure> {
        self.manifest.evaluate(point.as_str(), snapshot, annotations, |input| {
            let run = || match self.policies.get(point.as_str()).ok_or("the point has no policy")? {
                Policy::Rego(rego) => rego.run(input),
                Policy::Cedar(cedar) => cedar.run(input),
            };
            catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err("the policy broke its engine".into()))
        })
    }
}

fn is_code(word: &str) -> bool {
    (1..=REASON_CODE_BYTES).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte))
}
