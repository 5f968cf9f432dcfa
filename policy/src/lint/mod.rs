//! Finds the mistakes in a constitution that loads: names that no tool has, and rules that can never fire.

mod arguments;
mod condition;
mod idle;
mod schema;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use interlock_core::{Millis, Name, catalogue::Catalogue, point::Point};

use self::schema::Step;
use crate::{
    Constitution, LoadError,
    effect::Effect,
    error::{Lines, Result, nearest, one_line, quoted},
    format, hosts, load,
    names::{self, Names},
    rule::Rule,
    yaml::{Fields, Node},
};

/// One mistake, with its place and its fix.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Flaw {
    pub kind: FlawKind,
    pub file: String,
    pub line: usize,
    /// None for a mistake outside the rules.
    pub rule: Option<String>,
    /// Whether `rule` names an invariant.
    #[serde(skip)]
    pub invariant: bool,
    pub problem: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FlawKind {
    UnknownTool,
    UnknownArgument,
    /// The rule is about commands, paths, hosts or SQL that no `reads_as` supplies, or labels are on a misspelled
    /// tool, so it would stop nothing.
    Unread,
    /// The rule asks for something that some of its tools lack, which refuses their calls.
    RefusesCalls,
    NeverFires,
}

/// The flaws of a constitution, by line. Without a catalogue, tools and arguments are not checked.
pub fn lint(file_name: &str, source: &str, catalogue: Option<&Catalogue>, now: Millis) -> Result<Vec<Flaw>, LoadError> {
    load(file_name, source, |root, source| {
        let (constitution, top) = (format::read(root)?, root.fields()?);
        let profiles = top.get("tools").and_then(|tools| tools.fields().ok()).map_or(&[][..], Fields::entries);
        let mut linter = Linter {
            constitution: &constitution,
            catalogue,
            now,
            readings: BTreeMap::new(),
            hosted: Vec::new(),
            file: file_name,
            lines: Lines::of(source),
            rule: None,
            invariant: false,
            flaws: Vec::new(),
        };
        let (rules, budgets) = (written(&constitution, top, "rules")?, written(&constitution, top, "budgets")?);
        let stated = format::invariants::read(top)?;
        let invariants = stated.as_ref().map(|it| written(it, top, "invariants")).transpose()?.unwrap_or_default();
        let profiled = profiles.iter().filter_map(|(name, _)| name.text().ok());
        let named: Vec<_> =
            rules.iter().chain(&budgets).chain(&invariants).flat_map(idle::spelled).chain(profiled).collect();
        linter.take_in_hosts(&named);
        linter.take_in_servers(&named);
        profiles.iter().try_for_each(|(name, profile)| linter.profile(name, profile.fields()?))?;
        let reach = idle::Reach::of(&rules)?;
        for (number, rule) in rules.iter().chain(&budgets).chain(&invariants).enumerate() {
            (linter.rule, linter.invariant) = (Some(&*rule.loaded.id), number >= rules.len() + budgets.len());
            linter.unknown_tools(rule)?;
            linter.rule_arguments(rule)?;
            linter.idle(rule, &reach)?;
        }
        linter.flaws.sort_by_key(|flaw| flaw.line);
        Ok(linter.flaws)
    })
}

impl Flaw {
    /// The others are warnings.
    pub fn is_error(&self) -> bool {
        matches!(self.kind, FlawKind::UnknownTool | FlawKind::UnknownArgument | FlawKind::Unread)
    }

    pub fn severity(&self) -> &'static str {
        if self.is_error() { "error" } else { "warning" }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.invariant { "invariant" } else { "rule" };
        let rule = self.rule.as_ref().map_or(String::new(), |id| format!("{kind} {id}: "));
        write!(f, "{}:{}: {rule}{}; {}", self.file, self.line, self.problem, self.fix)
    }
}

struct Linter<'a> {
    constitution: &'a Constitution,
    catalogue: Option<&'a Catalogue>,
    now: Millis,
    /// The kinds in each tool's `reads_as`, in lower case.
    readings: BTreeMap<&'a str, Vec<String>>,
    /// The hosts' tools, if the file is about them.
    hosted: Vec<&'a str>,
    file: &'a str,
    lines: Lines,
    /// The id of the rule being checked.
    rule: Option<&'a str>,
    invariant: bool,
    flaws: Vec<Flaw>,
}

/// A rule, and where it stands in the file.
struct Written<'a> {
    loaded: &'a Rule,
    fields: Fields<'a>,
    tools: Option<Names>,
}

impl Written<'_> {
    fn selects(&self, tool: &str) -> bool {
        self.is_about_tools() && self.tools.as_ref().is_none_or(|tools| tools.contains(tool))
    }

    fn is_about_tools(&self) -> bool {
        let at = self.fields.get("at").and_then(|at| at.text().ok()?.trim().to_lowercase().parse().ok());
        at.is_none_or(Point::is_about_a_tool)
    }
}

/// An acgs-lite file may hold rules that are not loaded.
fn written<'a>(constitution: &'a Constitution, top: Fields<'a>, list: &str) -> Result<Vec<Written<'a>>> {
    let listed = |rule: &&Rule| matches!(rule.effect, Effect::Budget(_)) == (list == "budgets");
    let (mut loaded, mut rules) = (constitution.rules.iter().filter(listed).peekable(), Vec::new());
    for node in top.get(list).and_then(|rules| rules.list().ok()).unwrap_or_default() {
        let fields = node.fields()?;
        let id = fields.get("id").and_then(|id| id.text().ok()).map(one_line);
        if let Some(loaded) = loaded.next_if(|rule| Some(&rule.id) == id.as_ref()) {
            rules.push(Written { loaded, fields, tools: fields.get("tools").map(Names::read).transpose()? });
        }
    }
    Ok(rules)
}

impl<'a> Linter<'a> {
    fn report(&mut self, kind: FlawKind, node: &Node, problem: &str, fix: &str) {
        self.flaws.push(Flaw {
            kind,
            file: one_line(self.file),
            line: self.lines.at(node),
            rule: self.rule.map(str::to_owned),
            invariant: self.invariant,
            problem: one_line(problem),
            fix: one_line(fix),
        });
    }

    fn offered(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.catalogue
            .into_iter()
            .flat_map(|catalogue| catalogue.tools.keys())
            .map(|name: &Name| &**name)
            .chain(self.hosted.clone())
    }

    /// A file that names no host's tool is taken to be about the Executor's alone, so a missing `reads_as` still shows.
    fn take_in_hosts(&mut self, named: &[&'a str]) {
        let catalogue = self.catalogue;
        let is_free = |tool: &str| catalogue.is_none_or(|catalogue| !catalogue.tools.contains_key(tool));
        self.hosted.extend(named.iter().filter(|name| name.starts_with(hosts::MCP_PREFIX) && is_free(name)));
        let known: Vec<_> = hosts::tools().filter(|(tool, _)| is_free(tool)).collect();
        if self.hosted.is_empty() && !known.iter().any(|(tool, _)| named.contains(tool)) {
            return;
        }
        for (tool, arguments) in known {
            self.hosted.push(tool);
            if self.constitution.profiles.get(tool).is_none_or(|profile| profile.readings.is_none()) {
                self.readings.insert(tool, arguments.iter().map(|(_, reading)| reading.word().into()).collect());
            }
        }
    }

    /// A rule may come before its tool does: one that is held, or any of a server that has listed none yet.
    fn take_in_servers(&mut self, named: &[&'a str]) {
        for (name, server) in self.catalogue.into_iter().flat_map(|catalogue| &catalogue.servers) {
            let prefix = format!("{name}__");
            let covers = |glob: &str| glob.strip_suffix('*').is_some_and(|start| prefix.starts_with(start));
            self.hosted.extend(server.held.keys().map(|tool| &**tool));
            self.hosted.extend(named.iter().filter(|it| !server.seen && (it.starts_with(&prefix) || covers(it))));
        }
    }

    fn profile(&mut self, name: &'a Node, profile: Fields<'a>) -> Result<()> {
        let tool = name.text()?;
        if self.catalogue.is_some() && !self.offered().any(|offered| offered == tool) {
            let is_bare = |meant: &&str| !self.constitution.profiles.contains_key(*meant);
            match nearest(tool, &self.offered().collect::<Vec<_>>()).filter(is_bare).zip(profile.get("labels")) {
                Some((meant, _)) => {
                    let problem = format!("no tool matches {}, so nothing gets its labels", quoted(tool));
                    self.report(FlawKind::Unread, name, &problem, &format!("did you mean `{meant}`?"));
                }
                None => self.unknown_tool(name)?,
            }
        }
        let readings = profile.get("reads_as").map(Node::fields).transpose()?;
        for (argument, kind) in readings.map_or(&[][..], Fields::entries) {
            self.readings.entry(tool).or_default().push(kind.text()?.trim().to_lowercase());
            // A dot leads into an object, unless it is part of a name.
            let whole = vec![Step::Key(argument.text()?.into())];
            let offer = self.catalogue.and_then(|catalogue| catalogue.tools.get(tool));
            if offer.is_some_and(|offer| schema::missing(&offer.schema, &whole).is_some()) {
                let path: Vec<_> = argument.text()?.split('.').map(|key| Step::Key(key.into())).collect();
                self.argument(argument, &[tool], &path, true);
            }
        }
        Ok(())
    }

    fn unknown_tools(&mut self, rule: &Written<'_>) -> Result<()> {
        let Some(tools) = rule.fields.get("tools").filter(|_| self.catalogue.is_some()) else { return Ok(()) };
        for (node, glob) in tools.items().iter().zip(names::globs(tools)?) {
            let matcher = glob.compile_matcher();
            if !glob.glob().is_empty() && !self.offered().any(|tool| matcher.is_match(tool) || tool == glob.glob()) {
                self.unknown_tool(node)?;
            }
        }
        Ok(())
    }

    fn unknown_tool(&mut self, node: &Node) -> Result<()> {
        let name = node.text()?;
        let fix = nearest(name, &self.offered().collect::<Vec<_>>())
            .map_or("define the tool, or remove the name".into(), |meant| format!("did you mean `{meant}`?"));
        self.report(FlawKind::UnknownTool, node, &format!("no tool matches {}", quoted(name)), &fix);
        Ok(())
    }

    /// The first of the rule's keys that needs a reading which the tool lacks, and the readings that would do.
    fn unread(&self, rule: &Written<'_>, tool: &str) -> Option<idle::Need> {
        let kinds = self.readings.get(tool).map_or(&[][..], Vec::as_slice);
        let met = |wanted: &[&str]| kinds.iter().any(|kind| wanted.contains(&kind.as_str()));
        idle::NEEDS.iter().copied().find(|(key, wanted)| rule.fields.get(key).is_some() && !met(wanted))
    }

    /// The tools on whose calls the rule's condition is tried. Without a catalogue, those that the file names.
    fn selected(&self, rule: &Written<'a>) -> Vec<&'a str> {
        let mut tools: Vec<_> = match self.catalogue {
            Some(_) => self.offered().collect(),
            None => {
                let profiled = self.constitution.profiles.keys().map(|name| &**name);
                idle::spelled(rule).filter(|name| !idle::is_glob(name)).chain(profiled).collect()
            }
        };
        tools.retain(|tool| rule.selects(tool) && self.unread(rule, tool).is_none());
        tools.sort_unstable();
        tools.dedup();
        tools
    }
}
