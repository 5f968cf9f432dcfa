//! A `when`, as the engine evaluates it.

use cel::{
    IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators as op},
};
use interlock_core::session::Label;
use serde_json::Value;

use super::{
    smt::{FALSE, TRUE, Term, all, any, implies, ite, not, real},
    value::{Kind, Symbol, choose},
    world::{Hint, Path, World},
};

/// A parsed condition without its ids, so that equal expressions print alike.
pub(super) struct Condition {
    expression: IdedExpr,
    loops: bool,
}

impl Condition {
    pub fn new(mut expression: IdedExpr) -> Self {
        let (mut waiting, mut loops) = (vec![&mut expression], false);
        while let Some(IdedExpr { id, expr }) = waiting.pop() {
            *id = 0;
            match expr {
                Expr::Call(call) => waiting.extend(call.target.as_deref_mut().into_iter().chain(&mut call.args)),
                Expr::Select(select) => waiting.push(&mut select.operand),
                Expr::List(list) => waiting.extend(&mut list.elements),
                Expr::Map(map) => map.entries.iter_mut().for_each(|entry| {
                    entry.id = 0;
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        waiting.extend([&mut entry.key, &mut entry.value]);
                    }
                }),
                Expr::Comprehension(each) => {
                    loops = true;
                    let each = &mut **each;
                    waiting.extend([&mut each.iter_range, &mut each.accu_init, &mut each.loop_cond]);
                    waiting.extend([&mut each.loop_step, &mut each.result]);
                }
                _ => {}
            }
        }
        Self { expression, loops }
    }

    /// `risk` is the one thing that a condition reads from its own constitution.
    pub fn value(&self, world: &mut World<'_>, risk: Option<&str>) -> Symbol {
        let mut reader = Reader { world, risk };
        let value = reader.value(&self.expression);
        if !self.loops {
            return value;
        }
        // No `||` absorbs this failure.
        let key = format!("overspends {}", reader.key(&self.expression));
        value.only_if(&not(&world.guess(&key, "the limit on loops")))
    }
}

struct Reader<'r, 'a> {
    world: &'r mut World<'a>,
    risk: Option<&'r str>,
}

impl Reader<'_, '_> {
    fn value(&mut self, expression: &IdedExpr) -> Symbol {
        let value = self.modelled(expression).unwrap_or_else(|| self.unknown(expression));
        let (kind, flag) = (self.world.script.define("Int", value.kind), self.world.script.define("Bool", value.flag));
        Symbol { kind, flag, number: self.world.script.define("Real", value.number), ..value }
    }

    fn key(&self, expression: &IdedExpr) -> String {
        let spelled = format!("{expression:?}");
        let risk = self.risk.filter(|_| spelled.contains("Ident(\"tool\")"));
        format!("{risk:?} {spelled}")
    }

    fn unknown(&mut self, expression: &IdedExpr) -> Symbol {
        let what = match &expression.expr {
            Expr::Call(call) => format!("`{}` in a condition", call.func_name.trim_matches(['_', '@'])),
            Expr::Comprehension(_) => "a loop in a condition".into(),
            _ => "part of a condition".into(),
        };
        let key = self.key(expression);
        let (value, used) = (self.world.free(&key, Kind::Other), self.world.guess(&key, &what));
        self.world.script.assert(&format!("(= {used} {})", not(&value.is_false())));
        value
    }

    fn modelled(&mut self, expression: &IdedExpr) -> Option<Symbol> {
        if let Some(path) = path(expression) {
            return self.read(&path);
        }
        match &expression.expr {
            Expr::Literal(_) => Symbol::scalar(&literal(expression)?),
            Expr::Select(select) if select.test => {
                let path = path(&select.operand)?;
                if path == ["tool"] {
                    return (select.field == "risk").then(|| Symbol::flag(TRUE, self.risk.is_some().to_string()));
                }
                let (above, below) = (self.read(&path)?, self.read(&below(path, &select.field))?);
                Some(Symbol::flag(&above.is(Kind::Map), below.exists()))
            }
            Expr::Call(call) => self.call(expression, call),
            _ => None,
        }
    }

    fn read(&mut self, path: &[String]) -> Option<Symbol> {
        let call = &self.world.call;
        match *path.iter().map(String::as_str).collect::<Vec<_>>() {
            ["args" | "context" | "agent", ..] => Some(self.world.place(path)),
            ["tenant"] => Some(Symbol::text(call.tenant.clone())),
            ["tool", "name"] => Some(Symbol::text(call.tool.clone())),
            ["tool", "risk"] => self.risk.map_or(Some(Symbol::of(Kind::Error)), |risk| Symbol::scalar(&risk.into())),
            ["session", "open"] => Some(Symbol::flag(TRUE, call.open.clone())),
            _ => None,
        }
    }

    fn call(&mut self, whole: &IdedExpr, call: &CallExpr) -> Option<Symbol> {
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let (name, is_member) = (call.func_name.as_str(), call.target.is_some());
        Some(match (name, &*operands) {
            (op::LOGICAL_NOT, [a]) => {
                let a = self.value(a);
                Symbol::flag(&a.is(Kind::Bool), not(&a.flag))
            }
            (op::LOGICAL_AND | op::LOGICAL_OR, [a, b]) => {
                let (a, b) = (self.value(a), self.value(b));
                let decides = if name == op::LOGICAL_OR { Symbol::is_true } else { Symbol::is_false };
                let decided = any([decides(&a), decides(&b)]);
                let defined = any([&decided, &all([a.is(Kind::Bool), b.is(Kind::Bool)])]);
                Symbol::flag(&defined, if name == op::LOGICAL_OR { decided } else { not(&decided) })
            }
            (op::CONDITIONAL, [given, a, b]) => {
                let given = self.value(given);
                choose(&given.flag, &self.value(a), &self.value(b)).only_if(&given.is(Kind::Bool))
            }
            (op::EQUALS | op::NOT_EQUALS, [a, b]) => {
                let (a, b) = self.pair(a, b);
                let equal = self.world.equal(&a, &b);
                Symbol::flag(&all([a.exists(), b.exists()]), if name == op::EQUALS { equal } else { not(&equal) })
            }
            (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, [a, b]) => {
                let (a, b) = self.pair(a, b);
                self.world.ordered(name.trim_matches('_'), &a, &b)
            }
            (op::IN, [item, container]) => self.within(whole, item, container)?,
            ("startsWith" | "endsWith" | "contains", [text, part]) if is_member => {
                let (text, part) = (self.value(text), self.value(part));
                let holds = match name {
                    "startsWith" => format!("(str.prefixof {} {})", part.text, text.text),
                    "endsWith" => format!("(str.suffixof {} {})", part.text, text.text),
                    _ => format!("(str.contains {} {})", text.text, part.text),
                };
                Symbol::flag(&all([text.is(Kind::Text), part.is(Kind::Text)]), holds)
            }
            ("size", [a]) => {
                let a = path(a).and_then(|path| self.read(&path))?;
                let number = ite(&a.is(Kind::Text), &format!("(to_real (str.len {}))", a.text), &a.number);
                Symbol { number, ..Symbol::of(Kind::Int) }.only_if(&a.is_any(&[Kind::Text, Kind::List, Kind::Map]))
            }
            ("double", [a]) if !is_member => {
                let a = self.value(a);
                let exact = any([a.is(Kind::Double), all([a.is(Kind::Int), not(&a.is_huge())])]);
                let (other, converted) = (self.unknown(whole), Symbol { kind: Kind::Double.term(), ..a.clone() });
                let alike = format!("(= (> {} 0.0) (> {} 0.0))", a.number, other.number);
                let rounded = all([other.is(Kind::Double), other.is_huge(), alike]);
                self.world.script.assert(&implies(&all([a.is(Kind::Int), a.is_huge()]), &rounded));
                choose(&exact, &converted, &other).only_if(&a.exists())
            }
            ("matches", [text, _]) => {
                Symbol::flag(&self.value(text).is(Kind::Text), self.asked(whole, name, Hint::None))
            }
            ("trusted", [value]) => Symbol::flag(&self.value(value).exists(), self.asked(whole, name, Hint::None)),
            ("ran" | "succeeded" | "ran_since", [tool, ..]) => {
                let hint = if name == "succeeded" { Hint::Succeeded } else { Hint::Ran };
                Symbol::flag(TRUE, self.asked(whole, name, hint(literal(tool)?.as_str()?.into())))
            }
            _ => return None,
        })
    }

    fn asked(&mut self, whole: &IdedExpr, name: &str, hint: Hint) -> Term {
        self.world.hinted(&self.key(whole), &format!("`{name}`"), hint)
    }

    fn pair(&mut self, a: &IdedExpr, b: &IdedExpr) -> (Symbol, Symbol) {
        let (values, key) = ((self.value(a), self.value(b)), self.key(a) + &self.key(b));
        let next = self.world.sources.len();
        self.world.source = *self.world.sources.entry(key).or_insert(next);
        values
    }

    fn within(&mut self, whole: &IdedExpr, item: &IdedExpr, container: &IdedExpr) -> Option<Symbol> {
        if let Expr::List(list) = &container.expr {
            let (mut defined, mut found) = (vec![self.value(item).exists()], Vec::new());
            for element in &list.elements {
                let (item, element) = self.pair(item, element);
                defined.push(element.exists());
                found.push(self.world.equal(&item, &element));
            }
            return list.optional_indices.is_empty().then(|| Symbol::flag(&all(defined), any(found)));
        }
        let (path, key) = (path(container)?, literal(item).and_then(|key| key.as_str().map(str::to_owned)));
        if path == ["session", "labels"] {
            let call = &self.world.call;
            let holds = match Label::ALL.iter().position(|label| Some(label.as_str()) == key.as_deref())? {
                0 => call.untrusted.clone(),
                level => format!("(>= {} {level})", call.level),
            };
            return Some(Symbol::flag(TRUE, holds));
        }
        let (container, item) = (self.read(&path)?, self.value(item));
        let member = self.asked(whole, "in", Hint::None);
        self.world.script.assert(&implies(&member, &format!("(>= {} {})", container.number, real(1))));
        let keyed = key.and_then(|key| self.read(&below(path.clone(), &key))).map(|below| below.exists());
        let is_keyed = if keyed.is_some() { container.is(Kind::Map) } else { FALSE.into() };
        let defined = all([item.exists(), container.is_any(&[Kind::List, Kind::Map])]);
        self.world.members.push((path, member.clone(), item));
        Some(Symbol::flag(&defined, ite(&is_keyed, &keyed.unwrap_or_default(), &member)))
    }
}

fn literal(expression: &IdedExpr) -> Option<Value> {
    let Expr::Literal(literal) = &expression.expr else { return None };
    match literal {
        LiteralValue::Null => Some(Value::Null),
        LiteralValue::Boolean(flag) => Some((*flag.inner()).into()),
        LiteralValue::Int(number) => Some((*number.inner()).into()),
        LiteralValue::UInt(number) => Some((*number.inner()).into()),
        LiteralValue::Double(number) => serde_json::Number::from_f64(*number.inner()).map(Value::Number),
        LiteralValue::String(text) => Some(text.inner().into()),
        LiteralValue::Bytes(_) => None,
    }
}

fn path(expression: &IdedExpr) -> Option<Path> {
    match &expression.expr {
        Expr::Ident(name) => Some(vec![name.clone()]),
        Expr::Select(select) if !select.test => Some(below(path(&select.operand)?, &select.field)),
        Expr::Call(CallExpr { func_name, args, .. }) if func_name == op::INDEX => {
            Some(below(path(args.first()?)?, literal(args.get(1)?)?.as_str()?))
        }
        _ => None,
    }
}

pub(super) fn below(mut path: Path, key: &str) -> Path {
    path.push(key.into());
    path
}
