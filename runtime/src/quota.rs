//! Each caller's share of a daemon, so that one caller's flood is shed and the others are still served.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use interlock_certs::Identity;
use interlock_core::limits::{
    AGENT_MESSAGE_BYTES, ALL_CALLERS_BYTES, CALLER_ASSURED_BYTES, CALLER_BYTES, CALLER_CALLS, CALLER_CONNECTIONS,
};
use tokio::time::{Sleep, sleep};
use tonic::Status;

use crate::metrics;

/// A gRPC message starts with a flag and its length.
const PREFIX_BYTES: usize = 5;

#[derive(Default)]
pub(crate) struct Quotas {
    /// Only the authority makes identities, so there are few.
    accounts: Mutex<HashMap<String, Arc<Account>>>,
    bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
pub(crate) struct Account {
    connections: AtomicUsize,
    calls: AtomicUsize,
    bytes: AtomicUsize,
    all_bytes: Arc<AtomicUsize>,
}

/// One connection's place in its caller's account.
pub(crate) struct Seat {
    account: Arc<Account>,
    begun: AtomicUsize,
    /// Whether the caller had too many connections already.
    pub is_surplus: bool,
}

/// One call's place, and the bytes of its request.
pub(crate) struct Pass {
    seat: Arc<Seat>,
    account: Arc<Account>,
    bytes: AtomicUsize,
}

/// A call's place, from which a stream takes one more for each of its calls.
pub struct Allowance(Arc<Pass>);

impl Allowance {
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Status> {
        request
            .extensions()
            .get()
            .cloned()
            .map(Self)
            .ok_or_else(|| Status::permission_denied("daemons do not call this"))
    }

    pub fn another(&self, bytes: usize) -> Result<Self, Status> {
        let pass = self.0.seat.admit_on(self.0.account.clone())?;
        pass.charge(bytes).map_err(|excess| excess.shed(false))?;
        Ok(Self(pass))
    }
}

impl Quotas {
    pub fn account(&self, identity: &Identity) -> Arc<Account> {
        let mut accounts = self.accounts.lock().unwrap_or_else(PoisonError::into_inner);
        let open = || Arc::new(Account { all_bytes: self.bytes.clone(), ..Account::default() });
        accounts.entry(identity.to_string()).or_insert_with(open).clone()
    }

    pub fn seat(&self, identity: &Identity) -> Arc<Seat> {
        let account = self.account(identity);
        let is_surplus = account.connections.fetch_add(1, Relaxed) >= CALLER_CONNECTIONS;
        Arc::new(Seat { account, begun: AtomicUsize::new(0), is_surplus })
    }
}

impl Seat {
    pub fn admit(self: &Arc<Self>) -> Result<Arc<Pass>, Status> {
        self.admit_on(self.account.clone())
    }

    pub fn admit_on(self: &Arc<Self>, account: Arc<Account>) -> Result<Arc<Pass>, Status> {
        if self.is_surplus {
            return Err(shed("connections", format_args!("this caller has {CALLER_CONNECTIONS} connections open")));
        }
        self.begun.fetch_add(1, Relaxed);
        let pass = Pass { seat: self.clone(), account, bytes: AtomicUsize::new(0) };
        if pass.account.calls.fetch_add(1, Relaxed) >= CALLER_CALLS {
            return Err(shed("calls", format_args!("this caller has {CALLER_CALLS} calls in flight")));
        }
        Ok(pass.into())
    }

    /// Returns after a whole `period` with no call on the connection. Only passes may hold other references.
    pub async fn idle(self: &Arc<Self>, period: Duration) {
        loop {
            let (begun, was_busy) = (self.begun.load(Relaxed), Arc::strong_count(self) > 1);
            sleep(period).await;
            if !was_busy && self.begun.load(Relaxed) == begun {
                return;
            }
        }
    }
}

impl Pass {
    /// Raises the call's charge to `bytes`.
    fn charge(&self, bytes: usize) -> Result<(), Excess> {
        let (account, more) = (&self.account, bytes.saturating_sub(self.bytes.load(Relaxed)));
        let own = account.bytes.load(Relaxed) + more;
        if own > CALLER_BYTES {
            return Err(Excess("bytes", format!("this caller's requests in flight would pass {CALLER_BYTES} bytes")));
        }
        if own > CALLER_ASSURED_BYTES && account.all_bytes.load(Relaxed) + more > ALL_CALLERS_BYTES {
            return Err(Excess("all_bytes", format!("all requests in flight would pass {ALL_CALLERS_BYTES} bytes")));
        }
        for counter in [&self.bytes, &account.bytes, &*account.all_bytes] {
            counter.fetch_add(more, Relaxed);
        }
        Ok(())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.account.connections.fetch_sub(1, Relaxed);
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let (account, bytes) = (&self.account, *self.bytes.get_mut());
        account.calls.fetch_sub(1, Relaxed);
        account.bytes.fetch_sub(bytes, Relaxed);
        account.all_bytes.fetch_sub(bytes, Relaxed);
    }
}

/// Counts and words the refusal of a request that is past a `limit`.
pub fn shed(limit: &'static str, why: impl std::fmt::Display) -> Status {
    Excess(limit, why.to_string()).shed(false)
}

/// A limit's name, and how it was passed.
struct Excess(&'static str, String);

impl Excess {
    fn shed(self, ends_stream: bool) -> Status {
        metrics::shed(self.0);
        let unrun = if ends_stream { "unanswered calls" } else { "this request" };
        Status::resource_exhausted(format!("{}; {unrun} ran nothing, try again", self.1))
    }
}

/// A request's body. It is charged for the length that it announces, before that much is buffered.
pub(crate) struct Metered<B> {
    body: B,
    pass: Arc<Pass>,
    /// Absent if the body is no gRPC message.
    prefix: Option<Vec<u8>>,
    /// Whether many messages follow each other. The largest is charged, and each has its own deadline.
    is_stream: bool,
    received: usize,
    patience: Duration,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl<B: Body> Metered<B> {
    pub fn new(body: B, pass: Arc<Pass>, patience: Duration) -> Self {
        Self { body, pass, prefix: Some(Vec::new()), is_stream: false, received: 0, patience, deadline: None }
    }

    pub fn unframed(body: B, pass: Arc<Pass>, patience: Duration) -> Self {
        Self { prefix: None, ..Self::new(body, pass, patience) }
    }

    pub fn streamed(body: B, pass: Arc<Pass>, patience: Duration) -> Self {
        Self { is_stream: true, ..Self::new(body, pass, patience) }
    }

    fn count(&mut self, mut data: &[u8]) -> Result<(), Status> {
        let Some(prefix) = &mut self.prefix else {
            self.received += data.len();
            let announced = self.received.saturating_add(self.body.size_hint().lower() as usize);
            if announced > AGENT_MESSAGE_BYTES {
                return Err(Status::out_of_range(format!("the body is past the limit of {AGENT_MESSAGE_BYTES} bytes")));
            }
            return self.pass.charge(announced).map_err(|excess| excess.shed(false));
        };
        while !data.is_empty() {
            prefix.extend(data.iter().take(PREFIX_BYTES - prefix.len()));
            let announced = match prefix[..] {
                [_, a, b, c, d] => u32::from_be_bytes([a, b, c, d]) as usize,
                _ => 0,
            };
            let left = if self.is_stream { PREFIX_BYTES + announced - self.received } else { usize::MAX };
            self.received += left.min(data.len());
            // The decoder refuses a longer message, and names that limit.
            self.pass
                .charge(self.received.max(announced.min(AGENT_MESSAGE_BYTES)))
                .map_err(|excess| excess.shed(self.is_stream))?;
            let Some(rest) = data.get(left..) else { break };
            prefix.clear();
            (data, self.received, self.deadline) = (rest, 0, None);
        }
        Ok(())
    }
}

impl<B: Body<Data = Bytes, Error: std::fmt::Display> + Unpin> Body for Metered<B> {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) else {
            if self.is_stream && self.received == 0 {
                return Poll::Pending;
            }
            let patience = self.patience;
            ready!(self.deadline.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(cx));
            let slow = Excess("slow", format!("the request took over {patience:?} to arrive"));
            return Poll::Ready(Some(Err(slow.shed(self.is_stream))));
        };
        Poll::Ready(frame.map(|frame| {
            let frame = frame.map_err(|cause| Status::aborted(cause.to_string()))?;
            frame.data_ref().map_or(Ok(()), |data| self.count(data)).map(|()| frame)
        }))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt as _, StreamExt as _, stream};
    use http_body_util::{BodyExt as _, StreamBody};

    use super::*;

    const MOMENT: Duration = Duration::from_millis(5);

    fn seat(quotas: &Quotas, name: &str) -> Arc<Seat> {
        quotas.seat(&Identity::Host(name.parse().unwrap()))
    }

    /// Announces a length, a byte at a time, and then stalls.
    fn stalled(seat: &Arc<Seat>, length: usize) -> impl Body<Data = Bytes, Error = Status> + Unpin + use<> {
        let prefix = [0].into_iter().chain((length as u32).to_be_bytes());
        let frames = stream::iter(prefix).map(|byte| Ok::<_, Status>(Frame::data(Bytes::from(vec![byte]))));
        Metered::new(StreamBody::new(frames.chain(stream::pending())), seat.admit().unwrap(), MOMENT)
    }

    async fn announce(seat: &Arc<Seat>, length: usize) -> Result<impl Sized + use<>, Status> {
        let mut body = stalled(seat, length);
        for _ in 0..PREFIX_BYTES {
            body.frame().await.unwrap()?;
        }
        Ok(body)
    }

    #[tokio::test]
    async fn announced_bytes_are_bounded_for_all_and_small_calls_still_pass() {
        let (quotas, mut held) = (Quotas::default(), Vec::new());
        for caller in 0..ALL_CALLERS_BYTES / AGENT_MESSAGE_BYTES {
            held.push(announce(&seat(&quotas, &caller.to_string()), AGENT_MESSAGE_BYTES).await.unwrap());
        }
        let late = seat(&quotas, "late");
        assert!(announce(&late, AGENT_MESSAGE_BYTES).await.err().unwrap().message().contains("all requests"));
        assert!(announce(&late, 1000).await.is_ok());
        held.pop();
        assert!(announce(&late, AGENT_MESSAGE_BYTES).await.is_ok());
    }

    #[tokio::test]
    async fn a_stalled_body_is_given_up() {
        let reading =
            tokio::time::timeout(Duration::from_secs(20), stalled(&seat(&Quotas::default(), "a"), 9).collect());
        assert!(reading.await.unwrap().unwrap_err().message().contains("to arrive"));
    }

    #[tokio::test]
    async fn a_stream_may_rest_between_its_messages_and_not_inside_one() {
        let seat = seat(&Quotas::default(), "a");
        for (last, is_given_up) in [(&[7u8][..], false), (&[7, 0, 0], true)] {
            let frames = [&[0u8, 0, 0][..], &[0, 1, 7, 0, 0, 0, 0, 2, 7], last];
            let frames = stream::iter(frames).map(|data| Ok::<_, Status>(Frame::data(Bytes::from_static(data))));
            let body =
                Metered::streamed(StreamBody::new(frames.chain(stream::pending())), seat.admit().unwrap(), MOMENT);
            assert_eq!(tokio::time::timeout(MOMENT * 40, body.collect()).await.is_ok(), is_given_up);
        }
    }

    #[tokio::test]
    async fn a_connection_is_idle_only_without_calls() {
        let seat = seat(&Quotas::default(), "a");
        let (pass, mut idle) = (seat.admit().unwrap(), Box::pin(seat.idle(MOMENT)));
        for _ in 0..3 {
            assert!(idle.as_mut().now_or_never().is_none());
            sleep(2 * MOMENT).await;
        }
        drop(pass);
        idle.await;
    }
}
