//! Parses a condition, checks its names, compiles its patterns ahead of time and meters its loops.

use std::{collections::HashSet, sync::Arc};

use cel::{
    Env, ExecutionError, IdedExpr, RuntimeOptions,
    common::{
        ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
        types::{CelBool, CelInt, CelList, CelMap, CelString, DYN_TYPE, INT_TYPE, STRING_TYPE},
        value::CowVal,
    },
};
use interlock_core::{
    Name,
    limits::{WHEN_BYTES, WHEN_ITERATIONS, WHEN_NESTING, WHEN_TREE_LEVELS},
    session::Label,
};
use regex::Regex;

use super::{Condition, Evaluator, meter, recall, variables};
use crate::{
    error::{Fault, Result, quoted, suggest},
    text::patterns,
    yaml::Node,
};

/// Stands in for `matches`, which would compile its pattern on every call.
const MATCHES: &str = "@matches";

/// Goes around what a loop goes through. A map's own order is random, and a decision must come out the same each time.
const IN_ORDER: &str = "@in_order";

pub(crate) struct Compiler {
    env: Env,
    regexes: Vec<Regex>,
    watched: HashSet<Name>,
}

impl Default for Compiler {
    fn default() -> Self {
        Self { env: Env::stdlib(), regexes: Vec::new(), watched: HashSet::new() }
    }
}

impl Compiler {
    pub fn compile(&mut self, node: &Node) -> Result<Condition> {
        let source = node.text()?;
        if source.len() > WHEN_BYTES || bracket_depth(source) > usize::from(WHEN_NESTING) {
            let problem = format!("the condition is over the limit of {WHEN_BYTES} bytes or {WHEN_NESTING} levels");
            return Err(node.fault(problem, "split it among several rules"));
        }
        let mut expression = self.env.parser().max_recursion_depth(WHEN_NESTING).parse(source).map_err(|errors| {
            let cause = errors.errors.first().map_or("", |error| &error.msg);
            node.fault(format!("the condition is not valid CEL: {cause}"), "write one such as `args.amount > 100`")
        })?;
        Walk { compiler: self, node, bound: Vec::new(), level: 0 }.value(&mut expression)?;
        Ok(Condition { source: source.into(), expression })
    }

    pub fn finish(self) -> Result<Evaluator> {
        let Self { mut env, regexes, watched } = self;
        env.set_options(RuntimeOptions::default().with_max_iterations(WHEN_ITERATIONS));
        env.add_overload(meter::READ, meter::READ, vec![DYN_TYPE], meter::read)
            .and_then(|()| env.add_overload(IN_ORDER, IN_ORDER, vec![DYN_TYPE], in_order))
            .and_then(|()| recall::declare(&mut env))
            .and_then(|()| {
                env.add_overload_with(MATCHES, MATCHES, vec![STRING_TYPE, INT_TYPE], move |args| {
                    let found = is_match(&regexes, &args).ok_or(ExecutionError::MissingArgumentOrTarget)?;
                    Ok(CowVal::owned(CelBool::from(found)))
                })
            })
            .map_err(|error| Fault::new(0..0, error.to_string(), "report this as a bug"))?;
        Ok(Evaluator { env: Arc::new(env), watched })
    }
}

/// One pass over a parsed condition.
struct Walk<'a> {
    compiler: &'a mut Compiler,
    node: &'a Node,
    /// The variables of the loops around this point.
    bound: Vec<String>,
    level: usize,
}

impl Walk<'_> {
    /// An expression whose whole value is used.
    fn value(&mut self, expression: &mut IdedExpr) -> Result<()> {
        let is_read = match &expression.expr {
            // The library's accumulators start with `@`. It must find them bare to grow a list in place.
            Expr::Ident(name) => !name.starts_with('@'),
            Expr::Select(_) => true,
            Expr::Call(call) => call.func_name == operators::INDEX,
            _ => false,
        };
        if !is_read || self.bound.is_empty() {
            return self.visit(expression);
        }
        self.one_level_down(|walk| walk.visit(expression))?;
        let args = vec![std::mem::take(expression)];
        expression.expr = Expr::Call(CallExpr { func_name: meter::READ.into(), target: None, args });
        Ok(())
    }

    fn visit(&mut self, expression: &mut IdedExpr) -> Result<()> {
        self.one_level_down(|walk| walk.parts(expression))
    }

    fn one_level_down(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.level == WHEN_TREE_LEVELS {
            let problem =
                format!("the condition is over the limit of {WHEN_TREE_LEVELS} operations inside one another");
            return Err(self.node.fault(problem, "split it among several rules"));
        }
        self.level += 1;
        step(self)?;
        self.level -= 1;
        Ok(())
    }

    fn parts(&mut self, expression: &mut IdedExpr) -> Result<()> {
        match &mut expression.expr {
            Expr::Literal(LiteralValue::String(text)) if self.is_miswritten_label(text.inner()) => {
                Err(self.node.fault(format!("unknown label {}", quoted(text.inner())), "write it in lower case"))
            }
            Expr::Literal(_) => Ok(()),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select)
                if self.is_session(&select.operand) && !variables::SESSION.contains(&&*select.field) =>
            {
                let problem = format!("`session` has no {}", quoted(&select.field));
                Err(self.node.fault(problem, suggest(&select.field, &variables::SESSION)))
            }
            Expr::Select(select) => self.visit(&mut select.operand),
            Expr::Call(call) => self.call(call),
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.value(element)),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => self.value(&mut entry.key).and_then(|()| self.value(&mut entry.value)),
                EntryExpr::StructField(field) => self.value(&mut field.value),
            }),
            Expr::Comprehension(each) => {
                self.value(&mut each.iter_range)?;
                let args = vec![std::mem::take(&mut each.iter_range)];
                each.iter_range.expr = Expr::Call(CallExpr { func_name: IN_ORDER.into(), target: None, args });
                self.bound.push(each.iter_var.clone());
                self.value(&mut each.loop_step)?;
                self.bound.pop();
                Ok(())
            }
            Expr::Struct(_) | Expr::Unspecified => Err(self.node.fault("there are no message types", "write a map")),
        }
    }

    fn is_miswritten_label(&self, text: &str) -> bool {
        Label::ALL.iter().any(|label| label.as_str() != text && label.as_str().eq_ignore_ascii_case(text))
            && self.node.text().is_ok_and(|source| source.contains("session.labels"))
    }

    fn is_session(&self, expression: &IdedExpr) -> bool {
        matches!(&expression.expr, Expr::Ident(name) if name == "session" && !self.bound.contains(name))
    }

    /// A misspelled label would never be found, so its rule would never fire.
    fn check_label(&self, call: &CallExpr) -> Result<()> {
        if let (operators::IN, [label, list]) = (&*call.func_name, &*call.args)
            && let (Expr::Literal(LiteralValue::String(label)), Expr::Select(list)) = (&label.expr, &list.expr)
            && self.is_session(&list.operand)
            && label.inner().parse::<Label>().is_err()
        {
            let known: Vec<_> = Label::ALL.iter().map(|label| label.as_str()).collect();
            return Err(self
                .node
                .fault(format!("unknown label {}", quoted(label.inner())), suggest(label.inner(), &known)));
        }
        Ok(())
    }

    fn variable(&self, name: &String) -> Result<()> {
        let known = variables::NAMES.contains(&name.as_str()) || self.bound.contains(name) || name.starts_with('@');
        if known || self.compiler.env.types().find_type(name).is_some() {
            return Ok(());
        }
        Err(self.node.fault(format!("unknown variable {}", quoted(name)), suggest(name, &variables::NAMES)))
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<()> {
        self.check_label(call)?;
        let name = &call.func_name;
        if let Some(&(_, count)) = recall::FUNCTIONS.iter().find(|(known, _)| known == name) {
            self.recall(call, count)?;
        } else if name.starts_with(char::is_alphabetic) && self.compiler.env.function(name).is_none() {
            let fix = suggest(
                name,
                &["contains", "startsWith", "endsWith", "matches", "size", "has", "exists", "all", "trusted"],
            );
            return Err(self.node.fault(format!("unknown function {}, or wrong arguments to it", quoted(name)), fix));
        }
        if name == "matches" {
            self.precompile(call)?;
        }
        // Indexing looks into its first operand, at a cost that does not grow with it.
        let peeks = call.func_name == operators::INDEX;
        let mut operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        if peeks && let Some(container) = operands.next() {
            self.visit(container)?;
        }
        operands.try_for_each(|operand| self.value(operand))
    }

    /// Tools are spelled out, so that their runs can be noted before anyone asks.
    fn recall(&mut self, call: &CallExpr, count: usize) -> Result<()> {
        let name = &call.func_name;
        if call.target.is_some() || call.args.len() != count {
            return Err(self
                .node
                .fault(format!("`{name}` takes {count} in its brackets, and nothing before it"), "correct it"));
        }
        for tool in call.args.iter().filter(|_| !["trusted", "links"].contains(&name.as_str())) {
            let Expr::Literal(LiteralValue::String(tool)) = &tool.expr else {
                return Err(self.node.fault(format!("`{name}` needs a fixed name"), "write it as `ran('deploy')`"));
            };
            let tool = tool.inner().parse::<Name>();
            self.compiler
                .watched
                .insert(tool.map_err(|cause| self.node.fault("this is not a tool's name", cause.to_string()))?);
        }
        Ok(())
    }

    fn precompile(&mut self, call: &mut CallExpr) -> Result<()> {
        call.args.splice(..0, call.target.take().map(|text| *text));
        let [_, IdedExpr { expr: Expr::Literal(literal @ LiteralValue::String(_)), .. }] = &mut *call.args else {
            return Err(self.node.fault("`matches` needs a fixed pattern", "write it as `args.name.matches('^a+$')`"));
        };
        let number = LiteralValue::Int(CelInt::from(self.compiler.regexes.len() as i64));
        if let LiteralValue::String(pattern) = std::mem::replace(literal, number) {
            let regex = Regex::new(pattern.inner()).map_err(|error| patterns::fault(self.node, &error))?;
            self.compiler.regexes.push(regex);
        }
        call.func_name = MATCHES.into();
        Ok(())
    }
}

fn in_order<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let range = args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let Some(map) = range.downcast_ref::<CelMap>() else { return Ok(range) };
    let mut keys: Vec<_> = map.inner().keys().collect();
    keys.sort_unstable();
    Ok(CowVal::owned(CelList::from(keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect::<Vec<_>>())))
}

fn is_match(regexes: &[Regex], args: &[CowVal<'_, '_>]) -> Option<bool> {
    let [text, number] = args else { return None };
    let regex = regexes.get(usize::try_from(*number.downcast_ref::<CelInt>()?.inner()).ok()?)?;
    Some(regex.is_match(text.downcast_ref::<CelString>()?.inner()))
}

/// Counts brackets in strings too. What that lets by, the parser's own limit stops.
fn bracket_depth(source: &str) -> usize {
    let depths = source.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"([{".contains(&byte))).saturating_sub(usize::from(b")]}".contains(&byte)));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
