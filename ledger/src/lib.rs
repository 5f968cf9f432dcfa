//! The Ledger orders, stores and proves entries. It is the only store of truth.
//!
//! It alone holds the database and the checkpoint key. It never writes a record in another daemon's name, never
//! acknowledges as durable what is not on disk, and never creates a database while serving.

mod alarms;
mod archive;
mod backup;
mod book;
mod brake;
mod budgets;
mod erasing;
mod export;
mod files;
#[cfg(test)]
mod fixture;
mod grounds;
mod inbox;
mod proofs;
mod reader;
mod recall;
mod repeats;
mod requests;
mod search;
mod service;
mod sessions;
mod store;
mod telling;
mod terms;
mod trail;
mod unsettled;
mod witnesses;
mod writer;

use std::{fs::File, path::Path, sync::Arc};

use interlock_core::{Rejection, control::Control, roster::Role, seal::Sealed};
use interlock_proto::{erasures_server::ErasuresServer, ledger_server::LedgerServer};
use interlock_runtime::{Error, fresh, home::Home, node::Node, server};
use tonic::service::Routes;

use book::{Book, Checked};
use files::Files;
use store::{Store, StoreError};
pub use {
    archive::{Archive, Trace},
    files::Mark,
};

/// Makes a new ledger that holds the first roster and constitution.
pub fn create(database: &Path, origin: &str, genesis: &[Sealed]) -> Result<(), Error> {
    let failed = |cause: StoreError| Error::file(database, cause);
    let first = genesis.first().and_then(|sealed| sealed.records.first()).ok_or(Rejection::NotSealed)?;
    let mut book =
        Book::new(Store::create(database).map_err(failed)?, Control::before(origin, first)?).map_err(failed)?;
    for sealed in genesis {
        let batch = Checked::without_payloads(sealed.clone(), book.control())?;
        book.append(batch, fresh::now()).map_err(failed)?.into_iter().try_for_each(|result| result.map(drop))?;
    }
    book.commit().map(drop).map_err(failed)
}

pub fn run(home: Home) -> Result<(), Error> {
    Node::run(Role::Ledger, home, async |node| {
        let (dir, database) = (node.home.daemon_dir(Role::Ledger), node.home.database());
        // Two writers would each sign their own history.
        let lock = File::open(&dir)?;
        lock.try_lock().map_err(|_| Error::file(&dir, "another Ledger is running on this directory"))?;

        backup::remove_leftover(&database)?;
        let failed = |cause| Error::file(&database, cause);
        let store = Store::open(&database).map_err(failed)?;
        let files = Files::open(&database, &store).map_err(failed)?;
        let book = Book::recover(store, &node.config.origin).map_err(failed)?;
        let readers = Arc::new(reader::Pool::open(&database).map_err(failed)?);
        let (writer, mut stopped) = writer::start(node.clone(), book, files)?;
        let control = writer.published.control();
        let brake = interlock_runtime::brake::server(brake::Service(writer.clone(), node.health.clone()));
        let erasures =
            erasing::Service { writer: writer.clone(), readers: readers.clone(), health: node.health.clone() };
        let collector = Arc::new(witnesses::Collector::open(&node));
        let service = Arc::new(service::Service { node: node.clone(), writer, readers, collector });
        // The writer ends only once the service is dropped, so the collector must not outlast the serving.
        let collecting = service.collector.clone().run(service.clone());
        if node.config.ledger.metrics.is_some() {
            tokio::spawn(service.readers.clone().count_unsettled());
        }
        let routes = Routes::new(
            LedgerServer::from_arc(service).max_decoding_message_size(interlock_core::limits::MESSAGE_BYTES),
        );
        let routes = routes.add_service(ErasuresServer::new(erasures));
        let ended = tokio::select! {
            served = server::serve(&node, &control, routes.add_service(brake)) => { served?; stopped.await }
            ended = &mut stopped => ended,
            never = collecting => match never {},
        };
        ended.map_err(Error::other)?.map_err(failed)
    })
}
