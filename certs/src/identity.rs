//! Who a certificate says its holder is.

use std::{fmt, str::FromStr};

use interlock_core::{Digest, Millis, Name, roster::Role};
use rustls::pki_types::{CertificateDer, pem::PemObject as _};
use x509_parser::extensions::GeneralName;

use crate::Error;

const PREFIX: &str = "spiffe://interlock/";

/// The DNS name that only this daemon's certificate carries. Clients demand it, and so check the server's role.
pub fn server_name(role: Role) -> String {
    format!("{role}.interlock.internal")
}

/// It stands in a certificate as its one URI name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    Daemon(Role),
    /// It reads the log's lines, which hold no payloads, and nothing else.
    Notifier,
    Agent {
        tenant: Name,
        name: Name,
    },
    Host(Name),
    Person(Name),
}

impl Identity {
    /// The name of an agent, a host or a person.
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Daemon(_) | Self::Notifier => None,
            Self::Agent { name, .. } | Self::Host(name) | Self::Person(name) => Some(name),
        }
    }

    /// The short form.
    pub fn path(&self) -> String {
        self.to_string().split_off(PREFIX.len())
    }

    /// Reads the short form, such as `agent/acme/alice`.
    pub fn from_path(path: &str) -> Result<Self, Error> {
        format!("{PREFIX}{path}").parse()
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Daemon(role) => write!(f, "{PREFIX}daemon/{role}"),
            Self::Notifier => write!(f, "{PREFIX}notifier"),
            Self::Agent { tenant, name } => write!(f, "{PREFIX}agent/{tenant}/{name}"),
            Self::Host(name) => write!(f, "{PREFIX}host/{name}"),
            Self::Person(name) => write!(f, "{PREFIX}person/{name}"),
        }
    }
}

impl FromStr for Identity {
    type Err = Error;

    fn from_str(uri: &str) -> Result<Self, Error> {
        let parse = || match uri.strip_prefix(PREFIX)?.split('/').collect::<Vec<_>>().as_slice() {
            ["daemon", role] => role.parse().ok().map(Self::Daemon),
            ["notifier"] => Some(Self::Notifier),
            ["agent", tenant, name] => Some(Self::Agent { tenant: tenant.parse().ok()?, name: name.parse().ok()? }),
            ["host", name] => name.parse().ok().map(Self::Host),
            ["person", name] => name.parse().ok().map(Self::Person),
            _ => None,
        };
        parse().ok_or(Error::NoIdentity)
    }
}

/// What Interlock reads from a certificate, or finds in the roster for a token.
#[derive(Clone, Debug)]
pub struct Peer {
    pub identity: Identity,
    /// In lower-case hex, as the roster lists revoked ones.
    pub serial: String,
    /// The digest of the token, which has no serial.
    pub token: Option<Digest>,
    pub expires: Millis,
}

impl Peer {
    /// The other end of a connection.
    pub fn of(connection: &rustls::CommonState) -> Result<Self, Error> {
        Self::from_der(connection.peer_certificates().and_then(<[_]>::first).ok_or(Error::NoIdentity)?)
    }

    pub fn from_pem(certificate: &str) -> Result<Self, Error> {
        Self::from_der(&CertificateDer::from_pem_slice(certificate.as_bytes())?)
    }

    /// Reads a certificate. Verifying it is the TLS handshake's job.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).map_err(|_| Error::NoIdentity)?;
        let names = certificate.subject_alternative_name().ok().flatten().ok_or(Error::NoIdentity)?;
        let mut uris = names.value.general_names.iter().filter_map(|name| match name {
            GeneralName::URI(uri) => Some(uri),
            _ => None,
        });
        let (Some(uri), None) = (uris.next(), uris.next()) else { return Err(Error::NoIdentity) };
        Ok(Self {
            identity: uri.parse()?,
            serial: certificate.serial.to_str_radix(16),
            token: None,
            expires: u64::try_from(certificate.validity().not_after.timestamp()).unwrap_or(0) * 1000,
        })
    }
}
