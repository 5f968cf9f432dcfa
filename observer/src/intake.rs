//! Seals intents in batches and passes them to the Governor.

use std::sync::Arc;

use bytes::Bytes;
use interlock_core::{
    Payload,
    limits::QUEUE_ITEMS,
    record::{Intent, Record},
    roster::Role,
};
use interlock_proto::{Batch, DecideReply, DecideRequest, Trace, governor_client::GovernorClient};
use interlock_runtime::{
    batch, client,
    link::{self, Link, LinkError, Waiter},
    node::Node,
    quota::shed,
    trace,
};
use tokio::sync::mpsc;
use tonic::Status;

/// One batch of every waiting call would pass through one daemon at a time, and leave the other cores idle.
const INTENTS: usize = 64;

pub struct Intake(mpsc::Sender<Queued>);

struct Queued {
    record: Bytes,
    payloads: [Payload; 2],
    trace: Option<Trace>,
    waiter: Waiter<DecideReply>,
}

impl Intake {
    pub fn start(node: &Arc<Node>) -> Self {
        let (sender, queue) = mpsc::channel(QUEUE_ITEMS);
        tokio::spawn(seal_batches(node.clone(), queue));
        Self(sender)
    }

    /// Queues an intent, or sheds it if the queue is full. The action goes on even if the reply is dropped.
    pub fn send(
        &self,
        intent: Intent,
        payloads: [Payload; 2],
    ) -> Result<impl Future<Output = Result<DecideReply, LinkError>>, Status> {
        let (waiter, reply) = link::waiter();
        let queued = Queued { record: Record::Intent(intent).encode(), payloads, trace: trace::current(), waiter };
        self.0.try_send(queued).map_err(|_| shed("queue", "the gate is overloaded"))?;
        Ok(reply)
    }
}

async fn seal_batches(node: Arc<Node>, mut queue: mpsc::Receiver<Queued>) {
    let governor = Link::new(node.remote(Role::Governor), |channel, requests| {
        Box::pin(async move { client!(GovernorClient, channel).decide(requests).await })
    });
    let bytes_of = |queued: &Queued| queued.payloads.iter().map(|payload| payload.salted().len()).sum();
    while let Some(batch) = batch::gather(&mut queue, INTENTS, bytes_of).await {
        let sealed = node.sealer.seal(batch.iter().map(|queued| queued.record.clone()).collect());
        let intents = Some(Batch::new(sealed, batch.iter().flat_map(|queued| &queued.payloads)));
        let traces = (0..).zip(&batch).filter_map(|(place, queued)| Some((place, queued.trace?))).collect();
        governor
            .send(DecideRequest { ticket: 0, intents, traces }, batch.into_iter().map(|queued| queued.waiter).collect())
            .await;
    }
}
