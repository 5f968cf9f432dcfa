//! Turns another tool's file into a native constitution that gives the same verdicts, or stricter ones.

mod acgs;
mod agt;
mod gove;
#[cfg(test)]
mod tests;

pub use agt::{GovernanceFile, import_governance};

use crate::{
    LoadError,
    error::{Result, quoted},
    format,
    literal::{string, yaml},
    yaml::{self, Fields, Node},
};

pub struct Imported {
    /// A native constitution, which loads.
    pub source: String,
    /// Where it is stricter than the original. Each is a comment in `source` too.
    pub notes: Vec<String>,
}

/// Reads an acgs-lite constitution or a gove-zone bundle. `file_name` only labels errors.
pub fn import(file_name: &str, source: &str) -> Result<Imported, LoadError> {
    crate::load(file_name, source, |root, _| {
        let top = root.fields()?;
        if let Some(version) = top.get("interlock") {
            return Err(version.fault("this file is already in Interlock's format", "use it as it is"));
        }
        if let Some(key) = ["defaults", "inherit", "intervention_points"].iter().find_map(|key| top.get(key)) {
            return Err(
                key.fault("this looks like a file of AGT's", "name it governance.yaml, or include it as a manifest")
            );
        }
        let (note, rules) =
            if gove::is_bundle(top) { (gove::NOTE, gove::read(top)?) } else { (acgs::NOTE, acgs::read(root)?) };
        let mut notes = vec![note.to_owned()];
        notes.extend(rules.iter().flat_map(Rule::notes));
        let source = format!("# {note}\n{HEAD}{}", rules.iter().map(Rule::render).collect::<String>());
        match problem(&source) {
            None => Ok(Imported { source, notes }),
            Some(whole) => {
                let own = |rule: &Rule<'_>| Some(rule.refuse(&problem(&format!("{HEAD}{}", rule.render()))?));
                Err(rules.iter().find_map(own).unwrap_or_else(|| root.fault(whole, "then import it again")))
            }
        }
    })
}

const HEAD: &str = "interlock: 1\ndefault: allow\nrules:\n";

/// Why a native file does not load.
fn problem(source: &str) -> Option<String> {
    let error = yaml::parse(source).and_then(|root| format::read(&root)).err()?.in_file("", source).to_string();
    error.split_once(": ").map(|(_place, problem)| problem.to_owned())
}

/// A restriction being written.
#[derive(Clone)]
struct Rule<'a> {
    origin: &'a Node,
    id: String,
    /// Keys, and their values as YAML.
    keys: Vec<(&'static str, String)>,
    /// CEL conditions that must all hold.
    when: Vec<String>,
    notes: Vec<String>,
}

impl<'a> Rule<'a> {
    fn new(fields: Fields<'a>, text: Option<&Node>, effect: &str) -> Result<Self> {
        let origin = fields.require("id")?;
        let mut keys = Vec::from_iter(text.map(Node::text).transpose()?.map(|text| ("text", yaml(text))));
        keys.push(("effect", effect.into()));
        Ok(Self { origin, id: origin.text()?.into(), keys, when: Vec::new(), notes: Vec::new() })
    }

    fn refuse(&self, why: &str) -> crate::Fault {
        let problem = format!("rule {} cannot be carried over: {why}", quoted(&self.id));
        self.origin.fault(problem, "change the rule, and import the file again")
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        self.notes.iter().map(|note| format!("Rule {}: {note}", yaml(&self.id)))
    }

    fn render(&self) -> String {
        let when = (!self.when.is_empty()).then(|| ("when", yaml(&self.when.join(" && "))));
        let notes: String = self.notes().map(|note| format!("  # {note}\n")).collect();
        notes + &render(&self.id, self.keys.iter().chain(&when))
    }
}

fn render<'a>(id: &str, keys: impl IntoIterator<Item = &'a (&'static str, String)>) -> String {
    let keys: String = keys.into_iter().map(|(key, value)| format!("    {key}: {value}\n")).collect();
    format!("  - id: {}\n{keys}", yaml(id))
}

fn given<'a>(fields: Fields<'a>, key: &str) -> Option<&'a Node> {
    fields.get(key).filter(|node| !node.is_blank())
}

/// CEL: `map` holds a value under `key`, and `test` is true of it.
pub(crate) fn holds(map: &str, key: &str, test: impl FnOnce(&str) -> String) -> String {
    let key = string(key);
    format!("({key} in {map} && {})", test(&format!("{map}[{key}]")))
}

/// CEL: `value` is a string in which `pattern` occurs.
pub(crate) fn matches(value: &str, pattern: &str) -> String {
    format!("(type({value}) == string && {value}.matches({}))", string(pattern))
}

pub(crate) fn any(tests: impl IntoIterator<Item = String>) -> String {
    format!("({})", tests.into_iter().collect::<Vec<_>>().join(" || "))
}
