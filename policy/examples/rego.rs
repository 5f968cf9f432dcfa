//! Times one Rego policy here and in OPA: `cargo run --release --example rego -- PATH_OF_OPA`.
//!
//! Ours is a whole decision: the rules, the snapshot and the policy. OPA's is its own `bench`, with no server.

use std::{
    env,
    error::Error,
    hint::black_box,
    io::Write,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use interlock_policy::{Constitution, TestCase};
use serde_json::{Value, json};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/acs");
const CALLS: u32 = 20_000;

fn main() -> Result<(), Box<dyn Error>> {
    let files = json!({
        "manifest.yaml": include_str!("../../examples/acs/manifest.yaml"),
        "refunds.rego": include_str!("../../examples/acs/refunds.rego"),
        "results.cedar": include_str!("../../examples/acs/results.cedar"),
    });
    let source = format!("{}bundled: {files}", include_str!("../../examples/acs/constitution.yaml"));
    let constitution = Constitution::parse("constitution.yaml", &source)?;
    let args = json!({"amount": 20, "note": "arrived broken"});
    let cases = TestCase::parse_all("", &json!([{"tool": "refund", "args": args, "expect": "allow"}]).to_string())?;
    let call = cases.first().ok_or("no case")?.call("agent", "default", 0);
    let start = Instant::now();
    (0..CALLS).for_each(|_| drop(black_box(constitution.decide(black_box(&call)))));
    println!("Interlock: {:.1?} ({})", start.elapsed() / CALLS, constitution.decide(&call).verdict);

    let Some(opa) = env::args_os().nth(1) else { return Ok(()) };
    let input = json!({"policy_target": {"value": args}, "tool": {"name": "refund"}});
    let mut bench = Command::new(opa)
        .args(["bench", "--format=json", "--metrics=false", "--stdin-input", "--data=refunds.rego"])
        .arg("data.refunds.verdict")
        .current_dir(EXAMPLE)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    bench.stdin.take().ok_or("no stdin")?.write_all(input.to_string().as_bytes())?;
    let result: Value = serde_json::from_slice(&bench.wait_with_output()?.stdout)?;
    let number = |key| result.get(key).and_then(Value::as_u64).ok_or_else(|| format!("OPA said {result}"));
    println!("OPA: {:.1?}", Duration::from_nanos(number("T")? / number("N")?));
    Ok(())
}
