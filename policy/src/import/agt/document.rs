//! One `governance.yaml`. A key that could bear on a verdict and is not carried over is an error.

use interlock_core::limits::GOVERNANCE_RULES;

use super::{condition::Condition, pattern};
use crate::{
    error::{Result, quoted},
    import::{HEAD, given, problem, render},
    literal::yaml,
    yaml::{Fields, Node},
};

/// Mildest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    Allow,
    Warn,
    Escalate,
    Deny,
}

impl Action {
    fn read(node: &Node) -> Result<Self> {
        let names = [("allow", Self::Allow), ("warn", Self::Warn), ("escalate", Self::Escalate), ("deny", Self::Deny)];
        node.choice("action", &names)
    }

    pub fn effect(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Warn => "warn",
            Self::Escalate => "review",
            Self::Deny => "deny",
        }
    }
}

pub(super) struct Document {
    pub inherits: bool,
    pub applies: bool,
    pub rules: Vec<Entry>,
    pub default: Option<Entry>,
    pub tools: Vec<String>,
    /// If so, AGT refuses a tool that is not listed.
    pub looks_up_tools: bool,
}

pub(super) struct Entry {
    /// Its file's place in the chain, and its own in that file.
    pub level: usize,
    pub at: usize,
    pub name: String,
    pub message: Option<String>,
    pub action: Action,
    pub priority: i64,
    pub overrides: bool,
    pub condition: Condition,
}

const KEYS: &[&str] =
    &["version", "name", "description", "inherit", "scope", "rules", "defaults", "tools", "intervention_points"];
const RULE_KEYS: &[&str] = &["name", "description", "message", "action", "priority", "override", "condition"];

impl Document {
    /// `room` is for how many more rules.
    pub fn read(root: &Node, level: usize, path: Option<&str>, room: usize) -> Result<Self> {
        let top = root.fields()?.only(KEYS)?;
        let rules = given(top, "rules").map_or(Ok(&[][..]), Node::list)?;
        if let Some(extra) = rules.get(room) {
            return Err(extra.fault(format!("the files have over {GOVERNANCE_RULES} rules"), "join some with `in`"));
        }
        let applies = match (top.get("scope").filter(|scope| !scope.json().is_ok_and(|it| it.is_null())), path) {
            (None, _) => true,
            (Some(scope), Some(path)) => pattern::covers(scope, path)?,
            (Some(scope), None) => return Err(scope.fault("a scope needs the action's path", "give it with --path")),
        };
        let default = given(top, "defaults").map(|node| node.fields()?.only(&["action"])?.require("action"));
        let default = default.transpose()?.map(|node| Entry::always(node, level, "default", Action::read(node)?));
        let tools = given(top, "tools").map(Node::fields).transpose()?.map_or(&[][..], Fields::entries);
        Ok(Self {
            inherits: flag(top, "inherit", true)?,
            applies,
            rules: rules.iter().map(|rule| Entry::read(rule, level)).collect::<Result<_>>()?,
            default: default.transpose()?,
            tools: tools.iter().map(|(name, _)| Ok(name.text()?.to_owned())).collect::<Result<_>>()?,
            looks_up_tools: given(top, "intervention_points").map_or(Ok(false), looks_up_tools)?,
        })
    }
}

impl Entry {
    /// Whether the other can be an exception to it.
    pub fn yields_to(&self, other: &Self) -> bool {
        other.action < self.action && (self.action != Action::Deny || other.level <= self.level)
    }

    fn always(node: &Node, level: usize, name: &str, action: Action) -> Result<Self> {
        if name.starts_with("runtime_error:") {
            return Err(node.fault("AGT reserves this name", "rename the rule"));
        }
        let (at, name, condition) = (node.offset(), name.to_owned(), Condition::always());
        Ok(Self { level, at, name, message: None, action, priority: 0, overrides: false, condition })
    }

    fn read(node: &Node, level: usize) -> Result<Self> {
        let fields = node.fields()?.only(RULE_KEYS)?;
        let whole = |node: &Node| {
            let priority = super::condition::scalar(node)?.as_i64();
            priority.ok_or_else(|| node.fault("this is not a whole number", "write one such as `10`"))
        };
        let rule = Self {
            message: given(fields, "message").map(Node::text).transpose()?.map(str::to_owned),
            priority: fields.get("priority").map_or(Ok(0), whole)?,
            overrides: flag(fields, "override", false)?,
            condition: Condition::read(fields.require("condition")?)?,
            ..Self::always(node, level, fields.require("name")?.text()?, Action::read(fields.require("action")?)?)?
        };
        let mut keys = vec![("effect", "deny".to_owned()), ("when", yaml(&rule.condition.may))];
        keys.extend(rule.message.as_deref().map(|text| ("text", yaml(text))));
        match problem(&format!("{HEAD}{}", render(&rule.name, &keys))) {
            None => Ok(rule),
            Some(why) => {
                let problem = format!("rule {} cannot be carried over: {why}", quoted(&rule.name));
                Err(node.fault(problem, "change the rule, and import the file again"))
            }
        }
    }
}

fn flag(fields: Fields<'_>, key: &str, absent: bool) -> Result<bool> {
    let Some(node) = fields.get(key) else { return Ok(absent) };
    let flag = super::condition::scalar(node)?.as_bool();
    flag.ok_or_else(|| node.fault("this is not a truth value", "write `true` or `false`, without quotes"))
}

fn looks_up_tools(points: &Node) -> Result<bool> {
    let mut found = false;
    // The rules read only the call, so after it they have nothing new to say.
    for (_, point) in points.fields()?.only(&["pre_tool_call", "post_tool_call"])?.entries() {
        let point = point.fields()?.only(&["policy", "policy_target", "policy_target_kind", "tool_name_from"])?;
        if let Some(policy) = point.get("policy") {
            policy.fields()?.only(&["id"])?.require("id")?.choice("policy", &[("agt_legacy_rules", ())])?;
        }
        // AGT refuses a call that lacks the target, so it must be one that every call has.
        let targets = ["tool_call", "tool_call.args", "tool_result", "tool_result.value"];
        point.get("policy_target").map_or(Ok(()), |node| snapshot_path(node, &targets))?;
        if let Some(node) = point.get("tool_name_from") {
            snapshot_path(node, &["tool_call.name"])?;
            found = true;
        }
    }
    Ok(found)
}

fn snapshot_path(node: &Node, known: &[&str]) -> Result<()> {
    match node.text()?.split_once('.') {
        Some(("$" | "$snap", path)) if known.contains(&path) => Ok(()),
        _ => Err(node.fault("this path cannot be carried over", format!("use `$.{}`", known.join("`, `$.")))),
    }
}
