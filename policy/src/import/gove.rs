//! gove-zone's rules as native ones.

use interlock_core::Name;
use serde_json::{Value, json};

use super::{Rule, any, given, holds, matches};
use crate::{
    context::contains_as_cel,
    error::{Result, quoted},
    literal::{cel, string, yaml_list},
    yaml::{Fields, Node},
};

pub(super) const NOTE: &str = "State is read from the call's context, never from a `state` or `context` argument. \
    Where rules overlap the strictest wins, not the first.";

const SELECTORS: &[&str] = &["effect", "path_prefix", "state_equals", "state_contains", "args_bound_to", "tiers"];
const OTHER_KEYS: &[&str] = &["id", "reason", "tools", "allow", "trust_tier_key"];
const PATH_ARGUMENTS: [&str; 3] = ["file_path", "path", "notebook_path"];

pub(super) fn is_bundle(top: Fields<'_>) -> bool {
    let rules = || top.get("rules").map_or(&[][..], Node::items).iter().flat_map(Node::fields);
    let some_rule_has = |keys: &[&str]| rules().any(|rule| keys.iter().any(|key| rule.get(key).is_some()));
    // Both formats require `id`. Only acgs-lite requires `text`.
    !some_rule_has(&["keywords", "patterns"])
        && (rules().any(|rule| rule.get("text").is_none()) || some_rule_has(SELECTORS))
}

pub(super) fn read(top: Fields<'_>) -> Result<Vec<Rule<'_>>> {
    let mut explorers = Vec::new();
    for (tool, tier) in entries(top, "tool_tiers")? {
        if tier.choice("tier", TIERS)? {
            explorers.extend(spellings(tool.text()?));
        }
    }
    top.require("rules")?.list()?.iter().map(|rule| read_rule(rule.fields()?, &explorers)).collect()
}

/// Whether a tier only explores.
const TIERS: &[(&str, bool)] = &[("explore", true), ("commit", false)];

fn read_rule<'a>(fields: Fields<'a>, explorers: &[&str]) -> Result<Rule<'a>> {
    let effects = [("deny", "deny"), ("escalate", "review")];
    let effect = given(fields, "effect").map_or(Ok("deny"), |node| node.choice("effect", &effects))?;
    let mut rule = Rule::new(fields, given(fields, "reason"), effect)?;
    let allow = given(fields, "allow").map(Node::fields).transpose()?;
    let known = [(Some(fields), [SELECTORS, OTHER_KEYS].concat()), (allow, vec!["actors", "trust_tiers"])];
    for (fields, known) in known {
        for (key, _) in fields.map_or(&[][..], Fields::entries) {
            if !known.contains(&key.text()?) {
                return Err(rule.refuse(&format!("the field {} is unknown", quoted(key.text()?))));
            }
        }
    }

    let tools: Vec<_> = texts(fields, "tools")?.into_iter().flat_map(spellings).collect();
    if let Some(tool) = tools.iter().find(|tool| tool.parse::<Name>().is_err()) {
        return Err(rule.refuse(&format!("{} is not a tool's name", quoted(tool))));
    }
    rule.keys.extend((!tools.is_empty()).then(|| ("tools", yaml_list(&tools))));
    path_prefix(&mut rule, &texts(fields, "path_prefix")?);
    state(&mut rule, fields)?;

    let tiers = given(fields, "tiers").map_or(&[][..], Node::items).iter().map(|tier| tier.choice("tier", TIERS));
    let tiers = tiers.collect::<Result<Vec<_>>>()?;
    if !tiers.is_empty() && !tiers.contains(&false) {
        rule.when.push(format!("tool.name in {}", cel(&json!(explorers))));
        rule.notes.push("it applies to every call of a tool registered as `explore`.".into());
    } else if !tiers.is_empty() && !tiers.contains(&true) && !explorers.is_empty() {
        rule.notes.push("a call cannot declare itself `explore`, so it applies to those tools too.".into());
    }

    let exempt = |key| allow.map_or(Ok(Vec::new()), |allow| texts(allow, key));
    let (actors, trusted) = (exempt("actors")?, exempt("trust_tiers")?);
    if !actors.is_empty() {
        rule.when.push(format!("!(agent.name in {})", cel(&json!(actors))));
    }
    if !trusted.is_empty() {
        let key = given(fields, "trust_tier_key").map_or(Ok("trust_tier"), Node::text)?;
        rule.when.push(format!("!{}", holds("agent", key, |tier| format!("{tier} in {}", cel(&json!(trusted))))));
        rule.notes.push(format!("an agent is exempt by its roster attribute {}, not by its own word.", string(key)));
    }
    Ok(rule)
}

fn path_prefix(rule: &mut Rule<'_>, prefix: &[&str]) {
    let segments = prefix.iter().flat_map(|part| part.split(['/', '\\'])).filter(|segment| !segment.is_empty());
    let segments: Vec<_> = segments.map(regex::escape).collect();
    if !segments.is_empty() {
        let (gap, end) = (r"[/\\](\.?[/\\])*", r"([/\\]|$)");
        let pattern = format!(r"^(\.?[/\\])*{}{end}|(^|[/\\])\.\.{end}", segments.join(gap));
        let under = format!("(type(args[k]) == list || {})", matches("args[k]", &pattern));
        rule.when.push(some_argument(&PATH_ARGUMENTS, &under));
        rule.notes.push("it also fires on any path that holds `..`, which could lead there.".into());
    }
}

fn state(rule: &mut Rule<'_>, fields: Fields<'_>) -> Result<()> {
    for (key, value) in entries(fields, "state_equals")? {
        let (key, value) = (key.text()?, value.json()?);
        let sent = holds("context", key, |actual| format!("{actual} == {}", cel(&value)));
        // An absent key reads as null.
        let absent = value.is_null().then(|| format!("!({} in context)", string(key)));
        rule.when.push(any([sent].into_iter().chain(absent).chain(derived(key, &value, r"^\s*", r"\s*$"))));
    }
    for (key, value) in entries(fields, "state_contains")? {
        for part in value.items() {
            let (key, part) = (key.text()?, part.json()?);
            let sent = holds("context", key, |actual| contains_as_cel(actual, &part));
            rule.when.push(any([sent].into_iter().chain(derived(key, &part, "", ""))));
        }
    }
    let mut unbound = Vec::new();
    for (argument, key) in entries(fields, "args_bound_to")? {
        let key = key.text()?;
        let same = |given: &str| holds("context", key, |bound| format!("{bound} != null && {given} == {bound}"));
        unbound.push(format!("!(type(args) == map && {})", holds("args", argument.text()?, same)));
    }
    rule.when.extend((!unbound.is_empty()).then(|| any(unbound)));
    Ok(())
}

/// gove-zone's `validate` fills in the state's `command` and `path` from the arguments.
fn derived(key: &str, value: &Value, start: &str, end: &str) -> Option<String> {
    let arguments: &[&str] = match key {
        "command" => &["command"],
        "path" => &PATH_ARGUMENTS,
        _ => return None,
    };
    let words: Vec<_> = value.as_str()?.split(' ').map(regex::escape).collect();
    Some(some_argument(arguments, &matches("args[k]", &format!("{start}{}{end}", words.join(r"\s+")))))
}

/// CEL: `test` is true of `args[k]`, for one of these names as `k`.
fn some_argument(names: &[&str], test: &str) -> String {
    format!("(type(args) == map && {}.exists(k, k in args && {test}))", cel(&json!(names)))
}

/// gove-zone's `gate` puts `runtime.` before a tool's name, and its library does not.
fn spellings(tool: &str) -> impl Iterator<Item = &str> {
    tool.strip_prefix("runtime.").into_iter().chain([tool])
}

fn texts<'a>(fields: Fields<'a>, key: &str) -> Result<Vec<&'a str>> {
    given(fields, key).map_or(&[][..], Node::items).iter().map(Node::text).collect()
}

fn entries<'a>(fields: Fields<'a>, key: &str) -> Result<&'a [(Node, Node)]> {
    Ok(given(fields, key).map(Node::fields).transpose()?.map_or(&[][..], Fields::entries))
}
