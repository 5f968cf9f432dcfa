mod properties;
mod transforms;

use interlock_core::{
    Controls,
    Verdict::{self, *},
    limits,
};
use miette::Diagnostic;
use serde_json::{Value, json};

use crate::{Call, Constitution, Ruling};

/// 2030-01-31T12:00:00Z
pub(crate) const NOON: u64 = 1_896_091_200_000;

pub(crate) fn load(source: &str) -> Constitution {
    Constitution::parse("c.yaml", source).unwrap_or_else(|error| panic!("{error}"))
}

pub(crate) fn error(source: &str) -> String {
    Constitution::parse("c.yaml", source).unwrap_err().to_string()
}

pub(crate) fn native(default: &str, rules: &[&str]) -> String {
    rules
        .iter()
        .fold(format!("interlock: 1\ndefault: {default}\nrules:\n"), |file, rule| format!("{file}  - {{{rule}}}\n"))
}

pub(crate) fn decide_in(constitution: &Constitution, tool: &str, args: Value, context: Value) -> Ruling {
    let attributes = json!({"name": "root", "accounts": ["a1"]});
    let attributes = attributes.as_object().unwrap();
    constitution.decide(&Call {
        tool,
        args: &args,
        agent: "bot-1",
        attributes,
        tenant: "acme",
        context: &context,
        confidence: None,
        session: None,
        moment: None,
        links: None,
        cwd: None,
        now: NOON,
    })
}

pub(crate) fn decide(constitution: &Constitution, tool: &str, args: Value) -> Ruling {
    decide_in(constitution, tool, args, json!({}))
}

fn ruling(default: &str, rules: &[&str]) -> Ruling {
    decide(&load(&native(default, rules)), "get_order", json!({}))
}

fn acgs(rule: &str, text: &str, context: Value) -> Verdict {
    decide_in(&load(&format!("rules:\n  - {{id: r, text: t, {rule}}}")), "", text.into(), context).verdict
}

#[test]
fn each_effect_names_its_decision() {
    for (effect, verdict) in [
        ("allow", Allow),
        ("allow, controls: {timeout: 1s}", AllowWithControls),
        ("warn", AllowWithControls),
        ("review", StructuredReviewRequired),
        ("replan", ReplanRequired),
        ("deny, alternative: Ask", DenyOperationWithAlternative),
        ("Deny", DenyGoal),
        ("halt", HardDeny),
    ] {
        assert_eq!(ruling("allow", &[&format!("id: r, effect: {effect}")]).verdict, verdict, "{effect}");
    }
}

#[test]
fn only_an_allow_rule_lifts_the_default() {
    assert_eq!(decide(&load("interlock: 1"), "t", json!({})).verdict, DenyGoal);
    for effect in ["warn", "review", "replan"] {
        let ruling = ruling("deny", &[&format!("id: r, effect: {effect}")]);
        assert_eq!((ruling.verdict, &*ruling.reason), (DenyGoal, "No rule allows this call."));
    }
    assert_eq!(ruling("review", &["id: r, effect: warn"]).verdict, StructuredReviewRequired);
    assert_eq!(ruling("review", &["id: r, effect: replan"]).verdict, ReplanRequired);
    let allowed = ruling("deny", &["id: r, text: Fine, effect: allow"]);
    assert_eq!((allowed.verdict, &*allowed.reason), (Allow, ""));
}

#[test]
fn refusal_says_which_rule_why_and_what_to_do() {
    let rules =
        ["id: w, effect: warn", "id: push, text: No pushing, effect: deny, alternative: Ask", "id: a, effect: warn"];
    let ruling = ruling("deny", &rules);
    assert_eq!(ruling.verdict, DenyOperationWithAlternative);
    assert_eq!(ruling.rules, ["push", "a", "w"]);
    assert_eq!(ruling.reason, "Rule push denies this call: No pushing. Instead: Ask.");
}

#[test]
fn tightest_controls_hold() {
    let rules = [
        "id: a, effect: allow, controls: {timeout: 2s, output_bytes: 10}",
        "id: b, effect: allow, controls: {timeout: 500ms}",
        "id: c, effect: allow",
    ];
    assert_eq!(ruling("deny", &rules).controls, Controls { timeout_ms: Some(500), output_bytes: Some(10) });
}

#[test]
fn rule_fires_only_when_all_its_selectors_hold() {
    for (selectors, fires) in [
        ("tools: get_order", true),
        ("tools: [get_*, '*order']", true),
        ("tools: get", false),
        ("agents: bot-?, tenants: [x, acme]", true),
        ("agents: root, tenants: acme", false),
        ("agents: bot-1, tenants: other", false),
        ("tools: other, keywords: order", false),
        ("tools: get_*, keywords: order", true),
        ("tools: get_*, keywords: refund", false),
        ("keywords: refund, when: args.missing", false),
        ("keywords: refund, patterns: ord", true),
        ("valid_from: 2030-01-31, valid_until: 2030-01-31", true),
        ("valid_from: 2030-02-01", false),
        ("valid_until: 2030-01-30", false),
        ("valid_until: 9999-12-31", true),
        ("valid_until: '2030-01-31T12:00:00Z'", true),
        ("valid_until: '2030-01-31T12:30:00+01:00'", false),
    ] {
        let fired = ruling("allow", &[&format!("id: r, effect: deny, {selectors}")]).rules;
        assert_eq!(fired.len(), usize::from(fires), "{selectors}");
    }
}

#[test]
fn mistake_is_named_with_its_line_and_fix() {
    for (rule, expected) in [
        ("id: r, effect: deny, keyword: a", "unknown key `keyword`; did you mean `keywords`?"),
        ("id: r, effect: dney", "did you mean `deny`?"),
        ("id: r", "`effect` is missing"),
        ("id: first, effect: deny", "two rules have the id `first`"),
        ("id: r, effect: deny, effect: allow", "duplicate"),
        ("id: r, effect: deny, controls: {timeout: 1s}", "`effect: allow`"),
        ("id: r, effect: allow, controls: {timeout: 10}", "write `10s`"),
        ("id: r, effect: allow, tools: ", "the value is empty"),
        ("id: r, effect: deny, keywords: []", "could never fire"),
        ("id: r, effect: deny, tools: 'a, b'", "`[a, b]`"),
        ("id: r, effect: deny, tools: 'a*,b*'", "`[a, b]`"),
        ("id: r, effect: deny, keywords: a*b", "use `patterns`"),
        ("id: r, effect: deny, keywords: \"\\u200b\"", "nothing to look for"),
        ("id: r, effect: deny, patterns: 'a(?=b)'", "look-around"),
        ("id: r, effect: deny, valid_from: 2030-02-30", "not a date"),
        ("id: r, effect: deny, valid_from: 2030-02-02, valid_until: 2030-02-01", "could never fire"),
        ("id: r, effect: deny, when: !args.a || args.b", "quote"),
        ("id: r, effect: deny, \"a\\e\\nb\": 1", "unknown key `a  b`"),
    ] {
        let file = native("allow", &["id: first, text: Grüße, effect: warn", rule]);
        for file in [format!("\u{feff}{}", file.replace('\n', "\r\n")), file] {
            let message = error(&file);
            assert!(message.starts_with("c.yaml:5: ") && message.contains(expected), "{rule}: {message}");
        }
    }
    for when in ["! args.a", "!args.a && args.b", "!has(args.a) == true", "!(args.a in [1])", "!args.a"] {
        let message = error(&format!("interlock: 1\nrules:\n- id: r\n  effect: deny\n  when: {when}\n"));
        assert!(message.starts_with("c.yaml:5: ") && message.contains("quote"), "{message}");
    }
    assert!(error("interlock: 2").contains("version"));
}

#[test]
fn diagnostic_underlines_the_mistake() {
    let source = native("allow", &["id: ü, effect: deny, keyword: a"]);
    let error = Constitution::parse("c.yaml", &source).unwrap_err();
    let label = error.labels().unwrap().next().unwrap();
    assert_eq!(&source[label.offset()..][..label.len()], "keyword");
    assert_eq!(error.help().unwrap().to_string(), "did you mean `keywords`?");
}

#[test]
fn crlf_bom_tabs_and_aliases_read_like_a_clean_file() {
    let file = "interlock: 1\nrules:\n  - &base\n    id: a\n    effect: deny\n    text: |\n      Größe\tzählt\n    \
                keywords: [007]\n  - {<<: *base, id: b}\n";
    for file in [file.into(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
        let ruling = decide(&load(&file), "", json!("agent 007"));
        assert_eq!(ruling.reason, "Rule a denies this call: Größe zählt. Rule b denies this call: Größe zählt.");
    }
}

#[test]
fn file_past_a_limit_is_refused() {
    let comment = format!("interlock: 1\n#{}", "x".repeat(limits::CONSTITUTION_BYTES));
    assert!(error(&comment).contains("the file is over the limit"));
    assert!(error(&format!("interlock: 1\nrules: [{}]", "a,".repeat(limits::RULES + 1))).contains("10000 rules"));
    assert!(error(&format!("rules: []\nmetadata: {}{}", "[".repeat(64), "]".repeat(64))).contains("64 levels"));
    assert!(error(&"[".repeat(100_000)).starts_with("c.yaml:1: "));
    let aliases = format!("rules: []\na: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(100));
    assert!(error(&aliases).contains("aliases included"));
    let long = "x".repeat(5000);
    for keys in [format!("id: {long}"), format!("id: r, text: {long}"), format!("id: r, keywords: {long}")] {
        assert!(error(&native("allow", &[&format!("effect: deny, {keys}")])).contains("is over"));
    }
}

#[test]
fn acgs_action_decides_and_severity_is_its_default() {
    for (keys, verdict) in [
        ("category: x", DenyGoal),
        ("severity: ' Critical '", DenyGoal),
        ("severity: medium", AllowWithControls),
        ("severity: critical, workflow_action: warn", AllowWithControls),
        ("severity: low, workflow_action: block", DenyGoal),
        ("severity: low, workflow_action: null", DenyGoal),
        ("severity: low, workflow_action: ''", DenyGoal),
        ("workflow_action: block_and_notify", DenyGoal),
        ("workflow_action: require_human_review", StructuredReviewRequired),
        ("workflow_action: escalate_to_senior", StructuredReviewRequired),
        ("workflow_action: halt_and_alert", HardDeny),
        ("enabled: no", Allow),
        ("deprecated: True", Allow),
        ("valid_from: '', valid_until: 2030-02-01, patterns: [], condition: {}", DenyGoal),
        ("valid_until: 2030-01-31", Allow),
    ] {
        let backdated = json!({"timestamp": "2040-01-01"});
        assert_eq!(acgs(&format!("keywords: [ssn], {keys}"), "review className", backdated), verdict, "{keys}");
    }
    assert_eq!(acgs("severity: critical", "anything", json!({})), Allow);
    assert_eq!(acgs("keywords: [ssn]", "hello", json!({"action_detail": "ssn"})), DenyGoal);
}

#[test]
fn acgs_condition_tests_the_context() {
    for (condition, context, fires) in [
        ("env: Prod", json!({"environment": " PROD "}), true),
        ("env: prod", json!({"env": "dev", "environment": "prod"}), true),
        ("env: prod", json!({"env": "dev"}), false),
        ("env: prod", json!({}), false),
        ("env: {value: prod, missing: match}", json!({}), true),
        ("tier: 1, live: yes", json!({"tier": 1.0, "live": true}), true),
        ("tier: 1, live: yes", json!({"tier": 1, "live": false}), false),
        ("role: {op: not_equals, value: admin}", json!({}), true),
        ("role: {op: not_equals, value: admin}", json!({"role": "admin"}), false),
        ("role: {op: in, value: [a, b]}", json!({"role": "b"}), true),
        ("role: {op: not_in, value: [a, b]}", json!({"role": "b"}), false),
        ("path: {op: contains, value: etc}", json!({"path": "/etc/x"}), true),
        ("n: {op: gt, value: 5}", json!({"n": 1}), true),
    ] {
        let verdict = acgs(&format!("keywords: [x], condition: {{{condition}}}"), "x", context);
        assert_eq!(verdict == DenyGoal, fires, "{condition}");
    }
}

#[test]
fn acgs_file_that_would_enforce_less_than_it_says_is_refused() {
    let message = error("rules:\n  - id: r\n    effect: deny\n");
    assert!(message.starts_with("c.yaml:3: `effect`") && message.ends_with("add `interlock: 1` at the top"));
    assert!(error("default: deny\nrules: []").contains("`interlock: 1`"));
    assert!(error("rules: [{id: r, commands: [rm]}]").contains("`interlock: 1`"));
    assert!(error("Interlock: 1\nrules: []").contains("did you mean `interlock`?"));
    assert!(error("rules: [{id: r, keyword: [a]}]").contains("did you mean `keywords`?"));
    assert!(error("name: something else").contains("`rules` is missing"));
    assert!(error("").contains("not a constitution"));
}
