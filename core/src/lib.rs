//! The types and rules that every part of Interlock shares: records, seals, Merkle proofs, the roster and the life
//! of an action.
//!
//! This crate is pure. It never does I/O, reads a clock or draws a random number: callers pass those in.

pub mod action;
pub mod approval;
pub mod audit;
pub mod budget;
pub mod canonical;
pub mod catalogue;
pub mod checkpoint;
pub mod control;
pub mod cosignature;
mod decision;
mod digest;
pub mod entry;
pub mod erasure;
pub mod export;
pub mod halt;
mod hex;
pub mod host;
pub mod key;
pub mod limits;
pub mod merkle;
pub mod mirror;
mod name;
pub mod pin;
pub mod point;
pub mod proposal;
pub mod receipt;
pub mod record;
mod rejection;
pub mod request;
pub mod resolution;
pub mod roster;
pub mod seal;
pub mod session;
mod state;
pub mod succession;
mod verdict;
pub mod witness;

pub use digest::{Digest, Payload, Salt};
pub use name::{BadName, Name};
pub use rejection::Rejection;
pub use verdict::{Controls, Fate, Misspelled, Status, Verdict};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;
/// A version 7 UUID, so ids sort by time.
pub type ActionId = uuid::Uuid;
/// One run of one daemon.
pub type Instance = uuid::Uuid;

/// Compact JSON of one of Interlock's own types.
#[expect(clippy::expect_used, reason = "serde_json fails only on map keys that are not strings, and ours all are")]
pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the value is JSON")
}

#[expect(clippy::expect_used, reason = "as in `json`, and a vector takes every write")]
fn write_json(bytes: &mut Vec<u8>, value: &impl serde::Serialize) {
    serde_json::to_writer(bytes, value).expect("the value is JSON");
}
