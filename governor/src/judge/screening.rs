//! Screens a call's output by the constitution that granted it.

use interlock_core::{Millis, limits::OUTPUT_BYTES};
use interlock_policy::{Call, Release, Screening, Session};

use super::{Asked, Judge, context, parse};

impl Judge {
    /// What the agent may read of a call's output, and the values that this makes trusted. Whatever goes wrong withholds it.
    pub fn screen(&self, asked: &Asked, changed: Option<&[u8]>, output: &str, now: Millis) -> (Screening, Vec<String>) {
        self.inquire(asked, |session| self.try_screen(asked, session, changed, output, now)).1.unwrap_or_else(|cause| {
            let reason = format!("The output is withheld: {cause}.");
            (Screening { release: Release::Withheld, rules: Vec::new(), reason }, Vec::new())
        })
    }

    fn try_screen(
        &self,
        asked: &Asked,
        session: &Session,
        changed: Option<&[u8]>,
        output: &str,
        now: Millis,
    ) -> Result<(Screening, Vec<String>), String> {
        let (args, context) = (parse(asked.arguments)?, context(asked)?);
        let (constitution, call) =
            (self.constitution.as_ref().as_ref()?, self.call(asked, Some(session), &args, &context, now)?);
        let mut screening = constitution.screen(&call, output);
        // A rule about either form of the call counts.
        if let Some(changed) = changed.filter(|_| screening.release != Release::Withheld) {
            let args = &parse(changed)?;
            let screen = |output: &str| constitution.screen(&Call { args, ..call }, output);
            screening = match (screen(output), &screening.release) {
                (other, _) if other == screening => screening,
                (Screening { release: Release::Redacted(_), .. }, Release::Redacted(masked)) => {
                    let other = screen(masked);
                    combine(screening, other)
                }
                (other, _) => combine(screening, other),
            };
        }
        match &screening.release {
            Release::Redacted(masked) if masked.len() > OUTPUT_BYTES => {
                Err(format!("with its masks it is past the limit of {OUTPUT_BYTES} bytes"))
            }
            Release::Withheld => Ok((screening, Vec::new())),
            Release::Redacted(masked) => Ok((screening.clone(), constitution.trusted_in(&call, masked))),
            Release::Whole => Ok((screening, constitution.trusted_in(&call, output))),
        }
    }
}

/// Adds to a screening that released something a later one, whose masks include the earlier ones.
fn combine(mut first: Screening, later: Screening) -> Screening {
    let further: Vec<_> = later.rules.into_iter().filter(|rule| !first.rules.contains(rule)).collect();
    first.rules.extend(further);
    match later.release {
        Release::Whole => first,
        release => Screening { release, rules: first.rules, reason: later.reason },
    }
}
