//! `when`: conditions in CEL.

mod compile;
mod meter;
mod recall;
#[cfg(test)]
mod tests;
mod variables;

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use cel::{Context, Env, ExecutionError, IdedExpr, Value};
use interlock_core::{
    Name,
    limits::{WHEN_ITERATIONS, WHEN_READS},
};

pub(crate) use self::{compile::Compiler, variables::Variables};
use crate::{error::quoted, rule::Failure};

pub(crate) struct Condition {
    source: String,
    expression: IdedExpr,
}

/// Runs the conditions of one constitution.
pub(crate) struct Evaluator {
    env: Arc<Env>,
    /// The tools whose runs some condition asks about.
    watched: HashSet<Name>,
}

impl Evaluator {
    pub fn asks_about(&self, tool: &str) -> bool {
        self.watched.contains(tool)
    }

    pub fn holds(&self, condition: &Condition, variables: &Variables<'_>) -> Result<bool, Failure> {
        let evaluate = || {
            let mut context = Context::with_env(self.env.clone());
            context.set_variable_resolver(variables);
            context.resolve(&condition.expression)
        };
        let evaluate = || recall::with(variables.memory(), || catch_unwind(AssertUnwindSafe(evaluate)));
        let cause = match meter::within_budget(evaluate) {
            Some(Ok(Ok(Value::Bool(holds)))) => return Ok(holds),
            Some(Ok(Ok(_))) => "gives neither true nor false".into(),
            Some(Ok(Err(error))) => condition.describe(&error),
            Some(Err(_)) => "broke the evaluator".into(),
            None => format!("reads over {WHEN_READS} values in loops"),
        };
        Err(Failure(format!("its condition {cause}")))
    }
}

impl Condition {
    /// The library's own messages quote values, which may be large or private.
    fn describe(&self, error: &ExecutionError) -> String {
        match error {
            ExecutionError::NoSuchKey(key) if self.source.contains(&**key) => {
                format!("reads {}, which is missing", quoted(key))
            }
            ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_) => {
                "reads an item that is missing".into()
            }
            ExecutionError::NoSuchOverload(overload) => {
                let operation = overload.function().trim_matches(['_', '@']);
                format!("cannot apply `{operation}` to {}", overload.argument_types().join(" and "))
            }
            ExecutionError::IterationBudgetExceeded { .. } => format!("loops over {WHEN_ITERATIONS} times"),
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "divides by zero".into(),
            ExecutionError::Overflow(..) => "overflows".into(),
            _ => "meets a value of the wrong type or form".into(),
        }
    }
}
