//! Feeds the parser that `PARSER` names, through the entry point that users reach.
#![no_main]

use std::{env, sync::LazyLock};

use interlock_core::canonical::parse_object;
use interlock_policy::{Call, Constitution};
use serde_json::{Map, Value, json};

const RULES: &str = "
interlock: 1
default: review
tools:
  shell: {reads_as: {a: shell}}
  sql: {reads_as: {a: sql}}
  places: {reads_as: {a: path, b: url, c: email}}
rules:
  - {id: a, effect: allow, commands: [ls *, cd *, make], env: [A], paths: [/srv/**]}
  - {id: b, effect: allow, sql: [select]}
  - {id: c, effect: allow, hosts: ['*.example.com']}
  - {id: d, effect: deny, commands: [git push, rm -rf]}
  - {id: e, effect: deny, paths: ['**/.env', /etc/**]}
  - {id: f, effect: deny, sql: [drop]}
  - {id: g, effect: deny, hosts: [10.0.0.0/8]}
  - {id: h, effect: redact, at: result, keywords: [secret], detect: [card, iban, ssn, email, api_key]}
";

static PARSER: LazyLock<String> = LazyLock::new(|| env::var("PARSER").unwrap());
static CONSTITUTION: LazyLock<Constitution> = LazyLock::new(|| {
    // libFuzzer's hook would abort on a library's panic even where the product catches it and refuses.
    std::panic::set_hook(Box::new(|_| ()));
    Constitution::parse("rules", RULES).unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (constitution, attributes, context) = (&*CONSTITUTION, &Map::new(), &Value::Null);
    let args = &json!({"a": text, "b": text, "c": text});
    let call = Call { tool: &PARSER, args, agent: "a", attributes, tenant: "t", context, confidence: None, session: None, moment: None, links: None, cwd: None, now: 0 };
    let load = |source: &str| drop(Constitution::parse("fuzzed", source).map(|loaded| loaded.decide(&call)));
    match PARSER.as_str() {
        "yaml" => load(text),
        "cel" => load(&json!({"interlock": 1, "rules": [{"id": "a", "effect": "deny", "when": text}]}).to_string()),
        "json" => {
            if let Ok(value) = parse_object(text) {
                assert_eq!(parse_object(&value.to_string()).unwrap().to_string(), value.to_string());
            }
            drop(constitution.screen(&call, text));
        }
        _ => drop(constitution.decide(&call)),
    }
});
