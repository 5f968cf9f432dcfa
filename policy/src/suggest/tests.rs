use serde_json::{Map, Value, json};

use super::*;
use crate::tests::{NOON, decide, load};

const READS: &str = "interlock: 1
tools:
  sh: {reads_as: {it: shell, dir: cwd}}
  read: {reads_as: {it: path}}
  mail: {reads_as: {it: email}}
  query: {reads_as: {it: sql, server: url}}
rules:
  - {id: bot-1/sh/1, effect: deny, commands: [git push]}
";

fn draft(source: &str, tool: &str, seen: &[Value]) -> String {
    let (constitution, attributes, context) = (load(source), &Map::new(), &json!({}));
    let mut suggestions = Suggestions::new(&constitution);
    for args in seen {
        suggestions.add(&Call {
            tool,
            args,
            agent: "bot-1",
            attributes,
            tenant: "acme",
            context,
            confidence: None,
            session: None,
            moment: None,
            links: None,
            cwd: None,
            now: NOON,
        });
    }
    suggestions.draft()
}

fn each(texts: &[&str]) -> Vec<Value> {
    texts.iter().map(|text| json!({ "it": text })).collect()
}

/// The draft from `seen` allows all of them and none of `others`.
fn check(tool: &str, seen: &[Value], others: &[Value]) -> String {
    let draft = draft(READS, tool, seen);
    let amended = load(&format!("{READS}{draft}"));
    for (calls, allowed) in [(seen, true), (others, false)] {
        for args in calls {
            assert_eq!(decide(&amended, tool, args.clone()).verdict.allows(), allowed, "{args}\n{draft}");
        }
    }
    draft
}

#[test]
fn drafts_allow_what_was_seen_refuse_its_neighbours_and_copy_no_secret() {
    let source = "interlock: 1\nshadow: [bot-1]\nrules:\n  - {id: never, effect: deny, keywords: [ssn]}\n";
    let pay = |amount: Value, kind| json!({"amount": amount, "kind": kind, "password": "hunter", "ref": "sk-a1B2c3D4e5", "memo": "dear sir"});
    let seen = [pay(json!(5), "a*'\""), pay(json!(20.5), "a*'\""), pay(json!(900), "ssn")];
    let draft = draft(source, "pay", &seen);
    assert!(["hunter", "sk-", "dear", "900"].iter().all(|private| !draft.contains(private)), "{draft}");
    let amended = load(&(source.replace("[bot-1]", "[]") + &draft));
    let verdict = |args| decide(&amended, "pay", args).verdict;
    assert_eq!(seen.map(verdict), [Verdict::Allow, Verdict::Allow, Verdict::DenyGoal], "{draft}");
    let mut extra = pay(json!(5), "a*'\"");
    extra["more"] = json!(1);
    for args in [pay(json!(21), "a*'\""), pay(json!("5"), "a*'\""), pay(json!(5), "ab'\""), json!({}), extra] {
        assert_eq!(verdict(args), Verdict::DenyGoal);
    }
}

#[test]
fn commands_paths_and_hosts_are_drafted_literally_and_get_no_length_bound() {
    let seen = each(&["cd app && cargo test --lib", "CI=1 make > /tmp/log", "ls '*'", "rm 'a*'"]);
    let others = each(&["cargo test", "CI=1 cargo test --lib", "A=1 make", "make > /tmp/b", "ls a", "rm ab", "rm a*"]);
    assert!(!check("sh", &seen, &others).contains("size("));
    check("read", &each(&["/srv/x/../a*", "/srv/2030-01-31.csv"]), &each(&["/srv/ab", "/srv/a*/b", "/srv"]));
    let draft = check("mail", &each(&["alice@example.com"]), &each(&["alice@a.example.com", "a@other.test"]));
    assert!(!draft.contains("alice"), "{draft}");
}

#[test]
fn drafts_pair_nothing_that_was_not_seen_together() {
    let query = |host, sql| json!({"server": format!("pg://{host}.test"), "it": sql});
    let seen = [query("a", "select 1"), query("b", "delete from t")];
    check("query", &seen, &[query("a", "delete from t"), query("b", "select 1"), json!({"it": "delete from t"})]);
    let clean = |dir| json!({"it": "rm -r build", "dir": dir});
    check("sh", &[clean("/srv/app"), clean("/srv/app")], &[clean("/etc")]);
}

#[test]
fn calls_that_are_unresolved_or_may_hold_a_secret_get_no_rule() {
    let source = "interlock: 1\ntools: {sh: {reads_as: {it: shell}}}";
    let unresolved = ["rm $x", "rm *.rs", "$x", "make > $x", "eval \"$x\"", "true", ""];
    let secret = [
        "pay 4111 1111 1111 1111",
        "pay NO93 860 111 179 47",
        "mail al@example.com",
        "deploy --password hunter",
        "mysql -phunter",
        "curl -u al:hunter https://example.com",
        "deploy aB3dE5fG7hJ9",
        "git commit -m 'dear sir'",
        "make > /tmp/078-05-1120",
        "make > /tmp/5d41402abc4b2a76b9719d91",
    ];
    for line in unresolved.into_iter().chain(secret) {
        let draft = draft(source, "sh", &each(&[line]));
        assert_eq!(draft, "  # Calls left out because no narrow rule can be drafted: 1\n", "{line}");
    }
    for line in ["TOKEN=hunter make", "env A=hunter make", "export A=hunter; make"] {
        assert!(!draft(source, "sh", &each(&[line])).contains("hunter"), "{line}");
    }
}
