//! One connection, from its handshake to its end, and the way of each request on it to a handler.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::Either;
use http::{Request, Response};
use http_body_util::BodyExt as _;
use hyper::{
    body::{Body as _, Incoming},
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use interlock_certs::{Identity, Peer};
use interlock_core::{
    Millis,
    limits::{HTTP_HEAD_BYTES, IDLE_MS, QUEUE_ITEMS, REQUEST_MS},
};
use tokio::{net::TcpStream, sync::SetOnce, time::timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tonic::{Status, body::Body};
use tower::Service as _;

use crate::{
    access, brake,
    client::CONNECT_TIMEOUT,
    lobby::Place,
    quota::{Metered, Pass, Seat},
    revocation::{self, Revocable, Standing},
    server::{DRAIN, Hangup, PING_INTERVAL, PING_TIMEOUT, Server, WINDOW_BYTES},
    tls::Expiring,
    web,
};

const ARRIVAL: Duration = Duration::from_millis(REQUEST_MS);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Door {
    Grpc,
    Web,
}

struct Connection {
    server: Arc<Server>,
    door: Door,
    /// Only the web door lets a client without a certificate get this far.
    certified: Option<Arc<Peer>>,
    /// A daemon has none, since it carries everyone's work and its streams bound themselves. Nor has a stranger.
    seat: SetOnce<Arc<Seat>>,
}

enum Ending {
    Cut,
    Drain,
}

pub(crate) async fn serve(server: Arc<Server>, door: Door, socket: TcpStream, mut place: Place) {
    let greeting = tokio::select! {
        greeting = handshake(&server, door, socket) => greeting,
        _ = &mut place => None,
    };
    let Some((stream, certified)) = greeting else {
        server.counters.failed_handshakes.fetch_add(1, Relaxed);
        return;
    };
    let seated = certified.as_ref().filter(|peer| door == Door::Grpc && !matches!(peer.identity, Identity::Daemon(_)));
    let seat = SetOnce::new_with(seated.map(|peer| server.quotas.seat(&peer.identity)));
    Connection { server, door, certified, seat }.run(stream, place).await;
}

async fn handshake(
    server: &Server,
    door: Door,
    socket: TcpStream,
) -> Option<(TlsStream<TcpStream>, Option<Arc<Peer>>)> {
    socket.set_nodelay(true).ok()?;
    let credentials = server.node.keyring.current();
    let config = if door == Door::Web { credentials.web_server } else { credentials.server };
    let stream = timeout(CONNECT_TIMEOUT, TlsAcceptor::from(config).accept(socket)).await.ok()?.ok()?;
    let tls = stream.get_ref().1;
    let certified = tls.peer_certificates().map(|_| Peer::of(tls)).transpose().ok()?;
    Some((stream, certified.map(Arc::new)))
}

impl Connection {
    async fn run(&self, stream: TlsStream<TcpStream>, place: Place) {
        let is_http2 = self.door == Door::Grpc || stream.get_ref().1.alpn_protocol() == Some(b"h2");
        let expires = self.certified.as_ref().map_or(Millis::MAX, |peer| peer.expires);
        let stream = TokioIo::new(Expiring::new(stream, expires));
        let service = service_fn(|mut request: Request<Incoming>| {
            let admitted = self.admit(&mut request);
            answer(self.server.clone(), self.door, request, admitted)
        });
        let mut connection = match is_http2 {
            true => Either::Left(Box::pin(
                http2::Builder::new(TokioExecutor::new())
                    .timer(TokioTimer::new())
                    .auto_date_header(false)
                    .max_concurrent_streams(QUEUE_ITEMS as u32)
                    .initial_stream_window_size(WINDOW_BYTES)
                    .initial_connection_window_size(WINDOW_BYTES)
                    .keep_alive_interval(PING_INTERVAL)
                    .keep_alive_timeout(PING_TIMEOUT)
                    .serve_connection(stream, service),
            )),
            false => Either::Right(Box::pin(
                http1::Builder::new().max_header_size(HTTP_HEAD_BYTES).serve_connection(stream, service),
            )),
        };
        let ending = tokio::select! {
            _ = &mut connection => return,
            ending = self.dismissal(place) => ending,
            () = self.server.node.shutdown.wait() => if self.is_stranger() { Ending::Cut } else { Ending::Drain },
        };
        match (ending, &mut connection) {
            (Ending::Cut, _) => return,
            (Ending::Drain, Either::Left(connection)) => connection.as_mut().graceful_shutdown(),
            (Ending::Drain, Either::Right(connection)) => connection.as_mut().graceful_shutdown(),
        }
        drop(timeout(DRAIN, connection).await);
    }

    fn is_stranger(&self) -> bool {
        self.door == Door::Web && !self.seat.initialized()
    }

    /// A stranger keeps its place in the lobby until one of its requests is let in.
    async fn dismissal(&self, mut place: Place) -> Ending {
        if self.is_stranger() {
            tokio::select! {
                biased;
                _ = self.seat.wait() => (),
                _ = timeout(ARRIVAL, &mut place) => return Ending::Cut,
            }
        }
        drop(place);
        match (self.seat.get(), &self.certified) {
            // A surplus connection lasts just long enough to be told so.
            (Some(seat), _) if seat.is_surplus => seat.idle(CONNECT_TIMEOUT).await,
            (Some(seat), _) => {
                seat.idle(Duration::from_millis(IDLE_MS)).await;
                return Ending::Drain;
            }
            // A daemon's streams carry requests too, so ending the responses would not be enough.
            (None, Some(daemon)) => revocation::of_certificate(&self.server.control, daemon).await,
            (None, None) => (),
        }
        Ending::Cut
    }

    /// A request without a pass is not metered.
    fn admit(&self, request: &mut Request<Incoming>) -> Result<(Standing, Option<Arc<Pass>>), Status> {
        let Server { control, quotas, counters, .. } = &*self.server;
        let standing = match (self.door, &self.certified) {
            (Door::Grpc, Some(peer)) => Ok(Standing::new(control, peer.clone(), request.uri().clone())),
            (_, certified) => web::identify(request, certified.as_ref(), control.now().roster()).map(|peer| {
                Standing::new(control, peer, http::Uri::from_static(access::web_method(request.uri().path())))
            }),
        };
        let standing = standing.and_then(|standing| standing.check().map(|()| standing));
        let standing = standing.inspect_err(|_| _ = counters.refused_requests.fetch_add(1, Relaxed))?;
        request.extensions_mut().insert(standing.peer.clone());
        let identity = &standing.peer.identity;
        if self.is_stranger() {
            drop(self.seat.set(quotas.seat(identity)));
        }
        let pass = match (self.door, self.seat.get()) {
            // A client's pool may carry several agents' tokens over one connection.
            (Door::Web, Some(seat)) => Some(seat.admit_on(quotas.account(identity))?),
            (_, Some(seat)) if request.uri().path() != brake::HALT => Some(seat.admit()?),
            _ => None,
        };
        Ok((standing, pass))
    }
}

async fn answer(
    server: Arc<Server>,
    door: Door,
    mut request: Request<Incoming>,
    admitted: Result<(Standing, Option<Arc<Pass>>), Status>,
) -> Result<Response<Body>, Infallible> {
    let (mut routes, refuse): (_, fn(Status) -> Response<Body>) = match door {
        Door::Grpc => (server.routes.clone(), Status::into_http),
        Door::Web => (server.web.clone(), web::refusal),
    };
    let (standing, pass) = match admitted {
        Ok((standing, Some(pass))) => (standing, pass),
        Ok((_, None)) => return routes.call(request).await,
        Err(refusal) => return Ok(refuse(refusal)),
    };
    // hyper drops this future, and with it the line, when the caller resets the stream or loses the connection.
    let (line, hangup) = Hangup::new();
    request.extensions_mut().insert(hangup);
    // Work that outlives its response keeps the extensions, and so its place.
    request.extensions_mut().insert(pass.clone());
    request.extensions_mut().insert(standing.clone());
    let lapse = standing.clone().lapse();
    // An action goes on when its caller hangs up, so a task of its own keeps the pass until the action ends.
    let call = tokio::spawn(async move {
        let response = match door {
            Door::Grpc if request.uri().path() == access::STREAM => {
                routes.call(request.map(|body| Metered::streamed(body, pass.clone(), ARRIVAL))).await
            }
            Door::Grpc => routes.call(request.map(|body| Metered::new(body, pass.clone(), ARRIVAL))).await,
            Door::Web => {
                let request = request.map(|body| Metered::unframed(body, pass.clone(), ARRIVAL));
                Ok(web::answer(routes, request, standing).await)
            }
        };
        (response, pass)
    });
    let Ok((Ok(response), pass)) = call.await else { return Ok(refuse(Status::internal("the call broke off"))) };
    let keep = move |frame| {
        let _held = (&pass, &line);
        frame
    };
    // An error has no body, and must stay a bare head.
    Ok(response.map(|body| match body.is_end_stream() {
        true => body,
        false => Body::new(Revocable::new(body, lapse).map_frame(keep)),
    }))
}
