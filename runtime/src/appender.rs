//! A daemon's stream of appends to the Ledger, under the eye of its witness if it has one.

use std::sync::Arc;

use interlock_core::roster::Role;
use interlock_proto::{AppendReply, AppendRequest, Batch, ledger_client::LedgerClient};

use crate::{
    client,
    link::{Link, Waiter},
    node::Node,
    witness::Witness,
};

pub struct Appender {
    link: Link<AppendRequest, AppendReply>,
    witness: Option<Arc<Witness>>,
}

impl Appender {
    pub(crate) fn new(node: &Node, witness: Option<Arc<Witness>>) -> Self {
        let checker = witness.clone();
        let link = Link::new(node.remote(Role::Ledger), move |channel, requests| {
            let witness = checker.clone();
            Box::pin(async move {
                let replies = client!(LedgerClient, channel.clone()).append(requests).await?;
                // The stream comes first: if another Ledger answers the check, this stream is already broken.
                if let Some(witness) = witness {
                    witness.check(channel).await?;
                }
                Ok(replies)
            })
        });
        Self { link, witness }
    }

    /// Sends a request that has one reply for each waiter. The durable one is the last.
    pub async fn send(&self, request: AppendRequest, mut waiters: Vec<Waiter<AppendReply>>) {
        if let Some(witness) = self.witness.clone() {
            if let Err(error) = Box::pin(witness.admit()).await {
                return waiters.into_iter().for_each(|waiter| waiter.deliver(Err(error.clone())));
            }
            if let Some(durable) = waiters.last_mut().filter(|_| request.durable) {
                let batches: Vec<_> = request.batches.iter().map(Batch::without_payloads).collect();
                durable.vet(move |reply| witness.acknowledged(&batches, reply));
            }
        }
        self.link.send(request, waiters).await;
    }
}
