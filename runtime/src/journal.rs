//! How the Observer, the Governor and the Executor put records in the Ledger.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use interlock_core::{
    Digest, Payload, Rejection,
    key::SigningKey,
    limits::{BATCH_RECORDS, QUEUE_ITEMS},
    merkle::leaf_hash,
    record::Record,
};
use interlock_proto::{AppendReply, AppendRequest, Appended, Batch, Receipt, Trace};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use crate::{
    ControlView, Error,
    appender::Appender,
    batch,
    follow::RETRY,
    link::{self, LinkError, Waiter},
    node::Node,
    trace,
    witness::{self, Witness},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum AppendError {
    #[error("the Ledger rejected the record: {0}")]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Link(#[from] LinkError),
}

/// A record that is on the Ledger's disk.
#[derive(Debug)]
pub struct Recorded {
    /// The hash by which later records name it.
    pub hash: Digest,
    pub receipt: Receipt,
}

pub struct Journal {
    pub control: ControlView,
    /// For batches that the caller has sealed itself.
    pub link: Arc<Appender>,
    node: Arc<Node>,
    queue: mpsc::Sender<Queued>,
}

struct Queued {
    record: Bytes,
    payloads: Vec<Payload>,
    trace: Option<Trace>,
    sequenced: Option<Acknowledge>,
    durable: Acknowledge,
}

type Acknowledge = oneshot::Sender<Result<Appended, LinkError>>;
type Acknowledgement = oneshot::Receiver<Result<Appended, LinkError>>;

/// A record that has its place in the log, which a crash of the Ledger could still undo.
pub struct Sequenced {
    pub hash: Digest,
    durable: Acknowledgement,
}

impl Sequenced {
    /// Waits for a flush that covers the record, and says whether one came.
    pub async fn becomes_durable(self) -> bool {
        matches!(self.durable.await, Ok(Ok(appended)) if appended.rejected.is_empty())
    }
}

impl Journal {
    /// Waits for the Ledger, verifies its control records and its history, and records this daemon's start.
    pub async fn open(node: &Arc<Node>) -> Result<Self, Error> {
        let opening = async {
            let dir = witness::dir(node);
            dir.iter().try_for_each(|dir| witness::refuse_if_stopped(dir, &node.config.origin))?;
            let control = ControlView::follow(node.clone()).await?;
            let witness = OptionFuture::from(dir.map(|dir| Witness::start(node, control.clone(), dir)));
            let link = Arc::new(Appender::new(node, witness.await.transpose()?));
            let (queue, queued) = mpsc::channel(QUEUE_ITEMS);
            tokio::spawn(seal_batches(node.clone(), link.clone(), queued));
            let journal = Self { control, link, node: node.clone(), queue };
            journal.deliver(&Record::Start(node.start()), Vec::new()).await?;
            Ok(journal)
        };
        tokio::select! {
            opened = opening => opened,
            () = node.shutdown.wait() => Err(Error::other("stopped before the Ledger answered")),
        }
    }

    /// Appends one record under a seal shared with whatever else is waiting, and waits until it is on disk.
    pub async fn append(&self, record: &Record, payloads: Vec<Payload>) -> Result<Recorded, AppendError> {
        self.node.check_keeps_key(record)?;
        loop {
            let key = self.node.sealer.key();
            let (hash, durable) = self.enqueue(record, payloads.clone(), None).await;
            match self.receipt(durable).await {
                Err(AppendError::Rejected(rejection)) if self.can_seal_again(&rejection, &key).await => (),
                receipt => return Ok(Recorded { hash, receipt: receipt? }),
            }
        }
    }

    /// Appends a record that is to share the flush of a later one, and waits only until it has its place.
    pub async fn sequence(&self, record: &Record, payloads: Vec<Payload>) -> Result<Sequenced, AppendError> {
        loop {
            let (key, (acknowledge, sequenced)) = (self.node.sealer.key(), oneshot::channel());
            let (hash, durable) = self.enqueue(record, payloads.clone(), Some(acknowledge)).await;
            match self.receipt(sequenced).await {
                Err(AppendError::Rejected(rejection)) if self.can_seal_again(&rejection, &key).await => (),
                receipt => return receipt.map(|_| Sequenced { hash, durable }),
            }
        }
    }

    /// Whether the rejection is of this daemon's key, and another has taken the place of `tried` or does so shortly.
    pub async fn can_seal_again(&self, rejection: &Rejection, tried: &SigningKey) -> bool {
        if *rejection != Rejection::UnknownKey(self.node.role) {
            return false;
        }
        let has_changed = || self.node.sealer.key().public() != tried.public();
        self.control.until(|_| has_changed()).await;
        has_changed()
    }

    /// Appends a record however long the Ledger is away, or this daemon lacks its key. One that arrives twice is
    /// rejected the second time.
    pub async fn deliver(&self, record: &Record, payloads: Vec<Payload>) -> Result<Recorded, Rejection> {
        loop {
            match self.append(record, payloads.clone()).await {
                Ok(recorded) => return Ok(recorded),
                Err(AppendError::Link(_) | AppendError::Rejected(Rejection::UnknownKey(_))) => sleep(RETRY).await,
                Err(AppendError::Rejected(rejection)) => return Err(rejection),
            }
        }
    }

    async fn enqueue(
        &self,
        record: &Record,
        payloads: Vec<Payload>,
        sequenced: Option<Acknowledge>,
    ) -> (Digest, Acknowledgement) {
        let (bytes, (durable, acknowledgement)) = (record.encode(), oneshot::channel());
        let hash = leaf_hash(&bytes);
        let queued = Queued { record: bytes, payloads, trace: trace::current(), sequenced, durable };
        if record.is_control() {
            send(&self.node, &self.link, vec![queued]).await;
        } else {
            drop(self.queue.send(queued).await);
        }
        (hash, acknowledgement)
    }

    async fn receipt(&self, acknowledgement: Acknowledgement) -> Result<Receipt, AppendError> {
        let appended =
            acknowledgement.await.map_err(|_| LinkError::Lost("the Ledger's reply was incomplete".into()))??;
        Ok(appended.receipt(&self.node.config.origin)?)
    }
}

async fn seal_batches(node: Arc<Node>, link: Arc<Appender>, mut queue: mpsc::Receiver<Queued>) {
    let bytes_of = |queued: &Queued| queued.payloads.iter().map(|payload| payload.salted().len()).sum();
    while let Some(batch) = batch::gather(&mut queue, BATCH_RECORDS, bytes_of).await {
        send(&node, &link, batch).await;
    }
}

async fn send(node: &Node, link: &Appender, batch: Vec<Queued>) {
    let sealed = node.sealer.seal(batch.iter().map(|queued| queued.record.clone()).collect());
    let batches = vec![Batch::new(sealed, batch.iter().flat_map(|queued| &queued.payloads))];
    let traces = batch.iter().filter_map(|queued| queued.trace).collect();
    let (early, late): (Vec<_>, _) = batch.into_iter().map(|queued| (queued.sequenced, Some(queued.durable))).unzip();
    let (sequenced, unhurried) = (early.iter().any(Option::is_some), early.iter().all(Option::is_some));
    let waiters = sequenced.then(|| share_out(early)).into_iter().chain([share_out(late)]).collect();
    link.send(AppendRequest { ticket: 0, batches, sequenced, durable: true, unhurried, traces }, waiters).await;
}

/// A waiter that gives each record's result to whoever asked for it.
fn share_out(askers: Vec<Option<Acknowledge>>) -> Waiter<AppendReply> {
    let (waiter, reply) = link::waiter::<AppendReply>();
    tokio::spawn(async move {
        match reply.await {
            Ok(reply) => {
                let results = askers.into_iter().zip(reply.results);
                results.for_each(|(asker, result)| drop(asker.map(|asker| asker.send(Ok(result)))));
            }
            Err(error) => askers.into_iter().flatten().for_each(|asker| drop(asker.send(Err(error.clone())))),
        }
    });
    waiter
}
