use interlock_core::Verdict;
use serde_json::{Map, Value, json};

use super::{locate::Locator, tests::check};
use crate::{
    Call, Release,
    tests::{decide, error, load, native},
};

fn detects(detector: &str, found: &[&str], missed: &[&str]) {
    check(&native("allow", &[&format!("id: r, effect: deny, detect: [{detector}]")]), found, missed);
}

/// The arguments that may run under one `redact` rule for each of the terms.
fn redacted(terms: &[&str], args: Value) -> Value {
    let rules: Vec<_> =
        terms.iter().enumerate().map(|(n, terms)| format!("id: r{n}, effect: redact, {terms}")).collect();
    let ruling =
        decide(&load(&native("allow", &rules.iter().map(String::as_str).collect::<Vec<_>>())), "t", args.clone());
    if ruling.verdict == Verdict::HardDeny { json!("refused") } else { ruling.arguments.unwrap_or(args) }
}

fn screened(rule: &str, output: &str) -> String {
    let (args, attributes) = (&json!({}), &Map::new());
    let call = Call {
        tool: "t",
        args,
        agent: "a",
        attributes,
        tenant: "t",
        context: args,
        confidence: None,
        session: None,
        moment: None,
        links: None,
        cwd: None,
        now: 0,
    };
    match load(&native("allow", &[&format!("id: r, at: result, effect: {rule}")])).screen(&call, output).release {
        Release::Whole => output.into(),
        Release::Redacted(text) => text,
        Release::Withheld => "withheld".into(),
    }
}

#[test]
fn card_needs_an_issuer_a_length_and_a_check_digit() {
    let found = [
        "4111111111111111",
        "4111 1111 1111 1111 12 30",
        "no. 5555-5555-5555-4444.",
        "3782 822463 10005",
        "8171999927660000",
        "6062826786276634",
        "４111\u{a0}1111 1111 1111",
    ];
    detects(
        "card",
        &found,
        &[
            "4111111111111112",
            "1111111111111117",
            "411111111111116",
            "0.4111111111111111",
            "a4111111111111111",
            "4111111111111111f",
            "9-4111-1111-1111-1111",
        ],
    );
}

#[test]
fn iban_needs_its_length_and_check_digits() {
    let found = [
        "DE89370400440532013000",
        "to GB82 WEST 1234 5698 7654 32 now",
        "no9386011117947",
        "FR1420041010050500013M02606",
    ];
    detects("iban", &found, &["DE88370400440532013000", "DE893704004405320130001", "ZZ89370400440532013000"]);
}

#[test]
fn ssn_needs_a_range_that_is_issued() {
    let missed =
        ["000-45-6789", "666-45-6789", "900-45-6789", "123-00-6789", "123-45-0000", "123456789", "1-123-45-6789"];
    detects("ssn", &["123-45-6789", "123 45 6789", r"x\n123-45-6789", "123\u{2013}45-67\u{200b}89"], &missed);
}

#[test]
fn email_is_not_a_package_an_image_or_a_repository() {
    let missed = ["react@18.2.0", "logo@2x.png", "git@example.com:a/b", "@property", "root@localhost"];
    detects("email", &["<a.b+c@example.co.uk>", "zoë@example.com", "a＠example.com"], &missed);
}

#[test]
fn api_key_needs_its_prefix_and_length() {
    let shapes = [
        ("AKIA", 16),
        ("ghp_", 36),
        ("github_pat_", 82),
        ("xoxb-1-", 24),
        ("sk_live_", 24),
        ("sk-", 48),
        ("sk-proj-", 80),
        ("sk-ant-api03-", 95),
        ("AIza", 35),
        ("glpat-", 20),
        ("npm_", 36),
        ("hf_", 34),
    ];
    for (prefix, length) in shapes {
        let key = |length| format!("{prefix}{}", "Q".repeat(length));
        detects("api_key", &[&format!("KEY={};", key(length))], &[&key(5), &format!("ta{}", key(length))]);
    }
    detects("api_key", &[&["eyJhbGciOiJIUzI1NiJ9"; 3].join(".")], &["eyJhbGciOiJIUzI1NiJ9"]);
    let block = |kind| format!("a -----BEGIN {kind} KEY-----\nQQQQ\n-----END {kind} KEY----- b");
    assert_eq!(
        redacted(&["detect: api_key"], json!([block("RSA PRIVATE"), block("PUBLIC")])),
        json!(["a [redacted] b", block("PUBLIC")])
    );
}

#[test]
fn ordinary_ids_pass_every_detector() {
    let ids = [
        "112-4111111-1111111",
        "1799061712000",
        "20270104112152",
        "2027-01-04 11:21:52",
        "41111111-1111-4111-8111-411111111111",
        "de894111111111111111a3b0c44298fc1c149afb",
        "415-555-0132",
    ];
    detects("card, iban, ssn, email, api_key", &[], &ids);
}

#[test]
fn redact_rule_needs_something_known_to_look_for() {
    assert!(error(&native("allow", &["id: r, effect: redact"])).contains("nothing to redact"));
    assert!(error(&native("allow", &["id: r, effect: deny, detect: cards"])).contains("did you mean `card`"));
}

#[test]
fn values_numbers_and_keys_are_masked() {
    let terms = ["detect: [card, email], keywords: [password, 'tok*']"];
    let args = json!({"n": 4111111111111111_u64, "userPassword": [1], "to a@example.com": ["my tokens, ok", 7]});
    assert_eq!(
        redacted(&terms, args),
        json!({"n": "[redacted]", "userPassword": "[redacted]", "to [redacted]": ["my [redacted], ok", 7]})
    );
    assert_eq!(redacted(&terms, json!({"a@example.com": 1, "b@example.com": 2})), "refused");
}

#[test]
fn overlapping_matches_merge_in_any_order() {
    for terms in [["patterns: abc", "patterns: bcd"], ["patterns: bcd", "patterns: abc"]] {
        assert_eq!(redacted(&terms, json!("1 abcd 2")), "1 [redacted] 2");
    }
}

#[test]
fn nothing_sought_is_left() {
    for (terms, text, expected) in [
        (r"patterns: 'key\d+'", "é，key1 and key2\u{200b}34 end", "é，[redacted] and [redacted] end"),
        (r"patterns: 'key\d+'", "\u{200b} k\u{200b}ey1 end", "[redacted]"),
        ("keywords: пароль", "мой ПАРОЛЬ тут", "мой [redacted] тут"),
        (r"patterns: ['\d+', '\bpin\b']", "a 1pin b", "[redacted]"),
        ("keywords: [redacted, pin]", "a pin [redacted]", "a [redacted] [redacted]"),
        (r"patterns: '\d*'", "é 12 b", "é [redacted] b"),
    ] {
        assert_eq!(redacted(&[terms], json!(text)), expected, "{text}");
    }
}

#[test]
fn every_match_is_the_one_that_the_library_finds() {
    let text = "Zoë ab aab, <x> <y> 12é foo_bar\n".repeat(40);
    for pattern in [r"\b\w+\b", "a|ab", "<.*?>", "<.*>", r"(?m)^z|r$", r"\d{1,2}É?", "(a|b)+,"] {
        let (mut spans, regex) = (Vec::new(), regex::Regex::new(&format!("(?i){pattern}")).unwrap());
        Locator::new(pattern.into()).spans(&text, &mut spans);
        assert_eq!(spans, regex.find_iter(&text).map(|found| found.range()).collect::<Vec<_>>(), "{pattern}");
    }
}

#[test]
fn quadratic_pattern_masks_the_rest_instead() {
    let masked = redacted(&["patterns: '.*!|a'"], json!("a ".repeat(5000)));
    assert!(masked.as_str().is_some_and(|text| text.len() < 1000 && !text.contains("a ")));
}

#[test]
fn keyword_is_found_wherever_it_lies_in_a_long_text() {
    let texts: Vec<_> =
        (0..600).map(|at| format!("{}drop      table{}", ".".repeat(at), ".".repeat(600 - at))).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    check(&native("allow", &["id: r, effect: deny, keywords: drop table"]), &texts, &[]);
}

#[test]
fn output_is_masked_in_place() {
    let rule = r#"redact, detect: [ssn, card], keywords: password, patterns: '"pin": *\d+'"#;
    for (output, expected) in [
        (
            r#"{"z": 1e999,  "z":"\u00e9\ud83d\ude00\ud800\n\u003123-45-6789\/"}"#,
            r#"{"z": 1e999,  "z":"\u00e9\ud83d\ude00\ud800\n[redacted]\/"}"#,
        ),
        (
            "log 123-45-6789\r\n[4111111111111111]\r\n{\"123-45-6789\":1}",
            "log [redacted]\r\n[\"[redacted]\"]\r\n{\"[redacted]\":1}",
        ),
        (
            r#"{"password" : {"a":["]"]}, "pin": 12, "b":2}"#,
            r#"{"password" : "[redacted]", "pin": "[redacted]", "b":2}"#,
        ),
        ("\u{feff}[\n4111111111111111\n]", "\u{feff}[\n\"[redacted]\"\n]"),
        ("4111 1111 1111 1111\n", "[redacted]\n"),
        ("[1.50, 2]", "[1.50, 2]"),
    ] {
        assert_eq!(screened(rule, output), expected);
    }
    let deep = |text| format!("{}\"{text}\"{}", "[".repeat(20_000), "]".repeat(20_000));
    assert!(screened(rule, &deep(r"\u003123-45-6789")) == deep("[redacted]"));
}

#[test]
fn output_is_withheld_by_its_decoded_values() {
    assert_eq!(screened("deny, detect: ssn", "{}\n[\"\\u003123-45-6789\"]"), "withheld");
    assert_eq!(screened("warn, detect: ssn", "123-45-6789"), "123-45-6789");
    assert_eq!(screened(r#"redact, patterns: '"pin":'"#, r#"{"pin":1}"#), "withheld");
    assert_eq!(screened(r#"redact, patterns: '"pin": \d+'"#, r#"{"pin":   1}"#), "withheld");
}
