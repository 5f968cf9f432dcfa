//! Judges a bare text, as a call with no tool.

use interlock_core::{
    Millis, Rejection, Verdict,
    canonical::parse_object,
    limits::{ARGUMENT_BYTES, CONTEXT_BYTES},
    session::Known,
};
use interlock_policy::{Release, Screening, Session};
use interlock_proto::{Ruling, Scope, TextRequest, TextRuling};
use serde_json::Value;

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
        if at != "input" && at != "output" {
            return Err("at: expected `input` or `output`".into());
        }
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
        if at == "output" && ruling.verdict.allows() {
            let Screening { release, rules, reason } = constitution.screen(&call, &text);
            let verdict = match release {
                Release::Whole if rules.is_empty() => Verdict::Allow,
                Release::Whole => Verdict::AllowWithControls,
                Release::Redacted(masked) => {
                    text = masked;
                    Verdict::TransformRequired
                }
                Release::Withheld => Verdict::DenyGoal,
            };
            ruling.verdict = ruling.verdict.max(verdict);
            ruling.rules.splice(..0, rules);
            ruling.reason = format!("{reason} {}", ruling.reason).trim().into();
        }
        within("the text with its masks", &text, ARGUMENT_BYTES)?;
        Ok((Ruling::new(ruling.verdict, ruling.rules, ruling.reason).shadowed(ruling.shadow), text))
    }
}

fn within(what: &str, text: &str, limit: usize) -> Result<(), String> {
    (text.len() <= limit)
        .then_some(())
        .ok_or_else(|| format!("{what}: {} bytes is past the limit of {limit}", text.len()))
}
