//! The functions with which a condition asks about earlier calls.

use std::{cell::RefCell, sync::Arc};

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        types::{CelBool, CelDouble, CelInt, CelList, CelString, CelUInt, DYN_TYPE, STRING_TYPE},
        value::{CowVal, Val},
    },
};
use interlock_core::{
    Name, json,
    limits::TRUSTED_BYTES,
    session::{self, Question, Sought},
};

use crate::Memory;

/// Each with the number of its arguments.
pub(super) const FUNCTIONS: [(&str, usize); 5] =
    [("trusted", 1), ("links", 1), ("ran", 1), ("succeeded", 1), ("ran_since", 2)];

type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

thread_local! {
    /// See `meter::SPENT`.
    static MEMORY: RefCell<Option<Arc<dyn Memory>>> = const { RefCell::new(None) };
}

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload("trusted", "trusted", vec![DYN_TYPE], trusted)?;
    env.add_overload("links", "links", vec![STRING_TYPE], links)?;
    env.add_overload("ran", "ran", vec![STRING_TYPE], |args| ask(Question::Ran(name(&args, 0)?)))?;
    env.add_overload("succeeded", "succeeded", vec![STRING_TYPE], |args| ask(Question::Succeeded(name(&args, 0)?)))?;
    env.add_overload("ran_since", "ran_since", vec![STRING_TYPE, STRING_TYPE], |args| {
        ask(Question::RanSince(name(&args, 0)?, name(&args, 1)?))
    })
}

/// `evaluate` must not unwind.
pub(super) fn with<T>(memory: Option<Arc<dyn Memory>>, evaluate: impl FnOnce() -> T) -> T {
    MEMORY.set(memory);
    let result = evaluate();
    MEMORY.set(None);
    result
}

fn recall<'b, 'v>(ask: impl FnOnce(&dyn Memory) -> bool) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(MEMORY.with_borrow(|memory| memory.as_deref().is_some_and(ask)))))
}

fn ask<'b, 'v>(question: Question) -> Answer<'b, 'v> {
    recall(|memory| memory.answer(question))
}

fn text<'a>(args: &'a [CowVal<'_, '_>], place: usize) -> Result<&'a str, ExecutionError> {
    let text = args.get(place).and_then(|text| text.downcast_ref::<CelString>());
    Ok(text.ok_or(ExecutionError::MissingArgumentOrTarget)?.inner())
}

fn name(args: &[CowVal<'_, '_>], place: usize) -> Result<Name, ExecutionError> {
    text(args, place)?.parse().map_err(|_| ExecutionError::MissingArgumentOrTarget)
}

/// A list, a map or a null is never trusted.
fn trusted<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Answer<'b, 'v> {
    let sought = args.first().and_then(|value| {
        let number = value.downcast_ref::<CelInt>().map(|int| int.inner().to_string());
        let number = number.or_else(|| value.downcast_ref::<CelUInt>().map(|uint| uint.inner().to_string()));
        let number = number.or_else(|| value.downcast_ref::<CelDouble>().map(|double| json(double.inner())));
        let text = text(&args, 0).ok().filter(|text| !text.is_empty() && text.len() <= TRUSTED_BYTES);
        number.map(Sought::Number).or(text.map(|text| Sought::Text(text.into())))
    });
    recall(|memory| sought.is_some_and(|sought| memory.trusts(sought)))
}

fn links<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Answer<'b, 'v> {
    let link = |word: &str| Box::new(CelString::from(word.to_owned())) as Box<dyn Val>;
    Ok(CowVal::owned(CelList::from(session::links(text(&args, 0)?).map(link).collect::<Vec<_>>())))
}
