//! Shows a call to a manifest as a snapshot, and reads the verdict back.

use interlock_acs::{Decision, Failure, Files, Read, Runtime, within};
use interlock_core::{
    Millis, Verdict,
    canonical::{parse_object, sorted},
    json,
    limits::RULE_TEXT_BYTES,
    point::Point,
    session::Label,
};
use serde_json::{Map, Value, json};

use super::Said;
use crate::{Call, error::one_line, fields};

/// Members of a snapshot that are the gate's to fill in.
const OWN: [&str; 3] = ["annotations", "envelope", "ifc"];

pub(crate) struct Manifest {
    runtime: Runtime,
    /// A decision rests on what it reads of the session, so only what the files mention is read.
    reads_usage: bool,
    reads_labels: bool,
}

impl Manifest {
    pub(super) fn gather(top: &str, read: &mut Read<'_>) -> Result<Files, String> {
        Ok(Runtime::load(top, read)?.files().clone())
    }

    pub(super) fn bundled(top: &str, files: &Files) -> Result<Self, String> {
        let runtime = Runtime::load(top, &mut |path, wanted| within(files, path, wanted))?;
        let mentions = |word| runtime.files().values().any(|text| text.contains(word));
        let (reads_usage, reads_labels) = (mentions("budgets") || mentions("started_at"), mentions("source_labels"));
        Ok(Self { runtime, reads_usage, reads_labels })
    }

    pub fn counts_usage(&self) -> bool {
        self.reads_usage
    }

    pub(super) fn binds(&self, point: Point) -> bool {
        self.runtime.policy(point).is_some()
    }

    /// Reads what screening will, so that the decision holds those facts.
    pub fn recall(&self, call: &Call<'_>) {
        _ = (self.reads_labels.then(|| call.labels()), self.reads_usage.then(|| call.usage()));
    }

    /// Nothing for an allow.
    pub(super) fn ask(&self, point: Point, call: &Call<'_>, output: Option<&str>) -> Option<Said> {
        let policy = format!("acs:{}", self.runtime.policy(point)?);
        self.try_ask(&policy, point, call, output).unwrap_or_else(|Failure { reason, cause }| {
            Some(Said::failed(format!("{policy}:{reason}"), &short(&cause)))
        })
    }

    fn try_ask(
        &self,
        policy: &str,
        point: Point,
        call: &Call<'_>,
        output: Option<&str>,
    ) -> Result<Option<Said>, Failure> {
        let annotations = call.moment.and_then(|moment| moment.snapshot.get("annotations")).unwrap_or(&Value::Null);
        let evaluation = self.runtime.evaluate(point, self.snapshot(point, call, output)?, annotations)?;
        let verdict = match evaluation.verdict.decision {
            Decision::Allow => return Ok(None),
            Decision::Warn => Verdict::AllowWithControls,
            Decision::Transform => Verdict::TransformRequired,
            Decision::Escalate => Verdict::StructuredReviewRequired,
            Decision::Deny => Verdict::DenyGoal,
        };
        let source = format!("{} {:?}", call.agent, evaluation.verdict.reason);
        let (id, unspelled) = match evaluation.verdict.reason {
            Some(reason) if self.runtime.spells(&reason) => (format!("{policy}:{reason}"), None),
            reason => (policy.into(), reason),
        };
        let text = short(&unspelled.into_iter().chain(evaluation.verdict.message).collect::<Vec<_>>().join(": "));
        let changed = evaluation.changed.map(|after| {
            let before = evaluation.input.get("snapshot").unwrap_or(&Value::Null);
            let forbidden = || Failure::new("transform_target_forbidden", "it changes what a transform may not");
            subject(point, call, self.place(call), before, after).ok_or_else(forbidden)
        });
        Ok(Some(Said { id, verdict, text, source, changed: changed.transpose()? }))
    }

    fn snapshot(&self, point: Point, call: &Call<'_>, output: Option<&str>) -> Result<Value, Failure> {
        let is_tools = point.is_about_a_tool();
        let sent = if is_tools { call.moment.map(|moment| moment.snapshot) } else { Some(call.args) };
        let mut snapshot = sent.and_then(Value::as_object).cloned().unwrap_or_default();
        snapshot.retain(|key, _| !OWN.contains(&&**key));
        if is_tools {
            put(&mut snapshot, &["tool_call", "name"], call.tool.into());
            put(&mut snapshot, &["tool_call", "args"], call.args.clone());
        }
        if let Some(output) = output {
            let is_text = snapshot.get("tool_result").is_some_and(Value::is_string);
            let is_nested = !is_text && output.trim_start().starts_with(['{', '[']);
            let result = match is_nested.then(|| fields::parse(output)).flatten() {
                Some(Value::Null) => return Err(Failure::new("request_invalid", "its JSON can be read in two ways")),
                parsed => parsed.unwrap_or_else(|| output.into()),
            };
            put(&mut snapshot, self.place(call), result);
        }
        if self.reads_labels {
            let labels = json!([Label::level(&call.labels()).unwrap_or(Label::Public)]);
            put(&mut snapshot, &["ifc", "source_labels"], labels.clone());
            if snapshot.get("input").is_none_or(Value::is_object) {
                put(&mut snapshot, &["input", "ifc", "source_labels"], labels);
            }
        }
        let mut envelope = Map::new();
        put(&mut envelope, &["agent"], json!({"id": call.agent, "name": call.agent}));
        put(&mut envelope, &["intervention_point"], point.as_str().into());
        put(&mut envelope, &["session", "id"], call.root().map_or_else(|| call.agent.into(), |id| json!(id)));
        put(&mut envelope, &["tenant", "id"], call.tenant.into());
        put(&mut envelope, &["timestamp"], time(call.now));
        if self.reads_usage {
            let usage = call.usage();
            let started = usage.started.unwrap_or(call.now);
            put(&mut envelope, &["session", "started_at"], time(started));
            let budgets = json!({
                "tool_call_count": usage.tool_calls,
                "token_count": usage.tokens,
                "elapsed_seconds": call.now.saturating_sub(started) / 1000,
                "cost_usd": usage.cost as f64 / 1e6,
            });
            put(&mut envelope, &["budgets"], budgets);
        }
        snapshot.insert("envelope".into(), envelope.into());
        Ok(snapshot.into())
    }

    /// Where an output stands. Some manifests expect it in a wrapper, which a host sends by itself.
    fn place(&self, call: &Call<'_>) -> &'static [&'static str] {
        let is_wrapped =
            self.runtime.target(Point::PostToolCall).is_some_and(|path| path.contains(".tool_result.value"));
        if is_wrapped && call.moment.is_none() { &["tool_result", "value"] } else { &["tool_result"] }
    }
}

/// What the caller gets of a changed snapshot: the arguments, the output's text, or its own snapshot.
fn subject(point: Point, call: &Call<'_>, output: &[&str], before: &Value, mut after: Value) -> Option<Value> {
    let mut take =
        |pointer: &str| Some(std::mem::replace(after.pointer_mut(pointer)?, before.pointer(pointer)?.clone()));
    let changed = match point {
        Point::PreToolCall => take("/tool_call/args")?,
        Point::PostToolCall => {
            let value = sorted(take(&format!("/{}", output.join("/")))?);
            return (after == *before).then(|| value.as_str().map_or_else(|| json(&value), str::to_owned).into());
        }
        _ => {
            let mut own = call.args.as_object()?.clone();
            for (key, value) in own.iter_mut().filter(|(key, _)| !OWN.contains(&&***key)) {
                let sent_labels = value.get("ifc").cloned();
                *value = std::mem::replace(after.get_mut(key)?, before.get(key)?.clone());
                if let Some(input) = value.as_object_mut().filter(|_| key == "input") {
                    input.remove("ifc");
                    input.extend(sent_labels.map(|labels| ("ifc".into(), labels)));
                }
            }
            own.into()
        }
    };
    // Only the canonical form may run.
    parse_object(&json(&changed)).ok().filter(|_| after == *before)
}

/// Whatever stands in the way and is no object gives way.
fn put(object: &mut Map<String, Value>, path: &[&str], value: Value) {
    let [key, rest @ ..] = path else { return };
    let place = object.entry(*key).or_insert(Value::Null);
    if rest.is_empty() {
        *place = value;
        return;
    }
    let mut inner = place.as_object_mut().map(std::mem::take).unwrap_or_default();
    put(&mut inner, rest, value);
    *place = inner.into();
}

fn time(millis: Millis) -> Value {
    let time = i64::try_from(millis).ok().and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
    time.map(|time| time.to_string()).into()
}

fn short(text: &str) -> String {
    one_line(text.get(..text.floor_char_boundary(RULE_TEXT_BYTES)).unwrap_or_default())
}
