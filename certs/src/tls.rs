//! Mutual TLS 1.3 with HTTP/2, trusting the deployment's own authority and no other.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject as _},
    server::WebPkiClientVerifier,
    sign::{CertifiedKey, SingleCertAndKey},
    version::TLS13,
};

use crate::{Error, Peer};

/// One party's certificate and key, ready for either end of a connection.
#[derive(Clone)]
pub struct Credentials {
    pub own: Peer,
    pub client: Arc<ClientConfig>,
    pub server: Arc<ServerConfig>,
    /// For the HTTP door, where a client may have a token instead, and may speak HTTP/1.1.
    pub web_server: Arc<ServerConfig>,
}

impl Credentials {
    /// A certificate that comes with the key is preferred: renewal replaces both in one step by writing that file.
    pub fn from_pem(authority: &str, certificate: &str, key: &str) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.as_bytes())?)?;
        let (roots, provider) = (Arc::new(roots), Arc::new(aws_lc_rs::default_provider()));
        let certificate = CertificateDer::from_pem_slice(key.as_bytes())
            .or_else(|_| CertificateDer::from_pem_slice(certificate.as_bytes()))?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())?;
        let own = Peer::from_der(&certificate)?;

        let mut client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(vec![certificate.clone()], key.clone_key())?;
        client.alpn_protocols = vec![b"h2".to_vec()];
        // A resumed session would skip the check of a certificate that has since expired.
        client.resumption = Resumption::disabled();

        let own_key = Arc::new(SingleCertAndKey::from(CertifiedKey::from_der(vec![certificate], key, &provider)?));
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
        let serving = |verifier, protocols: &[&str]| -> Result<_, Error> {
            let mut server = ServerConfig::builder_with_provider(provider.clone())
                .with_protocol_versions(&[&TLS13])?
                .with_client_cert_verifier(verifier)
                .with_cert_resolver(own_key.clone());
            server.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
            server.send_tls13_tickets = 0;
            Ok(Arc::new(server))
        };
        let server = serving(verifier.clone().build()?, &["h2"])?;
        let web_server = serving(verifier.allow_unauthenticated().build()?, &["h2", "http/1.1"])?;
        Ok(Self { own, client: client.into(), server, web_server })
    }
}
