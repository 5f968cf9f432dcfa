use interlock_core::limits::ARGUMENT_BYTES;
use serde_json::json;

use super::Desk;

#[test]
fn check_needs_no_home_and_exits_by_its_decision() {
    let desk = Desk::new();
    desk.write(
        "rules.yaml",
        "interlock: 1\ndefault: allow\nrules:\n  - {id: look, effect: review, tools: pay}\n  \
         - {id: never, effect: deny, keywords: [ssn]}\n",
    );
    desk.write("saved.json", "\u{feff}{\r\n\"field\": \"ssn\"\r\n}\r\n");
    desk.write("huge.json", &" ".repeat(ARGUMENT_BYTES + 1));
    let code = |rest| desk.run(&format!("policy check rules.yaml {rest}")).code;
    assert_eq!(["read", "pay", "read @saved.json", "--text ssn", "read --text ssn"].map(code), [0, 4, 3, 3, 2]);
    assert_eq!(desk.json("policy check rules.yaml --text ssn")["rules"], json!(["never"]));
    desk.fails(r#"policy check rules.yaml read {"a":1,"a":2}"#, 1, "cannot read the arguments");
    desk.fails("policy check rules.yaml read @huge.json", 1, "larger than the limit");
}

const RULES: &str = "interlock: 1
rules:
  - {id: desk, effect: allow, tools: refund, when: \"agent.team == 'desk'\"}
  - {id: large, text: Ask first, effect: review, tools: refund, when: args.amount > 100}
  - {id: quiet, effect: set, tools: refund, set: {notify: false}}
  - {id: private, effect: deny, at: result, keywords: secret}
";

const TOOLS: &str = "interlock: 1\ntools:\n  refund: {builtin: noop, schema: {properties: {amount: {}, notify: {}}}}\n";

#[test]
fn check_explains_its_verdict() {
    let desk = Desk::new();
    desk.write("c.yaml", RULES);
    let check = |team| format!(r#"policy check c.yaml refund {{"amount":900}} --attributes {{"team":"{team}"}}"#);
    let told = desk.run(&check("desk")).stdout;
    for part in ["review   large: Ask first", "allow    desk", r#""notify":false"#, "will be screened"] {
        assert!(told.contains(part), "{part}: {told}");
    }
    assert_eq!(desk.json(&check("sales"))["uncovered"], "this call");
    let result = |output| desk.json(&format!("{} --result {output}", check("desk")))["result"]["output"].clone();
    assert_eq!(["secret", "fine"].map(result), [json!(null), json!("fine")]);
}

#[test]
fn test_names_each_miss_by_its_line() {
    let desk = Desk::new();
    desk.write("c.yaml", RULES);
    let case =
        |amount, rest| format!("- {{tool: refund, args: {{amount: {amount}}}, attributes: {{team: desk}}, {rest}}}\n");
    let good = case(1, "expect: Allow") + &case(900, "expect: [deny, review], rule: large");
    desk.write("good.yaml", &good);
    assert_eq!(desk.ok("policy test c.yaml good.yaml"), "2 of 2 cases passed\n");
    let bad = good + &case(900, "expect: allow") + &case(1, "expect: allow, rule: large");
    for text in [format!("\u{feff}{}", bad.replace('\n', "\r\n")), bad] {
        desk.write("bad.yaml", &text);
        let ran = desk.run("policy test c.yaml bad.yaml");
        assert!(ran.code == 1 && ran.stdout.contains("bad.yaml:3: expected allow, got review"), "{}", ran.stdout);
        let report = desk.json("policy test c.yaml bad.yaml");
        assert_eq!([&report["passed"], &report["misses"][1]["line"]], [2, 4]);
    }
}

#[test]
fn test_refuses_cases_that_would_check_less_than_they_seem_to() {
    let desk = Desk::new();
    desk.write("c.yaml", RULES);
    for (text, cause) in [
        ("", "cases.yaml:1"),
        ("[]", "not a list of cases"),
        (RULES, "not a list of cases"),
        ("- {tool: refund, arg: {}, expect: deny}", "did you mean `args`?"),
        ("- {tool: refund, expect: alow}", "did you mean `allow`?"),
        ("- {tool: refund}", "`expect` is missing"),
        ("- {tool: refund, text: a, expect: deny}", "either a call or a text"),
        ("- {tool: refund, cwd: src, expect: deny}", "absolute"),
    ] {
        desk.write("cases.yaml", text);
        desk.fails("policy test c.yaml cases.yaml", 1, cause);
    }
}

#[test]
fn lint_fails_on_errors_and_init_only_on_unknown_arguments() {
    let desk = Desk::new();
    desk.write("t.yaml", TOOLS);
    let (lint, init) = ("policy lint c.yaml --tools t.yaml", "init --constitution c.yaml --tools t.yaml");
    desk.write("c.yaml", &RULES.replace("amount", "ammount"));
    let ran = desk.run(lint);
    assert!(ran.code == 1 && ran.stdout.starts_with("error: c.yaml:4: rule large:"), "{}", ran.stdout);
    desk.fails(init, 1, "did you mean `amount`?");
    desk.write("c.yaml", &format!("{RULES}  - {{id: old, effect: deny, valid_until: 2020-01-01}}\n"));
    assert_eq!(desk.json(lint)["warnings"][0]["line"], 7);
    assert_eq!([desk.run(lint).code, desk.run(&format!("{lint} --strict")).code], [0, 1]);
    desk.write("c.yaml", &format!("{RULES}  - {{id: later, effect: allow, tools: ship}}\n"));
    assert_eq!(desk.json(lint)["errors"][0]["kind"], "unknown_tool");
    desk.ok(init);
}

#[test]
fn each_example_passes_its_cases_the_linter_and_the_schema() {
    let desk = Desk::new();
    let schema = jsonschema::validator_for(&serde_json::from_str(&desk.ok("policy schema")).unwrap()).unwrap();
    for example in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")).unwrap() {
        let dir = example.unwrap().path();
        for file in std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
            // The demo fills in its port.
            desk.write(
                file.file_name().unwrap().to_str().unwrap(),
                &std::fs::read_to_string(&file).unwrap().replace(":PORT", ":1"),
            );
        }
        for line in ["test constitution.yaml cases.yaml", "lint constitution.yaml --tools tools.yaml --strict"] {
            let ran = desk.run(&format!("policy {line}"));
            assert_eq!(ran.code, 0, "{dir:?}: {}{}", ran.stdout, ran.stderr);
        }
        schema.validate(&serde_saphyr::from_str(&desk.read("constitution.yaml")).unwrap()).unwrap();
    }
    assert!(!schema.is_valid(&json!({"interlock": 1, "rules": [{"id": "a", "effect": "deny", "tool": "b"}]})));
}

#[test]
fn check_shows_what_a_call_touches_from_its_directory() {
    let desk = Desk::new();
    desk.write("c.yaml", "interlock: 1\ntools: {read: {reads_as: {file: path}}}\n");
    let told = desk.json(r#"policy check c.yaml read {"file":"../b"} --cwd /srv/a"#);
    assert_eq!(told["touched"]["paths"], json!(["/srv/b"]));
}
