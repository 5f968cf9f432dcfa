//! A tool's output as pieces of text: the keys and values of whatever is JSON, and the plain text between.
//!
//! Pieces are masked where they stand, so that spacing, order, escapes and large numbers stay as they were. A string
//! that holds JSON, as the text of an MCP result often does, is read as an output of its own.

use std::{borrow::Cow, collections::HashSet, iter, ops::Range};

use interlock_core::{json, limits::JSON_IN_JSON};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    fold::Forms,
    redact::{MASK, Place, Redaction, merged, replaced},
};
use crate::rule::Failure;

const MASK_AS_JSON: &str = "\"[redacted]\"";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Key,
    String,
    /// A number, `true`, `false` or `null`.
    Bare,
    Open,
    Close,
}

/// The span of a key or string includes its quotes.
type Piece = (Kind, Range<usize>);

/// Every text that rules search in an output: the whole of it, and each piece as a reader would decode it.
pub(crate) fn texts(output: &str) -> Value {
    let mut texts: HashSet<_> = [Cow::Borrowed(output)].into();
    gather(output, JSON_IN_JSON, &mut |text| _ = texts.insert(text));
    texts.into_iter().collect()
}

fn gather<'a>(output: &'a str, levels: usize, found: &mut dyn FnMut(Cow<'a, str>)) {
    for (kind, text) in pieces(output).filter_map(|piece| Some((piece.0, decoded(output, &piece)?))) {
        if levels > 0 && holds_json(kind, &text) {
            gather(&text, levels - 1, &mut |inner| found(inner.into_owned().into()));
        }
        found(text);
    }
}

fn holds_json(kind: Kind, text: &str) -> bool {
    kind == Kind::String && text.contains('"') && pieces(text).any(|(kind, _)| matches!(kind, Kind::Key | Kind::String))
}

pub(crate) fn redact(output: &str, redaction: Redaction<'_>) -> Result<String, Failure> {
    redact_within(output, redaction, JSON_IN_JSON)
}

fn redact_within(output: &str, redaction: Redaction<'_>, levels: usize) -> Result<String, Failure> {
    // A private key can be a list of lines, of which only the first would be known by itself. One that has no end
    // stops with its own value.
    let mut detected = redaction.detector_spans(output);
    detected.retain(|span| span.end < output.len());
    let output = &mask_across(output, detected)?;
    let (mut edits, mut rewritten, mut pieces) = (Vec::new(), Vec::new(), pieces(output));
    while let Some(piece) = pieces.next() {
        let Some(text) = decoded(output, &piece) else { continue };
        let (kind, span) = piece;
        if levels > 0 && holds_json(kind, &text) {
            let masked = redact_within(&text, redaction, levels - 1)?;
            rewritten.extend((masked != text).then(|| (span, json(&masked))));
            continue;
        }
        let found = redaction.spans(&text, if kind == Kind::Key { Place::Key } else { Place::Value });
        match kind {
            _ if found.is_empty() => {}
            Kind::Bare => edits.push((span, MASK_AS_JSON)),
            Kind::Plain => {
                edits.extend(found.iter().map(|part| (span.start + part.start..span.start + part.end, MASK)))
            }
            _ => {
                let (mut units, mut at, mut read) = (units(inside(output, &span)), span.start + 1, 0);
                let mut written_at = |offset| {
                    while read < offset
                        && let Some((c, width)) = units.next()
                    {
                        (at, read) = (at + width, read + c.len_utf8());
                    }
                    at
                };
                edits.extend(found.iter().map(|part| (written_at(part.start)..written_at(part.end), MASK)));
            }
        }
        if kind == Kind::Key && redaction.hides_value_of(&text) {
            edits.extend(next_value(&mut pieces).map(|value| (value, MASK_AS_JSON)));
        }
    }
    edits.extend(rewritten.iter().map(|(span, text)| (span.clone(), text.as_str())));
    edits.sort_by_key(|(span, _)| span.start);
    redact_across(&replaced(output, edits), redaction)
}

/// A pattern such as `"pin": *\d+` matches no one piece. It masks the values that it reaches into.
fn redact_across(output: &str, redaction: Redaction<'_>) -> Result<String, Failure> {
    let spans = redaction.pattern_spans(output);
    let finds_more = |form: Cow<'_, str>| redaction.pattern_spans(&form).len() > spans.len();
    if redaction.has_patterns() && Forms::of(output).for_patterns().skip(1).any(finds_more) {
        return Err(Failure("its pattern matches across values, and only once the text is normalised".into()));
    }
    mask_across(output, spans)
}

fn mask_across(output: &str, spans: Vec<Range<usize>>) -> Result<String, Failure> {
    let (mut pieces, mut edits) = (pieces(output).peekable(), Vec::<(Range<usize>, _)>::new());
    for found in merged(spans) {
        let mut settled = edits.last().is_some_and(|(last, _)| found.start < last.end);
        while let Some((kind, span)) = pieces.peek().cloned().filter(|(_, span)| span.start < found.end) {
            let quote = usize::from(matches!(kind, Kind::Key | Kind::String));
            if span.start + quote <= found.start && found.end + quote <= span.end {
                settled = true;
                break;
            }
            if found.start < span.end && matches!(kind, Kind::Plain | Kind::String | Kind::Bare) {
                settled = true;
                edits.push((span, if kind == Kind::Plain { MASK } else { MASK_AS_JSON }));
            }
            pieces.next();
        }
        if !settled {
            return Err(Failure("its pattern matches JSON syntax and no value".into()));
        }
    }
    Ok(replaced(output, edits))
}

fn next_value(pieces: &mut impl Iterator<Item = Piece>) -> Option<Range<usize>> {
    let (kind, mut value) = pieces.next()?;
    let mut depth = usize::from(kind == Kind::Open);
    while depth > 0 {
        let (kind, span) = pieces.next()?;
        depth = depth + usize::from(kind == Kind::Open) - usize::from(kind == Kind::Close);
        value.end = span.end;
    }
    Some(value)
}

fn pieces(output: &str) -> impl Iterator<Item = Piece> {
    // A line of bare numbers is more likely text than JSON.
    let is_json = |text: &str| {
        text.trim_start().starts_with(['{', '[', '"'])
            && serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
    };
    let body = output.trim_start_matches('\u{feff}');
    let (mut stretches, mut at) = (Vec::<(bool, Range<usize>)>::new(), output.len() - body.len());
    if is_json(body) || serde_json::from_str::<IgnoredAny>(body).is_ok() {
        stretches.push((true, at..output.len()));
    } else {
        for line in body.split_inclusive('\n') {
            match (is_json(line), stretches.last_mut()) {
                (json, Some((last, span))) if json == *last => span.end += line.len(),
                (json, _) => stretches.push((json, at..at + line.len())),
            }
            at += line.len();
        }
    }
    stretches.into_iter().flat_map(|(json, span)| {
        let plain = (!json).then_some((Kind::Plain, span.clone()));
        plain.into_iter().chain(tokens(output.as_bytes(), if json { span } else { 0..0 }))
    })
}

/// The tokens of JSON that is known to be valid.
fn tokens(bytes: &[u8], mut left: Range<usize>) -> impl Iterator<Item = Piece> {
    iter::from_fn(move || {
        let start = left.start + bytes.get(left.clone())?.iter().position(|byte| !b" \t\r\n,:".contains(byte))?;
        let (first, rest) = bytes.get(start..left.end)?.split_first()?;
        let (kind, more) = match first {
            b'{' | b'[' => (Kind::Open, 0),
            b'}' | b']' => (Kind::Close, 0),
            b'"' => {
                let mut escaped = false;
                let length = 1 + rest.iter().position(|&byte| {
                    let closes = byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    closes
                })?;
                (
                    if rest.get(length..)?.trim_ascii_start().starts_with(b":") { Kind::Key } else { Kind::String },
                    length,
                )
            }
            _ => (
                Kind::Bare,
                rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count(),
            ),
        };
        left.start = start + 1 + more;
        Some((kind, start..left.start))
    })
}

fn decoded<'a>(output: &'a str, (kind, span): &Piece) -> Option<Cow<'a, str>> {
    match kind {
        Kind::Open | Kind::Close => None,
        Kind::Plain | Kind::Bare => output.get(span.clone()).map(Cow::Borrowed),
        Kind::Key | Kind::String => Some(match inside(output, span) {
            text if text.contains('\\') => units(text).map(|(c, _)| c).collect(),
            text => text.into(),
        }),
    }
}

fn inside<'a>(output: &'a str, quoted: &Range<usize>) -> &'a str {
    output.get(quoted.start + 1..quoted.end - 1).unwrap_or_default()
}

/// The characters of a JSON string, each with the bytes it is written in. Half a surrogate pair reads as U+FFFD.
fn units(mut text: &str) -> impl Iterator<Item = (char, usize)> {
    iter::from_fn(move || {
        let escape = |width| Some((serde_json::from_str(&format!("\"{}\"", text.get(..width)?)).ok()?, width));
        let (c, width) = match text.as_bytes() {
            [b'\\', b'u', ..] => escape(6).or_else(|| escape(12)).unwrap_or((char::REPLACEMENT_CHARACTER, 6)),
            [b'\\', ..] => escape(2)?,
            _ => text.chars().next().map(|c| (c, c.len_utf8()))?,
        };
        text = text.get(width..)?;
        Some((c, width))
    })
}
