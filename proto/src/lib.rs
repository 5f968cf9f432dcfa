//! Interlock's gRPC interfaces (package `interlock.v1`), and the conversions between them and the core types.
//!
//! It holds no logic that decides or verifies anything.

mod approvals;
mod convert;
mod proposals;
mod sessions;

#[allow(clippy::large_enum_variant, reason = "generated")]
mod generated {
    tonic::include_proto!("interlock.v1");
}

pub use convert::{Ticketed, parse_rejection};
pub use generated::*;
pub use sessions::{session_id, session_status};

/// The encoded `FileDescriptorSet` of the package, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
