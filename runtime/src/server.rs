//! The server of every daemon: mTLS gRPC, and the Observer's HTTP door. No request reaches a handler without passing
//! [`crate::access`].

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use interlock_core::limits::HANDSHAKES;
use tokio::{sync::watch, task::JoinSet, time::timeout};
use tonic::{Request, Status, service::Routes};

use crate::{
    ControlView, Error,
    connection::{self, Door},
    health::{Counters, with_common_services},
    lobby::{self, Lobby},
    metrics,
    node::Node,
    otlp,
    quota::Quotas,
};

/// A peer that stays silent for a ping's interval and time-out together counts as down.
pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(2);
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const WINDOW_BYTES: u32 = 4 << 20;
/// How long calls in flight get to finish at shutdown.
pub const DRAIN: Duration = Duration::from_secs(35);

pub(crate) struct Server {
    pub node: Arc<Node>,
    pub control: ControlView,
    pub routes: Routes,
    pub web: Routes,
    pub quotas: Quotas,
    pub counters: Arc<Counters>,
}

/// Tells a handler whether its caller has gone.
#[derive(Clone)]
pub struct Hangup(watch::Receiver<()>, u64);

impl Hangup {
    /// The caller is there for as long as the first value lives.
    pub fn new() -> (watch::Sender<()>, Self) {
        let (line, hangup) = watch::channel(());
        (line, Self(hangup, 0))
    }

    pub fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::permission_denied("daemons do not call this"))
    }

    /// For one more call on the same line.
    pub fn another(&self) -> Self {
        static CALLS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        Self(self.0.clone(), CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
    }

    pub fn has_happened(&self) -> bool {
        self.0.has_changed().is_err()
    }

    pub async fn wait(mut self) -> Status {
        drop(self.0.changed().await);
        Status::cancelled("the caller hung up")
    }
}

impl PartialEq for Hangup {
    fn eq(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0) && self.1 == other.1
    }
}

/// Serves `routes`, with status, health and reflection, until shutdown has drained them.
pub async fn serve(node: &Arc<Node>, control: &ControlView, routes: Routes) -> Result<(), Error> {
    serve_with_web(node, control, routes, Routes::default()).await
}

/// Serves `web` too, if the daemon has an HTTP address. Both doors draw on the same quotas.
pub async fn serve_with_web(node: &Arc<Node>, control: &ControlView, routes: Routes, web: Routes) -> Result<(), Error> {
    let place = node.config.place(node.role);
    let address = place.listen.as_ref().unwrap_or(&place.address);
    let listener = lobby::listen(address).await?;
    let web_address = place.http_listen.as_ref().or(place.http.as_ref());
    let web_listener = OptionFuture::from(web_address.map(|address| lobby::listen(address))).await.transpose()?;
    if let Some(address) = &place.metrics {
        metrics::serve(lobby::listen(address).await?, node.keyring.clone());
    }
    node.config.otlp.as_ref().map_or(Ok(()), |address| otlp::start(address, node.role))?;
    let counters = Arc::<Counters>::default();
    let routes = with_common_services(routes, node.clone(), counters.clone())?;
    let server = Arc::new(Server {
        node: node.clone(),
        control: control.clone(),
        routes,
        web: web.prepare(),
        quotas: Quotas::default(),
        counters,
    });
    tracing::info!("listening on {address}");
    node.supervisor.ready();

    // Strangers at one door cannot crowd the other.
    let (mut handshakes, mut strangers) = (Lobby::new(HANDSHAKES), Lobby::new(HANDSHAKES));
    let (mut connections, mut stop) = (JoinSet::new(), pin!(node.shutdown.wait()));
    loop {
        let (door, socket, place) = tokio::select! {
            () = &mut stop => break,
            Some(_) = connections.join_next() => continue,
            socket = lobby::accept(&listener) => (Door::Grpc, socket, handshakes.enter()),
            Some(socket) = OptionFuture::from(web_listener.as_ref().map(lobby::accept)) => {
                (Door::Web, socket, strangers.enter())
            }
        };
        connections.spawn(connection::serve(server.clone(), door, socket, place));
    }
    drop((listener, web_listener));
    node.supervisor.stopping();
    if timeout(DRAIN, connections.join_all()).await.is_err() {
        tracing::warn!("stopping with calls still in flight");
    }
    Ok(())
}
