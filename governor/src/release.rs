//! Screens an output, and puts on record how much of it the agent may read.

use interlock_core::{
    Digest, Fate, Payload, Status,
    record::{Extent, Record, Release},
};
use interlock_policy::Screening;
use interlock_proto::{Answer, Finished};
use interlock_runtime::{batch::offload, fresh};

use crate::{decision::Decided, flow::Flow, inquiry::Belief};

impl Flow {
    /// Without a release on disk the answer is `running`, and the Observer waits for the Ledger to end the action.
    pub async fn release(&self, decided: Decided, Finished { status, output, outcome, .. }: Finished) {
        let running = decided.answer(Status::Running);
        let (Ok(fate), Ok(outcome)) = (status.parse::<Fate>(), outcome.parse::<Digest>()) else {
            return decided.case.answer(running);
        };
        let bytes = output.len() + decided.granted_arguments().salted().len();
        let (case, output, (Screening { release, rules, reason }, trusted)) = offload(bytes, move || {
            let Decided { mut case, judged, changed, judge, judged_at } = decided;
            case.belief = Belief::recorded(case.intent.session, judged.known);
            let screening = judge.screen(&case.asked(), changed.as_ref().map(Payload::content), &output, judged_at);
            (case, output, screening)
        })
        .await;
        let extent = extent(&release);
        let (output, reason) = match release {
            interlock_policy::Release::Whole => (output, reason),
            interlock_policy::Release::Redacted(masked) => (masked, reason),
            interlock_policy::Release::Withheld => (String::new(), format!("{reason} {}", fate.in_words())),
        };
        let masked = (extent == Extent::Redacted).then(|| fresh::payload(&output));
        let why = (!reason.is_empty()).then(|| fresh::payload(&reason));
        let trusted = listed(fate, &trusted).map(fresh::payload);
        let record = Record::Release(Release {
            action: case.intent.action,
            outcome,
            extent,
            rules: rules.clone(),
            output: masked.as_ref().map(Payload::digest),
            reason: why.as_ref().map(Payload::digest),
            trusted: trusted.as_ref().map(Payload::digest),
        });
        case.answer(match self.journal.append(&record, masked.into_iter().chain(why).chain(trusted).collect()).await {
            Ok(recorded) => {
                Answer { status, receipt: Some(recorded.receipt), ..running.released(extent, rules, &reason, output) }
            }
            Err(_) => running,
        });
    }
}

pub fn extent(release: &interlock_policy::Release) -> Extent {
    match release {
        interlock_policy::Release::Whole => Extent::Whole,
        interlock_policy::Release::Redacted(_) => Extent::Redacted,
        interlock_policy::Release::Withheld => Extent::Withheld,
    }
}

/// The content of a release's payload of trusted values. An error's text vouches for nothing.
pub fn listed(fate: Fate, trusted: &[String]) -> Option<String> {
    (fate == Fate::Done && !trusted.is_empty()).then(|| interlock_core::json(&trusted))
}
