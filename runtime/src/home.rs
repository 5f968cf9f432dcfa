//! Where a deployment keeps its files.

mod witnesses;

use std::{
    fs::{self, File},
    io::{ErrorKind, Read as _},
    os::unix::fs::MetadataExt as _,
    path::{Path, PathBuf},
};

use interlock_certs::Credentials;
use interlock_core::{
    Name,
    key::{PublicKey, SigningKey},
    roster::Role,
};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::Error;
pub use witnesses::OutsideWitness;

/// The files in a daemon's, agent's, host's or person's directory.
pub const TLS_CERTIFICATE: &str = "tls.crt";
pub const TLS_KEY: &str = "tls.key";
pub const SIGNING_KEY: &str = "signing.key";

#[derive(Clone, Debug)]
pub struct Home {
    /// What operators edit. Nothing here is secret, and every daemon may read all of it.
    pub config_dir: PathBuf,
    /// Keys, secrets and the ledger, each in a directory that only its owner can enter.
    pub state_dir: PathBuf,
}

/// `interlock.yaml`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub interlock: u32,
    /// The ledger's origin, which is the root of trust in its roster.
    pub origin: String,
    /// Whom a command for people acts as, unless told otherwise.
    pub admin: Name,
    /// Whom a call is made as, unless told otherwise. A bundle names its agent here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Name>,
    /// `HOST:PORT` of an OpenTelemetry collector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub otlp: Option<String>,
    pub observer: Place,
    pub governor: Place,
    pub executor: Place,
    pub ledger: Place,
    /// Those whom the Ledger asks to cosign its checkpoints.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub witnesses: Vec<OutsideWitness>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// The `HOST:PORT` that clients dial.
    pub address: String,
    /// Where the daemon listens, if not at `address`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listen: Option<String>,
    /// The `HOST:PORT` that clients dial for HTTP/JSON. Only the Observer has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<String>,
    /// Where it listens for that, if not at `http`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_listen: Option<String>,
    /// Where it serves Prometheus metrics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<String>,
}

impl Place {
    pub fn at(address: String) -> Self {
        Self { address, listen: None, http: None, http_listen: None, metrics: None }
    }
}

impl Config {
    pub fn place(&self, role: Role) -> &Place {
        match role {
            Role::Observer => &self.observer,
            Role::Governor => &self.governor,
            Role::Executor => &self.executor,
            Role::Ledger => &self.ledger,
        }
    }
}

impl Home {
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        Self { config_dir: dir.join("config"), state_dir: dir }
    }

    pub fn system() -> Self {
        Self { config_dir: "/etc/interlock".into(), state_dir: "/var/lib/interlock".into() }
    }

    /// The directory that holds all of a home. The system installation has none.
    pub fn single_dir(&self) -> Option<&Path> {
        self.config_dir.starts_with(&self.state_dir).then_some(&self.state_dir)
    }

    /// The directory by which a person knows the deployment.
    pub fn name(&self) -> &Path {
        self.single_dir().unwrap_or(&self.config_dir)
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_dir.join("interlock.yaml")
    }

    pub fn ca_certificate(&self) -> PathBuf {
        self.config_dir.join("ca.crt")
    }

    pub fn constitution_file(&self) -> PathBuf {
        self.config_dir.join("constitution.yaml")
    }

    pub fn tools_file(&self) -> PathBuf {
        self.config_dir.join("tools.yaml")
    }

    pub fn ca_key(&self) -> PathBuf {
        self.state_dir.join("ca/ca.key")
    }

    pub fn daemon_dir(&self, role: Role) -> PathBuf {
        self.state_dir.join(role.as_str())
    }

    pub fn notifier_dir(&self) -> PathBuf {
        self.state_dir.join("notifier")
    }

    pub fn secrets_dir(&self) -> PathBuf {
        self.state_dir.join("secrets")
    }

    /// Where the Executor looks for a secret, in order.
    pub fn secret_sources(&self) -> Vec<PathBuf> {
        [self.secrets_dir()].into_iter().chain(systemd_credentials()).collect()
    }

    /// Where the launcher takes the Executor's jobs.
    pub fn launcher_socket(&self) -> PathBuf {
        self.single_dir().map_or("/run/interlock-launcher".into(), |dir| dir.join("launcher")).join("socket")
    }

    pub fn database(&self) -> PathBuf {
        self.daemon_dir(Role::Ledger).join("ledger.db")
    }

    /// The directory of an agent, a host or a person.
    pub fn identity_dir(&self, name: &Name) -> PathBuf {
        self.state_dir.join("identities").join(&**name)
    }

    pub fn config(&self) -> Result<Config, Error> {
        let path = self.config_file();
        let text = fs::read_to_string(&path).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Error::NoHome(self.name().into()),
            _ => Error::file(&path, cause),
        })?;
        let config: Config = serde_saphyr::from_str(&text).map_err(|cause| Error::file(&path, cause))?;
        if config.interlock != 1 {
            return Err(Error::file(&path, format_args!("format {} needs a newer Interlock", config.interlock)));
        }
        let is_web = |place: &&Place| place.http.is_some() || place.http_listen.is_some();
        if [&config.governor, &config.executor, &config.ledger].iter().any(is_web) {
            return Err(Error::file(&path, "only the Observer serves HTTP; move `http` under `observer`"));
        }
        OutsideWitness::check_all(&config.witnesses).map_err(|problem| Error::file(&path, problem))?;
        Ok(config)
    }

    /// Reads the certificate and key in `dir`.
    pub fn credentials(&self, dir: &Path) -> Result<Credentials, Error> {
        let (certificate, key) = (read(&dir.join(TLS_CERTIFICATE))?, read_private(&dir.join(TLS_KEY))?);
        Credentials::from_pem(&read(&self.ca_certificate())?, &certificate, &key)
            .map_err(|cause| Error::file(dir, cause))
    }
}

/// The file in which a daemon's next signing key waits until the roster names it.
pub fn next_signing_key(key: PublicKey) -> String {
    format!("signing.{key}.key")
}

/// Reads the signing key in `dir`, which has no passphrase.
pub fn signing_key(dir: &Path) -> Result<SigningKey, Error> {
    read_signing_key(&dir.join(SIGNING_KEY))
}

pub(crate) fn read_signing_key(path: &Path) -> Result<SigningKey, Error> {
    SigningKey::from_pem(&read_private(path)?).map_err(|cause| Error::file(path, cause))
}

pub fn read(path: &Path) -> Result<String, Error> {
    fs::read_to_string(path).map_err(|cause| Error::file(path, cause))
}

/// Reads a key, unless others could have read it too.
pub fn read_private(path: &Path) -> Result<Zeroizing<String>, Error> {
    let failed = |cause| Error::file(path, cause);
    let mut file = File::open(path).map_err(failed)?;
    if !is_private(path, &file.metadata().map_err(failed)?) {
        return Err(Error::file(path, "other users can read or change this key; run `chmod 600` on it"));
    }
    let mut text = Zeroizing::default();
    file.read_to_string(&mut text).map_err(failed)?;
    Ok(text)
}

/// Whether only a file's owner has access. systemd keeps a credential as root's and lets the unit's user read it
/// through an ACL, whose mask shows as the group's bit.
pub fn is_private(path: &Path, file: &fs::Metadata) -> bool {
    let credential = systemd_credentials().is_some_and(|dir| path.parent() == Some(&dir)) && file.uid() == 0;
    file.mode() & if credential { 0o037 } else { 0o077 } == 0
}

fn systemd_credentials() -> Option<PathBuf> {
    std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from)
}
