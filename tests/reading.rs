//! Reading the ledger back: the filtered tail, and the replay.

mod replay;
mod tail;

use futures_util::future::join_all;
use interlock_core::roster::Role;

use crate::harness::{Gate, TOOLS};

const RULES: &str = "
interlock: 1
default: allow
shadow: [carol]
budgets:
  - {id: few, tools: echo, limit: 3, per: agent}
  - {id: sum, tools: send, amount: args.n, limit: 5, per: agent, over: review}
rules:
  - {id: cap, effect: deny, tools: pay, when: args.amount > 100}
  - {id: trim, effect: set, tools: pay, when: args.amount == 7, set: {amount: 1}}
  - {id: look, effect: review, tools: refund, approvers: {repeats: 1h}}
  - {id: mask, effect: redact, at: result, tools: [pay, slow], keywords: [ok]}
  - {id: no-push, effect: deny, tools: Bash, commands: [git push]}
  - {id: trap, effect: halt, tools: fail}
";
const LARGE: &str = r#"{"amount":500}"#;

async fn gate() -> Gate {
    let send = "  send: {schema: {type: object, additionalProperties: true}, builtin: noop}\n";
    Gate::running(RULES, &format!("{TOOLS}{send}")).await
}

/// Calls of `bob` that are made at once.
async fn noise(gate: &Gate, calls: usize) {
    let bob = gate.agent("bob");
    join_all((0..calls).map(async |n| bob.call("noop", &format!(r#"{{"n":{n}}}"#)).await)).await;
}

async fn change_database(gate: &mut Gate, sql: &str) {
    gate.stop(Role::Ledger).await;
    rusqlite::Connection::open(gate.home.database()).unwrap().execute_batch(sql).unwrap();
    gate.start(&[Role::Ledger]).await;
}
