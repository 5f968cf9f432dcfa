//! One connection to the Observer's HTTP door.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::Either;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt as _, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use interlock_core::roster::Role;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, pem::PemObject as _},
    },
};

use super::{Gate, Who, eventually, soon};

pub struct Web {
    sender: Either<http1::SendRequest<Full<Bytes>>, http2::SendRequest<Full<Bytes>>>,
    /// Sent with every request.
    pub headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Got {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Got {
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, status: u16, words: &str) {
        assert!(self.is(status)["error"]["message"].as_str().unwrap().contains(words), "{words}: {self:#?}");
    }
}

impl Web {
    pub fn bearing(mut self, token: &str) -> Self {
        self.headers = vec![("authorization", format!("Bearer {token}"))];
        self
    }

    pub async fn get(&mut self, path: &str) -> Got {
        self.send("GET", path, "").await.unwrap()
    }

    pub async fn post(&mut self, path: &str, body: impl ToString) -> Got {
        self.send("POST", path, &body.to_string()).await.unwrap()
    }

    pub async fn send(&mut self, method: &str, path: &str, body: &str) -> hyper::Result<Got> {
        let request =
            self.headers.iter().fold(Request::builder(), |request, (name, value)| request.header(*name, value));
        let (request, body) = (request.method(method), Full::new(Bytes::from(body.to_owned())));
        let response = match &mut self.sender {
            Either::Left(sender) => {
                sender.ready().await?;
                soon(sender.send_request(request.uri(path).header("host", "localhost").body(body).unwrap())).await
            }
            Either::Right(sender) => {
                soon(sender.send_request(request.uri(format!("https://localhost{path}")).body(body).unwrap())).await
            }
        };
        let (head, body) = response?.into_parts();
        let text = String::from_utf8(soon(body.collect()).await?.to_bytes().into()).unwrap();
        Ok(Got { status: head.status.as_u16(), headers: head.headers, text })
    }
}

impl Gate {
    /// Over HTTP/1.1, with this certificate or none.
    pub async fn web(&self, who: Option<Who>) -> Web {
        let (sender, connection) = http1::handshake(TokioIo::new(self.web_tls(who, "http/1.1").await)).await.unwrap();
        tokio::spawn(connection);
        Web { sender: Either::Left(sender), headers: Vec::new() }
    }

    pub async fn web2(&self, who: Option<Who>) -> Web {
        let stream = TokioIo::new(self.web_tls(who, "h2").await);
        let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        Web { sender: Either::Right(sender), headers: Vec::new() }
    }

    pub async fn web_tls(&self, who: Option<Who>, protocol: &str) -> TlsStream<TcpStream> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.home.ca_certificate()).unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let anonymous = || {
            builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth()
        };
        let mut config = who.map_or_else(anonymous, |who| (*self.credentials(who).client).clone());
        config.alpn_protocols = vec![protocol.into()];
        let socket = TcpStream::connect(self.config.observer.http.as_ref().unwrap()).await.unwrap();
        let name = interlock_certs::server_name(Role::Observer).try_into().unwrap();
        TlsConnector::from(Arc::new(config)).connect(name, socket).await.unwrap()
    }

    /// A new token that the Observer already knows.
    pub async fn token(&self, agent: &str) -> String {
        let token = self.cli(&["token", "create", agent, "--yes"]).await.exits(0).stdout.trim().to_owned();
        let is_known =
            async || (self.web(None).await.bearing(&token).get("/v1/tools").await.status == 200).then_some(());
        eventually("the Observer knows the token", is_known).await;
        token
    }
}
