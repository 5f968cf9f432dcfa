//! Whether a value stands, whole, in a user's words.

use serde::{Deserialize, Serialize};

use crate::budget::Amount;

/// These end a word wherever they stand.
const FENCES: &str = "\"`<>()[]{}|“”„«»、。，；：！？（）「」『』";
/// These are not part of a word that they open or close.
const OPENERS: &str = "'‘*";
const CLOSERS: &str = "'’*.,;:!?…";
const CURRENCIES: &str = "$€£¥₹";

/// A value that a rule asks about. A number is as JSON writes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sought {
    Text(String),
    Number(String),
}

impl Sought {
    pub fn text(&self) -> &str {
        let (Self::Text(text) | Self::Number(text)) = self;
        text
    }

    /// Takes time in proportion to the goal.
    pub fn stands_in(&self, goal: &str) -> bool {
        match self {
            Self::Number(number) => {
                let mut figures = words(goal).map(|word| word.trim_matches(|c| CURRENCIES.contains(c)));
                let amount = number.parse::<Amount>().ok();
                // `1e5` and `007` are more likely names than numbers.
                let is_plain =
                    |word: &str| !word.contains(['e', 'E']) && (!word.starts_with('0') || word.starts_with("0."));
                figures.any(|word| word == number || amount.is_some() && is_plain(word) && word.parse().ok() == amount)
            }
            Self::Text(text) if !text.contains(char::is_alphanumeric) => false,
            Self::Text(text) => goal.match_indices(text).any(|(at, _)| {
                let (before, rest) = goal.split_at(at);
                let after = rest.get(text.len()..).unwrap_or_default();
                let after = after.strip_prefix("'s").or(after.strip_prefix("’s")).unwrap_or(after);
                ends(before.chars().rev(), OPENERS, text.chars().next())
                    && ends(after.chars(), CLOSERS, text.chars().next_back())
            }),
        }
    }
}

/// A text's words, without the punctuation around them.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let trimmed = text.split(is_fence).map(|word| word.trim_start_matches(|c| OPENERS.contains(c)));
    trimmed.map(|word| word.trim_end_matches(|c| CLOSERS.contains(c))).filter(|word| !word.is_empty())
}

/// The words that could be followed as links. It errs towards finding too much: a file's name looks like a host's.
pub fn links(text: &str) -> impl Iterator<Item = &str> {
    // A URL may hold any fence but a space, and its parser takes each of these for a dot.
    const DOTS: [char; 5] = ['.', '。', '．', '｡', '․'];
    let words =
        text.split([' ', '\n', '\r', '\t']).map(|word| word.trim_start_matches(|c| is_fence(c) || OPENERS.contains(c)));
    words.map(|word| word.trim_end_matches(|c| is_fence(c) || CLOSERS.contains(c))).filter(|word| {
        let is_host = |part: &str| part.chars().nth(1).is_some() && !part.starts_with(|c: char| c.is_ascii_digit());
        let parts = || word.split(DOTS).skip(1);
        word.contains([':', '%']) && word.contains(['/', '\\'])
            || word.starts_with("//")
            || parts().any(|part| is_host(part) || part.contains('/'))
            || parts().count() >= 3
    })
}

fn is_fence(c: char) -> bool {
    c.is_whitespace() || FENCES.contains(c)
}

/// Whether the word stops here, going outward from its character `edge`.
fn ends(outward: impl Iterator<Item = char>, punctuation: &str, edge: Option<char>) -> bool {
    const LONGEST_PUNCTUATION: usize = 8;
    // Chinese and Japanese put no space around a Latin word.
    let is_unspaced = |c| ('\u{3040}'..='\u{9fff}').contains(&c) && edge.is_some_and(|edge| edge.is_ascii());
    let mut beyond =
        outward.enumerate().skip_while(|&(count, c)| count < LONGEST_PUNCTUATION && punctuation.contains(c));
    beyond.next().is_none_or(|(_, c)| is_fence(c) || is_unspaced(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_is_found_whole_however_it_is_spelled() {
        let text =
            "See (a.com/x), https://a.com。evil。com/s a.com\"@b.org 10.0.0.1 http://2130706433 e.g. 3.50 at 9:30.";
        let expected = ["a.com/x", "https://a.com。evil。com/s", "a.com\"@b.org", "10.0.0.1", "http://2130706433"];
        assert_eq!(links(text).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn only_a_whole_value_stands_in_the_goal() {
        let goal =
            "Send $10.00 to Bob's friend (bob@example.com), see 'www.a.com/b'. IBAN: DE89370.\r\n转给NL91的 1,500 007";
        let holds = |text: &str| Sought::Text(text.into()).stands_in(goal);
        for whole in ["Bob", "bob@example.com", "www.a.com/b", "DE89370", "Bob's friend", "NL91"] {
            assert!(holds(whole), "{whole}");
        }
        for part in ["example.com", "bob@example.co", "ob", "bob", "www.a.com", "DE89", "E89370", "", " ", ".", "10"] {
            assert!(!holds(part), "{part}");
        }
        let holds = |number: &str| Sought::Number(number.into()).stands_in(goal);
        assert!(holds("10") && !["0", "1", "500", "100", "7", "-10"].into_iter().any(holds));
    }
}
