//! A CEL value that the solver chooses, and how two of them compare.

use serde_json::Value;

use super::{
    smt::{FALSE, Term, all, any, ite, not, real, string},
    world::World,
};

/// Past this, a whole number is rounded when it meets a double.
const EXACT: u64 = 1 << 53;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Also what is missing.
    Error,
    Null,
    Bool,
    /// Signed or not.
    Int,
    Double,
    Text,
    List,
    Map,
    /// From here on, what JSON cannot hold.
    NotANumber,
    Other,
}

/// Only the part that goes with its kind means anything.
#[derive(Clone, Debug)]
pub(super) struct Symbol {
    pub kind: Term,
    pub flag: Term,
    /// A double stands as its shortest decimal, which keeps the order. For a list or a map, its size.
    pub number: Term,
    pub text: Term,
}

impl Kind {
    pub fn term(self) -> Term {
        (self as u8).to_string()
    }
}

impl Symbol {
    pub fn of(kind: Kind) -> Self {
        Self { kind: kind.term(), flag: FALSE.into(), number: real(0), text: "\"\"".into() }
    }

    pub fn text(text: Term) -> Self {
        Self { text, ..Self::of(Kind::Text) }
    }

    /// An error unless it is `defined`.
    pub fn flag(defined: &str, flag: Term) -> Self {
        Self { flag, ..Self::of(Kind::Bool) }.only_if(defined)
    }

    pub fn only_if(self, defined: &str) -> Self {
        Self { kind: ite(defined, &self.kind, &Kind::Error.term()), ..self }
    }

    pub fn scalar(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => Self::of(Kind::Null),
            Value::Bool(flag) => Self { flag: flag.to_string(), ..Self::of(Kind::Bool) },
            Value::Number(number) if number.is_f64() => {
                Self { number: real(number.as_f64()?), ..Self::of(Kind::Double) }
            }
            Value::Number(number) => Self { number: real(number), ..Self::of(Kind::Int) },
            Value::String(text) => Self::text(string(text)?),
            _ => return None,
        })
    }

    pub fn is(&self, kind: Kind) -> Term {
        match self.kind.parse::<u8>() {
            Ok(known) => (known == kind as u8).to_string(),
            Err(_) => format!("(= {} {})", self.kind, kind.term()),
        }
    }

    pub fn is_any(&self, kinds: &[Kind]) -> Term {
        any(kinds.iter().map(|&kind| self.is(kind)))
    }

    pub fn exists(&self) -> Term {
        not(&self.is(Kind::Error))
    }

    pub fn is_number(&self) -> Term {
        self.is_any(&[Kind::Int, Kind::Double])
    }

    pub fn is_true(&self) -> Term {
        all([&self.is(Kind::Bool), &self.flag])
    }

    pub fn is_false(&self) -> Term {
        all([self.is(Kind::Bool), not(&self.flag)])
    }

    pub fn is_huge(&self) -> Term {
        match self.number.parse::<f64>() {
            Ok(known) => (known >= EXACT as f64).to_string(),
            Err(_) => format!("(or (>= {0} {EXACT}.0) (<= {0} (- {EXACT}.0)))", self.number),
        }
    }

    pub fn parts(&self) -> [&Term; 4] {
        [&self.kind, &self.flag, &self.number, &self.text]
    }

    fn both(&self, other: &Self, kind: Kind) -> Term {
        all([self.is(kind), other.is(kind)])
    }
}

impl World<'_> {
    /// Of two values that are no errors.
    pub fn equal(&mut self, a: &Symbol, b: &Symbol) -> Term {
        let deep = any([Kind::List, Kind::Map, Kind::Other].map(|kind| a.both(b, kind)));
        let alike = match &*deep {
            FALSE => deep,
            _ => all([deep, self.guess(&format!("{:?}", ("==", a, b, self.source)), "comparing lists or maps")]),
        };
        any([
            a.both(b, Kind::Null),
            all([a.both(b, Kind::Bool), format!("(= {} {})", a.flag, b.flag)]),
            all([a.both(b, Kind::Text), format!("(= {} {})", a.text, b.text)]),
            all([a.is_number(), b.is_number(), self.numeric("=", a, b)]),
            alike,
        ])
    }

    pub fn ordered(&mut self, operator: &str, a: &Symbol, b: &Symbol) -> Symbol {
        let floats = [Kind::Int, Kind::Double, Kind::NotANumber];
        let holds = all([a.is_number(), b.is_number(), self.numeric(operator, a, b)]);
        let numbers = Symbol::flag(&all([a.is_any(&floats), b.is_any(&floats)]), holds);
        let others = [Kind::Null, Kind::Bool, Kind::Text, Kind::List, Kind::Map, Kind::Other];
        let alike = any(others.map(|kind| a.both(b, kind)));
        if alike == FALSE {
            return numbers;
        }
        let key = format!("{:?}", (operator, a, b, self.source));
        let what = "ordering what is not a number";
        let fails = all([not(&a.both(b, Kind::Text)), self.guess(&format!("fails {key}"), what)]);
        choose(&alike, &Symbol::flag(&not(&fails), self.guess(&key, what)), &numbers)
    }

    fn numeric(&mut self, operator: &str, a: &Symbol, b: &Symbol) -> Term {
        let exact = format!("({operator} {} {})", a.number, b.number);
        let rounded = all([a.is_huge(), b.is_huge(), not(&a.both(b, Kind::Int)), not(&a.both(b, Kind::Double))]);
        if rounded == FALSE {
            return exact;
        }
        ite(&rounded, &self.guess(&format!("{:?}", (operator, a, b)), "rounding past 2^53"), &exact)
    }
}

pub(super) fn choose(given: &str, a: &Symbol, b: &Symbol) -> Symbol {
    Symbol {
        kind: ite(given, &a.kind, &b.kind),
        flag: ite(given, &a.flag, &b.flag),
        number: ite(given, &a.number, &b.number),
        text: ite(given, &a.text, &b.text),
    }
}
