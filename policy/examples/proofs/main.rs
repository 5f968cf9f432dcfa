//! The tests of the prover that need Z3. `.ci/proofs` runs them.
#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing)]

mod claims;
mod random;
#[path = "../../../cli/src/policy/z3.rs"]
mod z3;

use std::time::Instant;

use interlock_core::{
    Digest,
    catalogue::{Catalogue, Offer},
};
use interlock_policy::{Answer, Document, Prover};
use serde_json::{Value, json};

const NOW: u64 = 1_800_000_000_000;

fn main() {
    claims::check();
    random::check(std::env::args().nth(1).map_or(50, |rounds| rounds.parse().unwrap()));
    two_hundred_rules();
}

fn catalogue(tools: impl IntoIterator<Item = (impl AsRef<str>, Value, u32)>) -> Catalogue {
    let offer = |schema, min_approvals| Offer {
        description: String::new(),
        schema,
        read_only: false,
        min_approvals,
        cwd: None,
        mcp: None,
        definition: Digest::of(""),
    };
    let tools = tools.into_iter().map(|(name, schema, people)| (name.as_ref().parse().unwrap(), offer(schema, people)));
    Catalogue { tools: tools.collect(), ..Catalogue::default() }
}

fn document(source: &str) -> Document {
    Document::parse("c.yaml", source).unwrap_or_else(|error| panic!("{error}\n{source}"))
}

fn prove(source: &str, catalogue: &Catalogue) -> Vec<Answer> {
    let (document, solver) = (&document(source), &mut z3::Z3::start());
    Prover { solver, catalogue, now: NOW }.invariants(document, document).into_iter().map(|it| it.answer).collect()
}

fn compare(present: &str, proposed: &str, catalogue: &Catalogue) -> Answer {
    Prover { solver: &mut z3::Z3::start(), catalogue, now: NOW }.allows_no_more(&document(present), &document(proposed))
}

/// All the rules bear on one tool, and one of ten invariants is false.
fn two_hundred_rules() {
    let rule = |n: u32| match n % 4 {
        0 => json!({"effect": "allow", "when": format!("agent.team == 't{n}' && args.amount <= {}", n * 50)}),
        1 => json!({"effect": "review", "when": format!("args.amount > {}", 99 + n)}),
        2 => json!({"effect": "deny", "when": format!("args.to.endsWith('@d{n}.example') || args.to in ['x{n}']")}),
        _ => json!({"effect": "deny", "keywords": format!("word{n}")}),
    };
    let named = |(n, mut item): (u32, Value)| {
        (item["id"], item["tools"]) = (format!("r{n}").into(), "pay".into());
        item
    };
    let invariant = |n: u32| json!({"when": format!("args.amount > {}", 50 + 100 * n), "at_least": "review"});
    let rules: Vec<_> = (0..200).map(|n| named((n, rule(n)))).collect();
    let invariants: Vec<_> = (0..10).map(|n| named((n, invariant(n)))).collect();
    let (source, start) =
        (json!({"interlock": 1, "rules": rules, "invariants": invariants}).to_string(), Instant::now());
    let answers = prove(&source, &claims::tools());
    assert!(matches!(answers[0], Answer::Refuted { .. }), "{answers:?}");
    assert!(answers[1..].iter().all(|answer| matches!(answer, Answer::Proved)), "{answers:?}");
    println!("200 rules and 10 invariants: {:.2?}", start.elapsed());
}
