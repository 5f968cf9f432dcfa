use serde_json::json;

use super::*;

const HEAD: &str = "agent_control_specification_version: 0.3.1-beta\n";
const POINT: &str = "intervention_points: {input: {policy: {id: p}, policy_target: $.input}}\n";

fn load(manifest: &str, more: &[(&str, &str)]) -> Result<Runtime, String> {
    let mut files: Files = more.iter().map(|&(path, text)| (path.into(), text.into())).collect();
    files.insert("m.yaml".into(), format!("{HEAD}{manifest}"));
    Runtime::load("m.yaml", &mut |path, wanted| within(&files, path, wanted))
}

fn rego(rules: &str) -> Runtime {
    let manifest = format!("policies: {{p: {{type: rego, bundle: b, query: data.p.v}}}}\n{POINT}");
    let module = format!("package p\nx := input.policy_target.value\n{rules}");
    load(&manifest, &[("b/p.rego", &module), ("b/a/b/data.json", r#"{"cap": 5}"#), ("b/p_test.rego", "?")]).unwrap()
}

fn cedar(policies: &str) -> Runtime {
    load(&format!("policies: {{p: {{type: cedar, policy_path: p}}}}\n{POINT}"), &[("p", policies)]).unwrap()
}

fn says(runtime: &Runtime, input: Value) -> String {
    match runtime.evaluate(Point::Input, json!({"input": input, "envelope": {"agent": {"id": "a"}}}), &Value::Null) {
        Ok(Evaluation { verdict, .. }) => format!("{:?} {}", verdict.decision, verdict.reason.unwrap_or_default()),
        Err(Failure { cause, .. }) => format!("failed: {cause}"),
    }
}

#[test]
fn rego_reads_its_data_and_an_undefined_verdict_fails() {
    let runtime = rego("import data.a.b\nv := {\"decision\": \"allow\"} if x <= b.cap");
    assert_eq!([says(&runtime, json!(5)), says(&runtime, json!(6))], ["Allow ", "failed: `data.p.v` is undefined"]);
}

#[test]
fn rego_has_no_clock_chance_or_network_and_a_failed_function_is_an_error() {
    for call in
        [r#"rand.intn("a", 9)"#, "time.now_ns()", "http.send({})", "opa.runtime()", r#"uuid.rfc4122("a")"#, "lower(x)"]
    {
        let said = says(
            &rego(&format!("default v := {{\"decision\": \"allow\"}}\nv := {{\"decision\": \"warn\"}} if {call}")),
            json!(1),
        );
        assert!(said.starts_with("failed"), "{call}: {said}");
    }
}

#[test]
fn rego_stops_at_its_limits() {
    let runtime = rego(
        r#"v := {"decision": "allow"} if count([1 | some a in numbers.range(1, x); some b in numbers.range(x, 1)]) == x * x"#,
    );
    assert_eq!(says(&runtime, json!(10)), "Allow ");
    assert_eq!(says(&runtime, json!(1000)), "failed: it is past the limit of 1000000 steps");
    assert!(says(&runtime, json!(10_001)).contains("a range holds up to"));
}

#[test]
fn cedar_forbid_that_errors_fails() {
    let runtime = cedar(
        r#"permit(principal, action, resource); @id("big") forbid(principal, action, resource) when { context.input.n > 5 };"#,
    );
    assert_eq!([says(&runtime, json!({"n": 5})), says(&runtime, json!({"n": 6}))], ["Allow ", "Deny big"]);
    for input in [json!({}), json!({"n": "6"}), json!({"n": 6.5}), json!({"n": null}), json!({"n": u64::MAX})] {
        assert!(says(&runtime, input.clone()).starts_with("failed"), "{input}");
    }
}

#[test]
fn cedar_gives_the_strictest_advice_and_no_argument_poses_as_an_entity() {
    let runtime = cedar(
        r#"@advice("{\"verdict\": \"warn\"}") permit(principal, action, resource) when { context.input == 1 };
        @advice("{\"verdict\": \"escalate\", \"reason\": \"ask\"}") permit(principal, action, resource) when { context.input == 1 };
        permit(principal, action, resource) when { context.input == principal };"#,
    );
    assert_eq!(says(&runtime, json!(1)), "Escalate ask");
    assert!(runtime.spells("ask"));
    assert_eq!(says(&runtime, json!({"__entity": {"type": "Agent", "id": "a"}})), "Deny ");
}

#[test]
fn parents_only_add_and_name_files_from_their_own_place() {
    let parent = format!("{HEAD}policies: {{p: {{type: cedar, policy_path: p}}}}\ntools: {{t: {{a: 1}}}}");
    let cycle = format!("{HEAD}extends: [m.yaml]");
    let files = [("d/up.yaml", &*parent), ("d/p", "permit(principal, action, resource);"), ("cycle.yaml", &cycle)];
    let with = |more: &str| load(&format!("{POINT}{more}"), &files);
    assert_eq!(says(&with("extends: [./d/up.yaml]").unwrap(), json!(1)), "Allow ");
    for (more, cause) in [
        ("extends: [d/up.yaml]\ntools: {t: {a: 2}}", "differ on `tools.t`"),
        ("extends: [d/up.yaml]\napproval: {on_timeout: allow}", "silence approves nothing"),
        ("extends: [d/up.yaml]\ntool: {}", "unknown field `tool`"),
        ("extends: [cycle.yaml]", "extends itself"),
        ("extends: [d/../../up.yaml]", "outside"),
        ("extends: ['https://example.com/m.yaml']", "nothing is fetched"),
        ("policies: {p: {type: custom, adapter: a}}", "only the types"),
    ] {
        let error = with(more).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}
