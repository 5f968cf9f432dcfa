//! Every call of one tool, as variables. What is not modelled is a guess: a variable that the solver may set as it
//! likes, and that is shared only where the engine is certain to give the same answer.

use std::collections::BTreeMap;

use interlock_core::{Millis, catalogue::Offer};

use super::{
    smt::{Script, TRUE, Term, all, any, implies, not, real, string},
    value::{Kind, Symbol},
};

/// A variable of a condition, and the keys below it.
pub(super) type Path = Vec<String>;

pub(super) struct World<'a> {
    pub script: Script,
    /// None stands for every tool that neither the catalogue nor a constitution names.
    pub tool: Option<&'a str>,
    /// None if a host runs the tool.
    pub offer: Option<&'a Offer>,
    pub call: Circumstances,
    pub places: BTreeMap<Path, Symbol>,
    /// Whether the list at a place holds a value.
    pub members: Vec<(Path, Term, Symbol)>,
    pub guesses: Vec<Guess>,
    /// Numbers the expression being read. A symbol does not hold a list's items, so guesses about them need this.
    pub source: usize,
    pub sources: BTreeMap<String, usize>,
}

pub(super) struct Circumstances {
    pub tool: Term,
    pub agent: Term,
    pub tenant: Term,
    pub now: Term,
    pub confidence: Term,
    pub open: Term,
    pub untrusted: Term,
    /// How many of the levels the session has.
    pub level: Term,
}

pub(super) struct Guess {
    pub holds: Term,
    pub what: String,
    pub hint: Hint,
}

/// How a real call might make a guess true.
pub(super) enum Hint {
    None,
    Argument(String),
    Ran(String),
    Succeeded(String),
}

impl<'a> World<'a> {
    pub fn new(tool: Option<&'a str>, offer: Option<&'a Offer>, now: Millis) -> Self {
        let mut script = Script::default();
        let mut usually = |sort, key, usual: &str| {
            let name = script.variable(sort, key).0;
            script.wish(format!("(= {name} {usual})"));
            name
        };
        let call = Circumstances {
            tool: tool.and_then(string).unwrap_or_else(|| usually("String", "tool", "\"other\"")),
            agent: usually("String", "agent", "\"agent\""),
            tenant: usually("String", "tenant", "\"default\""),
            now: usually("Real", "now", &real(now)),
            confidence: usually("Real", "confidence", "1.0"),
            open: usually("Bool", "open", "false"),
            untrusted: usually("Bool", "untrusted", "false"),
            level: usually("Int", "level", "0"),
        };
        script.assert(&format!("(and (<= 0 {} 4) (<= 0.0 {1}) (is_int {1}))", call.level, call.now));
        let plain = |name: &&Term| format!("(and (> (str.len {name}) 0) (not (str.contains {name} \"!\")))");
        script.wishes.splice(..0, [&call.tool, &call.agent, &call.tenant].iter().map(plain));
        script.wishes.insert(0, format!("(<= 0.0 {})", call.confidence));
        let (places, members, guesses, sources) = Default::default();
        Self { script, tool, offer, call, places, members, guesses, source: 0, sources }
    }

    pub fn guess(&mut self, key: &str, what: &str) -> Term {
        self.hinted(key, what, Hint::None)
    }

    pub fn hinted(&mut self, key: &str, what: &str, hint: Hint) -> Term {
        let (holds, is_new) = self.script.variable("Bool", &format!("guess {key}"));
        if is_new {
            self.script.wish(not(&holds));
            self.guesses.push(Guess { holds: holds.clone(), what: what.into(), hint });
        }
        holds
    }

    /// Any value of a kind up to `last`.
    pub fn free(&mut self, key: &str, last: Kind) -> Symbol {
        let (kind, is_new) = self.script.variable("Int", key);
        let [flag, number, text] = ["Bool", "Real", "String"].map(|sort| self.script.variable(sort, key).0);
        let value = Symbol { kind, flag, number, text };
        if is_new {
            let (sized, number) = (value.is_any(&[Kind::List, Kind::Map]), &value.number);
            self.script.assert(&all([
                format!("(<= 0 {} {})", value.kind, last.term()),
                implies(&any([&value.is(Kind::Int), &sized]), &format!("(is_int {number})")),
                implies(&sized, &format!("(>= {number} 0.0)")),
            ]));
        }
        value
    }

    /// What the call holds under `args`, `context` or `agent`.
    pub fn place(&mut self, path: &[String]) -> Symbol {
        if let Some(known) = self.places.get(path) {
            return known.clone();
        }
        let value = match path {
            [root, key] if root == "agent" && key == "name" => return Symbol::text(self.call.agent.clone()),
            _ => self.free(&format!("place {path:?}"), Kind::Map),
        };
        match path.split_last() {
            Some((_, above @ [_, ..])) => {
                let above = self.place(above);
                let holds_one = all([above.is(Kind::Map), format!("(>= {} 1.0)", above.number)]);
                self.script.assert(&implies(&value.exists(), &holds_one));
                self.script.wish(format!("(is_int (* 100.0 {}))", value.number));
                self.script.wish(not(&value.is(Kind::Double)));
                self.script.wish(value.is(Kind::Error));
            }
            _ => self.script.assert(&value.is(Kind::Map)),
        }
        self.places.insert(path.into(), value.clone());
        value
    }

    /// Whether the name is one of these names or globs.
    pub fn among(&mut self, name: &str, globs: &[String]) -> Term {
        let mut matches = |glob: &String| {
            let piece = |c: char| match c {
                '*' => Some("(re.* re.allchar)".into()),
                '?' => Some("re.allchar".into()),
                '[' | '{' | '\\' => None,
                _ => Some(format!("(str.to_re {})", string(&c.to_string())?)),
            };
            let exact = match (glob.strip_suffix('*'), glob.strip_prefix('*')) {
                (Some(""), _) => Some(TRUE.into()),
                _ if is_plain(glob) => string(glob).map(|whole| format!("(= {name} {whole})")),
                (Some(start), _) if is_plain(start) => string(start).map(|it| format!("(str.prefixof {it} {name})")),
                (_, Some(end)) if is_plain(end) => string(end).map(|it| format!("(str.suffixof {it} {name})")),
                _ => (glob.chars().map(piece).collect::<Option<Vec<_>>>())
                    .map(|pieces| format!("(str.in_re {name} (re.++ (str.to_re \"\") {}))", pieces.join(" "))),
            };
            // It stands for the checks of a text, which run nothing.
            let exact = if glob == "(text)" { Some(not(TRUE)) } else { exact };
            exact.unwrap_or_else(|| self.guess(&format!("{:?}", (name, glob)), &format!("the glob `{glob}`")))
        };
        any(globs.iter().map(&mut matches))
    }
}

pub(super) fn is_plain(name: &str) -> bool {
    !name.contains(['*', '?', '[', '{', '\\'])
}
