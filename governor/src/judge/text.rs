//! Judges a bare text, as a call with no tool.

use interlock_core::{
    Millis, Rejection, Verdict,
    canonical::parse_object,
    limits::{ARGUMENT_BYTES, CONTEXT_BYTES},
    point::Point,
    session::Known,
};
use interlock_policy::{Call, Moment, Release, Session};
use interlock_proto::{Ruling, Scope, TextRequest, TextRuling};
use serde_json::{Value, json};

use super::{Asked, Judge, Setting};
use crate::inquiry::Belief;

impl Judge {
    /// Whatever goes wrong refuses the text.
    pub fn judge_text(
        &self,
        scope: &Scope,
        request: &TextRequest,
        belief: &Belief,
        now: Millis,
    ) -> (Known, TextRuling) {
        let Scope { tenant, agent } = scope;
        let asked = Asked { tenant, agent, tool: "", arguments: &[], context: &[], over: &[], belief };
        let (known, ruled) = self.inquire(&asked, |session| self.try_text(&asked, session, request, now));
        let (Ruling { decision, rules, reason, allowed, shadow }, text) =
            ruled.unwrap_or_else(|reason| (Ruling::new(Verdict::HardDeny, Vec::new(), reason), String::new()));
        (
            known,
            TextRuling { decision, rules, reason, allowed, shadow, text: if allowed { text } else { String::new() } },
        )
    }

    fn try_text(
        &self,
        asked: &Asked,
        session: &Session,
        request: &TextRequest,
        now: Millis,
    ) -> Result<(Ruling, String), String> {
        let TextRequest { at, text, context, .. } = request.clone();
        let point = at.parse().ok().filter(|point| matches!(point, Point::Input | Point::Output));
        let point = point.ok_or("at: expected `input` or `output`")?;
        if self.is_halted(asked) {
            return Err(Rejection::Halted.to_string());
        }
        within("text", &text, ARGUMENT_BYTES)?;
        within("context", &context, CONTEXT_BYTES)?;
        let context = parse_object(if context.is_empty() { "{}" } else { &context });
        let context = context.map_err(|error| format!("context: {error}"))?;
        let (args, setting) = (Value::String(text), Setting { context, confidence: None, host: None });
        let (constitution, call) =
            (self.constitution.as_ref().as_ref()?, self.call(asked, Some(session), &args, &setting, now)?);

        let mut ruling = constitution.decide(&call);
        let mut text = ruling.arguments.as_ref().unwrap_or(&args).as_str().ok_or("the rules left no text")?.to_owned();
        if point == Point::Output && ruling.verdict.allows() {
            let screening = constitution.screen(&call, &text);
            add(&mut ruling, screening.verdict(), screening.rules, &screening.reason);
            if let Release::Redacted(masked) = screening.release {
                text = masked;
            }
        }
        if ruling.verdict.allows() {
            let snapshot = &json!({ &at: text });
            let found = constitution.decide(&Call { args: snapshot, moment: Some(Moment { point, snapshot }), ..call });
            let changed = found.arguments.as_ref().unwrap_or(snapshot).get(&at).and_then(Value::as_str);
            text = changed.ok_or("the rules left no text")?.into();
            ruling.shadow = ruling.shadow.max(found.shadow);
            add(&mut ruling, found.verdict, found.rules, &found.reason);
        }
        within("the text with its masks", &text, ARGUMENT_BYTES)?;
        Ok((Ruling::new(ruling.verdict, ruling.rules, ruling.reason).shadowed(ruling.shadow), text))
    }
}

fn add(ruling: &mut interlock_policy::Ruling, verdict: Verdict, rules: Vec<String>, reason: &str) {
    ruling.verdict = ruling.verdict.max(verdict);
    ruling.rules.splice(..0, rules);
    ruling.reason = format!("{reason} {}", ruling.reason).trim().into();
}

fn within(what: &str, text: &str, limit: usize) -> Result<(), String> {
    (text.len() <= limit)
        .then_some(())
        .ok_or_else(|| format!("{what}: {} bytes is past the limit of {limit}", text.len()))
}
