//! Rulings that grant and record nothing. They ask the Ledger what it would have said of a decision.

use std::sync::Arc;

use interlock_core::{Verdict, json, limits::DECISION_ATTEMPTS, session::Known};
use interlock_proto::{
    Charges, CheckRequest, CheckTextRequest, Recollection, Ruling, Scope, TextRuling, ledger_client::LedgerClient,
    session_id,
};
use interlock_runtime::{batch::offload, client, fresh};
use tonic::{Code, Status};

use crate::{inquiry::Belief, judge::Asked, service::Service};

impl Service {
    pub async fn check_call(&self, request: CheckRequest) -> Result<Ruling, Status> {
        let CheckRequest { tenant, agent, tool, session, .. } = &request;
        let scope = Some(Scope { tenant: tenant.clone(), agent: agent.clone() });
        let about = Recollection { scope, session: session.clone(), tool: tool.clone(), known: String::new() };
        let (judge, request, mut over) = (self.flow.judge().await, Arc::new(request), Vec::new());
        loop {
            let judging = |belief: Belief| {
                let (judge, request, over) = (judge.clone(), request.clone(), over.clone());
                offload(judge.effort(&request.tool, &request.arguments), move || {
                    let CheckRequest { tenant, agent, tool, arguments, context, .. } = &*request;
                    let asked = Asked { tenant, agent, tool, arguments, context, over: &over, belief: &belief };
                    let judged = judge.judge(&asked, fresh::now());
                    (judged.known.clone(), judged)
                })
            };
            let judged = match self.settle(&about, judging).await? {
                Ok(judged) => judged,
                Err(reason) => return Ok(Ruling::new(Verdict::HardDeny, Vec::new(), reason)),
            };
            if over.is_empty() && !judged.charges.is_empty() && judged.verdict <= Verdict::StructuredReviewRequired {
                let charges = Charges { json: json(&judged.charges) };
                let found = client!(LedgerClient, self.ledger.shared()).check_charges(charges).await;
                over = found.map_err(|status| self.ledger.explain(status))?.into_inner().budgets;
                if !over.is_empty() {
                    continue;
                }
            }
            return Ok(Ruling::new(judged.verdict, judged.rules, judged.reason).shadowed(judged.shadow));
        }
    }

    pub async fn check_bare_text(
        &self,
        CheckTextRequest { tenant, agent, request }: CheckTextRequest,
    ) -> Result<TextRuling, Status> {
        let (judge, scope, request) =
            (self.flow.judge().await, Scope { tenant, agent }, Arc::new(request.unwrap_or_default()));
        let about = Recollection { scope: Some(scope.clone()), session: request.session.clone(), ..Default::default() };
        let judging = |belief: Belief| {
            let (judge, scope, request) = (judge.clone(), scope.clone(), request.clone());
            let bytes = request.text.len() + request.context.len();
            offload(bytes, move || judge.judge_text(&scope, &request, &belief, fresh::now()))
        };
        let refusal = |reason| TextRuling { decision: Verdict::HardDeny.to_string(), reason, ..TextRuling::default() };
        Ok(self.settle(&about, judging).await?.unwrap_or_else(refusal))
    }

    /// Judges until the Ledger agrees with all that the rules were told. The inner error says why it never would.
    async fn settle<T, F: Future<Output = (Known, T)>>(
        &self,
        about: &Recollection,
        judge: impl Fn(Belief) -> F,
    ) -> Result<Result<T, String>, Status> {
        let session = match session_id(&about.session) {
            Ok(session) => session,
            Err(malformed) => return Ok(Err(malformed.message().into())),
        };
        let mut belief = Belief { session, guess: true, ..Belief::default() };
        for _ in 0..DECISION_ATTEMPTS {
            let (asked, judged) = judge(belief.clone()).await;
            if session.is_none() && asked == Known::default() {
                return Ok(Ok(judged));
            }
            let request = Recollection { known: json(&asked), ..about.clone() };
            let truth = match client!(LedgerClient, self.ledger.shared()).recall(request).await {
                Ok(truth) => serde_json::from_str(&truth.into_inner().known),
                Err(status) => {
                    let codes = [Code::NotFound, Code::OutOfRange, Code::FailedPrecondition, Code::InvalidArgument];
                    let refuses = codes.contains(&status.code());
                    return if refuses { Ok(Err(status.message().into())) } else { Err(self.ledger.explain(status)) };
                }
            };
            match truth.map_err(|_| Status::internal("the Ledger's reply cannot be read"))? {
                truth if asked == truth => return Ok(Ok(judged)),
                truth => belief.learn(truth),
            }
        }
        Err(Status::aborted("the session keeps changing; ask again"))
    }
}
