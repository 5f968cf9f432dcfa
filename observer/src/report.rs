//! The calls that a host runs: their grants, and what the host says became of them.

use interlock_core::{
    Fate,
    entry::Entry,
    host::Reported,
    limits::OUTPUT_BYTES,
    record::{Intent, Record},
};
use interlock_proto::{Action, Answer, HostReport, LedgerActionRequest, SpentGrant, SpentQuery};
use interlock_runtime::{batch::offload, fresh, journal::AppendError};
use tonic::Status;

use crate::desk::{Agent, Desk, nothing_ran, relay};

impl Desk {
    /// No Executor checks a host's grant, so the Governor's word counts only if the Ledger has it for this very intent.
    pub async fn confirm_grant(&self, agent: &Agent, intent: Intent) -> Result<(), Status> {
        let request = LedgerActionRequest { action: intent.action.to_string(), scope: agent.scope() };
        let action = relay(&self.ledger, self.ledger_client().get_action(request).await)?.into_inner();
        is_spent_on(&action, intent).then_some(()).ok_or_else(|| nothing_ran("the Ledger does not confirm the grant"))
    }

    pub async fn record_report(&self, agent: &Agent, report: HostReport) -> Result<Answer, Status> {
        let HostReport { call_id, failed, output } = report;
        if output.len() > OUTPUT_BYTES {
            let bytes = output.len();
            return Err(Status::invalid_argument(format!("output: {bytes} bytes is past the limit of {OUTPUT_BYTES}")));
        }
        let found = self.ledger_client().find_spent(SpentQuery { scope: agent.scope(), call_id }).await;
        let SpentGrant { action, grant } = relay(&self.ledger, found)?.into_inner();
        let (Ok(action), Ok(grant)) = (action.parse(), grant.parse()) else {
            return Err(Status::internal("the Ledger's reply cannot be read"));
        };
        let output = offload(output.len(), || fresh::payload(output)).await;
        let status = if failed { Fate::Failed } else { Fate::Done };
        let record = Record::Reported(Reported { action, grant, status, output: output.digest() });
        match self.journal.append(&record, vec![output]).await {
            Ok(recorded) => Ok(Answer { receipt: Some(recorded.receipt), ..Answer::new(action, status.into()) }),
            Err(error @ AppendError::Rejected(_)) => Err(Status::failed_precondition(error.to_string())),
            Err(error) => Err(Status::unavailable(error.to_string())),
        }
    }
}

fn is_spent_on(Action { answer, trail, .. }: &Action, intent: Intent) -> bool {
    let mut records = trail.iter().rev().filter_map(|step| Entry::parse(step.entry.as_bytes()).ok()?.record().ok()?);
    answer.as_ref().is_some_and(|answer| answer.status == interlock_core::Status::Spent.as_str())
        && records.find(|record| matches!(record, Record::Intent(_))) == Some(Record::Intent(intent))
}

#[cfg(test)]
mod tests {
    use interlock_core::{Digest, host::Runner, json};
    use interlock_proto::TrailEntry;

    use super::*;

    #[test]
    fn grant_counts_only_if_the_ledger_has_it_spent_on_the_latest_intent() {
        let (name, digest) = (|| "a".parse().unwrap(), Digest::of(""));
        let (action, runner) = (fresh::id(), Runner::Host);
        let (tenant, agent, tool) = (name(), name(), name());
        let first = Intent {
            action,
            tenant,
            agent,
            tool,
            runner,
            arguments: digest,
            context: digest,
            expires: 1,
            renews: None,
            session: None,
        };
        let second = Intent { expires: 2, ..first.clone() };
        let trail = [&first, &second].map(|intent| {
            let record = json(&Record::Intent(intent.clone()));
            TrailEntry {
                entry: format!(r#"{{"v":1,"index":1,"time":1,"seal_index":0,"record":{record}}}"#),
                ..Default::default()
            }
        });
        let told = |status| Action { answer: Some(Answer::new(action, status)), trail: trail.to_vec(), summary: None };
        assert!(is_spent_on(&told(interlock_core::Status::Spent), second.clone()));
        assert!(!is_spent_on(&told(interlock_core::Status::Spent), first));
        assert!(!is_spent_on(&told(interlock_core::Status::Denied), second));
    }
}
