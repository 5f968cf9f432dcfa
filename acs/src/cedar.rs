//! Cedar. Left to itself it skips a policy that errors, so a `forbid` would fail open. Here any error denies.

use std::collections::BTreeMap;

use cedar_policy::{
    Authorizer, Context, Entities, EntityId, EntityUid, Policy, PolicySet, Request, RestrictedExpression, Schema,
    ValidationMode, Validator,
};
use serde_json::{Map, Value, json};

use crate::{Decision, Read, Verdict, files};

pub(crate) struct Cedar {
    policies: PolicySet,
    entities: Entities,
    /// The verdict that a `permit` advises, by the policy's id.
    advice: BTreeMap<String, (Decision, Value)>,
}

impl Cedar {
    pub fn load(definition: &Map<String, Value>, read: &mut Read<'_>) -> Result<Self, String> {
        if definition.contains_key("query") {
            return Err("a Cedar policy's request is fixed, so it takes no `query`".into());
        }
        let mut file = |key: &str| {
            let path = definition.get(key).map(|path| path.as_str().ok_or_else(|| format!("`{key}` must name a file")));
            path.map(|path| files::file(read, path?)).transpose()
        };
        let policies: PolicySet = match (definition.get("policy_set"), &file("policy_path")?) {
            (Some(Value::String(text)), None) | (None, Some(text)) => text.parse().map_err(plain)?,
            _ => return Err("give one of `policy_set` and `policy_path`".into()),
        };
        let schema = file("schema_path")?.map(|text| match text.trim_start().starts_with('{') {
            true => Schema::from_json_str(&text).map_err(plain),
            false => text.parse().map_err(plain),
        });
        let schema = schema.transpose()?;
        let entities = file("entities_path")?.unwrap_or_else(|| "[]".into());
        let entities = Entities::from_json_str(&entities, schema.as_ref()).map_err(plain)?;
        if let Some(schema) = schema {
            let checked = Validator::new(schema).validate(&policies, ValidationMode::Strict);
            checked.validation_errors().map(plain).min().map_or(Ok(()), Err)?;
        }
        let advised = policies.policies().filter_map(|policy| Some((policy, policy.annotation("advice")?)));
        let advice = advised.map(|(policy, text)| match advice(text) {
            Ok(advice) => Ok((policy.id().to_string(), advice)),
            Err(cause) => Err(format!("the advice of `{}`: {cause}", name(policy))),
        });
        Ok(Self { advice: advice.collect::<Result<_, _>>()?, policies, entities })
    }

    pub fn run(&self, input: &Value) -> Result<Value, String> {
        let response = Authorizer::new().is_authorized(&request(input)?, &self.policies, &self.entities);
        if let Some(cause) = response.diagnostics().errors().map(plain).min() {
            return Err(cause);
        }
        let mut deciding: Vec<_> = response.diagnostics().reason().filter_map(|id| self.policies.policy(id)).collect();
        // The ids count up from `policy0`, so this is the order of the file.
        deciding.sort_by_cached_key(|policy| (policy.id().to_string().len(), policy.id().to_string()));
        if response.decision() == cedar_policy::Decision::Deny {
            return Ok(json!({"decision": "deny", "reason": deciding.first().map(|policy| name(policy))}));
        }
        let advice: Vec<_> = deciding.iter().filter_map(|policy| self.advice.get(&policy.id().to_string())).collect();
        let Some((_, strictest)) = advice.iter().rev().max_by_key(|(decision, _)| decision) else {
            return Ok(json!({"decision": "allow"}));
        };
        let mut transforms = advice.iter().filter_map(|(_, verdict)| verdict.get("transform"));
        match transforms.any(|transform| Some(transform) != strictest.get("transform")) {
            true => Err("one `permit` advises a transform, which the advice of another would drop".into()),
            false => Ok(strictest.clone()),
        }
    }
}

fn name(policy: &Policy) -> String {
    policy.annotation("id").map_or_else(|| policy.id().to_string(), str::to_owned)
}

fn advice(text: &str) -> Result<(Decision, Value), String> {
    let mut members: Map<String, Value> = serde_json::from_str(text).map_err(plain)?;
    let decision = members.remove("verdict").ok_or("it has no `verdict`")?;
    members.insert("decision".into(), decision);
    members.retain(|_, value| !value.is_null());
    let output = members.into();
    Ok((Verdict::read(&output, false).map_err(|failure| failure.cause)?.0.decision, output))
}

fn request(input: &Value) -> Result<Request, String> {
    let text = |pointer| input.pointer(pointer).and_then(Value::as_str);
    let entity = |kind: &str, id: Option<&str>| {
        let id = EntityId::new(id.ok_or_else(|| format!("the snapshot names no {kind}"))?);
        Ok::<_, String>(EntityUid::from_type_name_and_id(kind.parse().map_err(plain)?, id))
    };
    let point = text("/intervention_point");
    let resource = match point.is_some_and(|point| point.ends_with("_tool_call")) {
        true => entity("Tool", text("/tool/name").or(text("/snapshot/tool_call/name")))?,
        false => entity("PolicyTarget", text("/policy_target/kind").or(Some("unspecified")))?,
    };
    let snapshot = input.get("snapshot").and_then(Value::as_object).into_iter().flatten();
    let annotations = input.as_object().and_then(|input| input.get_key_value("annotations"));
    let context = Context::from_pairs(record(snapshot.chain(annotations))?).map_err(plain)?;
    let principal = entity("Agent", text("/snapshot/envelope/agent/id"))?;
    Request::new(principal, entity("Action", point)?, resource, context, None).map_err(plain)
}

/// A null member is left out, so that `has` finds it absent.
fn record<'a>(
    members: impl Iterator<Item = (&'a String, &'a Value)>,
) -> Result<Vec<(String, RestrictedExpression)>, String> {
    members.filter(|(_, value)| !value.is_null()).map(|(key, value)| Ok((key.clone(), expression(value)?))).collect()
}

/// Cedar's own JSON would let an argument pose as an entity.
fn expression(value: &Value) -> Result<RestrictedExpression, String> {
    Ok(match value {
        Value::Null => return Err("a Cedar set cannot hold null".into()),
        Value::Bool(flag) => RestrictedExpression::new_bool(*flag),
        Value::String(text) => RestrictedExpression::new_string(text.clone()),
        Value::Number(number) => match number.as_i64() {
            Some(long) => RestrictedExpression::new_long(long),
            None => RestrictedExpression::new_decimal(format!("{:.4}", number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::Array(items) => {
            RestrictedExpression::new_set(items.iter().map(expression).collect::<Result<Vec<_>, _>>()?)
        }
        Value::Object(members) => RestrictedExpression::new_record(record(members.iter())?).map_err(plain)?,
    })
}

fn plain(error: impl std::fmt::Display) -> String {
    error.to_string()
}
