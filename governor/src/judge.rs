//! Judges one call by the roster, the catalogue and the constitution in force. No I/O and no clock.

mod hosted;
mod screening;
mod text;

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use interlock_core::{
    Millis, Name, Rejection, Verdict, canonical,
    catalogue::Offer,
    control::Control,
    host::{self, Hosted},
    json,
    limits::{ARGUMENT_BYTES, FACTS},
    point::Point,
    record::{Context, Subject},
    session::{Known, Marking},
};
use interlock_policy::{Call, Constitution, Moment, Session};
use jsonschema::Validator;
use serde_json::Value;

use crate::{
    inquiry::{Belief, Inquiry},
    judged::Judged,
};

/// One call, as the Observer passed it on.
pub struct Asked<'a> {
    pub tenant: &'a str,
    pub agent: &'a str,
    pub tool: &'a str,
    pub arguments: &'a [u8],
    pub context: &'a [u8],
    /// The budgets that it is known to go over.
    pub over: &'a [String],
    pub belief: &'a Belief,
}

/// What the rules and the Governor read of a call's [`Context`].
struct Setting {
    context: Value,
    confidence: Option<f64>,
    host: Option<Hosted>,
}

/// One state of the control records, compiled. What does not compile denies the calls that need it.
pub struct Judge {
    pub control: Arc<Control>,
    constitution: Arc<Result<Constitution, String>>,
    schemas: Arc<HashMap<Name, Result<Validator, String>>>,
}

impl Judge {
    /// Compiles what has changed since `previous`.
    pub fn new(control: Arc<Control>, previous: Option<&Self>) -> Self {
        let basis = control.basis();
        let constitution = match previous.filter(|judge| judge.control.basis().constitution == basis.constitution) {
            Some(judge) => judge.constitution.clone(),
            None => {
                let parsed = Constitution::parse("constitution", &control.enacted(Subject::Constitution).document);
                Arc::new(parsed.map_err(|error| format!("the constitution in force does not load: {error}")))
            }
        };
        let schemas = match previous.filter(|judge| judge.control.basis().catalogue == basis.catalogue) {
            Some(judge) => judge.schemas.clone(),
            None => {
                let compile = |schema| {
                    jsonschema::options().offline().build(schema).map_err(|error| format!("bad schema: {error}"))
                };
                let tools = control.catalogue().tools.iter();
                Arc::new(tools.map(|(name, offer)| (name.clone(), compile(&offer.schema))).collect())
            }
        };
        Self { control, constitution, schemas }
    }

    pub fn judge(&self, asked: &Asked, now: Millis) -> Judged {
        let (known, judged) = self.inquire(asked, |session| self.try_judge(asked, session, now));
        let mut judged = Judged { known, ..judged.unwrap_or_else(|reason| Judged::refusal(Vec::new(), reason)) };
        // A withheld result is none of the agent's doing.
        let counts = || Point::of_tool(asked.tool) != Some(Point::PostToolCall) && !self.is_halted(asked);
        if judged.verdict > Verdict::StructuredReviewRequired && counts() {
            judged.alarms.hold_after = self.constitution.as_ref().as_ref().ok().and_then(Constitution::safe_hold);
        }
        judged
    }

    /// Shows `visit` a call as the rules would see it, unless it is malformed or its agent or tool is gone.
    pub fn read(&self, asked: &Asked, now: Millis, visit: impl FnOnce(&Call)) -> Option<()> {
        let (args, context) = (parse(asked.arguments).ok()?, context(asked).ok()?);
        self.call(asked, None, &args, &context, now).ok().filter(Call::runs_a_tool).as_ref().map(visit)
    }

    /// The tools that the agent could be allowed. A halt hides none, so that a call meets its reason.
    pub fn prospects(&self, tenant: &str, agent: &str, now: Millis) -> Vec<String> {
        let Ok(constitution) = &*self.constitution else { return Vec::new() };
        let tools = self.control.catalogue().tools.keys();
        tools.filter(|tool| constitution.could_allow(tool, tenant, agent, now)).map(Name::to_string).collect()
    }

    pub fn counts_usage(&self) -> bool {
        self.constitution.as_ref().as_ref().is_ok_and(Constitution::counts_usage)
    }

    /// The work of judging a call, in bytes of plain arguments.
    pub fn effort(&self, tool: &str, arguments: &[u8]) -> usize {
        let parses = self.constitution.as_ref().as_ref().is_ok_and(|constitution| constitution.parses(tool));
        if parses { ARGUMENT_BYTES } else { arguments.len() }
    }

    /// Runs `work` on the session as it is believed to be, and returns what the rules asked of that.
    fn inquire<T>(
        &self,
        asked: &Asked,
        work: impl FnOnce(&Session) -> Result<T, String>,
    ) -> (Known, Result<T, String>) {
        let (inquiry, chain) = (Arc::new(Inquiry::new(asked.belief)), &asked.belief.known.facts.chain);
        let giver = |(_, agent): &(_, Name)| {
            Some((agent.clone(), self.control.roster().agent(asked.tenant, agent)?.attributes.clone()))
        };
        let result = guarded(|| {
            let givers = chain
                .iter()
                .map(giver)
                .collect::<Option<_>>()
                .ok_or(Rejection::SessionSuspended)
                .map_err(|it| it.to_string())?;
            let root = chain.first().map(|(root, _)| *root).or(asked.belief.session);
            work(&Session { root, givers, memory: inquiry.clone() })
        });
        match inquiry.finish() {
            (known, true) => (known, Err(format!("the rules ask about more than the limit of {FACTS} values or runs"))),
            (known, false) => (known, result),
        }
    }

    fn try_judge(&self, asked: &Asked, session: &Session, now: Millis) -> Result<Judged, String> {
        let (args, context) = (parse(asked.arguments)?, context(asked)?);
        let call = self.call(asked, Some(session), &args, &context, now)?;
        hosted::check_name(asked.tool, &call)?;
        let offer = match context.host {
            None => self.check_schema(asked.tool, &args).and(self.offer(asked.tool)).map(|(offer, _)| Some(offer))?,
            Some(_) if self.offer(asked.tool).is_ok() => {
                return Err(format!("`{}` is a tool that the Executor runs, so no host may run it", asked.tool));
            }
            Some(_) => None,
        };
        if self.is_halted(asked) {
            return Err(Rejection::Halted.to_string());
        }
        let (min_approvals, definition) =
            offer.map_or_else(|| (0, host::definition()), |offer| (offer.min_approvals, offer.definition));
        let constitution = self.constitution.as_ref().as_ref()?;
        let costs = constitution.counts_usage().then(|| hosted::costs(&call, now)).transpose()?;
        let mut ruling = constitution.decide_over(&call, asked.over).demanding(min_approvals);
        if let Some(reason) = context.host.as_ref().and_then(|_| hosted::beyond_host(&call, &ruling)) {
            return Ok(Judged { costs, ..Judged::refusal(ruling.rules, reason.into()) });
        }
        let arguments = match ruling.arguments.take().map(|changed| self.check_changed(&call, changed)).transpose() {
            Ok(arguments) => arguments,
            // The call can never run anyway, and its own refusal says more.
            Err(_) if ruling.verdict > Verdict::StructuredReviewRequired => None,
            Err(cause) => {
                let reason = format!("After the rules have changed this call, {cause}");
                return Ok(Judged { costs, ..Judged::refusal(ruling.rules, reason) });
            }
        };
        ruling.screened &= call.moment.is_none();
        let marks = constitution.marking(call.tool);
        let marks = Marking { run: marks.run && call.runs_a_tool(), ..marks };
        Ok(Judged { marks, costs, ..Judged::of(ruling, arguments, definition, now) })
    }

    fn is_halted(&self, asked: &Asked) -> bool {
        let names = asked.tenant.parse::<Name>().ok().zip(asked.agent.parse().ok());
        names.is_none_or(|(tenant, agent)| self.control.halts().stop(&tenant, &agent))
    }

    fn call<'a>(
        &'a self,
        asked: &Asked<'a>,
        session: Option<&'a Session>,
        args: &'a Value,
        Setting { context, confidence, host }: &'a Setting,
        now: Millis,
    ) -> Result<Call<'a>, String> {
        let &Asked { tenant, agent, tool, .. } = asked;
        let attributes =
            &self.control.roster().agent(tenant, agent).ok_or("the agent is not in the roster")?.attributes;
        let moment = host.as_ref().and_then(|host| host.site.point).map(|point| Moment { point, snapshot: args });
        let (tool, args) = moment.map_or(Ok((tool, args)), |moment| moment.subject(tool))?;
        Ok(Call {
            tool,
            args,
            agent,
            attributes,
            tenant,
            context,
            confidence: *confidence,
            cwd: match host {
                Some(host) => host.site.cwd.as_deref(),
                None if tool.is_empty() => None,
                None => self.offer(tool)?.0.cwd.as_deref(),
            },
            links: host.as_ref().map(|host| &host.site.links),
            session,
            moment,
            now,
        })
    }

    fn offer(&self, tool: &str) -> Result<(&Offer, &Result<Validator, String>), String> {
        let offer = self.control.catalogue().tools.get(tool).zip(self.schemas.get(tool));
        offer.ok_or_else(|| format!("no Executor offers a tool named `{tool}`"))
    }

    fn check_schema(&self, tool: &str, args: &Value) -> Result<(), String> {
        self.offer(tool)?.1.as_ref()?.validate(args).map_err(|error| {
            let (place, problem) = (error.instance_path().to_string(), error.masked().to_string());
            format!("the arguments do not fit the schema of `{tool}`: arguments{place:.200}: {problem:.400}")
        })
    }

    /// Holds changed arguments to all that an agent's own must meet, and returns their canonical form.
    fn check_changed(&self, call: &Call, changed: Value) -> Result<String, String> {
        let changed = match call.moment {
            Some(moment) => moment.changed(changed),
            None => changed,
        };
        let args = parse(json(&changed).as_bytes())?;
        let text = json(&args);
        if text.len() > ARGUMENT_BYTES {
            return Err(format!("arguments: {} bytes is past the limit of {ARGUMENT_BYTES}", text.len()));
        }
        if call.moment.is_some() { Ok(text) } else { self.check_schema(call.tool, &args).map(|()| text) }
    }
}

/// One call's panic must not break the stream that carries everyone's answers.
fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("judging it broke off; report this as a bug".into()))
}

fn parse(arguments: &[u8]) -> Result<Value, String> {
    let arguments = str::from_utf8(arguments).map_err(|error| format!("arguments: {error}"))?;
    canonical::parse_object(arguments).map_err(|error| format!("arguments: {error}"))
}

fn context(asked: &Asked) -> Result<Setting, String> {
    let context: Context = serde_json::from_slice(asked.context).map_err(|error| format!("context: {error}"))?;
    Ok(Setting { context: Value::Object(context.context), confidence: context.confidence, host: context.host })
}
