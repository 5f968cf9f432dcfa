//! All output. Whatever an agent or a tool wrote passes through [`visible`] before it reaches a terminal.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, ErrorKind, IsTerminal as _, Write as _},
    sync::LazyLock,
};

use regex::{Captures, Regex};

/// A control, invisible or direction-changing character.
#[expect(clippy::expect_used, reason = "the pattern is fixed")]
pub static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\p{Other}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--\t]").expect("the pattern is valid")
});

/// Makes one line of text in which control, invisible and direction-changing characters can be seen.
///
/// The escapes are JSON's, so compact JSON keeps its meaning.
pub fn visible(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    HIDDEN.replace_all(text, |found: &Captures| match found.get_match().as_str() {
        "\n" => r"\n".to_owned(),
        other => other.encode_utf16().map(|unit| format!(r"\u{unit:04x}")).collect(),
    })
}

/// Prints a line of our own words. A reader that has gone away does not change how the command ends.
pub fn print(line: impl Display) -> io::Result<()> {
    write(&format!("{line}\n")).map(drop)
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(visible(&interlock_core::json(value)))
}

/// Prints the words of others: exactly for a program, and made visible for a terminal. See [`write`] for the result.
pub fn print_data(text: &str) -> io::Result<bool> {
    match io::stdout().is_terminal() {
        true => write(&text.lines().map(|line| format!("{}\n", visible(line))).collect::<String>()),
        false => write(text),
    }
}

/// Writes and flushes, and says whether anyone still reads.
pub fn write(text: &str) -> io::Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true),
    }
}

/// Prints a line on stderr. If that fails, there is nowhere left to say so.
pub fn note(line: impl Display) {
    drop(io::stderr().write_all(format!("{line}\n").as_bytes()));
}

/// A decision with its rules and its reason, on one line.
pub fn ruling(decision: &str, rules: &[String], reason: &str) -> String {
    let rules = if rules.is_empty() { String::new() } else { format!(" [{}]", rules.join(", ")) };
    visible(format!("{decision}{rules} {reason}").trim()).into_owned()
}

/// What goes before an allowing decision that stands in for the refusal `shadow`. Nothing if that is empty.
pub fn shadow(shadow: &str) -> String {
    if shadow.is_empty() { String::new() } else { format!("SHADOW MODE, {} NOT ENFORCED: ", visible(shadow)) }
}

#[cfg(test)]
mod tests {
    use super::visible;

    #[test]
    fn hidden_characters_become_visible() {
        let text = "\x1b[2J\r\n\u{9b}\u{202e}\u{200b}\u{2028}\u{3164}\u{e0041}\x7f";
        assert_eq!(visible(text), r"\u001b[2J\u000d\n\u009b\u202e\u200b\u2028\u3164\udb40\udc41\u007f");
    }

    #[test]
    fn writing_of_any_script_is_left_alone() {
        let text = "naïve\t日本語 हिन्दी שלום 🙂";
        assert_eq!(visible(text), text);
    }

    #[test]
    fn json_keeps_its_meaning() {
        let value = serde_json::json!({ "a\u{202e}": "\\\u{e0041}\n\u{85}" });
        assert_eq!(serde_json::from_str::<serde_json::Value>(&visible(&value.to_string())).unwrap(), value);
    }
}
