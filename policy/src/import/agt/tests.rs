use interlock_core::{
    Verdict::{self, *},
    limits::GOVERNANCE_RULES,
};
use serde_json::{Value, json};

use super::{GovernanceFile, import_governance};
use crate::tests::{decide, load};

fn import(files: &[&str], path: Option<&str>) -> Result<String, String> {
    let chain = Vec::from_iter(files.iter().map(|&source| GovernanceFile { name: "g".into(), source: source.into() }));
    import_governance(&chain, path).map(|imported| imported.source).map_err(|error| error.to_string())
}

/// Each rule is `NAME ACTION PRIORITY OPERATOR VALUE`, on the argument `n`. A name with `!` overrides.
fn file(rules: &[&str]) -> String {
    rules.iter().fold("rules:\n".into(), |file, rule| {
        let [name, action, priority, operator, value] = rule.splitn(5, ' ').collect::<Vec<_>>()[..] else { panic!() };
        let (overrides, name) = (name.ends_with('!'), name.trim_end_matches('!'));
        format!(
            "{file}- {{name: {name}, override: {overrides}, action: {action}, priority: {priority}, \
             condition: {{field: tool_call.args.n, operator: {operator}, value: {value}}}}}\n"
        )
    })
}

fn verdict(files: &[&str], n: impl Into<Value>) -> Verdict {
    decide(&load(&import(files, Some("src/a/b.py")).unwrap()), "t", json!({"n": n.into()})).verdict
}

#[test]
fn the_first_match_by_priority_decides() {
    let rules = file(&["d deny 1 gt 10", "e escalate 2 gte 50", "a allow 3 in [70, 71]", "late allow 1 eq 20"]);
    let verdicts = [5.0, 20.0, 50.0, 70.0].map(|n| verdict(&[&rules], n));
    assert_eq!(verdicts, [Allow, DenyGoal, StructuredReviewRequired, Allow]);
    assert_eq!(verdict(&[&rules], Value::Null), Allow);
    assert_eq!(import(&[&format!("\u{feff}{}", rules.replace('\n', "\r\n"))], None), import(&[&rules], None));
}

#[test]
fn a_child_cannot_undo_a_parents_deny() {
    let parent = file(&["d deny 1 gt 10"]);
    for child in ["c allow 9 gt 0", "c warn 9 gt 0", "c escalate 9 gt 0", "d! warn 9 gt 0", "d! deny 9 gt 99"] {
        assert_eq!(verdict(&[&parent, &file(&[child])], 20), DenyGoal, "{child}");
    }
}

#[test]
fn inherit_false_sheds_all_but_the_denies() {
    let parent = file(&["d deny 1 gt 10", "a allow 2 eq 30", "e escalate 0 lt 5"]);
    assert_eq!([1, 20, 30].map(|n| verdict(&[&parent, "inherit: false"], n)), [Allow, DenyGoal, Allow]);
}

#[test]
fn a_childs_allow_counts_only_if_it_is_clear_of_the_denies_above() {
    let parent = file(&["d deny 1 gt 10", "e escalate 0 gt 0"]);
    assert_eq!(verdict(&[&parent, &file(&["c allow 9 lte 10"])], 5), Allow);
    assert_eq!(verdict(&[&parent, &file(&["c allow 9 lte 11"])], 5), StructuredReviewRequired);
}

#[test]
fn a_name_is_replaced_only_by_an_override_and_a_duplicate_still_restricts() {
    let parent = file(&["e escalate 0 gt 0"]);
    let verdicts = ["e! allow 9 eq 1", "e allow 9 eq 5", "e deny 9 eq 5"].map(|c| verdict(&[&parent, &file(&[c])], 5));
    assert_eq!(verdicts, [Allow, StructuredReviewRequired, DenyGoal]);
}

#[test]
fn a_value_of_the_wrong_type_fires_a_restriction_and_earns_no_exception() {
    assert_eq!(verdict(&[&file(&["d deny 0 contains rm"])], json!(["rm"])), DenyGoal);
    assert_eq!(verdict(&[&file(&["a allow 1 lt 5", "d deny 0 exists true"])], true), DenyGoal);
}

#[test]
fn a_pattern_keeps_the_meaning_that_it_has_in_agt() {
    let digits = file(&[r"a allow 1 matches '^(?:[\d.]{1,3})$'", "d deny 0 exists true"]);
    assert_eq!(["1.2", "\u{663}"].map(|n| verdict(&[&digits], n)), [Allow, DenyGoal]);
    assert_eq!(verdict(&[&file(&[r"d deny 0 regex '\brm\b'"])], "érm"), DenyGoal);
}

#[test]
fn a_scope_picks_the_files() {
    for (scope, expected) in [("src/", DenyGoal), ("src/*.py", DenyGoal), ("sr/", Allow), ("*.rs", Allow)] {
        let child = format!("scope: '{scope}'\n{}", file(&["d deny 0 eq 1"]));
        assert_eq!(verdict(&["rules: []", &child], 1), expected, "{scope}");
    }
    assert!(import(&["rules: []", "scope: src/"], None).unwrap_err().contains("--path"));
    assert!(import(&["scope: src/"], Some("docs")).unwrap_err().contains("no file's scope"));
}

#[test]
fn the_default_action_and_the_list_of_tools_hold() {
    let closed = format!("defaults: {{action: deny}}\n{}", file(&["a allow 0 eq 1"]));
    assert_eq!([1, 2].map(|n| verdict(&[&closed], n)), [Allow, DenyGoal]);
    let bound = "intervention_points: {pre_tool_call: {tool_name_from: $.tool_call.name}}\ntools: {u: {}}";
    assert_eq!([verdict(&[bound], 1), verdict(&[bound, "tools: {t: {}}"], 1)], [DenyGoal, Allow]);
}

#[test]
fn what_cannot_be_carried_over_is_an_error_with_its_place() {
    let rules = ["transform 0 eq 1", "deny 0 near 1", "deny 0 gt a", "deny 0 eq 1e3", "deny 0 exists false"];
    let patterns = ["[a&&b]", "(?x)a", "a++", "(a"].map(|pattern| format!("deny 0 regex '{pattern}'"));
    let rules = rules.map(String::from).into_iter().chain(patterns).map(|rule| file(&[&format!("r {rule}")]));
    let field = file(&["r deny 0 gt 1"]).replace("tool_call.args", "envelope.budgets");
    for source in rules.chain([field, "\nrule: []".into(), "\nintervention_points: {output: {}}".into()]) {
        assert!(import(&[&source], None).is_err_and(|error| error.starts_with("g:2: ")), "{source}");
    }
}

#[test]
fn files_past_a_limit_are_refused() {
    let many = file(&vec!["a allow 1 eq 1"; GOVERNANCE_RULES]);
    assert!(import(&[&file(&["d deny 0 gt 0"]), &many], None).unwrap_err().contains("over 1000 rules"));
    let long = file(&[vec!["a allow 1 eq 1"; 99], vec!["d deny 0 gt 0"]].concat());
    assert!(import(&[&long], None).unwrap_err().starts_with("g:101: rule `d`"));
}

#[test]
fn a_child_lifts_neither_a_default_deny_nor_a_list_of_tools() {
    assert_eq!(verdict(&["defaults: {action: deny}", &file(&["c allow 9 gt 0"])], 1), DenyGoal);
    let listed = "tools: {u: {}}\nintervention_points: {pre_tool_call: {tool_name_from: $.tool_call.name}}";
    assert_eq!(verdict(&[listed, "inherit: false"], 1), DenyGoal);
}

#[test]
fn what_agt_would_read_otherwise_is_refused() {
    for source in [file(&["d deny 1 eq 12:30"]), file(&["d deny 1 eq 1_000.5"]), "scope: ''".into()] {
        assert!(import(&[&source], Some("a")).is_err(), "{source}");
    }
    assert_eq!(verdict(&[&file(&["d deny 1 eq '12:30'"])], "12:30"), DenyGoal);
    assert!(crate::import("Governance.yaml", "defaults: {action: deny}\nrules: []").is_err());
}
