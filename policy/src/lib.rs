//! The constitution language: reads a constitution and judges calls by it.
//!
//! `format` reads a file into rules, each an effect and a list of selectors (`rule`). `index` finds the rules that a
//! call can touch, `decide` and `screen` judge a call and its result by them, and `ruling` adds up those that fire.
//!
//! This crate is pure. It never does I/O or reads a clock, and whatever goes wrong while judging a call denies it.

mod budget;
mod cases;
mod context;
mod decide;
mod effect;
mod error;
mod explain;
mod fields;
mod format;
mod hosts;
mod import;
mod index;
mod lint;
mod literal;
mod manifest;
mod moment;
mod names;
mod outline;
mod period;
mod profile;
mod prospect;
mod prove;
mod review;
mod rule;
mod ruling;
mod schedule;
mod screen;
mod session;
mod shell;
mod suggest;
mod supposed;
mod targets;
#[cfg(test)]
mod tests;
mod text;
mod transform;
mod when;
mod yaml;

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
};

use interlock_core::{Millis, Name, Verdict, limits::PARSER_STACK_BYTES, point::Point, session::Label};
use serde_json::{Map, Value};

pub use budget::BudgetTerms;
pub use cases::{Outcome, TestCase};
use error::Fault;
pub use error::LoadError;
pub use explain::{Explanation, Fired};
pub use hosts::named_paths;
pub use import::{GovernanceFile, Imported, import, import_governance};
pub use lint::{Flaw, FlawKind, lint};
pub use manifest::{Tree, bundle};
pub use moment::Moment;
pub use outline::{Outline, RuleOutline};
pub use prove::{Answer, Document, Example, Proof, Prover, Solver};
pub use review::Reviews;
pub use ruling::Ruling;
pub use screen::{Release, Screening};
pub use session::{Memory, Session};
pub use suggest::Suggestions;
pub use targets::Touched;

/// The JSON Schema of a constitution, for editors.
pub const SCHEMA: &str = include_str!("../constitution.schema.json");

/// A loaded constitution.
pub struct Constitution {
    /// The verdict on a call that no allow rule covers.
    default: Verdict,
    rules: Vec<rule::Rule>,
    profiles: profile::Profiles,
    /// The agents whose refusals are recorded and not enforced.
    shadow: Option<names::Names>,
    oversight: review::Oversight,
    /// That of a tool that has none. Absent if the constitution speaks of no levels.
    clearance: Option<Label>,
    erases: bool,
    calls: index::Index,
    results: index::Index,
    budgets: index::Index,
    /// The rules at the points of the loop that are about no tool.
    moments: BTreeMap<Point, index::Index>,
    manifest: Option<manifest::Manifest>,
    search: text::Search,
    evaluator: when::Evaluator,
}

/// One call, with everything that a rule can ask about it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Empty for a bare text check, whose `args` are then a JSON string.
    pub tool: &'a str,
    pub args: &'a Value,
    pub agent: &'a str,
    /// What the roster says of the agent.
    pub attributes: &'a Map<String, Value>,
    pub tenant: &'a str,
    /// An object that the caller sent.
    pub context: &'a Value,
    /// How sure the agent says it is.
    pub confidence: Option<f64>,
    /// The absolute directory at which the call's relative paths start, if it is known.
    pub cwd: Option<&'a str>,
    /// If a host runs the call: the real path of each of its [`named_paths`] that leads through a symbolic link.
    pub links: Option<&'a BTreeMap<String, String>>,
    /// Without one, nothing has been read or run.
    pub session: Option<&'a Session>,
    /// Present if a host asks at a point of the agent's loop.
    pub moment: Option<Moment<'a>>,
    pub now: Millis,
}

impl Constitution {
    /// How many refusals in a row put an agent in safe-hold.
    pub fn safe_hold(&self) -> Option<u32> {
        self.oversight.safe_hold
    }

    /// Whether it sets a schedule for erasing payloads.
    pub fn erases(&self) -> bool {
        self.erases
    }

    /// The groups of people that its reviews name.
    pub fn groups(&self) -> BTreeSet<Name> {
        self.rules.iter().filter_map(|rule| rule.effect.approvers().need.people.group).collect()
    }

    /// Whether judging the tool's calls takes a parser, whose work the size of the arguments does not tell.
    pub fn parses(&self, tool: &str) -> bool {
        self.has_manifest() || self.declared(tool).or_else(|| hosts::readings(tool)).is_some()
    }

    /// For a call that is only tried out: one of a host's own tool counts as that host's, unless it has a `reads_as`.
    pub fn tried<'a>(&self, call: Call<'a>) -> Call<'a> {
        static NO_LINKS: BTreeMap<String, String> = BTreeMap::new();
        let is_hosts = self.declared(call.tool).is_none() && hosts::readings(call.tool).is_some();
        Call { links: is_hosts.then_some(&NO_LINKS), ..call }
    }

    fn shadows(&self, agent: &str) -> bool {
        self.shadow.as_ref().is_some_and(|agents| agents.contains(agent))
    }

    /// The tool's `reads_as`, or else, if a host runs the call, what is known of that host's tool.
    fn readings(&self, call: &Call<'_>) -> Option<&targets::Readings> {
        self.declared(call.tool).or_else(|| call.links.and(hosts::readings(call.tool)))
    }

    fn declared(&self, tool: &str) -> Option<&targets::Readings> {
        self.profiles.get(tool)?.readings.as_ref()
    }

    /// Reads a constitution. `file_name` only labels errors.
    pub fn parse(file_name: &str, source: &str) -> Result<Self, LoadError> {
        load(file_name, source, |root, text| {
            let constitution = format::read(root)?;
            Ok(Self { erases: schedule::read(root, text)?, ..constitution })
        })
    }
}

impl std::fmt::Debug for Constitution {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Constitution").field("rules", &self.rules.len()).finish_non_exhaustive()
    }
}

/// Reads a YAML file. `read` also gets the text in which the nodes have their places.
fn load<T: Send>(
    file_name: &str,
    source: &str,
    read: impl FnOnce(&yaml::Node, &str) -> error::Result<T> + Send,
) -> Result<T, LoadError> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    let read = || read(&yaml::parse(source)?, source);
    // On a thread of its own, the limits on nesting hold whatever stack the caller has, and a panic is an error.
    let outcome = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, read);
        let parser = parser.map_err(|error| Fault::new(0..0, format!("cannot start: {error}"), "try again"))?;
        parser.join().map_err(|_| Fault::new(0..0, "the file broke the parser", "report this as a bug"))?
    });
    outcome.map_err(|fault| fault.in_file(file_name, source))
}
