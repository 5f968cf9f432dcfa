//! Runs the specification's own cases: `cargo run --example conformance -- DIR`.
//!
//! A case gives the policy's answer, and this runner is the host: it runs the annotators, keeps the mode and binds an
//! approval to what the policy was shown.

use std::{env, error::Error, fs, path::PathBuf};

use interlock_acs::{Evaluation, Failure, Files, Manifest, within};
use serde_json::{Value, json};

fn main() -> Result<(), Box<dyn Error>> {
    let dir = PathBuf::from(env::args_os().nth(1).ok_or("name the directory of the cases")?);
    let read = |path: PathBuf| Ok::<Value, Box<dyn Error>>(serde_json::from_slice(&fs::read(path)?)?);
    let mut cases = fs::read_dir(dir.join("cases"))?.map(|entry| read(entry?.path())).collect::<Result<Vec<_>, _>>()?;
    let parity = read(dir.join("fail_closed_error_parity.json"))?;
    cases.extend(at(&parity, "/cases").as_array().ok_or("no fail-closed cases")?.clone());
    let mut passed = 0;
    for case in &cases {
        let got = run(case).unwrap_or_else(|failure| json!({"decision": "deny", "reason": failure.reason}));
        let denial = json!({"decision": "deny", "reason": at(case, "/expected_reason")});
        let expected = case.get("expected").unwrap_or(&denial).as_object().ok_or("nothing is expected")?;
        match expected.iter().find(|(key, value)| at(&got, &format!("/{key}")) != *value) {
            Some((key, value)) => println!("{}: expected {key} {value}, got {got}", at(case, "/id")),
            None => passed += 1,
        }
    }
    println!("{passed} of {} cases pass", cases.len());
    if passed == cases.len() { Ok(()) } else { Err("some cases fail".into()) }
}

fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

fn run(case: &Value) -> Result<Value, Failure> {
    let text = |pointer| at(case, pointer).as_str().unwrap_or_default();
    let files = Files::from([("manifest.yaml".into(), text("/manifest_yaml").into())]);
    let manifest = Manifest::load("manifest.yaml", &mut |path, wanted| within(&files, path, wanted));
    let mut manifest = manifest.map_err(|cause| Failure::new("manifest_invalid", cause))?;
    if let Some(bytes) = at(case, "/limits/max_snapshot_bytes").as_u64() {
        manifest.snapshot_bytes = bytes as usize;
    }
    let annotations = match text("/annotator_behavior") {
        "timeout" => &json!({"classifier": {"reason": "runtime_error:annotation_timeout"}}),
        _ => at(case, "/annotator_outputs"),
    };
    let evaluate = |snapshot: Value| {
        manifest.evaluate(text("/intervention_point"), snapshot, annotations, |_| match text("/policy_behavior") {
            "error" => Err("it failed".into()),
            _ => Ok(at(case, "/policy_response").clone()),
        })
    };
    let Evaluation { input, verdict, changed } = evaluate(at(case, "/snapshot").clone())?;
    if text("/operation") == "approval_action_mismatch" && evaluate(json!({"input": "another"}))?.input != input {
        return Err(Failure::new("approval_action_mismatch", ""));
    }
    let target = at(&input, "/policy_target/path").as_str().unwrap_or_default().replace("$snap", "").replace('.', "/");
    let changed = changed.filter(|_| text("/mode") != "evaluate_only");
    Ok(json!({
        "decision": verdict.decision,
        "reason": verdict.reason,
        "policy_target": at(&input, "/policy_target/value"),
        "transformed_policy_target": changed.as_ref().map(|snapshot| at(snapshot, &target)),
        "tool_name": at(&input, "/tool/name"),
        "annotations": at(&input, "/annotations"),
        "annotator_order": at(&input, "/annotations").as_object().map(|all| all.keys().collect::<Vec<_>>()),
        "action_identity": input.is_object().then_some("present"),
    }))
}
