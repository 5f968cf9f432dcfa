use std::process::Command;

use super::Desk;

#[test]
fn without_a_solver_nothing_is_proved() {
    let desk = Desk::new();
    desk.write("c.yaml", "interlock: 1\ninvariants: [{id: never, tools: pay, at_least: deny}]\n");
    desk.write("none.yaml", "interlock: 1\n");
    desk.write("t.yaml", "interlock: 1\ntools: {pay: {builtin: noop}}\n");
    let mut prove = Command::new(env!("CARGO_BIN_EXE_interlock"));
    prove.args("--json policy prove c.yaml --tools t.yaml".split(' ')).current_dir(desk.path(""));
    let output = prove.env("PATH", desk.path("nothing")).output().unwrap();
    let said: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), said["proved"].as_bool()), (Some(1), Some(false)));
    assert_eq!(said["invariants"][0]["result"], "not_verified");
    assert!(said["invariants"][0]["reason"].as_str().unwrap().contains("install the package z3"));
    desk.fails("policy prove none.yaml --tools t.yaml", 2, "nothing to prove");
}
