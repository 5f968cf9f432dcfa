//! The calls that the Observer makes.

use std::{collections::BTreeMap, sync::Arc};

use interlock_core::{
    Digest, Payload, Rejection,
    control::Control,
    json,
    limits::BATCH_RECORDS,
    record::{Intent, Record},
};
use interlock_proto::{
    Batch, CheckRequest, CheckTextRequest, DecideReply, DecideRequest, Prospects, Ruling, Scope, TextRuling, Trace,
    decide_reply, governor_server::Governor,
};
use interlock_runtime::{
    Stream,
    batch::offload,
    client::Remote,
    fresh,
    replies::{self, Replies},
    trace::Stage,
};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    case::{self, Case},
    flow::{Flow, Round},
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
        self.check_call(request.into_inner()).await.map(Response::new)
    }

    async fn check_text(&self, request: Request<CheckTextRequest>) -> Result<Response<TextRuling>, Status> {
        self.check_bare_text(request.into_inner()).await.map(Response::new)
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
                    belief: flow.recollections.belief(&intent),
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
            let cases = cases.collect();
            flow.decide(Round { cases, intents, attempt: 0, is_first: true }).await;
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
