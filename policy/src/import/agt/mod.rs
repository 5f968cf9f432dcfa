//! A chain of AGT's `governance.yaml` files as one native constitution.

mod condition;
mod document;
mod merge;
mod pattern;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
};

use interlock_core::limits::{GOVERNANCE_RULES, WHEN_BYTES};

use self::document::{Action, Document, Entry};
use super::{HEAD, Imported, render};
use crate::{
    Constitution, LoadError,
    error::{Fault, quoted},
    literal::{yaml, yaml_list},
    load,
};

pub struct GovernanceFile {
    /// Only labels errors and notes.
    pub name: String,
    pub source: String,
}

impl GovernanceFile {
    /// Whether it is in one of the formats that [`import`](super::import) reads, whose rules have an `id`.
    pub fn is_another_format(&self) -> Result<bool, LoadError> {
        load(&self.name, &self.source, |root, _| {
            let rules = root.fields().ok().and_then(|top| top.get("rules")).map_or(&[][..], |rules| rules.items());
            Ok(rules.iter().any(|rule| rule.fields().is_ok_and(|rule| rule.get("id").is_some())))
        })
    }

    fn error(&self, at: usize, problem: String, fix: &str) -> LoadError {
        Fault::new(at..at, problem, fix).in_file(&self.name, self.source.trim_start_matches('\u{feff}'))
    }
}

static NO_FILE: GovernanceFile = GovernanceFile { name: String::new(), source: String::new() };

const NOTE: &str = "A value of the wrong type for its operator fires a restriction, and earns no exception. \
    No rule of a file lifts a deny of a file above it.";

/// `chain` starts at the root. `path` is the action's, from the root; a `scope` is an error without it.
pub fn import_governance(chain: &[GovernanceFile], path: Option<&str>) -> Result<Imported, LoadError> {
    let mut notes = vec![NOTE.to_owned()];
    // Each `inherit: false` starts a family, which is merged by itself.
    let (mut cut_off, mut family, mut count) = (Vec::new(), Vec::new(), 0);
    for (level, file) in chain.iter().enumerate() {
        let room = GOVERNANCE_RULES - count;
        let document = load(&file.name, &file.source, |root, _| Document::read(root, level, path, room))?;
        count += document.rules.len();
        let name = yaml(&file.name);
        if !document.inherits && !family.is_empty() {
            notes.push(format!("{name} has `inherit: false`, but the denies above it still hold."));
            cut_off.push(std::mem::take(&mut family));
        }
        if document.applies {
            notes.push(format!("Read {name}."));
            family.push(document);
        } else {
            notes.push(format!("Left out {name}: its scope does not cover the path."));
        }
    }
    let last = chain.last().unwrap_or(&NO_FILE);
    if family.is_empty() {
        return Err(last.error(0, "no file's scope covers the path".into(), "name a path that one covers"));
    }

    let mut output = Output { chain, rules: String::new(), ids: HashSet::new() };
    for family in &cut_off {
        output.family(family, Action::Deny, &mut notes)?;
    }
    output.family(&family, Action::Warn, &mut notes)?;
    for family in cut_off.iter().chain([&family]).filter(|family| family.iter().any(|it| it.looks_up_tools)) {
        let tools = Vec::from_iter(family.iter().flat_map(|document| &document.tools).collect::<BTreeSet<_>>());
        notes.push(format!("Only the {} tools listed under `tools` may be called.", tools.len()));
        let when = format!("!(tool.name in {})", yaml_list(&tools));
        if when.len() > WHEN_BYTES {
            let problem = format!("the names under `tools` are over {WHEN_BYTES} bytes");
            return Err(last.error(0, problem, "remove `tool_name_from`, and list them in a native allow rule"));
        }
        output.push("unknown-tool", Some("The tool is not listed"), Action::Deny, &when);
    }

    let comments: String = notes.iter().map(|note| format!("# {note}\n")).collect();
    let source = format!("{comments}{HEAD}{}", if output.rules.is_empty() { "  []\n" } else { &output.rules });
    Constitution::parse("the imported constitution", &source)?;
    Ok(Imported { source, notes })
}

struct Output<'a> {
    chain: &'a [GovernanceFile],
    rules: String,
    ids: HashSet<String>,
}

impl Output<'_> {
    /// Natively the strictest rule wins. So the first match does, if each rule gives way to the milder ones before it.
    fn family(&mut self, family: &[Document], mildest: Action, notes: &mut Vec<String>) -> Result<(), LoadError> {
        let merged = merge::merge(family, notes);
        for (place, &(rule, _)) in merged.iter().enumerate().filter(|(_, (rule, _))| rule.action >= mildest) {
            let before = merged.iter().take(place).filter(|(_, excepts)| *excepts).map(|(earlier, _)| *earlier);
            let exceptions =
                before.filter(|earlier| rule.yields_to(earlier) && !earlier.condition.excludes(&rule.condition));
            self.unless(rule, exceptions)?;
        }
        let default =
            family.iter().flat_map(|document| &document.default).max_by_key(|rule| (rule.action, Reverse(rule.level)));
        if let Some(default) = default.filter(|rule| rule.action >= mildest) {
            notes.push("`defaults.action` holds for calls that no rule matches, though AGT 5 ignores it.".into());
            let milder = merged.iter().filter(|(rule, excepts)| *excepts && default.yields_to(rule));
            self.unless(default, milder.map(|(rule, _)| *rule))?;
        }
        Ok(())
    }

    fn unless<'e>(&mut self, rule: &Entry, exceptions: impl Iterator<Item = &'e Entry>) -> Result<(), LoadError> {
        let mut when = rule.condition.may.clone();
        for exception in exceptions {
            when += &format!(" && !({})", exception.condition.must);
            if when.len() > WHEN_BYTES {
                let name = quoted(&rule.name);
                let problem = format!("rule {name} and the milder rules before it are over {WHEN_BYTES} bytes of CEL");
                let file = self.chain.get(rule.level).unwrap_or(&NO_FILE);
                return Err(file.error(rule.at, problem, "join some with `in`, or raise its priority"));
            }
        }
        self.push(&rule.name, rule.message.as_deref(), rule.action, &when);
        Ok(())
    }

    fn push(&mut self, name: &str, text: Option<&str>, action: Action, when: &str) {
        let (mut id, mut number) = (name.to_owned(), 1);
        while !self.ids.insert(id.clone()) {
            number += 1;
            id = format!("{name}/{number}");
        }
        let mut keys = Vec::from_iter(text.map(|text| ("text", yaml(text))));
        keys.extend([("effect", action.effect().into()), ("when", yaml(when))]);
        self.rules += &render(&id, &keys);
    }
}
