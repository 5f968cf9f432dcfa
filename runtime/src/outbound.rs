//! The HTTP client for whatever lies outside the deployment.

use std::{error::Error, iter, time::Duration};

use interlock_core::limits::{HTTP_CONNECT_MS, HTTP_IDLE_MS};
use reqwest::Client;

/// A client that neither retries nor follows a redirect. With `tls`, it reads the system's CA store.
///
/// Below reqwest, hyper-util moves a request to a new connection only if none of it was written to the old one.
pub fn http_client(tls: bool) -> Result<Client, String> {
    // An error means that a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is the one crypto backend here")]
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let builder = if tls { Client::builder() } else { Client::builder().tls_certs_only([]) };
    builder
        .no_proxy()
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_millis(HTTP_CONNECT_MS))
        .pool_idle_timeout(Duration::from_millis(HTTP_IDLE_MS))
        .user_agent(concat!("interlock/", env!("CARGO_PKG_VERSION")))
        .build()
        .map_err(causes)
}

pub fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
