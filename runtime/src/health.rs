//! What a daemon says of itself: its status, gRPC health and reflection.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use interlock_core::roster::Role;
use interlock_proto::{
    DaemonStatus, StatusRequest,
    daemon_server::{Daemon, DaemonServer},
};
use tokio::sync::watch;
use tonic::{Request, Response, Status, service::Routes};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Error, node::Node};

/// Why a daemon that is up can let nothing take effect, if that is so.
#[derive(Clone, Default)]
pub struct Health(watch::Sender<Option<String>>);

impl Health {
    pub fn fault(&self) -> Option<String> {
        self.0.borrow().clone()
    }

    pub fn report(&self, fault: Option<String>) {
        self.0.send_replace(fault);
    }

    /// The first fault that is reported from now on, even if it is the same one again.
    pub async fn next_fault(&self) -> String {
        let mut reports = self.0.subscribe();
        loop {
            // It cannot fail while we hold the sender.
            drop(reports.changed().await);
            if let Some(fault) = self.fault() {
                return fault;
            }
        }
    }

    async fn publish(self, reporter: HealthReporter) {
        let mut reports = self.0.subscribe();
        while reports.wait_for(Option::is_some).await.is_ok() {
            reporter.set_service_status("", ServingStatus::NotServing).await;
            drop(reports.wait_for(Option::is_none).await);
            reporter.set_service_status("", ServingStatus::Serving).await;
        }
    }
}

/// Strangers are counted and never recorded, so they cannot fill the ledger.
#[derive(Default)]
pub(crate) struct Counters {
    pub failed_handshakes: AtomicU64,
    pub refused_requests: AtomicU64,
}

pub(crate) fn with_common_services(routes: Routes, node: Arc<Node>, counters: Arc<Counters>) -> Result<Routes, Error> {
    let (publisher, health) = tonic_health::server::health_reporter();
    tokio::spawn(node.health.clone().publish(publisher));
    let reporter = Reporter { node, counters };
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(interlock_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .with_service_name(reporter.node.role.title().replace("the ", "interlock.v1."))
            .with_service_name("interlock.v1.Daemon")
            .with_service_name("grpc.health.v1.Health");
        let further: &[&str] = match reporter.node.role {
            Role::Governor => &["interlock.v1.Amendments", "interlock.v1.Approvals", "interlock.v1.Resolutions"],
            Role::Executor => &["interlock.v1.Servers"],
            _ => &[],
        };
        further.iter().fold(builder, |builder, &name| builder.with_service_name(name))
    };
    Ok(routes
        .add_service(health)
        .add_service(reflection().build_v1().map_err(Error::other)?)
        .add_service(reflection().build_v1alpha().map_err(Error::other)?)
        .add_service(DaemonServer::new(reporter))
        .prepare())
}

struct Reporter {
    node: Arc<Node>,
    counters: Arc<Counters>,
}

#[tonic::async_trait]
impl Daemon for Reporter {
    async fn status(&self, _: Request<StatusRequest>) -> Result<Response<DaemonStatus>, Status> {
        let start = self.node.start();
        Ok(Response::new(DaemonStatus {
            role: start.role.to_string(),
            pid: std::process::id(),
            uid: start.uid,
            shared_uid: start.shared_uid,
            version: start.version,
            failed_handshakes: self.counters.failed_handshakes.load(Relaxed),
            refused_requests: self.counters.refused_requests.load(Relaxed),
            fault: self.node.health.fault().unwrap_or_default(),
        }))
    }
}
