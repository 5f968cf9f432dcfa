//! What a `when` reads, and whether it can ever hold.

use std::{collections::BTreeSet, sync::Arc};

use cel::{
    Context, Env, IdedExpr, Value,
    common::ast::{EntryExpr, Expr, LiteralValue, operators},
};

use super::schema::Step;
use crate::{error::Result, yaml::Node};

/// A variable, and the way from it to a value.
pub(super) type Read = (String, Vec<Step>);

#[derive(Default)]
pub(super) struct Survey {
    pub reads: BTreeSet<Read>,
    /// The reads whose presence is tested, by `has` or `in`.
    pub tested: BTreeSet<Read>,
    /// The tools whose runs it asks about.
    pub watched: BTreeSet<String>,
    pub always_false: bool,
    has_loop: bool,
    /// The variables of the loops around this point, and what each stands for.
    bound: Vec<(String, Option<Read>)>,
}

impl Survey {
    /// The condition has loaded, so it is within the limits on nesting.
    pub fn of(node: &Node) -> Result<Self> {
        let env = Arc::new(Env::stdlib());
        let expression = env.parser().parse(node.text()?).map_err(|_| node.fault("this is not CEL", "correct it"))?;
        let mut survey = Self::default();
        survey.visit(&expression);
        // With no variable defined, only a condition that depends on none has a value. Nothing meters a loop here.
        survey.always_false =
            !survey.has_loop && matches!(Context::with_env(env).resolve(&expression), Ok(Value::Bool(false)));
        Ok(survey)
    }

    /// Whether the condition itself deals with tools that lack what it reads.
    pub fn guards(&self, (variable, path): &Read) -> bool {
        self.reads.contains(&of_tool("name"))
            || self.tested.iter().any(|(other, tested)| other == variable && tested.first() == path.first())
    }

    fn visit(&mut self, expression: &IdedExpr) {
        if let Some(read) = self.place(expression) {
            if matches!(&expression.expr, Expr::Select(select) if select.test) {
                self.tested.insert(read.clone());
            }
            self.reads.insert(read);
            return;
        }
        match &expression.expr {
            Expr::Select(select) => self.visit(&select.operand),
            Expr::Call(call) => {
                if let (operators::IN, [key, container]) = (&*call.func_name, &*call.args)
                    && let Some(read) = step(key).and_then(|step| self.below(container, step))
                    && matches!(read.1.last(), Some(Step::Key(_)))
                {
                    self.tested.insert(read.clone());
                    self.reads.insert(read);
                }
                if ["ran", "succeeded", "ran_since"].contains(&&*call.func_name) {
                    let name = |tool| if let Some(Step::Key(name)) = step(tool) { Some(name) } else { None };
                    self.watched.extend(call.args.iter().filter_map(name));
                }
                call.target.as_deref().into_iter().chain(&call.args).for_each(|operand| self.visit(operand));
            }
            Expr::List(list) => list.elements.iter().for_each(|element| self.visit(element)),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key);
                        self.visit(&entry.value);
                    }
                }
            }
            Expr::Comprehension(each) => {
                self.has_loop = true;
                self.visit(&each.iter_range);
                self.bound.push((each.iter_var.clone(), self.below(&each.iter_range, Step::Item)));
                self.visit(&each.loop_step);
                self.bound.pop();
            }
            _ => {}
        }
    }

    /// The value that an expression names, if it is a variable followed by fixed keys and indexes.
    fn place(&self, expression: &IdedExpr) -> Option<Read> {
        match &expression.expr {
            Expr::Ident(name) => match self.bound.iter().rfind(|(bound, _)| bound == name) {
                Some((_, read)) => read.clone(),
                None => Some((name.clone(), Vec::new())),
            },
            Expr::Select(select) => self.below(&select.operand, Step::Key(select.field.clone())),
            Expr::Call(call) => match (&*call.func_name, &*call.args) {
                (operators::INDEX, [container, index]) => self.below(container, step(index)?),
                _ => None,
            },
            _ => None,
        }
    }

    fn below(&self, container: &IdedExpr, step: Step) -> Option<Read> {
        let (variable, mut path) = self.place(container)?;
        path.push(step);
        Some((variable, path))
    }
}

pub(super) fn of_tool(key: &str) -> Read {
    ("tool".into(), vec![Step::Key(key.into())])
}

fn step(index: &IdedExpr) -> Option<Step> {
    match &index.expr {
        Expr::Literal(LiteralValue::String(key)) => Some(Step::Key(key.inner().to_string())),
        Expr::Literal(LiteralValue::Int(_)) => Some(Step::Item),
        _ => None,
    }
}
