//! A home for an agent or a person on another host.

use std::path::{Path, PathBuf};

use http::uri;
use interlock_certs::{Authority, Identity, Peer};
use interlock_core::{Name, limits::PEM_BYTES, roster::Role};
use interlock_runtime::home::{self, Config, Home, Place, TLS_CERTIFICATE};

use super::{issue_into, issued_dir, serials};
use crate::{
    error::{Error, Result},
    init::Draft,
    input::{self, BOM},
};

#[derive(clap::Args)]
pub struct Reach {
    /// Where the holder reaches the daemons, each at its own port [default: the addresses in interlock.yaml]
    #[arg(long, value_name = "HOST", value_parser = parse_host)]
    host: Option<String>,
    /// Where it reaches the Observer, if elsewhere
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    address: Option<String>,
}

impl Reach {
    pub fn is_given(&self) -> bool {
        self.host.is_some() || self.address.is_some()
    }
}

pub struct Bundle<'a> {
    pub dir: &'a Path,
    pub identity: &'a Identity,
    pub name: &'a Name,
    /// Without a certificate request, the bundle holds a new key.
    pub request: Option<&'a Path>,
    pub reach: &'a Reach,
}

impl Bundle<'_> {
    pub fn keys(&self) -> PathBuf {
        Home::at(self.dir).identity_dir(self.name)
    }

    /// Returns its certificate. It gets one of its own, so that it can be revoked alone.
    pub fn make(&self, home: &Home, draft: &mut Draft, authority: &Authority) -> Result<String> {
        let (bundle, keys) = (Home::at(self.dir), self.keys());
        draft.private_dir(self.dir)?;
        draft.public_dir(&bundle.config_dir)?;
        draft.public_file(&bundle.ca_certificate(), &home::read(&home.ca_certificate())?)?;
        let text = serde_saphyr::to_string(&self.config(home.config()?));
        draft.public_file(&bundle.config_file(), &text.map_err(|cause| Error::file(self.dir, cause))?)?;
        let Some(request) = self.request else {
            let certificate = issue_into(home, draft, authority, self.identity, &keys)?;
            return keep_copy(home, draft, &certificate).map(|_| certificate);
        };
        let (certificate, _) = certify(home, draft, authority, self.identity, request)?;
        draft.private_dir(&keys)?;
        draft.public_file(&keys.join(TLS_CERTIFICATE), &certificate).map(|()| certificate)
    }

    fn config(&self, ours: Config) -> Config {
        let moved = |own: &String, host: Option<&str>| {
            host.zip(own.rsplit_once(':')).map_or(own.clone(), |(host, (_, port))| format!("{host}:{port}"))
        };
        let (host, address) = (self.reach.host.as_deref(), self.reach.address.as_ref());
        let [mut observer, governor, executor, ledger] = [Role::Observer, Role::Governor, Role::Executor, Role::Ledger]
            .map(|role| Place::at(moved(&ours.place(role).address, host)));
        observer.address = address.cloned().unwrap_or(observer.address);
        let web_host = address.and_then(|address| address.rsplit_once(':')).map(|(host, _)| host).or(host);
        observer.http = ours.observer.http.as_ref().map(|own| moved(own, web_host));
        let (admin, agent) = match self.identity {
            Identity::Person(name) => (name.clone(), None),
            _ => (ours.admin.clone(), Some(self.name.clone())),
        };
        Config { admin, agent, otlp: None, observer, governor, executor, ledger, witnesses: Vec::new(), ..ours }
    }
}

/// Certifies the key in a request. Returns the certificate, and the directory of its copy.
pub fn certify(
    home: &Home,
    draft: &mut Draft,
    authority: &Authority,
    identity: &Identity,
    request: &Path,
) -> Result<(String, PathBuf)> {
    let certificate = authority.certify(identity, input::read(request, PEM_BYTES)?.trim_start_matches(BOM));
    let certificate = certificate.map_err(|cause| Error::file(request, cause))?;
    serials::add(home, draft, &certificate)?;
    keep_copy(home, draft, &certificate).map(|dir| (certificate, dir))
}

fn keep_copy(home: &Home, draft: &mut Draft, certificate: &str) -> Result<PathBuf> {
    let dir = issued_dir(home).join(Peer::from_pem(certificate)?.serial);
    if dir.exists() {
        return Err(Error::Usage("this key has had a certificate; `interlock certs request` makes a new one".into()));
    }
    draft.private_dir(&dir)?;
    draft.public_file(&dir.join(TLS_CERTIFICATE), certificate).map(|()| dir)
}

fn parse_host(text: &str) -> Result<String, &'static str> {
    let host = text.parse::<uri::Authority>().ok().filter(|address| address.host() == text);
    host.map(|_| text.into()).ok_or("expected a name or an address with no port, and IPv6 in brackets")
}

fn parse_address(text: &str) -> Result<String, &'static str> {
    let port = text.parse::<uri::Authority>().ok().and_then(|address| address.port_u16());
    port.map(|_| text.into()).ok_or("expected HOST:PORT")
}
