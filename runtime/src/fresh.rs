//! The clock and the random numbers that the pure crates are handed.

use std::{
    cell::RefCell,
    time::{SystemTime, UNIX_EPOCH},
};

use interlock_core::{Millis, Payload, key::SigningKey};
use uuid::Uuid;
use zeroize::Zeroizing;

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

/// A time-ordered id, for an action or an instance.
pub fn id() -> Uuid {
    uuid::Builder::from_unix_timestamp_millis(now(), &pooled()).into_uuid()
}

pub fn payload(content: impl AsRef<[u8]>) -> Payload {
    Payload::new(pooled(), content.as_ref())
}

pub fn signing_key() -> SigningKey {
    SigningKey::from_seed(&Zeroizing::new(random()))
}

#[expect(clippy::expect_used, reason = "getrandom(2) does not fail once the kernel has booted")]
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// For ids and salts, of which a call needs five: one system call serves many. No process that forks may draw these.
fn pooled<const N: usize>() -> [u8; N] {
    thread_local!(static POOL: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    POOL.with_borrow_mut(|pool| {
        if pool.len() < N {
            pool.extend(random::<512>());
        }
        std::array::from_fn(|_| pool.pop().unwrap_or_default())
    })
}
