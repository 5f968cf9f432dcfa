//! What the daemons share at run time: their files, the mTLS server with its access table, the batched streams
//! between them, and their view of the Ledger.
//!
//! It holds no authority of its own, and nothing here judges or runs a call.

pub mod access;
mod appender;
pub mod batch;
pub mod brake;
pub mod client;
pub mod confine;
mod connection;
mod error;
mod follow;
pub mod fresh;
pub mod health;
pub mod home;
pub mod journal;
pub mod link;
pub mod lobby;
pub mod metrics;
pub mod node;
pub mod otlp;
pub mod outbound;
pub mod quota;
pub mod replies;
mod revocation;
mod rotation;
pub mod server;
mod shutdown;
pub mod supervisor;
pub mod tls;
pub mod trace;
pub mod web;
pub mod witness;

pub use error::{Error, root_cause};
pub use follow::{ControlView, RETRY};
pub use shutdown::Shutdown;

/// The type of every server-streaming response.
pub type Stream<T> = futures_util::stream::BoxStream<'static, Result<T, tonic::Status>>;
