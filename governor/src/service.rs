//! The calls that the Observer makes.

use std::{collections::BTreeMap, sync::Arc};

use interlock_core::{
    Digest, Payload, Rejection, Verdict,
    control::Control,
    json,
    limits::BATCH_RECORDS,
    record::{Intent, Record},
};
use interlock_proto::{
    Batch, Charges, CheckRequest, CheckTextRequest, DecideReply, DecideRequest, Prospects, Ruling, Scope, TextRuling,
    Trace, decide_reply, governor_server::Governor, ledger_client::LedgerClient,
};
use interlock_runtime::{
    Stream,
    batch::offload,
    client,
    client::Remote,
    fresh,
    replies::{self, Replies},
    trace::Stage,
};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    case::{self, Case},
    flow::{Flow, Round},
    judge::Asked,
};

pub struct Service {
    pub flow: Arc<Flow>,
    pub ledger: Remote,
}

#[tonic::async_trait]
impl Governor for Service {
    type DecideStream = Stream<DecideReply>;

    async fn decide(&self, request: Request<Streaming<DecideRequest>>) -> Result<Response<Self::DecideStream>, Status> {
        let flow = self.flow.clone();
        Ok(replies::serve(request.into_inner(), &self.flow.node.shutdown, move |request, replies| {
            tokio::spawn(admit(flow.clone(), request.intents.unwrap_or_default(), request.traces, replies));
            async {}
        }))
    }

    async fn check(&self, request: Request<CheckRequest>) -> Result<Response<Ruling>, Status> {
        let (judge, request) = (self.flow.judge().await, Arc::new(request.into_inner()));
        let judge_over = |over: Vec<String>| {
            let (judge, request) = (judge.clone(), request.clone());
            offload(judge.effort(&request.tool, &request.arguments), move || {
                let CheckRequest { tenant, agent, tool, arguments, context } = &*request;
                judge.judge(&Asked { tenant, agent, tool, arguments, context, over: &over }, fresh::now())
            })
        };
        let mut judged = judge_over(Vec::new()).await;
        if !judged.charges.is_empty() && judged.verdict <= Verdict::StructuredReviewRequired {
            let (ledger, charges) = (&self.ledger, Charges { json: json(&judged.charges) });
            let over = client!(LedgerClient, ledger.shared()).check_charges(charges).await;
            let over = over.map_err(|status| ledger.explain(status))?.into_inner().budgets;
            if !over.is_empty() {
                judged = judge_over(over).await;
            }
        }
        Ok(Response::new(Ruling::new(judged.verdict, judged.rules, judged.reason).shadowed(judged.shadow)))
    }

    async fn check_text(&self, request: Request<CheckTextRequest>) -> Result<Response<TextRuling>, Status> {
        let (judge, CheckTextRequest { tenant, agent, request }) = (self.flow.judge().await, request.into_inner());
        let request = request.unwrap_or_default();
        let bytes = request.text.len() + request.context.len();
        Ok(Response::new(offload(bytes, move || judge.judge_text(&tenant, &agent, request, fresh::now())).await))
    }

    async fn list_prospects(&self, request: Request<Scope>) -> Result<Response<Prospects>, Status> {
        let (judge, Scope { tenant, agent }) = (self.flow.judge().await, request.into_inner());
        let position = judge.control.position();
        let tools = offload(usize::MAX, move || judge.prospects(&tenant, &agent, fresh::now())).await;
        Ok(Response::new(Prospects { tools, position }))
    }
}

async fn admit(flow: Arc<Flow>, intents: Batch, traces: BTreeMap<u32, Trace>, mut replies: Replies<DecideReply>) {
    flow.journal.control.learn_key(&intents).await;
    match open(&intents, &flow.journal.control.now()) {
        Ok(opened) => {
            let cases = (0..).zip(opened).map(|(position, (intent, hash, payloads))| {
                let [arguments, context] = payloads;
                let mut stage = Stage::start("govern", traces.get(&position).copied());
                stage.name_action(intent.action);
                Case {
                    stage,
                    intent,
                    hash,
                    position,
                    arguments,
                    context,
                    reply: replies.next_item(),
                    lesson: None,
                    over: Vec::new(),
                }
            });
            flow.decide(Round { cases: cases.collect(), intents, attempt: 0, is_first: true }).await;
        }
        Err(rejection) => {
            for _ in intents.records.iter().take(BATCH_RECORDS) {
                case::send(replies.next_item(), decide_reply::Result::Rejected(json(&rejection)));
            }
        }
    }
}

/// Each intent with its hash and payloads. Only the Observer can seal an intent.
fn open(batch: &Batch, control: &Control) -> Result<Vec<(Intent, Digest, [Payload; 2])>, Rejection> {
    let opened = batch.sealed()?.open(control)?;
    let read = |(signed, payloads): (&interlock_core::seal::Signed, Vec<Payload>)| match (
        signed.record(),
        payloads.try_into(),
    ) {
        (Record::Intent(intent), Ok(payloads)) => Ok((intent.clone(), signed.hash(), payloads)),
        _ => Err(Rejection::malformed("the Governor decides intents only")),
    };
    opened.records.iter().zip(batch.payloads_of(&opened)?).map(read).collect()
}
