//! Issuing certificates.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData, SanType, SubjectPublicKeyInfo,
};
use rustls::pki_types::{CertificateSigningRequestDer, pem::PemObject as _};
use time::OffsetDateTime;
use x509_parser::{certification_request::X509CertificationRequest, prelude::FromDer as _};
use zeroize::Zeroizing;

use crate::{Error, Identity, server_name};

const CA_LIFETIME: Duration = Duration::from_hours(20 * 365 * 24);
const LIFETIME: Duration = Duration::from_hours(365 * 24);
pub const DAEMON_LIFETIME: Duration = Duration::from_hours(7 * 24);
/// Lets a peer whose clock is behind accept a new certificate.
const BACKDATING: Duration = Duration::from_mins(5);

/// A certificate and its private key, as PEM.
pub struct Issued {
    pub certificate: String,
    pub key: Zeroizing<String>,
}

pub struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    /// Makes the certificate and key of a new authority.
    pub fn generate() -> Result<Issued, Error> {
        let mut params = params("Interlock CA", Vec::new(), CA_LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = new_key()?;
        Ok(Issued { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem().into() })
    }

    pub fn from_pem(certificate: &str, key: &str) -> Result<Self, Error> {
        Ok(Self(Issuer::from_ca_cert_pem(certificate, KeyPair::from_pem(key)?)?))
    }

    pub fn issue(&self, identity: &Identity) -> Result<Issued, Error> {
        let is_renewed = matches!(identity, Identity::Daemon(_) | Identity::Notifier);
        self.issue_for(identity, if is_renewed { DAEMON_LIFETIME } else { LIFETIME })
    }

    pub fn issue_for(&self, identity: &Identity, lifetime: Duration) -> Result<Issued, Error> {
        let key = new_key()?;
        Ok(Issued { certificate: self.sign(identity, &key, lifetime)?, key: key.serialize_pem().into() })
    }

    /// Takes the public key from a PKCS #10 request, and nothing else that it asks for.
    pub fn certify(&self, identity: &Identity, request: &str) -> Result<String, Error> {
        let der = CertificateSigningRequestDer::from_pem_slice(request.as_bytes()).map_err(|_| Error::BadRequest)?;
        let (_, request) = X509CertificationRequest::from_der(&der).map_err(|_| Error::BadRequest)?;
        request.verify_signature().map_err(|_| Error::BadRequest)?;
        let key = SubjectPublicKeyInfo::from_der(request.certification_request_info.subject_pki.raw)?;
        self.sign(identity, &key, LIFETIME)
    }

    /// Only a daemon's certificate can serve. It names loopback too, for stock clients such as grpcurl.
    fn sign(&self, identity: &Identity, key: &impl PublicKeyData, lifetime: Duration) -> Result<String, Error> {
        let mut usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let (name, hosts) = match identity {
            Identity::Daemon(role) => {
                usages.push(ExtendedKeyUsagePurpose::ServerAuth);
                (role.as_str(), vec![server_name(*role), "localhost".into(), "127.0.0.1".into(), "::1".into()])
            }
            Identity::Notifier => ("notifier", Vec::new()),
            Identity::Agent { name, .. } | Identity::Host(name) | Identity::Person(name) => (&**name, Vec::new()),
        };
        let mut params = params(name, hosts, lifetime)?;
        params.subject_alt_names.push(SanType::URI(identity.to_string().try_into()?));
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = usages;
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.0)?.pem())
    }
}

/// Makes a PKCS #10 request and its private key, as PEM.
pub fn request() -> Result<(String, Zeroizing<String>), Error> {
    let key = new_key()?;
    Ok((CertificateParams::default().serialize_request(&key)?.pem()?, key.serialize_pem().into()))
}

/// P-256 is as strong as the ledger's Ed25519. The library's default, P-384, adds milliseconds to each handshake.
fn new_key() -> Result<KeyPair, Error> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn params(common_name: &str, hosts: Vec<String>, lifetime: Duration) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - BACKDATING, now + lifetime);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Credentials, Peer};

    #[test]
    fn a_request_gets_none_of_what_it_asks_for() {
        let (ca, key) = (Authority::generate().unwrap(), KeyPair::generate().unwrap());
        let mut greedy = CertificateParams::new(["ledger.interlock.internal".to_owned()]).unwrap();
        greedy.subject_alt_names.push(SanType::URI("spiffe://interlock/daemon/ledger".try_into().unwrap()));
        greedy.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        greedy.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let (request, eve) = (greedy.serialize_request(&key).unwrap(), Identity::from_path("agent/acme/eve").unwrap());
        let authority = Authority::from_pem(&ca.certificate, &ca.key).unwrap();
        let issued = authority.certify(&eve, &request.pem().unwrap()).unwrap();

        assert_eq!(Peer::from_pem(&issued).unwrap().identity, eve);
        Credentials::from_pem(&ca.certificate, &issued, &key.serialize_pem()).unwrap();
        let pem = x509_parser::pem::parse_x509_pem(issued.as_bytes()).unwrap().1;
        let read = pem.parse_x509().unwrap();
        assert_eq!(read.subject_alternative_name().unwrap().unwrap().value.general_names.len(), 1);
        assert!(!read.is_ca() && !read.extended_key_usage().unwrap().unwrap().value.server_auth);
        assert!(!read.key_usage().unwrap().unwrap().value.key_cert_sign());
    }
}
