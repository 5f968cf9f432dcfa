//! SMT-LIB text. Names are numbered and strings escaped, so nothing that a user wrote is ever syntax.

use std::collections::HashMap;

use serde_json::Value;

pub(super) type Term = String;

pub(super) const TRUE: &str = "true";
pub(super) const FALSE: &str = "false";

/// The solver's alphabet ends here.
const LAST_CHARACTER: char = '\u{2ffff}';

#[derive(Default)]
pub(super) struct Script {
    pub text: String,
    /// What makes an example plain and likely to be confirmed, most wanted first. No proof rests on these.
    pub wishes: Vec<Term>,
    named: HashMap<String, Term>,
}

impl Script {
    /// One key always gives one variable. The flag says whether it is new.
    pub fn variable(&mut self, sort: &str, key: &str) -> (Term, bool) {
        self.name(format!("variable {sort} {key}"), |name| format!("(declare-const {name} {sort})\n"))
    }

    /// A short name for a term. Equal terms get the same.
    pub fn define(&mut self, sort: &str, term: Term) -> Term {
        if !term.starts_with('(') {
            return term;
        }
        self.name(term.clone(), |name| format!("(declare-const {name} {sort})(assert (= {name} {term}))\n")).0
    }

    pub fn assert(&mut self, term: &str) {
        self.text += &format!("(assert {term})\n");
    }

    pub fn wish(&mut self, term: Term) {
        self.wishes.push(term);
    }

    fn name(&mut self, key: String, declare: impl FnOnce(&str) -> String) -> (Term, bool) {
        if let Some(name) = self.named.get(&key) {
            return (name.clone(), false);
        }
        let name = format!("v{}", self.named.len());
        self.text += &declare(&name);
        self.named.insert(key, name.clone());
        (name, true)
    }
}

pub(super) fn all<T: AsRef<str>>(terms: impl IntoIterator<Item = T>) -> Term {
    join("and", TRUE, FALSE, terms)
}

pub(super) fn any<T: AsRef<str>>(terms: impl IntoIterator<Item = T>) -> Term {
    join("or", FALSE, TRUE, terms)
}

fn join<T: AsRef<str>>(operator: &str, idle: &str, deciding: &str, terms: impl IntoIterator<Item = T>) -> Term {
    let terms: Vec<_> = terms.into_iter().collect();
    let terms: Vec<_> = terms.iter().map(AsRef::as_ref).filter(|term| *term != idle).collect();
    match *terms {
        _ if terms.contains(&deciding) => deciding.into(),
        [] => idle.into(),
        [one] => one.into(),
        _ => format!("({operator} {})", terms.join(" ")),
    }
}

pub(super) fn not(term: &str) -> Term {
    match term {
        TRUE => FALSE.into(),
        FALSE => TRUE.into(),
        _ => format!("(not {term})"),
    }
}

pub(super) fn implies(given: &str, then: &str) -> Term {
    any([&not(given), then])
}

pub(super) fn ite(given: &str, then: &str, otherwise: &str) -> Term {
    match given {
        _ if given == TRUE || then == otherwise => then.into(),
        FALSE => otherwise.into(),
        _ => format!("(ite {given} {then} {otherwise})"),
    }
}

/// From decimal digits with no exponent.
pub(super) fn real(number: impl ToString) -> Term {
    let digits = number.to_string();
    let digits = if digits.contains('.') { digits } else { digits + ".0" };
    digits.strip_prefix('-').map_or(digits.clone(), |digits| format!("(- {digits})"))
}

pub(super) fn string(text: &str) -> Option<Term> {
    let escape = |c: char| match c {
        _ if c.is_ascii_alphanumeric() => Some(c.to_string()),
        _ => (c <= LAST_CHARACTER).then(|| format!("\\u{{{:x}}}", u32::from(c))),
    };
    Some(format!("\"{}\"", text.chars().map(escape).collect::<Option<String>>()?))
}

/// The value in an answer to `eval`. Null if it cannot be read.
pub(super) fn value(answer: &str) -> Value {
    if let Some(text) = answer.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        let text = text.replace("\"\"", "\"");
        let mut parts = text.split("\\u{");
        let first = parts.next().unwrap_or_default().to_owned();
        let unescape = |part: &str| {
            let (code, rest) = part.split_once('}')?;
            Some(format!("{}{rest}", char::from_u32(u32::from_str_radix(code, 16).ok()?)?))
        };
        return parts.fold(first, |text, part| text + &unescape(part).unwrap_or_default()).into();
    }
    let sign = if answer.contains('-') { "-" } else { "" };
    let numbers: Vec<_> = answer.split(['(', ')', ' ', '/', '-']).filter(|part| !part.is_empty()).collect();
    let quotient = |a: &str, b: &str| Some(format!("{sign}{a}").parse::<f64>().ok()? / b.parse::<f64>().ok()?);
    match *numbers {
        [one] => format!("{sign}{}", one.trim_end_matches(".0")).parse().unwrap_or_default(),
        [a, b] => quotient(a, b).into(),
        _ => Value::Null,
    }
}
