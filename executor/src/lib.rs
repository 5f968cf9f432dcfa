//! The Executor verifies a grant for itself, claims it at the Ledger, runs the tool and signs the outcome.
//!
//! It alone holds the tool credentials. It never decides, never holds the policy-signing key, and never starts a
//! tool whose claim is not on disk.

mod authority;
mod brake;
mod claims;
pub mod latch;
mod reconcile;
mod recovery;
mod reload;
mod servers;
mod service;
pub mod tools;

use std::sync::Arc;

use interlock_core::{limits::MESSAGE_BYTES, roster::Role};
use interlock_proto::{executor_server::ExecutorServer, servers_server::ServersServer};
use interlock_runtime::{Error, home::Home, journal::Journal, node::Node, server};
use tonic::service::Routes;

pub fn run(home: Home) -> Result<(), Error> {
    Node::run(Role::Executor, home, async |node| {
        let changes = reload::Watch::new(&node.home)?;
        let setting = tools::Setting {
            tools_file: node.home.tools_file(),
            secret_dirs: node.home.secret_sources(),
            launcher: node.home.launcher_socket(),
        };
        let mut toolbox = tools::Toolbox::load(setting).map_err(Error::other)?;
        let (latch, latched) = latch::Latch::open(&node.home.daemon_dir(Role::Executor))?;
        let (_running, earlier) = recovery::enrol(&node)?;
        let journal = Journal::open(&node).await?;
        let control = journal.control.clone();
        let brake = brake::Brake::start(latch, latched, control.clone(), node.remote(Role::Ledger));
        toolbox = toolbox.serving(&control.now());
        reload::publish(&journal, &toolbox).await?;
        let toolboxes = tokio::sync::watch::Sender::new(vec![toolbox.into()]);
        let (busy, owed, doubt) = Default::default();
        let desk = Arc::new(service::Desk { node: node.clone(), journal, brake, toolboxes, busy, owed, doubt });
        tokio::spawn(recovery::recover(desk.clone(), earlier));
        tokio::spawn(reconcile::follow(desk.clone()));
        tokio::spawn(reload::follow(desk.clone(), changes));
        let service = service::Service(desk.clone());
        let routes = Routes::new(ExecutorServer::new(service).max_decoding_message_size(MESSAGE_BYTES))
            .add_service(ServersServer::new(servers::Service(desk.clone())))
            .add_service(interlock_runtime::brake::server(desk.brake.clone()));
        let work = async {
            server::serve(&node, &control, routes).await?;
            desk.settled().await;
            Ok(())
        };
        let overdue = async {
            node.shutdown.wait().await;
            tokio::time::sleep(server::DRAIN).await;
            tracing::warn!("stopping with outcomes not on record; their actions will be `unknown`");
        };
        tokio::select! {
            ended = work => ended,
            () = overdue => Ok(()),
        }
    })
}
