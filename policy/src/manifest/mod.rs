//! `manifest`: an Agent Control Specification manifest, whose verdicts join those of the rules.

mod bundle;
#[cfg_attr(not(feature = "acs"), path = "absent.rs")]
mod engine;
#[cfg(test)]
#[cfg(feature = "acs")]
mod tests;

use std::collections::BTreeSet;

pub use bundle::{Tree, bundle};
pub(crate) use engine::Manifest;
use interlock_core::{
    Verdict,
    limits::{REASON_RULES, TRANSFORM_ROUNDS},
    point::Point,
};
use serde_json::Value;

use crate::{
    Call, Constitution, Fired, Release, Ruling, Screening,
    error::Result,
    review::Approvers,
    ruling::Tally,
    yaml::{Fields, Node},
};

/// What a manifest's policy said of one form of a call or an output, other than a plain allow.
pub(crate) struct Said {
    /// Public, so made only of what the manifest's files spell out.
    id: String,
    verdict: Verdict,
    text: String,
    /// The arguments or the output after a transform.
    changed: Option<Value>,
    /// Tells one transform from another: the agent that it is for, and its whole reason.
    source: String,
}

pub(crate) fn read(top: Fields<'_>) -> Result<Option<Manifest>> {
    let (node, bundled) = match (top.get("manifest"), top.get(bundle::KEY)) {
        (None, None) => return Ok(None),
        (Some(node), Some(bundled)) => (node, bundled),
        (None, Some(stray)) => return Err(stray.fault("these files belong to no `manifest`", "remove them")),
        (Some(node), None) => {
            return Err(
                node.fault("the manifest's files are not bundled", "hand the file to `interlock amend propose`")
            );
        }
    };
    let file = |(path, text): &(Node, Node)| match text.json()? {
        Value::String(text) => Ok((path.text()?.into(), text)),
        _ => Err(text.fault("a bundled file must be text", "write it after `|`")),
    };
    let files = bundled.fields()?.entries().iter().map(file).collect::<Result<_>>()?;
    Manifest::bundled(bundle::split(node.text()?).1, &files).map(Some).map_err(|cause| bundle::fault(node, &cause))
}

impl Said {
    fn failed(id: String, cause: &str) -> Self {
        Self { id, verdict: Verdict::HardDeny, text: format!("Cause: {cause}"), changed: None, source: String::new() }
    }

    pub fn fired(&self) -> Fired {
        let effect = match self.verdict {
            Verdict::AllowWithControls => "warn",
            Verdict::TransformRequired => "transform",
            Verdict::StructuredReviewRequired => "escalate",
            _ => "deny",
        };
        Fired { id: self.id.clone(), effect, text: Some(self.text.clone()).filter(|it| !it.is_empty()), doubt: None }
    }

    fn explain(&self, subject: &str) -> String {
        let does = match self.verdict {
            Verdict::AllowWithControls => "warns of",
            Verdict::TransformRequired => "changes",
            Verdict::StructuredReviewRequired => "asks for review of",
            Verdict::HardDeny => "cannot check, and so refuses,",
            _ => "refuses",
        };
        format!("Policy {} {does} {subject}. {}", self.id, self.text).trim_end().into()
    }
}

impl Constitution {
    /// Whether it includes a manifest, which can refuse or change a call that the rules allow.
    pub fn has_manifest(&self) -> bool {
        self.manifest.is_some()
    }

    /// The manifest and the point at which it judges the call, or else its output.
    fn bound(&self, call: &Call<'_>, is_output: bool) -> Option<(&Manifest, Point)> {
        let manifest = self.manifest.as_ref()?;
        let point = match (call.moment.map(|moment| moment.point), is_output) {
            (None, _) if call.tool.is_empty() => return None,
            (None | Some(Point::PreToolCall | Point::PostToolCall), true) => Point::PostToolCall,
            (Some(_), true) | (Some(Point::PostToolCall), false) => return None,
            (point, false) => point.unwrap_or(Point::PreToolCall),
        };
        manifest.binds(point).then_some((manifest, point))
    }

    /// Has the manifest judge each form of the call, and the rules each form that the manifest gives it.
    pub(crate) fn consult<'a>(
        &'a self,
        call: &Call<'_>,
        changed: Option<Value>,
        tally: &mut Tally<'a>,
    ) -> Option<Value> {
        if let Some((manifest, _)) = self.bound(call, true) {
            manifest.recall(call);
            tally.screened = true;
        }
        let Some((manifest, point)) = self.bound(call, false) else { return changed };
        let ask = |args: &Value| {
            Call { args, ..*call }.for_each_agent().filter_map(|call| manifest.ask(point, &call, None)).collect()
        };
        let (last, said) = settle(call.args, changed, ask, |args| {
            let call = Call { args, ..*call };
            self.judge_form(&call, tally);
            self.transform(&call, tally)
        });
        tally.said = said;
        last
    }

    /// The same for an output, any form of which `rules` screens.
    pub(crate) fn consult_on_output(
        &self,
        call: &Call<'_>,
        output: &str,
        rules: impl Fn(&str) -> Screening,
    ) -> Screening {
        let mut screening = rules(output);
        let Some((manifest, point)) = self.bound(call, true) else { return screening };
        let masked = |release: &Release| match release {
            Release::Redacted(text) => Some(text.as_str().into()),
            Release::Whole | Release::Withheld => None,
        };
        let ask =
            |text: &Value| call.for_each_agent().filter_map(|it| manifest.ask(point, &it, text.as_str())).collect();
        let (last, said) = settle(&output.into(), masked(&screening.release), ask, |text| {
            let again = rules(text.as_str().unwrap_or_default());
            let changed = masked(&again.release);
            let new: Vec<_> = again.rules.into_iter().filter(|id| !screening.rules.contains(id)).collect();
            screening.rules.extend(new);
            if again.release == Release::Withheld {
                (screening.release, screening.reason) = (Release::Withheld, again.reason);
            }
            changed
        });
        let native = match screening.release {
            Release::Whole => Verdict::Allow,
            Release::Redacted(_) => Verdict::TransformRequired,
            Release::Withheld => Verdict::DenyGoal,
        };
        // Nobody reviews an output, so `escalate` withholds it.
        let verdict = join(said, native, &mut screening.rules, &mut screening.reason, "the output");
        screening.release = match last {
            _ if !verdict.allows() => Release::Withheld,
            Some(Value::String(text)) => Release::Redacted(text),
            _ => Release::Whole,
        };
        screening
    }
}

impl Ruling {
    pub(crate) fn joined(mut self, said: Vec<Said>) -> Self {
        if said.iter().any(|said| said.verdict == Verdict::StructuredReviewRequired) {
            self.reviews.add(Approvers::default());
        }
        self.verdict = join(said, self.verdict, &mut self.rules, &mut self.reason, "this call");
        self
    }
}

/// The last form, if it is not the original, and all that was said on the way. `rules` judges a form and may change it.
///
/// As with a rule, each transform is applied once.
fn settle(
    original: &Value,
    mut changed: Option<Value>,
    ask: impl Fn(&Value) -> Vec<Said>,
    mut rules: impl FnMut(&Value) -> Option<Value>,
) -> (Option<Value>, Vec<Said>) {
    let mut all = changed.as_ref().map(|_| ask(original)).unwrap_or_default();
    // The latest form that the manifest made, and the sources of its transforms so far.
    let (mut made, mut applied) = (None, BTreeSet::new());
    for round in 0.. {
        let form = changed.as_ref().unwrap_or(original);
        let mut said = ask(form);
        let is_own = made.as_ref() == Some(form);
        let mut wanted = said.iter_mut().filter_map(|said| Some((said.changed.take()?, &*said)));
        let next = wanted.find(|(next, said)| next != form && !(is_own && applied.contains(&said.source)));
        let next = next.map(|(next, said)| (said.id.clone(), said.source.clone(), next));
        all.extend(said);
        let Some((id, source, next)) = next else { break };
        if round == TRANSFORM_ROUNDS || !applied.insert(source) {
            all.push(Said::failed(id, "its transform and another do not come to rest."));
            break;
        }
        changed = Some(rules(&next).unwrap_or_else(|| next.clone()));
        made = Some(next);
    }
    let changed = changed.filter(|last| last != original);
    all.retain(|said| changed.is_some() || said.verdict != Verdict::TransformRequired);
    (changed, all)
}

/// Adds what was said to what the rules found, and gives the strictest verdict.
fn join(mut said: Vec<Said>, native: Verdict, rules: &mut Vec<String>, reason: &mut String, subject: &str) -> Verdict {
    said.sort_by(|a, b| (b.verdict, &a.id).cmp(&(a.verdict, &b.id)));
    let mut seen = BTreeSet::new();
    said.retain(|said| seen.insert(said.id.clone()));
    let Some(strictest) = said.first().map(|said| said.verdict) else { return native };
    let at = if strictest > native { 0 } else { rules.len() };
    rules.splice(at..at, said.iter().map(|said| said.id.clone()));
    if strictest >= native {
        let deciding = said.iter().take_while(|said| said.verdict == strictest).take(REASON_RULES);
        let kept = Some(std::mem::take(reason)).filter(|reason| strictest == native && !reason.is_empty());
        *reason = kept.into_iter().chain(deciding.map(|said| said.explain(subject))).collect::<Vec<_>>().join(" ");
    }
    strictest.max(native)
}
