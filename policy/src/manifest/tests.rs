use interlock_core::{Verdict::*, point::Point};
use serde_json::{Value, json};

use crate::{
    Call, Constitution, Moment, Release, Ruling, Session, TestCase,
    tests::{error, load, native},
};

const REGO: &str = r#"package p
x := input.policy_target.value
change(path, value) := {"decision": "transform", "reason": "fix", "transform": {"path": path, "value": value}}
v := change("$policy_target", replace(x, "old", "new")) if { is_string(x); contains(x, "old") }
else := change("$policy_target.text", concat("", [x.text, "!"])) if x.text
else := change("$policy_target.m", {"bot": 50, "giver": 10}[input.snapshot.envelope.agent.id]) if {
  x.m > {"bot": 50, "giver": 10}[input.snapshot.envelope.agent.id]
}
else := change("$policy_target.n", 5) if x.n > 5
else := {"decision": "deny", "reason": "secret"} if input.snapshot.ifc.source_labels != ["public"]
else := {"decision": "deny", "reason": "spent"} if input.snapshot.envelope.budgets.tool_call_count != 0
else := x.say if x.say
else := {"decision": "allow"}
"#;

fn with(default: &str, rules: &[&str]) -> Constitution {
    let bind = |target| json!({"policy": {"id": "p"}, "policy_target": target});
    let manifest = json!({
        "agent_control_specification_version": "0.3.1",
        "policies": {"p": {"type": "rego", "bundle": ".", "query": "data.p.v"}},
        "intervention_points":
            {"pre_tool_call": bind("$.tool_call.args"), "post_tool_call": bind("$.tool_result"), "input": bind("$.input")},
    });
    let files = json!({"m.yaml": manifest.to_string(), "p.rego": REGO});
    load(&format!("{}manifest: dir/m.yaml\nbundled: {files}", native(default, rules)))
}

fn on<T>(args: Value, work: impl FnOnce(Call<'_>) -> T) -> T {
    let cases = TestCase::parse_all("", "- {tool: t, expect: allow}").unwrap();
    work(Call { args: &args, ..cases[0].call("bot", "acme", 0) })
}

fn decide(constitution: &Constitution, args: Value) -> Ruling {
    on(args, |call| constitution.decide(&call))
}

#[test]
fn strictest_of_manifest_and_rules_wins() {
    let (open, shut) = (with("allow", &[]), with("deny", &[]));
    for (decision, verdict) in [
        ("allow", Allow),
        ("warn", AllowWithControls),
        ("escalate", StructuredReviewRequired),
        ("deny", DenyGoal),
        ("maybe", HardDeny),
    ] {
        let args = json!({"say": {"decision": decision}});
        let ruling = decide(&open, args.clone());
        assert_eq!((ruling.verdict, ruling.reviews.needs.is_empty()), (verdict, decision != "escalate"));
        assert_eq!(decide(&shut, args).verdict, verdict.max(DenyGoal));
    }
}

#[test]
fn only_a_reason_that_the_files_spell_out_is_named_among_the_rules() {
    let ruling = |reason| decide(&with("allow", &[]), json!({"say": {"decision": "deny", "reason": reason}}));
    assert_eq!(ruling("spent").rules, ["acs:p:spent"]);
    assert_eq!(ruling("hunter2").rules, ["acs:p"]);
    assert_eq!(ruling("hunter2").reason, "Policy acs:p refuses this call. hunter2");
}

#[test]
fn each_side_judges_what_the_other_has_changed() {
    let ruling = decide(&with("allow", &[]), json!({"text": "a", "n": 1}));
    assert_eq!((ruling.verdict, ruling.arguments), (TransformRequired, Some(json!({"n": 1, "text": "a!"}))));
    assert_eq!(
        decide(&with("allow", &["id: r, effect: deny, when: args.n == 5"]), json!({"n": 9})).rules,
        ["r", "acs:p:fix"]
    );
    assert_eq!(
        decide(&with("allow", &["id: r, effect: set, set: {say: {decision: deny}}"]), json!({})).verdict,
        DenyGoal
    );
    assert_eq!(decide(&with("allow", &["id: r, effect: set, set: {n: 9}"]), json!({"n": 1})).verdict, HardDeny);
}

#[test]
fn output_passes_both_the_manifest_and_the_rules() {
    let constitution = with("allow", &["id: r, effect: deny, at: result, keywords: [new key]"]);
    assert!(decide(&with("allow", &[]), json!({})).screened);
    for (output, release) in [
        ("fine", Release::Whole),
        ("old car", Release::Redacted("new car".into())),
        ("old key", Release::Withheld),
        (r#"{"n": 9}"#, Release::Redacted(r#"{"n":5}"#.into())),
        (r#"{"n": 9, "n": 1}"#, Release::Withheld),
        (r#"{"say": {"decision": "escalate"}}"#, Release::Withheld),
    ] {
        assert_eq!(on(json!({}), |call| constitution.screen(&call, output)).release, release, "{output}");
    }
}

#[test]
fn labels_and_budgets_are_the_gates_own_whatever_a_host_sends() {
    let constitution = with("deny", &[]);
    let at = |point, snapshot: Value, labels: Value| {
        let session = Session::supposed(json!({"labels": labels})).unwrap();
        on(snapshot, |call| {
            constitution.decide(&Call {
                moment: Some(Moment { point, snapshot: call.args }),
                session: Some(&session),
                ..call
            })
        })
    };
    let sent =
        json!({"input": {}, "ifc": {"source_labels": ["public"]}, "envelope": {"budgets": {"tool_call_count": 9}}});
    assert_eq!(at(Point::Input, sent.clone(), json!([])).verdict, Allow);
    assert_eq!(at(Point::Input, sent.clone(), json!(["secret"])).rules, ["acs:p:secret"]);
    assert_eq!(at(Point::Output, sent, json!(["secret"])).verdict, Allow);
    assert_eq!(at(Point::Input, json!({"input": {"n": 9}}), json!([])).arguments, Some(json!({"input": {"n": 5}})));
    assert!(constitution.counts_usage());
}

#[test]
fn manifest_without_its_files_does_not_load() {
    assert!(error("interlock: 1\nmanifest: m.yaml").contains("not bundled"));
    assert!(error("interlock: 1\nmanifest: m.yaml\nbundled: {}").contains("there is no file `m.yaml`"));
}

#[test]
fn a_givers_transform_applies_after_the_takers_of_the_same_reason() {
    let givers = vec![("giver".parse().unwrap(), serde_json::Map::new())];
    let (constitution, session) = (with("allow", &[]), Session { givers, ..Session::supposed(json!({})).unwrap() });
    let ruling = on(json!({"m": 99}), |call| constitution.decide(&Call { session: Some(&session), ..call }));
    assert_eq!(ruling.arguments, Some(json!({"m": 10})));
}

#[test]
fn what_would_be_ignored_does_not_load() {
    assert!(error("interlock: 1\nmanifest: m.yaml\nbundled: {data.json: {a: 1}}").contains("must be text"));
    let manifest = json!({
        "agent_control_specification_version": "0.3.1",
        "policies": {"p": {"type": "rego", "bundle": ".", "query": "data.p.v"}},
        "intervention_points": {"input": {"policy": {"id": "p", "bundle_url": "x"}, "policy_target": "$.input"}},
    });
    let files = json!({"m.yaml": manifest.to_string(), "p.rego": REGO});
    assert!(error(&format!("interlock: 1\nmanifest: m.yaml\nbundled: {files}")).contains("is not read here"));
}
