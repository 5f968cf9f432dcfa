use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};

use super::*;
use crate::tools::scrub::Scrubber;

fn scrub(secrets: &[&str], text: &str) -> String {
    String::from_utf8(Scrubber::new(secrets.iter().copied()).scrub(text.into())).unwrap()
}

#[test]
fn escaped_echoes_are_scrubbed_and_their_surroundings_kept() {
    for echo in [
        SECRET,
        "sk%2Flive%2B9f%20%22Zq%22%26%C3%A9~%3F%3E7Kx",
        "sk/live%2b9f+%22Zq%22%26%c3%a9%7e%3f%3e7Kx",
        r#"sk/live+9f \"Zq\"&é~?>7Kx"#,
        r#"sk\/live+9f \"Zq\"\u0026\u00E9~?\u003e7Kx"#,
        r#"sk/live+9f \\\"Zq\\\"&\\u00e9~?>7Kx"#,
        &const_hex::encode(SECRET),
        &const_hex::encode_upper(SECRET),
    ] {
        assert_eq!(scrub(&[SECRET], &format!("%41 \\n {echo} %\\u")), "%41 \\n [secret] %\\u", "{echo}");
    }
    assert_eq!(scrub(&["key-🔑"], r"key-\ud83d\udd11!"), "[secret]!");
}

#[test]
fn base64_is_scrubbed_at_every_alignment() {
    for engine in [STANDARD, URL_SAFE] {
        for (before, after) in [("", ""), ("u", "x"), ("u:", "xy"), ("me:", "")] {
            let clean = scrub(&[SECRET], &engine.encode(format!("{before}{SECRET}{after}")));
            assert!(clean.contains("[secret]") && clean.len() <= "[secret]".len() + 10, "{clean}");
        }
    }
}

#[test]
fn overlapping_secrets_leave_nothing() {
    assert_eq!(scrub(&["abcdefgh", "efghijkl", "cdef"], "<abcdefghijkl>"), "<[secret]>");
}

#[test]
fn pieces_of_a_secret_url_are_scrubbed() {
    let url = "https://bot:hunter2@hooks.example/services/Xq81LmPw02ZrT5vB?token=9c1d77e0aa45b3";
    let echo = "no /services/Xq81LmPw02ZrT5vB on hooks.example; token 9c1d77e0aa45b3; bot:hunter2";
    assert_eq!(scrub(&[url], echo), "no /services/[secret] on hooks.example; token [secret]; bot:[secret]");
}

#[test]
fn ordinary_output_passes() {
    let text = "commit 3f786850e387550fdab836ed7e6dc881de23001b\n100%25 \\u00e9 aGVsbG8gd29ybGQ=";
    assert_eq!(scrub(&[SECRET, "89e6c98d92887913cadf06b2adb97f26cde4849b"], text), text);
}

#[test]
fn json_stays_json_wherever_the_secret_stands_in_it() {
    for (secret, text, expected) in [
        ("12345678", r#"{"a": 123456789.5, "12345678": [1]}"#, r#"{"a": "[secret]", "[secret]": [1]}"#),
        ("00e9pass", r#"["\u00e9pass \ud800é"]"#, r#"["[secret] \ud800é"]"#),
        (r#"{"k":"hunter2"}"#, r#"[{"k": "hunter2"}, "a"]"#, r#"[{"[secret]": "[secret]"}, "a"]"#),
        (r#"a"b\c"#, r#"["<a\"b\\c>", "\\"]"#, r#"["<[secret]>", "\\"]"#),
    ] {
        let clean = Scrubber::new([secret].into_iter()).scrub_json(text.into());
        assert_eq!(String::from_utf8(clean).unwrap(), expected);
    }
}
