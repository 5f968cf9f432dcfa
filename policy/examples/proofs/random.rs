//! Whatever is proved of a random constitution, the engine is tried with random calls, and must not contradict it.

use interlock_core::Verdict;
use interlock_policy::{Answer, Call, Constitution, Outcome, Session};
use serde_json::{Map, Value, json};

const CALLS: usize = 400;
const PLACES: &[&str] = &["args.n", "args.n", "args.s", "args.x", "args.x", "args.x.k", "agent.team"];
const LITERALS: &[&str] = &["0", "5", "5", "5.5", "10", "-1", "'a'", "'ab'", "true", "null", "9007199254740992.0"];

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn value(&mut self, values: Value) -> Value {
        self.pick(values.as_array().unwrap())
    }

    fn condition(&mut self, depth: usize) -> String {
        let (place, literal) = (self.pick(PLACES), self.pick(LITERALS));
        let order = self.pick(&["<", "<=", ">", ">=", "==", "!="]);
        match self.below(if depth == 0 { 11 } else { 18 }) {
            0..=2 => format!("args.n {order} {}", self.pick(&LITERALS[..6])),
            3 => format!("{place} {order} {literal}"),
            4 => format!("{place} {order} {}", self.pick(PLACES)),
            5 => format!("has({place})"),
            6 => format!("{place} in [{literal}, {}]", self.pick(LITERALS)),
            7 => format!(
                "{place}.{}('{}')",
                self.pick(&["startsWith", "endsWith", "contains", "matches"]),
                self.pick(&["a", "b"])
            ),
            8 => format!("{}({place}) {order} 1", self.pick(&["size", "double"])),
            9 => format!("{} in args.x", self.pick(&["'k'", "5", "args.s"])),
            10 => self
                .pick(&[
                    "'untrusted' in session.labels",
                    "'internal' in session.labels",
                    "ran('t')",
                    "args.x",
                    "args.n + 1 > 5",
                    "args.x.all(i, i == 5)",
                ])
                .into(),
            11 | 12 => format!("!({})", self.condition(depth - 1)),
            13 => format!("({} ? {} : {})", self.condition(0), self.condition(0), self.condition(0)),
            _ => format!("({} {} {})", self.condition(depth - 1), self.pick(&["&&", "||"]), self.condition(depth - 1)),
        }
    }

    /// Conditions come from a small stock, so that rules and invariants have to do with each other.
    fn selectors(&mut self, id: usize, stock: &[String]) -> Value {
        let mut rule = json!({"id": format!("r{id}"), "tools": self.value(json!(["t", "t", ["t", "u"], "*"]))});
        match self.below(14) {
            0 => rule["agents"] = self.value(json!(["ann", "b*", "?nn", "{ann,cy}"])),
            1 => rule["tenants"] = "one".into(),
            2 => rule["valid_until"] = "2030-01-01".into(),
            3 => rule["keywords"] = self.value(json!(["a", ["a", "ab"]])),
            _ => {}
        }
        if self.below(6) > 0 {
            rule["when"] = self.pick(stock).into();
        }
        rule
    }

    fn rule(&mut self, id: usize, stock: &[String]) -> Value {
        let mut rule = self.selectors(id, stock);
        let effect = self
            .pick(&["allow", "allow", "warn", "review", "review", "deny", "replan", "halt", "set", "set", "redact"]);
        match effect {
            "set" => rule["set"] = self.value(json!([{"n": 5}, {"n": 10.5}, {"s": "a"}, {"x": {"k": 5}}, {"x": [5]}])),
            "redact" => rule["keywords"] = self.value(json!(["a", "k", "5"])),
            _ => {}
        }
        rule["effect"] = effect.into();
        rule
    }

    fn object(&mut self, keys: &[(&str, &Value)]) -> Map<String, Value> {
        let mut given =
            |&(key, values): &(&str, &Value)| (self.below(8) > 0).then(|| (key.into(), self.value(values.clone())));
        keys.iter().filter_map(&mut given).collect()
    }
}

pub fn check(rounds: u64) {
    let numbers = json!([-1, 0, 1, 4, 5, 5.25, 5.5, 6, 10, 10.5, 9007199254740993_u64, 1e300]);
    let texts = json!(["", "a", "ab", "ba", "b", "5"]);
    let anything = json!([null, true, false, 0, 5, 5.5, "a", "ab", [], [5], ["k", "a"], {}, {"k": 5}, {"k": "a"}, 9007199254740993_u64]);
    let schema = json!({"properties": {"n": {"type": "number", "minimum": 0}, "s": {"type": "string"}, "x": {}}, "required": ["n"]});
    let validator = jsonschema::options().offline().build(&schema).unwrap();
    let catalogue = super::catalogue([("t", schema, 0), ("u", json!({}), 1)]);
    let load = |source: &Value| Constitution::parse("c", &source.to_string()).unwrap();
    // What the Governor would make of a call. Only a host could run the tool `h`.
    let decide = |engine: &Constitution, call: Call<'_>| {
        let ruling = engine.decide(&call).demanding((call.tool == "u").into());
        let runs = ruling.arguments.unwrap_or_else(|| call.args.clone());
        let fits = match call.tool {
            "t" => validator.is_valid(call.args) && validator.is_valid(&runs),
            tool => tool == "u" || runs == *call.args,
        };
        (if fits { ruling.verdict.into() } else { Outcome::Deny } as u8, runs)
    };
    let (mut counts, mut tried) = ([0; 3], 0);
    for seed in 0..rounds {
        let dice = &mut Dice(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let stock: Vec<_> = (0..4).map(|_| dice.condition(2)).collect();
        let rules: Vec<_> = (0..1 + dice.below(4)).map(|id| dice.rule(id, &stock)).collect();
        let invariants: Vec<_> =
            (0..3).map(|id| (dice.selectors(id, &stock), dice.pick(&["review", "deny"]))).collect();
        let with = |key: &str, (rule, outcome): &(Value, &str)| {
            let mut rule = rule.clone();
            rule[key] = (*outcome).into();
            rule
        };
        let source = json!({
            "interlock": 1, "rules": rules, "default": dice.pick(&["allow", "allow", "review", "deny"]),
            "shadow": dice.value(json!([[], [], [], "bob"])), "clearance": dice.pick(&["secret", "secret", "public"]),
            "invariants": invariants.iter().map(|it| with("at_least", it)).collect::<Vec<_>>(),
        });
        let mut proposal = source.clone();
        proposal["rules"][0] = dice.rule(0, &stock);
        let mut answers = super::prove(&source.to_string(), &catalogue);
        answers.push(super::compare(&source.to_string(), &proposal.to_string(), &catalogue));
        let kind = |answer: &Answer| match answer {
            Answer::Proved => 0,
            Answer::Refuted { .. } => 1,
            Answer::NotVerified { reason } if reason.contains("the solver said") => panic!("{reason}\n{source}"),
            Answer::NotVerified { .. } => 2,
        };
        answers.iter().for_each(|answer| counts[kind(answer)] += 1);
        let (engine, proposed) = (load(&source), load(&proposal));
        let as_rule = |it| load(&json!({"interlock": 1, "default": "allow", "rules": [with("effect", it)]}));
        let oracles: Vec<_> = invariants.iter().map(as_rule).collect();
        for _ in 0..CALLS {
            let args = &dice.object(&[("n", &numbers), ("s", &texts), ("x", &anything)]).into();
            let labels = dice.value(json!([[], [], ["untrusted"], ["confidential"]]));
            let session = Session::supposed(json!({"labels": labels, "ran": dice.value(json!([[], ["t"]]))})).unwrap();
            let call = Call {
                tool: dice.pick(&["t", "t", "t", "u", "h"]),
                args,
                agent: dice.pick(&["ann", "bob", "cy"]),
                attributes: &dice.object(&[("team", &anything)]),
                tenant: dice.pick(&["one", "two"]),
                context: &json!({}),
                confidence: None,
                cwd: None,
                links: None,
                moment: None,
                session: Some(&session),
                now: dice.pick(&[super::NOW, 2 * super::NOW]),
            };
            let (outcome, runs) = decide(&engine, call);
            for (number, (_, least)) in invariants.iter().enumerate().filter(|(number, _)| kind(&answers[*number]) == 0)
            {
                let covered = oracles[number].decide(&Call { args: &runs, ..call }).verdict != Verdict::Allow;
                let least = if *least == "deny" { Outcome::Deny } else { Outcome::Review };
                assert!(!covered || outcome >= least as u8, "seed {seed}, r{number}: {} {args}\n{source}", call.tool);
                tried += usize::from(covered);
            }
            let (outcome, runs) = decide(&proposed, call);
            if kind(&answers[3]) == 0 && outcome != Outcome::Deny as u8 {
                let (before, ran) = decide(&engine, Call { args: &runs, ..call });
                assert!(before <= outcome && ran == runs, "seed {seed}: {} {args}\n{source}\n{proposal}", call.tool);
                tried += 1;
            }
        }
    }
    let [proved, refuted, unverified] = counts;
    println!("{rounds} random constitutions: {proved} proved, {refuted} refuted, {unverified} not verified");
    println!("{tried} calls fell under a proof, and none contradicts it");
    assert!(proved > rounds / 2 && refuted > rounds / 2 && tried > 0);
}
