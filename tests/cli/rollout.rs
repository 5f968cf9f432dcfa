use super::Desk;

#[test]
fn an_import_is_a_constitution_and_its_notes_go_to_stderr() {
    let desk = Desk::new();
    desk.write(
        "bundle.json",
        "\u{feff}{\"rules\": [\r\n{\"id\": \"r\", \"tools\": \"runtime.pay\", \"effect\": \"escalate\"}]}",
    );
    let ran = desk.run("policy import bundle.json");
    assert!(ran.stderr.starts_with("note: "), "{}", ran.stderr);
    desk.write("new.yaml", &ran.stdout);
    assert_eq!(["pay", "read"].map(|tool| desk.run(&format!("policy check new.yaml {tool}")).code), [4, 0]);
    desk.fails("policy import new.yaml", 1, "already in Interlock's format");
}

#[test]
fn a_tree_of_governance_files_is_resolved_without_leaving_its_root() {
    let desk = Desk::new();
    let file = |action: &str, tool: &str| {
        let condition = format!("{{field: tool_call.name, operator: eq, value: {tool}}}");
        format!("\u{feff}rules:\r\n- {{name: {tool}, action: {action}, condition: {condition}}}\r\n")
    };
    desk.write("governance.yaml", &file("deny", "read"));
    desk.write("top/governance.yaml", &file("deny", "wipe"));
    desk.write("top/a/governance.yml", &format!("{}scope: a/", file("escalate", "pay")));
    for line in ["top --path a", "top/a/governance.yml --root top --path governance.yml"] {
        desk.write("new.yaml", &desk.ok(&format!("policy import {line}")));
        let codes = ["wipe", "pay", "read"].map(|tool| desk.run(&format!("policy check new.yaml {tool}")).code);
        assert_eq!(codes, [3, 4, 0]);
    }

    desk.write("top/b/x", "");
    std::os::unix::fs::symlink("../../governance.yaml", desk.path("top/b/governance.yaml")).unwrap();
    std::os::unix::fs::symlink("..", desk.path("top/up")).unwrap();
    for path in ["..", "up", "b"] {
        desk.fails(&format!("policy import top --path {path}"), 1, "outside the root");
    }
    desk.write("governance.yaml", "rules: [{id: acgs, text: t, keywords: [ssn]}]");
    desk.fails("policy import top/b/governance.yaml", 1, "outside the root");
    std::fs::remove_file(desk.path("governance.yaml")).unwrap();
    desk.fails("policy import top --path b", 1, "No such file");
    desk.fails("policy import .", 1, "no governance.yaml");
    desk.write("top/a/governance.yaml", "rules: []");
    desk.fails("policy import top --path a", 1, "no governance.yml beside it");
    desk.write("top/c/governance.yaml", &"#".repeat(interlock_core::limits::CONSTITUTION_BYTES));
    desk.fails("policy import top --path c", 1, "together are over the limit");

    desk.write("governance.yaml", "rules: [{id: acgs, text: t, keywords: [ssn]}]");
    assert!(desk.ok("policy import governance.yaml").contains("*ssn*"));
}

#[test]
fn rules_suggested_from_shadowed_calls_allow_those_and_refuse_their_neighbours() {
    let desk = Desk::new();
    let rules = "rules:\n  - {id: never, effect: deny, keywords: [ssn]}\n";
    desk.write("first.yaml", &format!("interlock: 1\nshadow: ['*']\n{rules}"));
    desk.ok("init --constitution first.yaml");
    let mut up = desk.spawn("up");
    assert!(up.lines().next().unwrap().contains("ready"));
    let call = |text| format!(r#"word_count {{"text":"{text}"}}"#);
    for text in ["a*", "b", "a*", "b", "ssn", "ssn"] {
        desk.run(&format!("call {}", call(text)));
    }
    let draft = desk.ok("policy suggest");
    desk.write("new.yaml", &format!("interlock: 1\n{rules}{draft}"));
    let code = |text| desk.run(&format!("policy check new.yaml {}", call(text))).code;
    assert_eq!(["a*", "b", "ab", "c", "ssn"].map(code), [0, 0, 3, 3, 3], "{draft}");
    assert!(!draft.contains("ssn"), "{draft}");
    assert_eq!(desk.run(&format!("--as other policy check new.yaml {}", call("b"))).code, 3);
    assert_eq!(desk.json("policy suggest --limit 2")["read"], 2);
    desk.fails("policy suggest --agent nobody", 1, "nobody");
}
