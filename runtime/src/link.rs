//! The calling end of a long-lived stream to another daemon.
//!
//! It connects when there is something to send, so service resumes the moment the peer is back. It never resends.
//! Before a certificate expires it moves to a new stream, and the old one stays until it has answered everything.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use interlock_core::limits::QUEUE_ITEMS;
use interlock_proto::Ticketed;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status, Streaming, transport::Channel};

use crate::{
    client::{CONNECT_TIMEOUT, Lease, Remote},
    replies::STOPPING,
    root_cause,
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum LinkError {
    /// The peer never saw the request.
    #[error("{0}")]
    NotSent(String),
    /// The peer may have acted on the request.
    #[error("{0}")]
    Lost(String),
}

/// A stream that a generated client is opening.
pub type Opening<A> = BoxFuture<'static, Result<Response<Streaming<A>>, Status>>;

/// Where one reply is delivered.
pub struct Waiter<A>(oneshot::Sender<Result<A, LinkError>>, Option<Vet<A>>);

type Vet<A> = Box<dyn FnOnce(&A) -> Result<(), LinkError> + Send + Sync>;

/// A waiter, and the reply that it will get.
pub fn waiter<A>() -> (Waiter<A>, impl Future<Output = Result<A, LinkError>>) {
    let (sender, receiver) = oneshot::channel();
    (Waiter(sender, None), async {
        receiver.await.unwrap_or_else(|_| Err(LinkError::Lost("the daemon is stopping".into())))
    })
}

impl<A> Waiter<A> {
    /// Lets `vet` see the reply first, even if the caller has left.
    pub(crate) fn vet(&mut self, vet: impl FnOnce(&A) -> Result<(), LinkError> + Send + Sync + 'static) {
        self.1 = Some(Box::new(vet));
    }

    pub(crate) fn deliver(self, reply: Result<A, LinkError>) {
        let reply = reply.and_then(|reply| self.1.map_or(Ok(()), |vet| vet(&reply)).map(|()| reply));
        // A caller that has left needs no reply.
        drop(self.0.send(reply));
    }
}

pub struct Link<Q, A>(mpsc::Sender<Job<Q, A>>);

type Job<Q, A> = (Q, Vec<Waiter<A>>);

/// Requests that may wait for the connection before their senders have to wait too.
const BACKLOG: usize = 16;

impl<Q: Ticketed, A: Ticketed> Link<Q, A> {
    pub fn new(remote: Remote, open: impl Fn(Channel, ReceiverStream<Q>) -> Opening<A> + Send + 'static) -> Self {
        let (sender, jobs) = mpsc::channel(BACKLOG);
        tokio::spawn(run(remote, open, jobs));
        Self(sender)
    }

    /// Sends a request that has one reply for each waiter.
    pub async fn send(&self, request: Q, waiters: Vec<Waiter<A>>) {
        // If the task is gone, dropping the waiters tells their callers.
        drop(self.0.send((request, waiters)).await);
    }
}

async fn run<Q: Ticketed, A: Ticketed>(
    remote: Remote,
    open: impl Fn(Channel, ReceiverStream<Q>) -> Opening<A>,
    mut jobs: mpsc::Receiver<Job<Q, A>>,
) {
    let mut carried = None;
    while let Some(first) = if carried.is_some() { carried.take() } else { jobs.recv().await } {
        let ((requests, outbound), (channel, lease)) = (mpsc::channel(BACKLOG), remote.leased());
        let opening = timeout(CONNECT_TIMEOUT, open(channel, ReceiverStream::new(outbound))).await;
        match opening.unwrap_or_else(|_| Err(Status::deadline_exceeded("timed out"))) {
            Ok(replies) => {
                let mut owed = Owed { replies: replies.into_inner(), waiting: HashMap::new() };
                let mut first = Some(first);
                let end;
                (end, carried) = converse(&mut first, &mut jobs, requests, &mut owed, &lease).await;
                let error = LinkError::NotSent(remote.unreachable("it closed the stream"));
                first
                    .into_iter()
                    .flat_map(|(_, waiters)| waiters)
                    .for_each(|waiter| waiter.deliver(Err(error.clone())));
                tokio::spawn(owed.settle(end, remote.clone()));
            }
            Err(status) => {
                let error = LinkError::NotSent(remote.unreachable(root_cause(&status)));
                let queued = std::iter::once(first).chain(std::iter::from_fn(|| jobs.try_recv().ok()));
                queued.flat_map(|(_, waiters)| waiters).for_each(|waiter| waiter.deliver(Err(error.clone())));
            }
        }
    }
}

/// The replies that one stream has yet to bring.
struct Owed<A> {
    replies: Streaming<A>,
    waiting: HashMap<u64, Waiter<A>>,
}

/// Why a stream takes no more requests.
enum End {
    /// The peer will still answer what it was sent.
    Stopping,
    Broken(String),
}

impl<A: Ticketed> Owed<A> {
    fn take(&mut self, reply: Result<Option<A>, Status>) -> Result<(), End> {
        let reply = reply.map_err(|status| End::Broken(root_cause(&status)))?;
        let mut reply = reply.ok_or_else(|| End::Broken("it closed the stream".into()))?;
        if *reply.ticket() == STOPPING {
            return Err(End::Stopping);
        }
        if let Some(waiter) = self.waiting.remove(reply.ticket()) {
            let fault = reply.fault().map(|fault| LinkError::Lost(fault.into()));
            waiter.deliver(fault.map_or(Ok(reply), Err));
        }
        Ok(())
    }

    async fn settle(mut self, mut end: End, remote: Remote) {
        let cause = loop {
            if let End::Broken(cause) = end {
                break cause;
            }
            let reply = self.replies.message().await;
            end = self.take(reply).err().unwrap_or(End::Stopping);
        };
        let error = LinkError::Lost(remote.unreachable(cause));
        self.waiting.into_values().for_each(|waiter| waiter.deliver(Err(error.clone())));
    }
}

/// Passes requests and replies for as long as the stream takes requests, and then closes our side of it.
/// A job that came after the lease is returned, for the next stream.
async fn converse<Q: Ticketed, A: Ticketed>(
    first: &mut Option<Job<Q, A>>,
    jobs: &mut mpsc::Receiver<Job<Q, A>>,
    requests: mpsc::Sender<Q>,
    owed: &mut Owed<A>,
    lease: &Lease,
) -> (End, Option<Job<Q, A>>) {
    let mut next_ticket = 0;
    loop {
        let sendable = async {
            let slot = requests.reserve().await.ok()?;
            Some((slot, if let Some(job) = first.take() { job } else { jobs.recv().await? }))
        };
        tokio::select! {
            // A stream that has already ended is noticed before anything more is entrusted to it.
            biased;
            reply = owed.replies.message() => if let Err(end) = owed.take(reply) {
                return (end, None);
            },
            Some((slot, (mut request, waiters))) = sendable, if owed.waiting.len() < 2 * QUEUE_ITEMS => {
                if next_ticket > 0 && lease.is_over() {
                    return (End::Stopping, Some((request, waiters)));
                }
                *request.ticket() = next_ticket;
                for waiter in waiters {
                    owed.waiting.insert(next_ticket, waiter);
                    next_ticket += 1;
                }
                slot.send(request);
            }
        }
    }
}
