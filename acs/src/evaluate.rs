//! From a snapshot to a verdict, in the order that the specification gives.

use interlock_core::{json, limits::ANNOTATION_BYTES};
use serde_json::{Map, Value, json};

use crate::{
    Manifest, Verdict,
    manifest::Binding,
    path::{Path, Root},
    verdict::RESERVED,
};

pub struct Evaluation {
    /// What the policy was given.
    pub input: Value,
    pub verdict: Verdict,
    /// The snapshot after a transform.
    pub changed: Option<Value>,
}

/// Why there is no verdict. It denies.
#[derive(Debug)]
pub struct Failure {
    /// One of the specification's reserved reasons.
    pub reason: String,
    pub cause: String,
}

impl Failure {
    pub fn new(code: &'static str, cause: impl Into<String>) -> Self {
        Self { reason: format!("{RESERVED}{code}"), cause: cause.into() }
    }
}

impl Manifest {
    /// `annotations` holds the outputs of the annotators that the host ran, by name.
    pub fn evaluate(
        &self,
        point: &str,
        snapshot: Value,
        annotations: &Value,
        policy: impl FnOnce(&Value) -> Result<Value, String>,
    ) -> Result<Evaluation, Failure> {
        let unbound = || Failure::new("intervention_point_unknown", format!("the manifest does not bind `{point}`"));
        let binding = self.points.get(point).ok_or_else(unbound)?;
        bounded("the snapshot", &snapshot, self.snapshot_bytes)?;
        let Binding { policy_target: path, policy_target_kind: kind, .. } = binding;
        let target = json!({"kind": kind, "path": path.text, "value": path.get(&snapshot)?});
        let tool = binding.tool_name_from.as_ref().map(|path| self.tool(path, &snapshot)).transpose()?;
        let mut input = Value::from_iter([
            ("annotations", json!({})),
            ("intervention_point", point.into()),
            ("policy_target", target),
            ("snapshot", snapshot),
            ("tool", tool.into()),
        ]);
        let annotations = annotate(binding, &input, annotations)?;
        input.as_object_mut().and_then(|input| input.insert("annotations".into(), annotations.into()));
        let output = policy(&input).map_err(|cause| Failure::new("policy_invocation_failed", cause))?;
        bounded("the policy's output", &output, self.snapshot_bytes)?;
        let (verdict, transform) = Verdict::read(&output, self.has_riders)?;
        let changed = transform.map(|(place, value)| {
            let mut snapshot = root(&input, Root::Snapshot).clone();
            let missing = || Failure::new("transform_invalid", format!("there is nothing at `{:.60}`", place.text));
            *path.get_mut(&mut snapshot).and_then(|target| place.get_mut(target)).ok_or_else(missing)? = value;
            Ok(snapshot)
        });
        Ok(Evaluation { changed: changed.transpose()?, input, verdict })
    }

    fn tool(&self, path: &Path, snapshot: &Value) -> Result<Map<String, Value>, Failure> {
        let no_text = || Failure::new("path_type_mismatch", format!("`{}` is not a text", path.text));
        let name = path.get(snapshot)?.as_str().ok_or_else(no_text)?;
        let unknown = || Failure::new("tool_unknown", format!("`{name:.64}` is not among the manifest's `tools`"));
        let mut tool = self.tools.get(name).ok_or_else(unknown)?.clone();
        tool.insert("name".into(), name.into());
        Ok(tool)
    }
}

fn annotate(binding: &Binding, input: &Value, sent: &Value) -> Result<Map<String, Value>, Failure> {
    let mut annotations = Map::new();
    for (name, annotation) in &binding.annotations {
        annotation.from.get(root(input, annotation.from.root))?;
        let output = sent.get(name).filter(|output| !output.is_null());
        let output = output.ok_or_else(|| Failure::new("annotation_failed", format!("no host sent `{name}`")))?;
        match output.get("reason").and_then(Value::as_str).and_then(|reason| reason.strip_prefix(RESERVED)) {
            Some("annotation_timeout") => {
                return Err(Failure::new("annotation_timeout", format!("`{name}` timed out")));
            }
            Some(_) => return Err(Failure::new("annotation_failed", format!("`{name}` failed"))),
            None => bounded("an annotation", output, ANNOTATION_BYTES)?,
        }
        annotations.insert(name.clone(), output.clone());
    }
    Ok(annotations)
}

fn root(input: &Value, root: Root) -> &Value {
    let pointer = match root {
        Root::Input => "",
        Root::Snapshot => "/snapshot",
        Root::Target => "/policy_target/value",
        Root::Tool => "/tool",
    };
    input.pointer(pointer).unwrap_or(&Value::Null)
}

fn bounded(what: &str, value: &Value, limit: usize) -> Result<(), Failure> {
    match json(value).len() <= limit {
        true => Ok(()),
        false => Err(Failure::new("resource_limit_exceeded", format!("{what} is past the limit of {limit} bytes"))),
    }
}
