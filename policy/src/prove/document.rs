//! A constitution beside its own spelling, which tells where two rules ask the same thing.

use std::collections::{BTreeMap, HashMap};

use cel::Env;
use interlock_core::limits::WHEN_NESTING;
use serde_json::Value;

use super::condition::Condition;
use crate::{
    Constitution, LoadError,
    error::{Result, one_line},
    format::{self, invariants},
    load,
    yaml::{Fields, Node},
};

/// The top-level keys whose bearing on a call is modelled, or which have none. Any other may refuse or change a call.
const UNDERSTOOD: &[&str] = &[
    "interlock",
    "default",
    "shadow",
    "confidence",
    "clearance",
    "safe_hold",
    "erase_after",
    "tools",
    "rules",
    "budgets",
    "invariants",
];

/// A constitution, loaded for proofs.
pub struct Document {
    pub(super) source: String,
    pub(super) rules: Rules,
    pub(super) invariants: Option<Rules>,
    pub(super) shadow: Vec<String>,
    /// The keys that are not understood, with their values.
    pub(super) foreign: BTreeMap<String, Value>,
}

pub(super) struct Rules {
    pub engine: Constitution,
    /// By id.
    pub written: HashMap<String, Written>,
    pub is_native: bool,
    /// Each tool's `reads_as`.
    pub readings: HashMap<String, Value>,
    /// Each tool's `trusted`.
    trusted: HashMap<String, Vec<String>>,
}

pub(super) struct Written {
    /// All but its `text`.
    pub whole: Value,
    pub when: Option<Condition>,
    lists: BTreeMap<String, Vec<String>>,
}

impl Document {
    /// `file_name` only labels errors.
    pub fn parse(file_name: &str, source: &str) -> Result<Self, LoadError> {
        load(file_name, source, |root, source| {
            let (engine, top) = (format::read(root)?, root.fields()?);
            let rules = Rules::read(engine, top, &["rules", "budgets"])?;
            let mut foreign = BTreeMap::new();
            for (key, value) in top.entries().iter().filter(|_| rules.is_native) {
                if !UNDERSTOOD.contains(&key.text()?) && !value.is_blank() {
                    foreign.insert(key.text()?.into(), value.json()?);
                }
            }
            let invariants = invariants::read(top)?.map(|it| Rules::read(it, top, &["invariants"])).transpose()?;
            let shadow = top.get("shadow").map(texts).unwrap_or_default();
            Ok(Self { source: source.into(), rules, invariants, shadow, foreign })
        })
    }

    /// A proof takes both constitutions to meet the same session and halts. This says why they may not.
    pub(super) fn loosened_by(&self, proposed: &Self) -> Option<String> {
        let (old, new) = (&self.rules, &proposed.rules);
        let unlabelled = old
            .engine
            .profiles
            .iter()
            .filter(|(tool, profile)| !profile.labels.is_subset(&new.engine.marking(tool).labels));
        let trusting = new.trusted.iter().filter(|(tool, fields)| {
            fields.iter().any(|field| old.trusted.get(*tool).is_none_or(|before| !before.contains(field)))
        });
        let tool = unlabelled.map(|(tool, _)| &**tool).chain(trusting.map(|(tool, _)| &**tool)).min();
        let holds = |rules: &Rules| rules.engine.safe_hold().unwrap_or(u32::MAX);
        match tool {
            Some(tool) => Some(format!("`{tool}` loses a label or gains a trusted field, which later calls can use")),
            None => (holds(new) > holds(old)).then(|| "`safe_hold` stops an agent later, or never".into()),
        }
    }

    /// Whether `proposed` changes a `risk` or a `reads_as`, on which an invariant's meaning can rest.
    pub(super) fn is_reread_by(&self, proposed: &Self) -> bool {
        let (old, new) = (&self.rules, &proposed.rules);
        let risk = |tool| new.engine.profiles.get(tool)?.risk;
        old.readings.iter().any(|(tool, readings)| new.readings.get(tool) != Some(readings))
            || old.engine.profiles.iter().any(|(tool, profile)| profile.risk.is_some() && profile.risk != risk(tool))
    }
}

impl Rules {
    fn read(engine: Constitution, top: Fields<'_>, lists: &[&str]) -> Result<Self> {
        let (env, mut written, mut readings) = (Env::stdlib(), HashMap::new(), HashMap::new());
        for node in lists.iter().filter_map(|list| top.get(list)?.list().ok()).flatten() {
            let fields = node.fields()?;
            let Some(id) = fields.get("id").and_then(|id| id.text().ok()) else { continue };
            let parse = |when: &Node| env.parser().max_recursion_depth(WHEN_NESTING).parse(when.text().ok()?).ok();
            let entries = fields.entries().iter().filter_map(|(key, value)| Some((key.text().ok()?, value)));
            let entries = entries.filter(|(key, _)| *key != "text");
            let rule = Written {
                whole: entries.clone().map(|(key, value)| Ok((key, value.json()?))).collect::<Result<_>>()?,
                when: fields.get("when").and_then(parse).map(Condition::new),
                lists: entries.map(|(key, value)| (key.into(), texts(value))).collect(),
            };
            // Only acgs-lite's format can hold an id twice, and then which one is loaded is not known here.
            if let Some(first) = written.insert(one_line(id), rule) {
                written
                    .entry(one_line(id))
                    .and_modify(|rule| rule.whole = node.json().into_iter().chain([first.whole]).collect());
            }
        }
        let mut trusted = HashMap::new();
        for (tool, profile) in top.get("tools").and_then(|it| it.fields().ok()).map_or(&[][..], Fields::entries) {
            trusted.insert(tool.text()?.into(), profile.fields()?.get("trusted").map(texts).unwrap_or_default());
            if let Some(reads_as) = profile.fields()?.get("reads_as") {
                readings.insert(tool.text()?.into(), reads_as.json()?);
            }
        }
        Ok(Self { engine, written, is_native: top.get("interlock").is_some(), readings, trusted })
    }
}

impl Written {
    pub fn list(&self, key: &str) -> &[String] {
        self.lists.get(key).map_or(&[], Vec::as_slice)
    }

    /// With its scalars as they are spelled.
    pub fn key(&self) -> String {
        format!("{} {:?}", self.whole, self.lists)
    }
}

fn texts(node: &Node) -> Vec<String> {
    node.items().iter().filter_map(|item| item.text().ok()).map(str::to_owned).collect()
}
