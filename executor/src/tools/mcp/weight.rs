//! Refuses a server's schema that refers outside itself, or that is too deep or too large with its references spelled
//! out. The Executor closes it, and the Governor compiles and runs it.

use interlock_core::limits::{SCHEMA_LEVELS, SCHEMA_PATH_BYTES, SCHEMA_VALUES};
use percent_encoding::percent_decode_str;
use serde_json::Value;

struct Scale<'s> {
    root: &'s Value,
    followed: Vec<&'s str>,
    values: usize,
    /// Closing and compiling copy the path to each value.
    path_bytes: usize,
}

pub fn check(root: &Value) -> Result<(), String> {
    if children(root).any(|(_, child)| rebases(child, is_draft_4(root))) {
        return Err("its schema has an `$id` below the top".into());
    }
    Scale { root, followed: Vec::new(), values: 0, path_bytes: 0 }.weigh(root, 0, 0)
}

impl<'s> Scale<'s> {
    fn weigh(&mut self, node: &'s Value, level: usize, path: usize) -> Result<(), String> {
        (self.values, self.path_bytes) = (self.values + 1, self.path_bytes + path);
        if level > SCHEMA_LEVELS || self.values > SCHEMA_VALUES || self.path_bytes > SCHEMA_PATH_BYTES {
            return Err(format!(
                "its schema expands past the limit of {SCHEMA_LEVELS} levels, {SCHEMA_VALUES} values or \
                 {SCHEMA_PATH_BYTES} bytes of paths"
            ));
        }
        for (key, value) in children(node) {
            match (key, value.as_str()) {
                ("$defs" | "definitions", _) if level == 0 => {}
                ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) if !self.followed.contains(&target) => {
                    let pointer = target.strip_prefix('#').map(|rest| percent_decode_str(rest).decode_utf8_lossy());
                    let found = pointer.and_then(|pointer| self.root.pointer(&pointer));
                    let found = found.ok_or_else(|| format!("`$ref: {target}` is no pointer into its own schema"))?;
                    self.followed.push(target);
                    self.weigh(found, level + 1, path + target.len())?;
                    self.followed.pop();
                }
                _ => self.weigh(value, level + 1, path + key.len())?,
            }
        }
        Ok(())
    }
}

/// Under an id, a pointer leads elsewhere than it does from the root. Draft 4 writes it without the `$`.
fn rebases(node: &Value, in_draft_4: bool) -> bool {
    let in_draft_4 = in_draft_4 || is_draft_4(node);
    let has = |key| node.get(key).and_then(Value::as_str).is_some_and(|id| !id.starts_with('#'));
    has("$id") || in_draft_4 && has("id") || children(node).any(|(_, child)| rebases(child, in_draft_4))
}

fn is_draft_4(node: &Value) -> bool {
    node.get("$schema").and_then(Value::as_str).is_some_and(|draft| draft.contains("/draft-04"))
}

fn children(node: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let items = node.as_array().into_iter().flatten().map(|item| ("", item));
    items.chain(node.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value)))
}
