//! What may be copied from a recorded call into a constitution, which more people read.

use std::sync::LazyLock;

use serde_json::{Map, Value};

use crate::{Call, Constitution};

const SECRET_NAMES: &[&str] = &[
    "pass", "pwd", "secret", "token", "key", "auth", "cred", "cookie", "session", "pin", "otp", "cvv", "cvc", "ssn",
    "card", "code", "login",
];

const PRIVATE: &str = r"
interlock: 1
default: allow
rules:
  - {id: private, effect: deny, detect: [card, iban, ssn, email, api_key], patterns: ['[a-z0-9]{17}', '[0-9]{9}']}
";

pub(super) fn names_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    SECRET_NAMES.iter().any(|word| text.contains(word))
}

/// Whether a detector flags the text, or a word in it is long enough to be a key or an id.
pub(super) fn is_private(text: &str) -> bool {
    static FILTER: LazyLock<Option<Constitution>> = LazyLock::new(|| Constitution::parse("", PRIVATE).ok());
    let (args, attributes, context) = (&text.into(), &Map::new(), &Value::Null);
    let call = Call {
        tool: "",
        args,
        agent: "",
        attributes,
        tenant: "",
        context,
        confidence: None,
        session: None,
        moment: None,
        links: None,
        cwd: None,
        now: 0,
    };
    FILTER.as_ref().is_none_or(|filter| !filter.decide(&call).verdict.allows())
}

/// Whether text is like a name or an option, and unlike a sentence, an address or a key.
pub(super) fn is_label(text: &str) -> bool {
    let count = |test: fn(&char) -> bool| text.chars().filter(test).count();
    text.len() <= 32
        && text.chars().all(|c| c.is_ascii_graphic() && !"@:=".contains(c))
        && count(char::is_ascii_digit) <= 3
        && (count(char::is_ascii_uppercase) <= 3 || count(char::is_ascii_lowercase) == 0)
        && !is_private(text)
}

/// Whether a command is made of labels, and nothing in it announces a secret.
pub(super) fn is_plain_command(command: &str) -> bool {
    let plain = |word: &str| {
        let in_sentence = word.matches('\'').count() % 2 == 1;
        // As database clients take a password.
        let password = word.trim_start_matches('\'').starts_with("-p") && word.len() > 3;
        !in_sentence && !password && word.replace("://", "/").split(['/', '=']).all(is_label)
    };
    !names_secret(command) && !is_private(command) && command.split(' ').all(plain)
}
