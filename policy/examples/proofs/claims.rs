//! Constitutions whose answers are known.

use interlock_core::catalogue::Catalogue;
use interlock_policy::Answer;
use serde_json::json;

const OVER_500: &str = "tools: pay, when: args.amount > 500, at_least: review";
const REVIEW: &str = "effect: review, when: args.amount > 100";

/// Further top-level keys, rules beside one that allows the catalogue's tools, an invariant, and its answer.
#[rustfmt::skip]
const INVARIANTS: &[(&str, &[&str], &str, &str)] = &[
    ("", &[REVIEW], OVER_500, "proved"),
    ("", &[REVIEW], "tools: pay, when: args.amount > 500, at_least: deny", "refuted"),
    ("", &["effect: review, when: args.amount >= 501"], OVER_500, "refuted"),
    ("", &["effect: review, when: args.n >= 6"], "tools: pay, when: has(args.n) && args.n > 5, at_least: review", "proved"),
    ("", &[], "tools: pay, when: args.n > 5, at_least: review", "refuted"),
    ("", &[], "tools: pay, when: args.amount < 0, at_least: deny", "proved"),
    ("", &[], "tools: wipe, at_least: review", "proved"),
    ("", &["effect: deny, at: result, when: args.amount > 100"], OVER_500, "refuted"),
    ("shadow: new-*", &[REVIEW], OVER_500, "refuted"),
    ("shadow: '*'", &["effect: halt, when: args.amount > 100"], OVER_500, "proved"),
    ("default: allow", &["effect: deny, tools: pay"], "tools: pa*, at_least: review", "refuted"),
    ("", &["effect: review, agents: 'a*'"], OVER_500, "refuted"),
    ("", &["effect: review, tenants: default"], OVER_500, "refuted"),
    ("", &["effect: review, valid_until: 2040-01-01"], OVER_500, "refuted"),
    ("", &["effect: set, set: {amount: 500}, when: args.amount > 500"], OVER_500, "proved"),
    ("", &["effect: set, set: {amount: 900}"], OVER_500, "refuted"),
    ("", &["effect: set, set: {to: secret}", "effect: redact, keywords: secret"], "tools: pay, when: args.to != 'secret', at_least: deny", "refuted"),
    ("", &["effect: deny, when: args.any == 1"], "tools: pay, when: '!has(args.any)', at_least: deny", "proved"),
    ("", &["effect: deny, when: args.any == 1 && args.amount < 5"], "tools: pay, when: '!has(args.any)', at_least: deny", "refuted"),
    ("", &["effect: deny, when: args.any > 9007199254740992.0"], "tools: pay, when: args.any > 9007199254740992, at_least: deny", "refuted"),
    ("", &["effect: deny, when: \"!args.to.endsWith('@a.example')\""], "tools: pay, when: args.to == 'x@b.example', at_least: deny", "proved"),
    ("", &["effect: deny, when: \"!args.to.contains('@a.example')\""], "tools: pay, when: \"!args.to.endsWith('@a.example')\", at_least: deny", "refuted"),
    ("", &["effect: deny, when: \"!(args.to in ['é\\\")', 'b'])\""], "tools: pay, when: size(args.to) > 3, at_least: deny", "proved"),
    ("", &["effect: deny, when: '!(args.to in agent.payees)'"], OVER_500, "refuted"),
    ("", &["effect: deny, when: args.any.x.y != agent.team"], "tools: pay, when: args.any.x.y == 'hr', at_least: deny", "refuted"),
    ("", &["effect: review, when: \"'untrusted' in session.labels && !trusted(args.to)\""], "tools: pay, when: \"!trusted(args.to) && 'untrusted' in session.labels\", at_least: review", "proved"),
    ("", &[], "tools: pay, when: \"'internal' in session.labels\", at_least: deny", "refuted"),
    ("clearance: public", &[], "tools: pay, when: \"'internal' in session.labels\", at_least: deny", "proved"),
    ("", &["effect: deny, keywords: [ssn, iban]"], "tools: pay, keywords: ssn, at_least: deny", "proved"),
    ("", &["effect: deny, keywords: iban"], "tools: pay, keywords: ssn, at_least: deny", "refuted"),
    ("", &["effect: deny, when: \"args.to.matches('a')\""], "tools: pay, when: \"args.to.matches('aa')\", at_least: deny", "not_verified"),
    ("", &["effect: deny, when: double(args.amount) * 1.2 > 100"], "tools: pay, when: double(args.amount) * 1.2 > 200, at_least: deny", "proved"),
    ("tools: {pay: {reads_as: {to: shell}}}", &["effect: deny, commands: [git push, rm]"], "tools: pay, commands: git push, at_least: deny", "proved"),
    ("tools: {pay: {reads_as: {to: shell}}}", &["effect: deny, commands: rm"], "tools: pay, commands: git push, at_least: deny", "refuted"),
];

/// The rules in force, those proposed, and whether they allow no more.
#[rustfmt::skip]
const PROPOSALS: &[(&[&str], &[&str], &str)] = &[
    (&[REVIEW], &["effect: review, when: args.amount > 50"], "proved"),
    (&[REVIEW], &["effect: review, when: args.amount > 101"], "refuted"),
    (&["effect: deny, tools: pay"], &["effect: review, tools: pay"], "refuted"),
    (&["effect: deny, keywords: ssn"], &["effect: deny, keywords: [iban, ssn]"], "proved"),
    (&["effect: deny, keywords: ssn"], &[], "refuted"),
    (&["effect: redact, keywords: ssn"], &[], "refuted"),
    (&["effect: redact, detect: card"], &["effect: redact, detect: card", REVIEW], "proved"),
    (&["effect: set, tools: pay, set: {n: 1}"], &[], "refuted"),
    (&[], &["effect: allow, tools: Bash"], "refuted"),
    (&[], &["effect: allow, tools: 'get_*'"], "refuted"),
    (&["effect: deny, detect: card"], &[], "not_verified"),
];

pub fn tools() -> Catalogue {
    let properties = json!({
        "amount": {"type": "number", "minimum": 0}, "to": {"type": "string"}, "n": {"type": "integer"}, "any": {},
    });
    let pay = json!({"type": "object", "properties": properties, "required": ["amount", "to"], "additionalProperties": false});
    super::catalogue([("pay", pay, 0), ("wipe", json!({}), 1)])
}

pub fn check() {
    let source = |rules: &[&str]| {
        let rules: String = rules.iter().enumerate().map(|(n, rule)| format!("- {{id: r{n}, {rule}}}\n")).collect();
        format!("interlock: 1\nrules:\n- {{id: all, effect: allow, tools: [pay, wipe]}}\n{rules}")
    };
    let mut misses = Vec::new();
    let mut expect = |answer: &Answer, expected: &str, case: String| {
        misses.extend((json!(answer)["result"] != expected).then(|| format!("{case}\n{}", json!(answer))));
    };
    for (top, rules, invariant, expected) in INVARIANTS {
        let source = format!("{}{top}\ninvariants: [{{id: i, {invariant}}}]", source(rules));
        expect(&super::prove(&source, &tools())[0], expected, source);
    }
    for (present, proposed, expected) in PROPOSALS {
        let answer = super::compare(&source(present), &source(proposed), &tools());
        expect(&answer, expected, format!("{present:?} to {proposed:?}"));
    }
    assert!(misses.is_empty(), "{}", misses.join("\n\n"));
    println!("{} known answers", INVARIANTS.len() + PROPOSALS.len());
}
