//! A manifest's tree of files, and the one manifest that it and its parents add up to.

use std::collections::{BTreeMap, BTreeSet};

use interlock_core::limits::{MANIFEST_PARENTS, NESTING};
use serde_json::{Map, Value};

/// Texts by their paths from the top manifest's directory.
pub type Files = BTreeMap<String, String>;

/// Gives the file at a path or, for a directory, the files below it whose names are wanted.
pub type Read<'a> = dyn FnMut(&str, fn(&str) -> bool) -> Result<Files, String> + 'a;

const VERSION: &str = "agent_control_specification_version";
const PATH_KEYS: [&str; 6] = ["bundle", "data", "data_paths", "policy_path", "entities_path", "schema_path"];

/// Answers as a [`Read`] does, from files that are at hand.
pub fn within(files: &Files, path: &str, wanted: fn(&str) -> bool) -> Result<Files, String> {
    let is_below = |name: &str| below(path, name).is_some() && wanted(name.rsplit('/').next().unwrap_or(name));
    let found = files.iter().filter(|(name, _)| *name == path || is_below(name));
    Ok(found.map(|(name, text)| (name.clone(), text.clone())).collect())
}

/// The rest of a path that lies in the directory.
pub(crate) fn below<'a>(dir: &str, path: &'a str) -> Option<&'a str> {
    if dir.is_empty() { Some(path) } else { path.strip_prefix(dir)?.strip_prefix('/') }
}

pub(crate) fn file(read: &mut Read<'_>, path: &str) -> Result<String, String> {
    read(path, |_| false)?.remove(path).ok_or_else(|| format!("there is no file `{path}`"))
}

/// YAML or JSON.
pub(crate) fn parse(path: &str, text: &str) -> Result<Value, String> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        budget: serde_saphyr::budget! { max_depth: NESTING },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|cause| format!("{path}: {cause}"))
}

pub(crate) fn merged(top: &str, read: &mut Read<'_>) -> Result<Value, String> {
    let mut whole = Map::new();
    add(top, read, &mut Vec::new(), &mut BTreeSet::new(), &mut whole)?;
    Ok(whole.into())
}

fn add(
    path: &str,
    read: &mut Read<'_>,
    children: &mut Vec<String>,
    done: &mut BTreeSet<String>,
    whole: &mut Map<String, Value>,
) -> Result<(), String> {
    if children.iter().any(|child| child == path) {
        return Err(format!("`{path}` extends itself"));
    }
    if children.len() > MANIFEST_PARENTS {
        return Err(format!("`extends` goes past the limit of {MANIFEST_PARENTS} levels"));
    }
    if !done.insert(path.into()) {
        return Ok(());
    }
    let Value::Object(mut own) = parse(path, &file(read, path)?)? else {
        return Err(format!("`{path}` is not a manifest"));
    };
    if !own.contains_key(VERSION) {
        return Err(format!("`{path}` lacks `{VERSION}`"));
    }
    children.push(path.into());
    for parent in own.remove("extends").iter().flat_map(items) {
        let parent = parent.as_str().ok_or_else(|| format!("`{path}` extends a URL, and nothing is fetched"))?;
        add(&beside(path, parent)?, read, children, done, whole)?;
    }
    children.pop();
    own.remove("metadata");
    members(own.get_mut("policies")).try_for_each(|policy| anchor(path, policy))?;
    let mut bindings = members(own.get_mut("intervention_points")).filter_map(|point| point.get_mut("policy"));
    bindings.try_for_each(|binding| anchor(path, binding))?;
    drop(bindings);
    merge(whole, own, &[]).map_err(|key| format!("`{path}` and a manifest before it differ on `{key}`"))
}

/// A single value counts as a list of one.
pub(crate) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn members(section: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    section.and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut)
}

/// Makes the paths that a file names start at the root.
fn anchor(file: &str, policy: &mut Value) -> Result<(), String> {
    for key in PATH_KEYS {
        let paths = match policy.get_mut(key) {
            Some(Value::Array(paths)) => paths,
            Some(path) => std::slice::from_mut(path),
            None => continue,
        };
        for path in paths {
            if let Value::String(path) = path {
                *path = beside(file, path)?;
            }
        }
    }
    Ok(())
}

fn beside(file: &str, path: &str) -> Result<String, String> {
    if path.contains("://") {
        return Err(format!("`{file}` names the URL {path}, and nothing is fetched"));
    }
    let outside = || format!("`{file}` names `{path}`, which is outside the manifest's directory");
    if path.starts_with('/') {
        return Err(outside());
    }
    let mut parts: Vec<_> = file.split('/').collect();
    parts.pop();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop().ok_or_else(outside)?,
            name => parts.push(name),
        }
    }
    Ok(parts.join("/"))
}

/// A child only adds. The error is the key on which the two differ.
fn merge(whole: &mut Map<String, Value>, own: Map<String, Value>, above: &[&str]) -> Result<(), String> {
    for (key, value) in own {
        let place = [above, &[key.as_str()]].concat();
        let is_open = matches!(
            *place,
            ["policies" | "tools" | "annotators" | "intervention_points"]
                | ["intervention_points", _]
                | ["intervention_points", _, "annotations"]
        );
        match (whole.get_mut(&key), value) {
            (None, value) => _ = whole.insert(key, value),
            (Some(Value::Object(present)), Value::Object(value)) if is_open => merge(present, value, &place)?,
            (Some(present), value) if *present == value => {}
            _ => return Err(place.join(".")),
        }
    }
    Ok(())
}
