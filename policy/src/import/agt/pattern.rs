//! AGT's two kinds of pattern: Go's regular expressions, and Python's globs.

use std::sync::LazyLock;

use regex::Regex;

use crate::{error::Result, text::patterns, yaml::Node};

/// One piece of a pattern that both dialects have: a count, the start of a group, or anything else but `{`.
static PIECE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?s)^(\{[0-9]{1,3}(,[0-9]{0,3})?\}|\(\?([imsU-]*[:)]|P?<)|[^{])").ok());

/// The same pattern in the native dialect, where `\d`, `\s`, `\w` and `\b` would take in all of Unicode.
pub(super) fn regex(node: &Node) -> Result<String> {
    let odd = || node.fault("this pattern may read differently here than in AGT", "simplify it, or escape punctuation");
    let (mut rest, mut native) = (node.text()?, String::new());
    // Inside brackets: where their first member stands in `native`.
    let (mut class, mut repeated) = (None, false);
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        let piece = match (c, class) {
            ('\\', _) => {
                length = 2;
                match rest.as_bytes().get(1).ok_or_else(odd)? {
                    b'd' => "[0-9]",
                    b'D' => "[^0-9]",
                    b'w' => "[0-9A-Za-z_]",
                    b'W' => "[^0-9A-Za-z_]",
                    b's' => r"[\t\n\f\r ]",
                    b'S' => r"[^\t\n\f\r ]",
                    b'b' if class.is_none() => r"(?-u:\b)",
                    b'<' | b'>' => &rest[1..2],
                    next if next.is_ascii_punctuation() || b" afnrtvxAz".contains(next) => &rest[..2],
                    _ => return Err(odd()),
                }
            }
            ('[', None) => {
                length += usize::from(rest.starts_with("[^"));
                class = Some(native.len() + length);
                &rest[..length]
            }
            (_, Some(_)) if ["[", "&&", "--", "~~"].iter().any(|set| rest.starts_with(set)) => return Err(odd()),
            (_, Some(first)) => {
                class = class.filter(|_| c != ']' || first == native.len());
                &rest[..length]
            }
            (_, None) => {
                let piece = PIECE.as_ref().and_then(|piece| piece.find(rest)).ok_or_else(odd)?.as_str();
                if piece == "(" && rest.starts_with("(?") || repeated && "*+{".contains(c) {
                    return Err(odd());
                }
                length = piece.len();
                piece
            }
        };
        repeated = class.is_none() && "*+?{".contains(c);
        native += piece;
        rest = &rest[length..];
    }
    Ok(native)
}

/// Whether a `scope` covers the path. Its `*` crosses `/`.
pub(super) fn covers(scope: &Node, path: &str) -> Result<bool> {
    let (glob, path) = (scope.text()?.replace('\\', "/"), path.replace('\\', "/"));
    if glob.starts_with('/')
        || glob.starts_with("./")
        || glob.contains('[')
        || glob.ends_with('/') && glob.contains('*')
    {
        let fix = "write `dir/`, or a glob of `*` and `?` that starts at the root, such as `src/*.py`";
        return Err(scope.fault("this scope cannot be carried over", fix));
    }
    if glob.ends_with('/') {
        return Ok(format!("{path}/").starts_with(&format!("{}/", glob.trim_end_matches('/'))));
    }
    let pattern = format!("(?s)^{}$", regex::escape(&glob).replace(r"\*", ".*").replace(r"\?", "."));
    Ok(Regex::new(&pattern).map_err(|error| patterns::fault(scope, &error))?.is_match(&path))
}
