//! Model-labelled cases.

use interlock_core::{Verdict, limits};
use serde_json::{Map, Value, json};

use crate::{
    Call, Constitution,
    tests::{error, load, native},
};

const TOOLS: &str = "tools:
  path: {reads_as: {it: path, dir: cwd}}
  sh: {reads_as: {it: shell, dir: cwd}}
  url: {reads_as: {it: url}}
  email: {reads_as: {it: email}}
  sql: {reads_as: {it: sql, server.url: url}}
";

struct Gate(Constitution, &'static str, Option<&'static str>);

impl Gate {
    fn new(tool: &'static str, default: &str, rules: &[&str]) -> Self {
        let rules: Vec<_> = rules.iter().enumerate().map(|(n, rule)| format!("id: r{n}, effect: {rule}")).collect();
        Self(load(&(native(default, &rules.iter().map(String::as_str).collect::<Vec<_>>()) + TOOLS)), tool, None)
    }

    fn with<T>(&self, args: &Value, ask: impl Fn(&Constitution, &Call<'_>) -> T) -> T {
        let (Self(constitution, tool, cwd), attributes, context) = (self, &Map::new(), &json!({}));
        ask(
            constitution,
            &Call {
                tool,
                args,
                agent: "a",
                attributes,
                tenant: "t",
                context,
                confidence: None,
                session: None,
                moment: None,
                links: None,
                cwd: *cwd,
                now: 0,
            },
        )
    }

    fn verdict(&self, args: Value) -> Verdict {
        self.with(&args, Constitution::decide).verdict
    }

    #[track_caller]
    fn gives(&self, verdict: Verdict, texts: &[&str]) -> &Self {
        let found = texts.iter().map(|text| (crate::error::quoted(text), self.verdict(json!({"it": text}))));
        assert_eq!(found.filter(|(_, found)| *found != verdict).collect::<Vec<_>>(), [], "expected {verdict:?}");
        self
    }
}

const ALLOW: Verdict = Verdict::Allow;
const ASK: Verdict = Verdict::StructuredReviewRequired;
const DENY: Verdict = Verdict::DenyGoal;
const SECRETS: &str = "deny, paths: [/srv/secrets/**, '**/.env', ~/.ssh/**]";

#[test]
fn a_restricted_path_is_found_however_it_is_spelled() {
    Gate::new("path", "allow", &[SECRETS])
        .gives(
            DENY,
            &["/srv/secrets", "/srv/secrets/", "//srv/./a/../secrets//k", "/../srv/secrets/k", "/SRV/Secrets/k"],
        )
        .gives(DENY, &[".env", "../.env", "~/a/.ENV", "~/.ssh/id", "file:///srv/%73ecrets/k"])
        .gives(ASK, &["secrets/k", "../../srv/secrets/k", "/home/al/.ssh/id", "/proc/self/root/srv/secrets/k", "~al/k"])
        .gives(ALLOW, &["/srv/secrets-faq", "/srv/secrets/../a", "src/a.rs", "../a", ".env.example", "~/notes"])
        .gives(Verdict::HardDeny, &["/srv/.env\0.txt"]);
}

#[test]
fn an_allowed_path_must_be_known_to_be_inside() {
    let mut gate = Gate::new("path", "deny", &["allow, paths: [/srv/**, /etc/*.conf, src/**]"]);
    gate.gives(ALLOW, &["/srv/a/b", "/etc/a.conf", "src/a", "./src/../src/a", "file:///srv/a"])
        .gives(DENY, &["/srv/../a", "/SRV/a", "/srvx", "/etc/a/b.conf", "srv/a", "~/srv/a", "../src/a", "/src/a"]);
    gate.2 = Some("/app");
    gate.gives(ALLOW, &["../srv/a", "/app/src/a", "src/a"]).gives(DENY, &["a", "file:///srv/a#/../../../../b"]);
    assert_eq!(gate.verdict(json!({"it": "a", "dir": "/srv"})), ALLOW);
    assert_eq!(gate.verdict(json!({"it": "src/a", "dir": "/etc"})), DENY);
}

#[test]
fn a_shell_lines_words_meet_restrictions() {
    Gate::new("sh", "allow", &[SECRETS, "deny, hosts: [other.test]"])
        .gives(DENY, &["cat src/../.env", "cd /srv && cat secrets/k", "cat /srv/secrets/*", "cat */.env", "wc < .env"])
        .gives(DENY, &["curl https://other.test/a", "curl https://other.test/?a=1"])
        .gives(ASK, &["cat .en?", "cat .*", "cat /srv/sec*/k", "cat /srv/[s]ecrets/k", "cat $F", "curl other.test/a"])
        .gives(ALLOW, &["cd app && cargo test --lib", "cat src/a.rs", "cat *.rs", "ls *", "curl https://example.com"]);
}

#[test]
fn the_known_end_of_a_word_is_judged() {
    Gate::new("sh", "allow", &["deny, paths: ['**/.env', ~/.ssh/id]"])
        .gives(DENY, &["cat $HOME/.ssh/id", "cat \"${HOME}\"/.ssh/id", "cat $d/.env", "cat \"$(pwd)/.env\""])
        .gives(ASK, &["cat $d/a", "cat \"$d/al/.ssh/id\"", "cat \"$d.env\"", "cat \"$d/a/..\"", "cat [.]env"])
        .gives(
            ALLOW,
            &["ls $HOME", "cat $HOME/a", "cat \"$d/a\"", "ls [a-z]*", &format!("ls *{}", "[".repeat(400_000))],
        );
    Gate::new("sh", "allow", &["deny, hosts: [other.test]"])
        .gives(ASK, &["cat </dev/tcp/other.test/80", "curl \"$u/a\""]);
}

#[test]
fn a_list_of_lines_is_also_one_command_and_shares_one_limit() {
    let gate = Gate::new("sh", "allow", &["deny, commands: [git push]"]);
    assert_eq!(gate.verdict(json!({"it": ["git", "push"]})), DENY);
    assert_eq!(gate.verdict(json!({"it": ["git status", "echo push"]})), ALLOW);
    assert_eq!(gate.verdict(json!({"it": vec!["echo {1..4000}"; 100]})), ASK);
}

#[test]
fn each_command_and_written_file_needs_an_allow() {
    Gate::new("sh", "deny", &["allow, commands: [echo *, cat *]", "allow, paths: [/tmp/**]"])
        .gives(ALLOW, &["cat /etc/hosts", "echo a > /tmp/a", "echo a 2>/dev/null"])
        .gives(DENY, &["echo a > /tmp/../a", "echo a > a", "echo a > $F", "rm /tmp/a", "make > /tmp/a", ""]);
}

#[test]
fn a_url_is_allowed_only_if_every_client_reaches_an_allowed_host() {
    Gate::new("url", "deny", &["allow, hosts: ['*.example.com', 'bücher.test:443']"])
        .gives(ALLOW, &["https://A.b.Example.com./", "http://u:p@a.example.com:81", "https://xn--bcher-kva.test"])
        .gives(DENY, &["https://a@other.test@a.example.com", "https://other.test @a.example.com"])
        .gives(DENY, &["javascript://a.example.com/%0aa()"])
        .gives(DENY, &["https://example.com", "https://aexample.com", "https://a.example.com@other.test"])
        .gives(DENY, &["https://a.example.com\\@other.test", "https://other.test\\@a.example.com", "a.example.com"])
        .gives(
            DENY,
            &["http://bücher.test", "file://a.example.com/a", "https://a.exam\nple.com", "https:a.example.com"],
        );
}

#[test]
fn a_restricted_address_is_found_however_it_is_spelled() {
    Gate::new("url", "allow", &["deny, hosts: [192.0.2.0/24, '2001:db8::1', Other.Test.]", SECRETS])
        .gives(DENY, &["http://3221225985", "http://0xc0.0.2.1", "http://0300.0.513", "http://[::ffff:192.0.2.1]"])
        .gives(DENY, &["http://[2001:db8:0::1]:8", "redis://OTHER.test", "http://other。test", "file:///srv/secrets/k"])
        .gives(ASK, &["other.test/a", "//other.test", "http://"])
        .gives(ALLOW, &["http://198.51.100.1", "http://other.test@example.com", "http://example.com/other.test"]);
}

#[test]
fn every_recipient_counts() {
    Gate::new("email", "review", &["allow, hosts: [example.com]", "deny, hosts: [other.test]"])
        .gives(ALLOW, &["a@Example.COM", "Al <a@example.com>, b+c@example.com;", "\"B, b@other.test\" <a@example.com>"])
        .gives(DENY, &["a@example.com, b@other.test", "\"a@example.com\" <b@other.test>", "\"a b\"@other.test"])
        .gives(ASK, &["a@example.com\r\nBcc: b@other.test", "b@other.test <a@example.com>", "b%other.test@example.com"])
        .gives(ASK, &["\"a@example.com\"@other.test", "b@other.test a@example.com", "a", "", "a@example.com\n"]);
}

#[test]
fn sql_is_judged_by_what_any_dialect_would_run() {
    Gate::new("sql", "review", &["allow, sql: [select]", "deny, sql: [drop, delete, update, create]"])
        .gives(
            ALLOW,
            &["SELECT 'drop table t';", "select 1 -- ; drop table t", "select /* ; delete */ 1", "(select 1)"],
        )
        .gives(ALLOW, &["with a as (select 1) select * from a", "select * from t for update", "explain select 1"])
        .gives(ALLOW, &["select \"delete\", replace(a, 'b', 'c') from `t`", "select $$ drop $$", "select 'it\\'s'"])
        .gives(DENY, &["select 1; DROP table t", "with d as (delete from t returning *) select * from d"])
        .gives(DENY, &["with a as (select 1) delete from t", "select * into u from t", "explain analyze delete from t"])
        .gives(DENY, &["insert into t values (1) on conflict (a) do update set a = 2", "replace into t values (1)"])
        .gives(DENY, &["insert into t values (1) on duplicate key update a = 2", "select 1 /*! ; drop table t */"])
        .gives(DENY, &["select '\\'; drop table t; --'", "select '\\''; drop table t; -- '", "select 1 delete from t"])
        .gives(DENY, &["select $a$'$a$; drop table t; --'", "select 1 /* /* */; drop table t; -- */"])
        .gives(
            ASK,
            &["selec 1", "select (", "", "do $$ begin end $$", "select 1 into outfile 'a'", "select 1 /*M! a */"],
        );
}

#[test]
fn huge_sql_is_unresolved_and_long_sql_is_read() {
    let chain = |link: &str, count| format!("select 1{}", link.repeat(count));
    let nest = |open: &str, close: &str, count| format!("select {}1{}", open.repeat(count), close.repeat(count));
    let (words, levels) = (limits::SQL_WORDS, limits::SQL_NESTING);
    Gate::new("sql", "allow", &["deny, sql: [drop]"])
        .gives(
            ALLOW,
            &[&chain("+1", words - 1), &chain(" union select 1", words / 2 - 1), &nest("(select ", ")", levels)],
        )
        .gives(ASK, &[&chain("+1", words), &nest("(", ")", levels + 1), &nest("- ", "", 5000)])
        .gives(ALLOW, &[&format!("select 1 from a{}", " join a".repeat(limits::SQL_JOINS))])
        .gives(ASK, &[&format!("select 1 from a{}", " join a".repeat(9000))])
        .gives(ASK, &[&nest("(select 1 as end, ", ")", levels + 1)])
        .gives(ASK, &[&chain(" ", limits::SQL_BYTES)]);
}

#[test]
fn arguments_may_be_lists_or_nested_and_keys_hold_together() {
    let rules = ["allow, hosts: [a.test], sql: [select]", "allow, hosts: [b.test], sql: [delete]"];
    let gate = Gate::new("sql", "deny", &rules);
    let on = |url: &str, sql: Value| gate.verdict(json!({"server": [{"url": url}], "it": sql}));
    assert_eq!(on("pg://a.test", json!(["select 1", "select 2"])), ALLOW);
    assert_eq!(on("pg://a.test", json!("delete from t")), DENY);
    assert_eq!(on("pg://c.test", json!("select 1")), DENY);
    assert_eq!(on("pg://a.test", json!(["select 1", 2])), Verdict::HardDeny);
    assert_eq!(gate.verdict(json!({})), DENY);
}

#[test]
fn touched_gives_the_narrowest_items() {
    let touched = Gate::new("sh", "deny", &[]).with(&json!({"it": "A=1 make > '/a/../[b]'"}), Constitution::touched);
    assert_eq!(Vec::from_iter(touched.commands), ["make"]);
    assert_eq!(Vec::from_iter(touched.env), ["A"]);
    assert_eq!(Vec::from_iter(touched.paths), ["/\\[b\\]"]);
    assert!(!touched.unresolved);
}

#[test]
fn a_mistaken_item_does_not_load() {
    for (keys, message) in [
        ("sql: [selct]", "did you mean `select`?"),
        ("hosts: ['https://example.com']", "not a host"),
        ("hosts: ['*example.com']", "not a host"),
        ("paths: [/a/../b]", "cannot hold `..`"),
        ("paths: []", "empty"),
        ("commands: [ls], env: [A]", "move it to an allow"),
    ] {
        let found = error(&native("deny", &[&format!("id: r, effect: deny, {keys}")]));
        assert!(found.contains(message), "{found}");
    }
}
