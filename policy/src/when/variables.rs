//! What a condition can read. Each variable is converted at most once for a call, and strings are not copied.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use cel::{
    common::{
        types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt},
        value::{CowVal, Val},
    },
    context::VariableResolver,
};
use interlock_core::session::Label;
use serde_json::{Map, Value};

use crate::{Call, Memory, profile::Profiles};

pub(super) const NAMES: [&str; 7] = ["args", "agent", "tenant", "tool", "context", "now", "session"];
pub(super) const SESSION: [&str; 2] = ["labels", "open"];

type Boxed<'a> = Box<dyn Val + 'a>;

pub(crate) struct Variables<'a> {
    call: &'a Call<'a>,
    profiles: &'a Profiles,
    converted: [OnceLock<Option<Boxed<'a>>>; NAMES.len()],
}

impl<'a> Variables<'a> {
    pub fn new(call: &'a Call<'a>, profiles: &'a Profiles) -> Self {
        Self { call, profiles, converted: Default::default() }
    }

    pub(super) fn memory(&self) -> Option<Arc<dyn Memory>> {
        Some(self.call.session?.memory.clone())
    }

    fn convert(&self, variable: &str) -> Option<Boxed<'a>> {
        let call = self.call;
        match variable {
            "args" => Some(json(call.args)),
            // The name goes in last, so that no attribute can replace it.
            "agent" => Some(map(entries(call.attributes).chain([("name", string(call.agent))]))),
            "tenant" => Some(string(call.tenant)),
            "tool" => {
                let risk = self.profiles.get(call.tool).and_then(|profile| Some(("risk", string(profile.risk?))));
                Some(map([("name", string(call.tool))].into_iter().chain(risk)))
            }
            "context" => Some(json(call.context)),
            "session" => {
                let held = call.labels();
                let holds = |label: &&Label| {
                    held.contains(label) || **label != Label::Untrusted && Some(**label) < Label::level(&held)
                };
                let labels: Vec<_> = Label::ALL.iter().filter(holds).map(|label| string(label.as_str())).collect();
                let (labels, open): (Boxed, Boxed) =
                    (Box::new(CelList::from(labels)), Box::new(CelBool::from(call.root().is_some())));
                Some(map(SESSION.into_iter().zip([labels, open])))
            }
            "now" => {
                let now = jiff::Timestamp::from_millisecond(call.now.try_into().ok()?).ok()?;
                cel::Value::Timestamp(now.to_string().parse().ok()?).try_into().ok()
            }
            _ => None,
        }
    }
}

impl VariableResolver for Variables<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let (_, slot) = NAMES.iter().zip(&self.converted).find(|(name, _)| **name == variable)?;
        Some(CowVal::Borrowed(&**slot.get_or_init(|| self.convert(variable)).as_ref()?))
    }
}

fn json(value: &Value) -> Boxed<'_> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(int), _) => Box::new(CelInt::from(int)),
            (_, Some(uint)) => Box::new(CelUInt::from(uint)),
            _ => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => string(text),
        Value::Array(items) => Box::new(CelList::from(items.iter().map(json).collect::<Vec<_>>())),
        Value::Object(object) => map(entries(object)),
    }
}

fn string(text: &str) -> Boxed<'_> {
    Box::new(CelString::from(text))
}

fn entries(object: &Map<String, Value>) -> impl Iterator<Item = (&str, Boxed<'_>)> {
    object.iter().map(|(key, value)| (key.as_str(), json(value)))
}

fn map<'a>(entries: impl Iterator<Item = (&'a str, Boxed<'a>)>) -> Boxed<'a> {
    Box::new(CelMap::from(entries.map(|(key, value)| (CelMapKey::from(key), value)).collect::<HashMap<_, _>>()))
}
