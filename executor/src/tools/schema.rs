//! Closes a tool's JSON Schema against arguments that it does not name.
//!
//! Several subschemas can describe one value (`allOf`, `$ref`, `then`…). Closing each by itself would refuse what
//! the others name, so they are gathered first, and the value is closed once, where it is introduced.

use std::collections::{BTreeMap, BTreeSet};

use interlock_core::{canonical::sorted, limits::SCHEMA_VALUES};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

/// Returns the closed schema and the names of its top-level properties.
pub fn close(mut schema: Value) -> Result<(Value, BTreeSet<String>), String> {
    schema.sort_all_objects();
    let root = schema.as_object_mut().ok_or("`schema` must be a mapping")?;
    if *root.entry("type").or_insert("object".into()) != "object" {
        return Err("`schema` must have `type: object`, since arguments are an object".into());
    }
    jsonschema::options().offline().build(&schema).map_err(|error| format!("`schema` is not valid: {error}"))?;
    let closings = plan(&schema)?;
    let properties = closings.get("").map(|root| root.names.clone()).unwrap_or_default();
    // Drafts 4 to 7 have no `unevaluatedProperties`, and ignore whatever stands beside a `$ref`.
    let old_draft = schema.get("$schema").and_then(Value::as_str).is_some_and(|draft| draft.contains("/draft-0"));
    for (place, closing) in closings.into_iter().filter(|(_, closing)| closing.wanted && !closing.left_open) {
        if let Some(Value::Object(node)) = schema.pointer_mut(&place) {
            closing.apply(node, old_draft);
        }
    }
    Ok((sorted(schema), properties))
}

/// JSON pointers to subschemas.
type Places = BTreeSet<String>;

/// What the subschemas of one value say about its properties.
#[derive(Default)]
struct Closing {
    names: BTreeSet<String>,
    patterns: BTreeSet<String>,
    wanted: bool,
    left_open: bool,
    /// Its own subschemas name some properties.
    composed: bool,
    /// Subschemas elsewhere describe the same value.
    shared: bool,
}

impl Closing {
    fn apply(self, node: &mut Map<String, Value>, old_draft: bool) {
        if node.contains_key("additionalProperties") || node.contains_key("unevaluatedProperties") {
            return;
        }
        if self.composed && !self.shared && !old_draft {
            // This also refuses a property that only a failed branch of `oneOf` names, which nothing would check.
            node.insert("unevaluatedProperties".into(), false.into());
            return;
        }
        if old_draft && let Some(target) = node.remove("$ref") {
            node.insert("allOf".into(), json!([{"$ref": target}]));
        }
        for (keyword, names) in [("properties", self.names), ("patternProperties", self.patterns)] {
            for name in names {
                if let Value::Object(listed) = node.entry(keyword).or_insert(json!({})) {
                    listed.entry(name).or_insert(json!({}));
                }
            }
        }
        node.insert("additionalProperties".into(), false.into());
    }
}

fn plan(schema: &Value) -> Result<BTreeMap<String, Closing>, String> {
    let mut closings = BTreeMap::<String, Closing>::new();
    let (mut seen, mut steps) = (BTreeSet::new(), 0);
    let mut waiting = vec![Places::from([String::new()])];
    while let Some(introduced) = waiting.pop() {
        if !seen.insert(introduced.clone()) {
            continue;
        }
        let describing = gather(schema, &introduced)?;
        steps += describing.len() * introduced.len();
        if steps > SCHEMA_VALUES {
            return Err(format!("`schema` takes more than the limit of {SCHEMA_VALUES} steps to close"));
        }
        let mut inner = BTreeMap::<String, Places>::new();
        for (place, node) in &describing {
            let listed = ["properties", "patternProperties", "prefixItems"].map(|keyword| members(node, keyword));
            let single = ["items", "additionalItems", "additionalProperties"].map(|keyword| schemas(node, keyword));
            for step in listed.into_iter().chain(single).flatten() {
                inner.entry(step.clone()).or_default().insert(format!("{place}{step}"));
            }
        }
        waiting.extend(inner.into_values());
        for place in &introduced {
            let closing = closings.entry(place.clone()).or_default();
            closing.shared |= introduced.len() > 1;
            for (other, node) in &describing {
                let keys = |keyword| node.get(keyword).and_then(Value::as_object).into_iter().flat_map(Map::keys);
                closing.names.extend(keys("properties").cloned());
                closing.patterns.extend(keys("patternProperties").cloned());
                closing.wanted |= place.is_empty() || node.get("properties").is_some();
                closing.composed |= other != place && node.get("properties").is_some();
                let opens = |keyword| node.get(keyword).is_some_and(|rest| *rest != false);
                closing.left_open |= opens("additionalProperties") || opens("unevaluatedProperties");
            }
        }
    }
    Ok(closings)
}

/// Every subschema that describes the same value as `introduced`. `if` and `not` are tests, which closing would change.
fn gather<'s>(schema: &'s Value, introduced: &Places) -> Result<BTreeMap<String, &'s Value>, String> {
    let mut found = BTreeMap::new();
    let mut waiting: Vec<String> = introduced.iter().cloned().collect();
    while let Some(place) = waiting.pop() {
        let node = schema.pointer(&place).ok_or_else(|| format!("`schema` has nothing at `#{place}`"))?;
        if found.insert(place.clone(), node).is_some() {
            continue;
        }
        let branches = ["allOf", "anyOf", "oneOf", "then", "else"].map(|keyword| schemas(node, keyword));
        let dependent = ["dependentSchemas", "dependencies"].map(|keyword| members(node, keyword));
        waiting.extend(branches.into_iter().chain(dependent).flatten().map(|step| format!("{place}{step}")));
        for target in ["$ref", "$dynamicRef", "$recursiveRef"].into_iter().filter_map(|key| node.get(key)?.as_str()) {
            let pointer = target.strip_prefix('#').filter(|pointer| pointer.is_empty() || pointer.starts_with('/'));
            let pointer =
                pointer.ok_or_else(|| format!("`$ref: {target}` must be a pointer such as `#/$defs/name`"))?;
            waiting.push(percent_decode_str(pointer).decode_utf8_lossy().into_owned());
        }
    }
    Ok(found)
}

/// Pointer steps to the one schema, or the list of schemas, under `keyword`.
fn schemas(node: &Value, keyword: &str) -> Vec<String> {
    match node.get(keyword) {
        Some(Value::Object(_)) => vec![format!("/{keyword}")],
        _ => members(node, keyword),
    }
}

/// Pointer steps to each member of the mapping or list under `keyword`.
fn members(node: &Value, keyword: &str) -> Vec<String> {
    match node.get(keyword) {
        Some(Value::Array(items)) => (0..items.len()).map(|index| format!("/{keyword}/{index}")).collect(),
        Some(Value::Object(map)) => {
            map.keys().map(|key| format!("/{keyword}/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
        }
        _ => Vec::new(),
    }
}
