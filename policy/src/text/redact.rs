//! Masks what `redact` rules find.

use std::{collections::HashMap, ops::Range, sync::OnceLock};

use serde_json::{Map, Value};

use super::{
    Dialect, KEYS,
    detect::Detector,
    fold::Forms,
    keywords::{self, Keywords},
    listed,
    locate::Locator,
    words::{self, Open},
};
use crate::{error::Result, rule::Failure, yaml::Fields};

pub(crate) const MASK: &str = "[redacted]";

/// What one rule masks.
pub(crate) struct Redactor {
    words: Vec<(String, Open)>,
    /// Built from `words` when the rule first fires.
    keywords: OnceLock<Option<Box<Keywords>>>,
    patterns: Vec<Locator>,
    detectors: Vec<Detector>,
}

/// The rules that fired together. All search the same text, so their order cannot matter.
#[derive(Clone, Copy)]
pub(crate) struct Redaction<'a>(pub &'a [&'a Redactor]);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// A keyword here names the secret and is not itself one.
    Key,
    Value,
}

type Spans = Vec<Range<usize>>;

impl Redactor {
    pub fn read(rule: Fields<'_>) -> Result<Self> {
        if KEYS.iter().all(|key| rule.get(key).is_none()) {
            let fix = "add `keywords`, `patterns` or `detect`";
            return Err(rule.require("effect")?.fault("the rule has nothing to redact", fix));
        }
        let (mut words, mut patterns) = (Vec::new(), Vec::new());
        for node in listed(rule, "keywords")? {
            match words::read(node, Dialect::Native)? {
                (text, _) if text.bytes().all(words::is_gap) => patterns.push(Locator::new(regex::escape(text))),
                (text, open) => words.push((text.into(), open)),
            }
        }
        for node in listed(rule, "patterns")? {
            patterns.push(Locator::new(node.text()?.into()));
        }
        let detectors = listed(rule, "detect")?.iter().map(Detector::read).collect::<Result<_>>()?;
        Ok(Self { words, keywords: OnceLock::new(), patterns, detectors })
    }

    /// Afterwards nothing that any of the rules looks for is left in the value, but the mask and keywords in keys.
    pub fn apply(all: &[&Self], value: &mut Value) -> Result<(), Failure> {
        let (redaction, mut pending) = (Redaction(all), vec![value]);
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => *text = masked(text, &redaction.spans(text, Place::Value)),
                Value::Array(items) => pending.extend(items),
                Value::Object(map) => {
                    *map = redaction.keys(std::mem::take(map))?;
                    pending.extend(map.values_mut());
                }
                _ if redaction.spans(&value.to_string(), Place::Value).is_empty() => {}
                _ => *value = MASK.into(),
            }
        }
        Ok(())
    }

    fn keyword_spans(&self, text: &str, spans: &mut Spans) {
        let build = || {
            let mut builder = keywords::Builder::default();
            self.words.iter().for_each(|(word, open)| builder.add(0, word, *open));
            builder.build().ok().map(Box::new)
        };
        match self.keywords.get_or_init(build) {
            Some(keywords) => spans.extend(keywords.spans(text)),
            None => spans.push(0..text.len()),
        }
    }
}

impl Redaction<'_> {
    /// The parts of the text to mask, in order and apart.
    pub fn spans(self, text: &str, place: Place) -> Spans {
        let mut spans = self.locate(text, place);
        // A mask makes new edges, at which something else may now match.
        let is_left = |spans: &Spans| {
            let rest = masked(text, spans);
            !self.locate(&rest, place).is_empty()
        };
        if !spans.is_empty() && is_left(&spans) {
            spans.clear();
            spans.push(0..text.len());
        }
        spans
    }

    pub fn hides_value_of(self, key: &str) -> bool {
        let mut spans = Vec::new();
        Forms::of(key).for_keywords().for_each(|form| self.keyword_spans(form, &mut spans));
        !beyond_masks(key, spans).is_empty()
    }

    pub fn has_patterns(self) -> bool {
        self.0.iter().any(|rule| !rule.patterns.is_empty())
    }

    /// What the patterns match in the text as it stands.
    pub fn pattern_spans(self, text: &str) -> Spans {
        let mut spans = Vec::new();
        self.0.iter().flat_map(|rule| &rule.patterns).for_each(|pattern| pattern.spans(text, &mut spans));
        spans
    }

    pub fn detector_spans(self, text: &str) -> Spans {
        self.0.iter().flat_map(|rule| &rule.detectors).flat_map(|detector| detector.spans(text)).collect()
    }

    fn shape_spans(self, text: &str) -> Spans {
        [self.pattern_spans(text), self.detector_spans(text)].concat()
    }

    fn keyword_spans(self, text: &str, spans: &mut Spans) {
        self.0.iter().for_each(|rule| rule.keyword_spans(text, spans));
    }

    fn locate(self, text: &str, place: Place) -> Spans {
        let forms = Forms::of(text);
        let mut spans = placed(text, forms.for_patterns(), |form| self.shape_spans(form));
        if place == Place::Value {
            spans.extend(placed(text, forms.for_keywords(), |form| {
                let mut spans = Vec::new();
                self.keyword_spans(form, &mut spans);
                spans
            }));
        }
        merged(spans)
    }

    fn keys(self, map: Map<String, Value>) -> Result<Map<String, Value>, Failure> {
        let mut out = Map::new();
        for (key, value) in map {
            let value = if self.hides_value_of(&key) { MASK.into() } else { value };
            if out.insert(masked(&key, &self.spans(&key, Place::Key)), value).is_some() {
                return Err(Failure("two keys of one object would be the same once masked".into()));
            }
        }
        out.sort_keys();
        Ok(out)
    }
}

/// What `find` sees in the text or in its normalised forms, as parts of the text.
fn placed(text: &str, forms: impl Iterator<Item = impl AsRef<str>>, find: impl Fn(&str) -> Spans) -> Spans {
    let plain = beyond_masks(text, find(text));
    let mut spans = plain.clone();
    for form in forms.filter(|form| form.as_ref() != text) {
        let form = form.as_ref();
        let mut found = beyond_masks(form, find(form));
        let mut surplus = HashMap::<_, isize>::new();
        found.iter().for_each(|span| *surplus.entry(form.get(span.clone())).or_default() += 1);
        plain.iter().for_each(|span| *surplus.entry(text.get(span.clone())).or_default() -= 1);
        found.retain(|span| surplus.get(&form.get(span.clone())) > Some(&0));
        if found.is_empty() {
            continue;
        }
        // Normalising changes words, but seldom their number. A disguised match takes the words that it touches.
        let (own, theirs) = (words_of(text), words_of(form));
        spans.extend(found.iter().map(|span| {
            let first = theirs.partition_point(|word| word.end <= span.start);
            match own.get(first..theirs.partition_point(|word| word.start < span.end)) {
                Some(words @ [first, ..]) if own.len() == theirs.len() => {
                    first.start..words.last().unwrap_or(first).end
                }
                _ => 0..text.len(),
            }
        }));
    }
    spans
}

fn words_of(text: &str) -> Spans {
    let start = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    text.split_whitespace().map(|word| start(word)..start(word) + word.len()).collect()
}

/// The spans, merged, without those that lie inside a mask.
fn beyond_masks(text: &str, mut spans: Spans) -> Spans {
    spans.retain(|span| {
        let mut starts = span.end.saturating_sub(MASK.len())..=span.start;
        !starts.any(|start| text.get(start..start + MASK.len()) == Some(MASK))
    });
    merged(spans)
}

pub(crate) fn merged(mut spans: Spans) -> Spans {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    spans
}

fn masked(text: &str, spans: &[Range<usize>]) -> String {
    replaced(text, spans.iter().map(|span| (span.clone(), MASK)))
}

/// The text with these parts replaced, which come in order and do not overlap.
pub(crate) fn replaced<'a>(text: &str, edits: impl IntoIterator<Item = (Range<usize>, &'a str)>) -> String {
    let (mut out, mut at) = (String::with_capacity(text.len()), 0);
    for (span, with) in edits {
        out.extend([text.get(at..span.start).unwrap_or_default(), with]);
        at = span.end;
    }
    out + text.get(at..).unwrap_or_default()
}
