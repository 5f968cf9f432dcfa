//! Rules that read or set what their tools do not have.

use super::{
    FlawKind, Linter, Written,
    condition::{Survey, of_tool},
    schema::{self, Step},
};
use crate::{
    error::{Result, nearest, quoted, suggest},
    yaml::{Fields, Node},
};

impl<'a> Linter<'a> {
    pub(super) fn rule_arguments(&mut self, rule: &Written<'a>) -> Result<()> {
        if let Some(when) = rule.fields.get("when") {
            self.condition(when, &self.selected(rule))?;
        }
        let narrowed = rule.fields.get("when").is_some();
        for node in ["amount", "per"].iter().filter_map(|key| rule.fields.get(key)) {
            if let Some(path) = node.text()?.trim().strip_prefix("args.") {
                let path: Vec<_> = path.split('.').map(|key| Step::Key(key.into())).collect();
                self.argument(node, &self.selected(rule), &path, narrowed);
            }
        }
        if let Some(set) = rule.fields.get("set") {
            self.assignments(set, &self.selected(rule), &mut Vec::new(), narrowed)?;
        }
        Ok(())
    }

    /// Returns whether the argument was reported. `guarded` says that only some of the tools need to have it.
    pub(super) fn argument(&mut self, node: &Node, tools: &[&str], path: &[Step], guarded: bool) -> bool {
        let Some(catalogue) = self.catalogue else { return false };
        let lack = |&tool| Some((tool, schema::missing(&catalogue.tools.get::<str>(tool)?.schema, path)?));
        let lacking: Vec<_> = tools.iter().filter_map(lack).collect();
        let Some((tool, deepest)) = lacking.iter().max_by_key(|(_, missing)| missing.depth) else { return false };
        let Some(path @ [.., Step::Key(key)]) = path.get(..=deepest.depth) else { return false };
        let name = quoted(&spell(path));
        if lacking.len() == tools.len() {
            let as_deep = lacking.iter().filter(|(_, missing)| missing.depth == deepest.depth);
            let mut known: Vec<_> = as_deep.flat_map(|(_, missing)| &missing.siblings).copied().collect();
            known.sort_unstable();
            known.dedup();
            let problem = match tools {
                [_] => format!("`{tool}` has no argument {name}"),
                _ => format!("none of the rule's tools has an argument {name}"),
            };
            let fix = if known.is_empty() { "add it to the tool's schema".into() } else { suggest(key, &known) };
            self.report(FlawKind::UnknownArgument, node, &problem, &fix);
        } else if !guarded {
            let problem = format!("`{tool}` has no argument {name}, so this rule refuses its calls");
            self.report(FlawKind::RefusesCalls, node, &problem, "narrow `tools`, or test for it with `has`");
        }
        lacking.len() == tools.len() || !guarded
    }

    fn condition(&mut self, when: &Node, tools: &[&str]) -> Result<()> {
        let survey = Survey::of(when)?;
        if survey.always_false {
            self.report(FlawKind::NeverFires, when, "the condition is always false", "correct it, or remove the rule");
        }
        let (offered, is_known) = (self.offered().collect::<Vec<_>>(), self.catalogue.is_some());
        for tool in survey.watched.iter().filter(|tool| is_known && !offered.contains(&tool.as_str())) {
            let fix =
                nearest(tool, &offered).map_or("define the tool".into(), |meant| format!("did you mean `{meant}`?"));
            self.report(FlawKind::UnknownTool, when, &format!("no tool matches {}", quoted(tool)), &fix);
        }
        for read in survey.reads.iter().filter(|(variable, _)| variable == "args") {
            self.argument(when, tools, &read.1, survey.guards(read));
        }
        // `args.a.b` and `args.a.c` make one mistake if there is no `a`.
        self.flaws.dedup();
        let risk = of_tool("risk");
        if !survey.reads.contains(&risk) {
            return Ok(());
        }
        let rated = |tool: &str| self.constitution.profiles.get(tool).is_some_and(|profile| profile.risk.is_some());
        let fix = "give it one under the top-level `tools`";
        match (tools.iter().find(|tool| !rated(tool)), tools.iter().any(|tool| rated(tool))) {
            (Some(tool), _) if !survey.guards(&risk) => {
                let problem = format!("`{tool}` has no `risk`, so this rule refuses its calls");
                self.report(FlawKind::RefusesCalls, when, &problem, fix);
            }
            (_, false) => self.report(FlawKind::NeverFires, when, "no tool of this rule has a `risk`", fix),
            _ => {}
        }
        Ok(())
    }

    fn assignments(&mut self, node: &Node, tools: &[&str], path: &mut Vec<Step>, guarded: bool) -> Result<()> {
        for (key, value) in node.fields().map_or(&[][..], Fields::entries) {
            path.push(Step::Key(key.text()?.into()));
            if !self.argument(key, tools, path, guarded) {
                self.assignments(value, tools, path, guarded)?;
            }
            path.pop();
        }
        Ok(())
    }
}

fn spell(path: &[Step]) -> String {
    let steps = path.iter().map(|step| match step {
        Step::Key(key) => format!(".{key}"),
        Step::Item => "[]".into(),
    });
    steps.collect::<String>().replacen('.', "", 1)
}
