//! Turns the solver's model into calls, and puts them to the real engine.

use std::{collections::HashMap, fmt};

use interlock_core::{
    Controls, Millis, Name, Verdict,
    canonical::parse_object,
    catalogue::Catalogue,
    json,
    limits::{PROOF_EXAMPLE_ITEMS, PROOF_TRIALS},
    session::Label,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    document::{Document, Rules},
    smt::Term,
    value::{Kind, Symbol},
    world::{Hint, World},
};
use crate::{
    Call, Outcome, Session,
    rule::{Case, Certainty, Rule},
};

/// A call, with what the engine decided.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Example {
    pub tool: String,
    pub args: Value,
    pub agent: String,
    pub tenant: String,
    pub attributes: Map<String, Value>,
    pub context: Value,
    /// As `policy check --session` takes it.
    pub session: Option<Value>,
    pub confidence: Option<f64>,
    /// Absent if any time will do.
    pub time: Option<String>,
    #[serde(skip)]
    pub now: Millis,
    pub decision: Option<Verdict>,
    /// What else there is to know of it.
    pub remark: Option<String>,
}

pub(super) struct Model(pub HashMap<Term, Value>);

impl Example {
    pub(super) fn call<'a>(&'a self, session: Option<&'a Session>) -> Call<'a> {
        let Self { tool, args, agent, tenant, attributes, context, .. } = self;
        let (confidence, now) = (self.confidence, self.now);
        Call {
            tool,
            args,
            agent,
            tenant,
            attributes,
            context,
            confidence,
            cwd: None,
            links: None,
            moment: None,
            session,
            now,
        }
    }

    /// As the Governor judges it: the verdict, and the arguments that would run.
    pub(super) fn decided(&self, document: &Document, catalogue: &Catalogue) -> Option<(Verdict, Value)> {
        let (engine, offer) = (&document.rules.engine, catalogue.tools.get(&*self.tool));
        let fits = |args: &Value| {
            offer.is_none_or(|it| jsonschema::options().offline().build(&it.schema).is_ok_and(|it| it.is_valid(args)))
        };
        [&self.tool, &self.agent, &self.tenant].iter().all(|name| name.parse::<Name>().is_ok()).then_some(())?;
        let ruling = self.with_call(catalogue, |call| engine.decide(&call))?;
        let ruling = ruling.demanding(offer.map_or(0, |offer| offer.min_approvals));
        let needs_executor = ruling.arguments.is_some() || ruling.screened || ruling.controls != Controls::default();
        let runs = ruling.arguments.unwrap_or_else(|| self.args.clone());
        let is_refused = !fits(&runs) || offer.is_none() && needs_executor;
        fits(&self.args).then_some((if is_refused { Verdict::HardDeny } else { ruling.verdict }, runs))
    }

    /// The call, if it breaks the invariant.
    pub(super) fn breaking(self, document: &Document, catalogue: &Catalogue, set: &Rules, it: &Rule) -> Option<Self> {
        let (decision, runs) = self.decided(document, catalogue)?;
        let certainty = self.with_call(catalogue, |call| {
            let call = Call { args: &runs, ..call };
            let case = Case::new(&set.engine, &call, &call);
            let mut about = set.engine.candidates(&set.engine.calls, &case);
            about.find(|rule| rule.id == it.id)?.judge(&case).map(|finding| finding.certainty)
        })??;
        let (demanded, remark) = match certainty {
            Certainty::Fired => (it.effect.verdict().into(), None),
            Certainty::Doubt(cause) => (Outcome::Review, Some(format!("the invariant may apply: {cause}"))),
            Certainty::Failed(cause) => {
                (it.effect.verdict().into(), Some(format!("the invariant counts it, as {cause}")))
            }
        };
        let remark = remark.or_else(|| (runs != self.args).then(|| format!("it runs as {}", json(&runs))));
        is_milder(decision.into(), demanded).then_some(Self { decision: Some(decision), remark, ..self })
    }

    /// The call, if the proposal lets it run more freely.
    pub(super) fn widening(self, present: &Document, proposed: &Document, catalogue: &Catalogue) -> Option<Self> {
        let (decision, runs) = self.decided(proposed, catalogue)?;
        let (before, ran) = Self { args: runs.clone(), ..self.clone() }.decided(present, catalogue)?;
        let remark = match decision.into() {
            Outcome::Deny => return None,
            now if is_milder(now, before.into()) => format!("at present it gets {before}"),
            _ if json(&ran) != json(&runs) => format!("at present it is changed to {}", json(&ran)),
            _ => return None,
        };
        let changed = if runs == self.args { String::new() } else { format!("it runs as {}; ", json(&runs)) };
        Some(Self { decision: Some(decision), remark: Some(changed + &remark), ..self })
    }

    fn with_call<T>(&self, catalogue: &Catalogue, work: impl FnOnce(Call<'_>) -> T) -> Option<T> {
        let (offer, links) = (catalogue.tools.get(&*self.tool), Default::default());
        let session = self.session.clone().map(Session::supposed).transpose().ok()?;
        let (cwd, links) = (offer.and_then(|offer| offer.cwd.as_deref()), offer.is_none().then_some(&links));
        Some(work(Call { cwd, links, ..self.call(session.as_ref()) }))
    }
}

fn is_milder(a: Outcome, b: Outcome) -> bool {
    (a as u8) < (b as u8)
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} by {} of tenant {}", self.tool, json(&self.args), self.agent, self.tenant)?;
        let parts = [
            ("attributes", (!self.attributes.is_empty()).then(|| json(&self.attributes))),
            ("context", (self.context != json!({})).then(|| json(&self.context))),
            ("session", self.session.as_ref().map(json)),
            ("confidence", self.confidence.as_ref().map(json)),
            ("time", self.time.clone()),
        ];
        parts.iter().try_for_each(|(name, part)| part.iter().try_for_each(|part| write!(f, ", {name} {part}")))?;
        self.decision.iter().try_for_each(|decision| write!(f, " gets {decision}"))?;
        self.remark.iter().try_for_each(|remark| write!(f, "; {remark}"))
    }
}

impl World<'_> {
    /// The terms whose values make up a call.
    pub fn observed(&self) -> Vec<&Term> {
        let call = &self.call;
        let own = [&call.tool, &call.agent, &call.tenant, &call.now, &call.confidence, &call.open, &call.untrusted];
        let members = self.members.iter().flat_map(|(_, holds, item)| item.parts().into_iter().chain([holds]));
        let guesses = self.guesses.iter().map(|guess| &guess.holds);
        let places = self.places.values().flat_map(Symbol::parts);
        own.into_iter().chain([&call.level]).chain(places).chain(members).chain(guesses).collect()
    }

    /// The model's own call, and then the same with a text put in that would make one of its guesses true.
    pub fn examples(&self, model: &Model, now: Millis) -> Vec<Example> {
        let (call, text) = (&self.call, |term| model.get(term).as_str().unwrap_or_default().to_owned());
        let object = |root: &str| {
            let value = self.rebuilt(model, &[root.into()]).and_then(|value| parse_object(&json(&value)).ok());
            value.unwrap_or_else(|| json!({}))
        };
        let hints: Vec<_> = self.guesses.iter().filter(|it| model.holds(&it.holds)).map(|it| &it.hint).collect();
        let level = model.get(&call.level).as_u64().filter(|&level| level > 0);
        let labels = [model.holds(&call.untrusted).then_some(0), level].into_iter().flatten();
        let labels: Vec<_> = labels.filter_map(|place| Some(Label::ALL.get(place as usize)?.as_str())).collect();
        let ran: Vec<_> =
            hints.iter().filter_map(|it| if let Hint::Ran(tool) = it { Some(tool) } else { None }).collect();
        let done = hints.iter().filter_map(|it| if let Hint::Succeeded(tool) = it { Some(tool) } else { None });
        let mut session = json!({ "labels": labels, "ran": ran, "succeeded": done.collect::<Vec<_>>() });
        session.as_object_mut().into_iter().for_each(|session| session.retain(|_, list| *list != json!([])));
        let then = model.get(&call.now).as_u64().unwrap_or(now);
        let time = i64::try_from(then).ok().and_then(|then| jiff::Timestamp::from_millisecond(then).ok());
        let plain = Example {
            tool: self.tool.map_or_else(|| text(&call.tool), str::to_owned),
            args: object("args"),
            agent: text(&call.agent),
            tenant: text(&call.tenant),
            attributes: object("agent").as_object().cloned().unwrap_or_default(),
            context: object("context"),
            session: (model.holds(&call.open) || session != json!({})).then_some(session),
            confidence: model.get(&call.confidence).as_f64().filter(|&confidence| confidence < 1.0),
            time: time.filter(|_| then != now).map(|time| time.to_string()),
            now: then,
            ..Example::default()
        };
        let named = self.offer.and_then(|offer| offer.schema.get("properties")?.as_object());
        let keys: Vec<_> =
            named.map_or(vec!["command", "file_path", "url"], |it| it.keys().map(String::as_str).collect());
        let texts = hints.iter().filter_map(|hint| if let Hint::Argument(text) = hint { Some(text) } else { None });
        let varied = texts.flat_map(|text| keys.iter().map(move |key| (key, text))).map(|(key, text)| {
            let mut example = plain.clone();
            example.args.as_object_mut().map(|args| args.insert((*key).into(), text.clone().into()));
            example
        });
        [plain.clone()].into_iter().chain(varied).take(PROOF_TRIALS).collect()
    }

    fn rebuilt(&self, model: &Model, path: &[String]) -> Option<Value> {
        let symbol = self.places.get(path)?;
        if model.is(symbol, Kind::Map) {
            let below = self.places.keys().filter(|place| place.len() == path.len() + 1 && place.starts_with(path));
            return Some(below.filter_map(|place| Some((place.last()?, self.rebuilt(model, place)?))).collect());
        }
        if !model.is(symbol, Kind::List) {
            return model.scalar(symbol);
        }
        let members = self.members.iter().filter(|(place, holds, _)| place == path && model.holds(holds));
        let mut items: Vec<_> = members.filter_map(|(_, _, item)| model.scalar(item)).collect();
        let size = model.get(&symbol.number).as_u64().unwrap_or_default().min(PROOF_EXAMPLE_ITEMS);
        items.extend((items.len() as u64..size).map(|number| format!("item{number}").into()));
        Some(items.into())
    }
}

impl Model {
    pub fn holds(&self, term: &Term) -> bool {
        *self.get(term) == true
    }

    fn get(&self, term: &Term) -> &Value {
        self.0.get(term).unwrap_or(&Value::Null)
    }

    fn is(&self, symbol: &Symbol, kind: Kind) -> bool {
        *self.get(&symbol.kind) == kind as u8
    }

    fn scalar(&self, symbol: &Symbol) -> Option<Value> {
        let Symbol { flag, number, text, .. } = symbol;
        let parts = [(Kind::Bool, flag), (Kind::Int, number), (Kind::Double, number), (Kind::Text, text)];
        let part = parts.into_iter().find(|&(kind, _)| self.is(symbol, kind)).map(|(_, term)| self.get(term).clone());
        part.or(self.is(symbol, Kind::Null).then_some(Value::Null))
    }
}
