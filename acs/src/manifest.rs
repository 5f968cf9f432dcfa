//! What a manifest says, checked.

use std::collections::BTreeMap;

use interlock_core::{
    limits::{REASON_CODE_BYTES, SNAPSHOT_BYTES},
    point::Point,
};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    Read, files, is_code,
    path::{Path, Root},
};

pub struct Manifest {
    pub snapshot_bytes: usize,
    /// From 0.4, a verdict may spell `warn` and `escalate` as members of `allow` and `deny`.
    pub(crate) has_riders: bool,
    pub(crate) points: BTreeMap<&'static str, Binding>,
    pub(crate) tools: BTreeMap<String, Map<String, Value>>,
    policies: BTreeMap<String, Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    agent_control_specification_version: String,
    policies: BTreeMap<String, Map<String, Value>>,
    intervention_points: BTreeMap<String, Binding>,
    #[serde(default)]
    tools: BTreeMap<String, Map<String, Value>>,
    #[serde(default)]
    annotators: Map<String, Value>,
    #[serde(default)]
    approval: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Binding {
    pub policy: Bound,
    pub policy_target: Path,
    pub policy_target_kind: Option<String>,
    pub tool_name_from: Option<Path>,
    #[serde(default)]
    pub annotations: BTreeMap<String, Annotation>,
}

#[derive(Deserialize)]
pub(crate) struct Bound {
    pub id: String,
    #[serde(flatten)]
    pub settings: Map<String, Value>,
}

#[derive(Deserialize)]
pub(crate) struct Annotation {
    pub from: Path,
}

impl Manifest {
    pub fn load(top: &str, read: &mut Read<'_>) -> Result<Self, String> {
        let written = Written::deserialize(files::merged(top, read)?).map_err(|cause| format!("{top}: {cause}"))?;
        let version = &written.agent_control_specification_version;
        let has_riders = version.starts_with("0.4.");
        if !has_riders && !version.starts_with("0.3.") {
            return Err(format!("version `{version}` is not supported, only 0.3 and 0.4"));
        }
        if written.approval.get("on_timeout").is_some_and(|then| then != "deny" && then != "suspend") {
            return Err("`on_timeout` must be `deny` or `suspend`, since silence approves nothing".into());
        }
        if written.intervention_points.is_empty() {
            return Err("`intervention_points` is empty".into());
        }
        let Written { policies, tools, annotators, .. } = written;
        let mut manifest =
            Self { snapshot_bytes: SNAPSHOT_BYTES, has_riders, points: BTreeMap::new(), tools, policies };
        for (name, binding) in written.intervention_points {
            let point = name.parse::<Point>().map_err(|_| format!("`{name}` is not an intervention point"))?;
            manifest.check(point, &binding, &annotators).map_err(|cause| format!("`{name}`: {cause}"))?;
            manifest.points.insert(point.as_str(), binding);
        }
        Ok(manifest)
    }

    pub(crate) fn definition(&self, binding: &Binding) -> Result<&Map<String, Value>, String> {
        self.policies.get(&binding.policy.id).ok_or_else(|| format!("there is no policy `{}`", binding.policy.id))
    }

    fn check(&self, point: Point, binding: &Binding, annotators: &Map<String, Value>) -> Result<(), String> {
        self.definition(binding)?;
        if !is_code(&binding.policy.id) {
            return Err(format!("a policy's id is up to {REASON_CODE_BYTES} letters, digits and `_-.:`"));
        }
        if binding.tool_name_from.is_some() && !point.is_about_a_tool() {
            return Err("only a tool's points have a `tool_name_from`".into());
        }
        let mut paths = binding.tool_name_from.iter().chain([&binding.policy_target]);
        if let Some(path) = paths.find(|path| path.root != Root::Snapshot) {
            return Err(format!("`{}` must start at `$snap`", path.text));
        }
        match binding.annotations.keys().find(|name| !annotators.contains_key(*name)) {
            Some(name) => Err(format!("there is no annotator `{name}`")),
            None => Ok(()),
        }
    }
}
