//! The Observer authenticates agents and turns each request into one signed intent.
//!
//! It alone holds the agent-facing ports. It never decides, and it has no way to reach the Executor.

mod desk;
mod envelope;
mod intake;
mod joining;
mod mcp;
mod report;
mod service;
mod sessions;
mod slots;
mod streaming;
mod visit;
mod web;

use std::{sync::Arc, time::Duration};

use interlock_core::{
    limits::{AGENT_MESSAGE_BYTES, UNANSWERED_CALLS},
    roster::Role,
};
use interlock_proto::{
    StatusRequest, daemon_client::DaemonClient, mcp_server::McpServer, observer_server::ObserverServer,
    observer_stream_server::ObserverStreamServer, sessions_server::SessionsServer,
};
use interlock_runtime::{Error, home::Home, journal::Journal, node::Node, server};
use tonic::service::Routes;

const HEALTH_INTERVAL: Duration = Duration::from_millis(500);

pub fn run(home: Home) -> Result<(), Error> {
    Node::run(Role::Observer, home, async |node| {
        let path = node.home.daemon_dir(Role::Observer).join("unanswered");
        let slots = slots::Slots::open(&path, UNANSWERED_CALLS).map_err(|cause| Error::file(&path, cause))?;
        let journal = Journal::open(&node).await?;
        let control = journal.control.clone();
        let desk = Arc::new(desk::Desk::new(&node, journal, slots));
        tokio::spawn(desk.clone().wipe_stale_notes());
        let service = ObserverServer::from_arc(desk.clone()).max_decoding_message_size(AGENT_MESSAGE_BYTES);
        let relayed = McpServer::new(mcp::Relayed(desk.clone())).max_decoding_message_size(AGENT_MESSAGE_BYTES);
        let streamed =
            ObserverStreamServer::new(streaming::Service(desk.clone())).max_decoding_message_size(AGENT_MESSAGE_BYTES);
        let sessions = SessionsServer::new(sessions::Service(desk.clone()));
        let routes = Routes::new(service).add_service(relayed).add_service(streamed).add_service(sessions);
        let web = web::router(desk.clone()).merge(mcp::routes(desk));
        tokio::spawn(mirror_ledger(node.clone()));
        server::serve_with_web(&node, &control, routes, web.into()).await
    })
}

/// Nothing takes effect without the Ledger, so the Observer is as healthy as that is.
async fn mirror_ledger(node: Arc<Node>) {
    let ledger = node.remote(Role::Ledger);
    loop {
        let fault = match DaemonClient::new(ledger.shared()).status(StatusRequest {}).await {
            Ok(status) => status.into_inner().fault,
            Err(status) => ledger.explain(status).message().into(),
        };
        node.health.report(Some(fault).filter(|fault| !fault.is_empty()));
        tokio::time::sleep(HEALTH_INTERVAL).await;
    }
}
