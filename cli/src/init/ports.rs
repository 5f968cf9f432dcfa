//! Where a new deployment's daemons listen.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
};

use interlock_runtime::{
    fresh,
    home::{self, Home, Place},
};

use crate::error::Result;

const SYSTEM_PORTS: [u16; 5] = [7411, 7412, 7413, 7414, 7415];
/// Most services that have a customary port are below this.
const LOWEST_PORT: u16 = 10_000;
const EPHEMERAL_RANGE: &str = "/proc/sys/net/ipv4/ip_local_port_range";

pub fn places(home: &Home) -> Result<[Place; 4]> {
    let ports = if home.single_dir().is_some() { free_ports()? } else { SYSTEM_PORTS };
    let [observer, governor, executor, ledger, http] = ports.map(|port| format!("{}:{port}", Ipv4Addr::LOCALHOST));
    Ok([Place { http: Some(http), ..Place::at(observer) }, Place::at(governor), Place::at(executor), Place::at(ledger)])
}

/// Random, so that homes made side by side differ, and where possible outside the range of outgoing connections.
fn free_ports() -> Result<[u16; 5]> {
    let range = home::read(EPHEMERAL_RANGE.as_ref())?;
    let bounds: Vec<u16> = range.split_whitespace().flat_map(str::parse).collect();
    let ephemeral = |port: &u16| matches!(bounds[..], [low, high] if (low..=high).contains(port));
    let (inside, mut outside): (Vec<_>, Vec<_>) = (LOWEST_PORT..=u16::MAX).partition(ephemeral);
    let start = usize::from_ne_bytes(fresh::random()).checked_rem(outside.len()).unwrap_or(0);
    outside.rotate_left(start);
    let free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    let ports: Vec<_> = outside.into_iter().chain(inside).filter(free).take(SYSTEM_PORTS.len()).collect();
    Ok(ports.try_into().map_err(|_| io::Error::other("no loopback ports are free"))?)
}
