//! AGT's merge, except that a restriction which it drops still restricts.

use std::{cmp::Reverse, collections::HashMap};

use super::document::{Action, Document, Entry};
use crate::literal::yaml;

/// The rules, highest priority first, each with whether it is an exception to stricter ones after it.
pub(super) fn merge<'a>(family: &'a [Document], notes: &mut Vec<String>) -> Vec<(&'a Entry, bool)> {
    let mut merged: Vec<(&Entry, bool)> = Vec::new();
    let mut named: HashMap<&str, &Entry> = HashMap::new();
    for rule in family.iter().flat_map(|document| &document.rules) {
        let mut note = |what: &str| notes.push(format!("Rule {}: {what}", yaml(&rule.name)));
        let undoes = |&(deny, counts): &(&Entry, bool)| {
            counts
                && deny.action == Action::Deny
                && deny.level < rule.level
                && !deny.condition.excludes(&rule.condition)
        };
        if rule.action == Action::Allow && merged.iter().any(undoes) {
            note("left out, since it may overlap a deny above it.");
            continue;
        }
        // AGT does not compare the names of a lone file.
        match named.get(&*rule.name).filter(|_| family.len() > 1) {
            Some(earlier) if !rule.overrides || earlier.action == Action::Deny => {
                note("it cannot replace the earlier rule of that name, so it only adds its restriction, if any.");
                merged.push((rule, false));
                continue;
            }
            Some(earlier) => merged.retain(|(kept, _)| !std::ptr::eq(*kept, *earlier)),
            None => {}
        }
        named.insert(&rule.name, rule);
        merged.push((rule, true));
    }
    merged.sort_by_key(|(rule, _)| Reverse(rule.priority));
    merged
}
