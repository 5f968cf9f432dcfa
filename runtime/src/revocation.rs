//! Ends open streams when the roster no longer allows them.

use std::{
    future::pending,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Uri};
use hyper::body::Frame;
use interlock_certs::Peer;
use tokio::time::sleep;
use tonic::{Status, body::Body};

use crate::{ControlView, access, fresh};

/// A caller's right to a request, which can end while the request is served.
#[derive(Clone)]
pub struct Standing {
    view: ControlView,
    pub(crate) peer: Arc<Peer>,
    method: Uri,
}

impl Standing {
    pub(crate) fn new(view: &ControlView, peer: Arc<Peer>, method: Uri) -> Self {
        Self { view: view.clone(), peer, method }
    }

    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::unauthenticated("no credential"))
    }

    pub fn check(&self) -> Result<(), Status> {
        // A connection's own timer stands still while the machine sleeps.
        if self.peer.expires < fresh::now() {
            let credential = if self.peer.token.is_some() { "token" } else { "certificate" };
            return Err(Status::unauthenticated(format!("the {credential} has expired")));
        }
        access::check(&self.peer, self.method.path(), self.view.now().roster())
    }

    /// Resolves once a request that is let in now would no longer be, or would be shown something else.
    pub fn lapse(mut self) -> impl Future<Output = Status> + use<> {
        let admitted = self.view.now();
        async move {
            loop {
                let control = self.view.0.borrow_and_update().clone();
                if let Err(refusal) = self.check() {
                    return refusal;
                }
                // Handlers work out what a person may see when a stream opens.
                let Peer { identity, token, expires, .. } = &*self.peer;
                let name = identity.name();
                if name.is_some_and(|name| control.roster().people.get(name) != admitted.roster().people.get(name)) {
                    return Status::unavailable(format!("the roster's entry for {identity} has changed"));
                }
                tokio::select! {
                    Ok(()) = self.view.0.changed() => (),
                    // A certificate takes its whole connection with it.
                    () = sleep(Duration::from_millis(expires.saturating_sub(fresh::now()) + 1)), if token.is_some() => (),
                    else => return pending().await,
                }
            }
        }
    }
}

/// Resolves when the certificate becomes revoked. If it is so already, each request is refused, and told why.
pub(crate) async fn of_certificate(view: &ControlView, peer: &Peer) {
    let mut changes = view.0.clone();
    if view.now().roster().revoked.contains(&peer.serial)
        || changes.wait_for(|control| control.roster().revoked.contains(&peer.serial)).await.is_err()
    {
        pending().await
    }
}

/// A response that ends with the status of [`Standing::lapse`]. An answer that is whole from the start goes out regardless,
/// since its call may have taken effect.
pub(crate) struct Revocable {
    open: Option<(Body, BoxFuture<'static, Status>)>,
    begun: bool,
}

impl Revocable {
    pub fn new(body: Body, lapse: impl Future<Output = Status> + Send + 'static) -> Self {
        Self { open: Some((body, Box::pin(lapse))), begun: false }
    }
}

impl hyper::body::Body for Revocable {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let begun = std::mem::replace(&mut self.begun, true);
        let Some((body, lapse)) = &mut self.open else { return Poll::Ready(None) };
        let polled = Pin::new(body).poll_frame(cx);
        let streams =
            polled.is_pending() || begun && matches!(&polled, Poll::Ready(Some(Ok(frame))) if frame.is_data());
        if streams && let Poll::Ready(status) = lapse.as_mut().poll(cx) {
            self.open = None;
            let mut trailers = HeaderMap::new();
            return Poll::Ready(Some(status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))));
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.open.as_ref().is_none_or(|(body, _)| body.is_end_stream())
    }
}
