//! The Governor decides each intent by the constitution, signs the grants, and screens results.
//!
//! It alone holds the policy-signing key. It never holds a tool credential, starts a program, or hands the Executor
//! a grant that the Ledger has not taken.

mod amendments;
mod approvals;
mod brake;
mod case;
mod checks;
mod counts;
mod decision;
mod ending;
mod flow;
mod inquiry;
mod judge;
mod judged;
mod release;
mod replay;
mod resolutions;
mod retrial;
mod service;

pub use amendments::check_document;
pub use inquiry::Belief;
use interlock_core::{limits::MESSAGE_BYTES, roster::Role};
use interlock_proto::amendments_server::AmendmentsServer;
use interlock_proto::{
    approvals_server::ApprovalsServer, governor_server::GovernorServer, resolutions_server::ResolutionsServer,
};
use interlock_runtime::{Error, home::Home, journal::Journal, node::Node, server};
pub use judge::{Asked, Judge};
pub use replay::{Change, Finding, Replay};
pub use retrial::{Difference, Retrial, Retried};
use tonic::service::Routes;

pub fn run(home: Home) -> Result<(), Error> {
    Node::run(Role::Governor, home, async |node| {
        let flow = flow::Flow::new(&node, Journal::open(&node).await?);
        // The first call should not be the one that waits for the constitution to compile.
        flow.judge().await;
        let control = flow.journal.control.clone();
        let amendments =
            AmendmentsServer::new(amendments::Service(flow.clone())).max_decoding_message_size(MESSAGE_BYTES);
        let brake = interlock_runtime::brake::server(brake::Service::new(flow.clone()));
        let approvals = ApprovalsServer::new(approvals::Service::new(&flow));
        let resolutions = ResolutionsServer::new(resolutions::Service::new(&flow));
        let service = GovernorServer::new(service::Service { flow, ledger: node.remote(Role::Ledger) })
            .max_decoding_message_size(MESSAGE_BYTES);
        let routes = Routes::new(service).add_service(amendments).add_service(approvals).add_service(brake);
        server::serve(&node, &control, routes.add_service(resolutions)).await
    })
}
