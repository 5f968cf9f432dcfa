//! What a policy may answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Failure,
    path::{Path, Root},
};

/// Starts the reasons that no policy may give.
pub(crate) const RESERVED: &str = "runtime_error:";

/// Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Warn,
    Transform,
    Escalate,
    Deny,
}

#[derive(Debug, Deserialize)]
pub struct Verdict {
    pub decision: Decision,
    pub reason: Option<String>,
    pub message: Option<String>,
}

impl Verdict {
    /// With the transform's place under the target, and its value.
    pub(crate) fn read(output: &Value, has_riders: bool) -> Result<(Self, Option<(Path, Value)>), Failure> {
        let invalid = |cause: &str| Failure::new("policy_output_invalid", format!("the verdict is not valid: {cause}"));
        let members = output.as_object().ok_or_else(|| invalid("it is no object"))?;
        let member = |key: &str| members.get(key).filter(|value| !value.is_null());
        let mut verdict = Self::deserialize(output).map_err(|cause| invalid(&format!("{:.200}", cause.to_string())))?;
        if verdict.reason.as_ref().is_some_and(|reason| reason.starts_with(RESERVED)) {
            return Err(invalid("its reason is reserved"));
        }
        if member("effects").is_some() {
            return Err(invalid("`effects` has given way to `transform`"));
        }
        let warns = member("warnings").and_then(Value::as_array).is_some_and(|warnings| !warnings.is_empty());
        verdict.decision = match verdict.decision {
            Decision::Allow if has_riders && warns => Decision::Warn,
            Decision::Deny if has_riders && member("approval").is_some_and(Value::is_object) => Decision::Escalate,
            decision => decision,
        };
        let transform = match (verdict.decision == Decision::Transform, member("transform")) {
            (false, None) => return Ok((verdict, None)),
            (true, Some(transform)) => transform,
            _ => return Err(invalid("a `transform` goes with that decision, and with no other")),
        };
        let (Some(Value::String(path)), Some(value)) = (transform.get("path"), transform.get("value")) else {
            return Err(invalid("a `transform` has a `path` and a `value`"));
        };
        match Path::try_from(path.clone()).map_err(|cause| Failure::new("transform_invalid", cause))? {
            path if path.root == Root::Target => Ok((verdict, Some((path, value.clone())))),
            _ => Err(Failure::new("transform_target_forbidden", "a transform must start at `$policy_target`")),
        }
    }
}
