//! Applies the `set` and `redact` rules that fired.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{
    effect::Effect,
    error::Result,
    rule::{Failure, Finding, Rule},
    text::Redactor,
    yaml::Node,
};

/// The values that one rule sets, each under its path of keys.
pub(crate) struct Assignments(pub BTreeMap<Vec<String>, Value>);

impl Assignments {
    pub fn read(node: &Node) -> Result<Self> {
        if node.fields()?.entries().is_empty() {
            return Err(node.fault("the rule sets nothing", "write `set: {argument: value}`"));
        }
        let (mut leaves, mut waiting) = (BTreeMap::new(), vec![(Vec::new(), node.json()?)]);
        while let Some((path, value)) = waiting.pop() {
            match value {
                Value::Object(map) if !map.is_empty() => {
                    waiting.extend(map.into_iter().map(|(key, value)| ([&path[..], &[key]].concat(), value)));
                }
                leaf => drop(leaves.insert(path, leaf)),
            }
        }
        Ok(Self(leaves))
    }
}

/// The value after these rules, which come in the order of their ids. An error is the finding that refuses the call.
pub(crate) fn apply<'r>(rules: &[&'r Rule], original: &Value) -> Result<Value, Finding<'r>> {
    let (mut value, mut taken, mut redactors) = (original.clone(), BTreeMap::new(), Vec::new());
    for &rule in rules {
        match &rule.effect {
            Effect::Set(Assignments(leaves)) => {
                for (path, leaf) in leaves {
                    let done = take(&mut taken, path, leaf, rule).and_then(|()| assign(&mut value, path, leaf));
                    done.map_err(|failure| Finding::failed(rule, failure))?;
                }
            }
            Effect::Redact(redactor) => redactors.push((rule, redactor)),
            _ => {}
        }
    }
    value.sort_all_objects();
    if let Some(&(first, _)) = redactors.first() {
        let all: Vec<_> = redactors.iter().map(|&(_, redactor)| redactor).collect();
        Redactor::apply(&all, &mut value).map_err(|failure| Finding::failed(first, failure))?;
    }
    Ok(value)
}

type Taken<'r> = BTreeMap<&'r [String], (&'r Value, &'r Rule)>;

/// Two rules conflict if they give one argument different values, or if one sets a part of what the other sets.
fn take<'r>(taken: &mut Taken<'r>, path: &'r [String], leaf: &'r Value, rule: &'r Rule) -> Result<(), Failure> {
    let below = taken.range(path..).next().filter(|(other, _)| other.starts_with(path));
    let above = taken.range(..path).next_back().filter(|(other, _)| path.starts_with(other));
    if let Some((_, (_, other))) = below.or(above).filter(|&(&other, &(value, _))| (other, value) != (path, leaf)) {
        return Err(Failure(format!("it and rule {} set `{}` differently", other.id, path.join("."))));
    }
    taken.insert(path, (leaf, rule));
    Ok(())
}

fn assign(value: &mut Value, path: &[String], leaf: &Value) -> Result<(), Failure> {
    let place =
        path.iter().try_fold(value, |outer, key| Some(outer.as_object_mut()?.entry(key).or_insert(Map::new().into())));
    *place.ok_or_else(|| Failure(format!("`{}` lies in an argument that is no object", path.join("."))))? =
        leaf.clone();
    Ok(())
}
