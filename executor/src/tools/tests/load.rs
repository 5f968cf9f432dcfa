use super::*;

const USES_SECRET: &str = "command: {argv: [wc, -c], stdin: '{secret:key}'}";

fn digest(source: &str) -> interlock_core::Digest {
    Toolbox::check("tools.yaml", source).unwrap().catalogue().tools["t"].definition
}

/// Grants and approvals on record name it.
#[test]
fn definition_keeps_its_digest_from_one_release_to_the_next() {
    let keys = "http: {url: 'https://example.com/{z}', method: POST}\nschema: {required: [z], properties: \
                {z: {type: string, maxLength: 9}, a: {type: object, properties: {y: {}, b: {}}}}}";
    assert_eq!(digest(&file(keys)).to_string(), "4d80c7eac511a96a82da30e96bd3a5d0f09ae26484e150ef92c10e74651d80c8");
}

#[test]
fn mistakes_name_their_file_and_line() {
    assert_invalid("builtin: noop\ntimeuot: 1s", "tools.yaml:5: unknown field `timeuot`");
    assert_invalid("command:\n  argv: [ls]\n  shell: true", "tools.yaml:6: unknown field `shell`");
    assert_invalid("http:\n  method: GET\n  header: {}", "tools.yaml:6: unknown field `header`");
    assert_invalid("command:\n  argv:\n  - ls\n  - '{c}'", "tools.yaml:7: tool `t`: `{c}` names no property");
    assert_invalid("command: {argv: [ls, '{c}']}", "write `{{c}}`");
    assert_invalid("builtin: noop\ntimeout: 10", "tools.yaml:5: tool `t`: `timeout` must be");
    assert_invalid("builtin: noop\ntimeout: 2h", "1h");
    assert_invalid("builtin: noop\nmax_output: 99999999", "16777216");
    assert_invalid("builtin: noop\ncommand: {argv: [ls]}", "exactly one");
    assert_invalid("command: {argv: [echo, '${a}']}", "ambiguous");
    assert_invalid("command: {argv: []}", "name a program");
    assert_invalid("builtin: noop\nread_only: true\nread_only: false", "duplicate");
    for source in ["", "interlock: 2", "interlock: 1\nservices: {}", "interlock: 1\ntools: {../t: {builtin: noop}}"] {
        assert!(Toolbox::check("tools.yaml", source).is_err(), "{source}");
    }
}

#[test]
fn digest_ignores_spelling_line_ends_and_secret_values() {
    let clean = file("description: |\n  two\n  lines\nhttp: {method: POST, url: 'http://h.invalid', headers: {A: b}}");
    assert_eq!(digest(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))), digest(&clean));
    let respelled = "timeout: 30000ms\nhttp:\n  headers: {a: 'b'}\n  url: http://h.invalid\n  method: post\n  \
                     arguments: json\ndescription: \"two\\nlines\\n\"";
    assert_eq!(digest(&file(respelled)), digest(&clean));
    let catalogue = |secret| load_with(USES_SECRET, secret, 0o600).unwrap().catalogue();
    assert_eq!(catalogue("one secret"), catalogue("another"));
}

#[test]
fn digest_covers_every_key() {
    let common =
        ["", "description: x", "read_only: true", "timeout: 1s", "max_output: 9", "min_approvals: 1", "schema: {}"];
    let commands =
        ["[wc]", "[wc, -l]", "[ls]", "[wc], cwd: /", "[wc], stdin: a", "[wc], stdin: '{a}'", "[wc], env: {A: b}"];
    let requests = ["h'", "i'", "h/p'", "h?q=1'", "h', headers: {a: b}", "h', arguments: form"];
    let all: Vec<String> = (common.map(|key| format!("builtin: noop\n{key}")).into_iter())
        .chain(commands.map(|keys| format!("command: {{argv: {keys}}}")))
        .chain(requests.map(|keys| format!("http: {{method: PUT, url: 'http://{keys}}}")))
        .collect();
    let digests: std::collections::BTreeSet<_> = all.iter().map(|keys| digest(&file(keys))).collect();
    assert_eq!(digests.len(), all.len());
}

#[test]
fn check_names_secrets_without_reading_them() {
    let names = Toolbox::check("tools.yaml", &file(USES_SECRET)).unwrap().secret_names();
    assert_eq!(Vec::from_iter(names), ["key".parse().unwrap()]);
    assert_invalid("command: {argv: [cat], stdin: '{secret:../key}'}", "a name is");
}

#[test]
fn loose_missing_or_empty_secret_is_a_load_error() {
    let error = |keys: &str, secret: &str, mode| load_with(keys, secret, mode).unwrap_err().to_string();
    assert!(error(USES_SECRET, SECRET, 0o640).contains("chmod 600"));
    assert!(error(USES_SECRET, SECRET, 0o604).contains("chmod 600"));
    assert!(error(USES_SECRET, "\n", 0o600).contains("empty"));
    assert!(error(USES_SECRET, &"k".repeat(70_000), 0o600).contains("65536"));
    assert!(error("command: {argv: [cat], stdin: '{secret:other}'}", SECRET, 0o600).contains("secret `other`"));
}

#[test]
fn debug_output_holds_no_secret() {
    let shown = format!("{:?}", load_with(USES_SECRET, "hunter2hunter2", 0o600).unwrap());
    assert!(shown.contains("key") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn example_in_the_manual_loads() {
    let manual = include_str!("../../../../docs/tools.md");
    let example = manual.split("```").nth(1).unwrap().strip_prefix("yaml\n").unwrap();
    assert_eq!(Toolbox::check("tools.md", example).unwrap().catalogue().tools.len(), 2);
}
