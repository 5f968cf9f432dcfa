//! How values are written on a page.

use std::sync::LazyLock;

use interlock_core::{Millis, Verdict};
use jiff::{Timestamp, tz::TimeZone};
use regex::Regex;

use crate::terminal::HIDDEN;

/// Marks each control, blank, invisible or direction-changing character of a whole page, so that no field can be forgotten.
/// The page's own markup has none, and the template has escaped any `<mark>` that someone wrote.
pub fn reveal(html: &str) -> String {
    #[expect(clippy::expect_used, reason = "the pattern is fixed")]
    static HIDDEN_OR_BLANK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"{}|[\p{{Zs}}\u2800--\x20]", HIDDEN.as_str())).expect("the pattern is valid")
    });
    let mark = |found: &regex::Captures| match found.get_match().as_str() {
        "\n" => "\n".into(),
        hidden => hidden.chars().map(|c| format!("<mark>U+{:04X}</mark>", u32::from(c))).collect::<String>(),
    };
    HIDDEN_OR_BLANK.replace_all(html, mark).into_owned()
}

/// In this machine's time zone.
pub fn time(millis: &Millis, format: &str) -> String {
    let time = Timestamp::from_millisecond(millis.cast_signed()).unwrap_or(Timestamp::MAX);
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

pub fn moment(millis: &Millis) -> String {
    time(millis, "%b %-d, %H:%M:%S")
}

/// The digits before the point in groups of three, and otherwise as it came.
pub fn grouped(number: impl ToString) -> String {
    let number = number.to_string();
    let end = number.find(['.', 'e']).unwrap_or(number.len());
    let is_grouped = |at: usize| at < end && (end - at).is_multiple_of(3) && at > usize::from(number.starts_with('-'));
    number.char_indices().flat_map(|(at, c)| is_grouped(at).then_some(',').into_iter().chain([c])).collect()
}

/// The class that colours a status, an effect or a decision.
pub fn tone(word: &str) -> &'static str {
    match (word, word.parse::<Verdict>()) {
        ("done" | "allow" | "approved" | "spent", _) => "good",
        ("denied" | "deny" | "halt" | "replan" | "rejected" | "failed" | "secret", _) => "bad",
        ("pending" | "review" | "unknown" | "untrusted" | "confidential", _) => "wait",
        (_, Ok(Verdict::StructuredReviewRequired)) => "wait",
        (_, Ok(verdict)) if verdict.allows() => "good",
        (_, Ok(_)) => "bad",
        _ => "plain",
    }
}

/// A decision in plain words.
pub fn decision(word: &str) -> &str {
    match word.parse() {
        Ok(Verdict::Allow) => "allowed",
        Ok(Verdict::AllowWithControls) => "allowed, with controls",
        Ok(Verdict::TransformRequired) => "allowed, changed",
        Ok(Verdict::StructuredReviewRequired) => "sent to review",
        Ok(Verdict::ReplanRequired) => "replan",
        Ok(Verdict::DenyOperationWithAlternative | Verdict::DenyGoal) => "denied",
        Ok(Verdict::HardDeny) => "hard deny",
        Err(_) => word,
    }
}

/// Each line of a unified diff, with its class.
pub fn diff_lines(diff: &str) -> Vec<(&'static str, String)> {
    let class = |line: &str| match line.as_bytes() {
        [b'+', ..] => "added",
        [b'-', ..] => "removed",
        [b'@', b'@', ..] | [b'*', b'*', b'*', ..] => "hunk",
        _ => "kept",
    };
    diff.split_terminator('\n').map(|line| (class(line), line.into())).collect()
}
