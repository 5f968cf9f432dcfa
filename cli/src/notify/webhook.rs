//! One post to the webhook. No message made here quotes any part of its URL.

use std::time::Duration;

use http::{
    StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use interlock_core::limits::{NOTICE_POST_MS, SECRET_BYTES};
use interlock_runtime::{
    home::Home,
    outbound::{causes, http_client},
};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use serde_json::Value;
use url::{Host, Url};
use zeroize::Zeroizing;

use crate::{
    certs::slot::Slot,
    error::{Error, Result},
    input::BOM,
};

/// In the notifier's directory. Whoever knows the URL can post, so it is kept as a key is.
pub const URL_FILE: &str = "webhook.key";

pub struct Webhook(Url);

#[derive(Default)]
pub struct Failure {
    pub cause: String,
    /// The webhook answered that it will not take this message.
    pub is_refusal: bool,
    pub retry_after: Duration,
}

impl Webhook {
    pub fn of(home: &Home) -> Result<Self> {
        let dir = home.notifier_dir();
        if matches!(dir.join(URL_FILE).try_exists(), Ok(false)) {
            return Err(Error::Secret("no webhook is set; run `interlock notify set < FILE`".into()));
        }
        let text = Zeroizing::new(Slot::open(&dir)?.read(URL_FILE, SECRET_BYTES as usize)?);
        Self::parse(&text).map_err(|problem| Error::file(&dir.join(URL_FILE), problem))
    }

    pub fn parse(text: &str) -> Result<Self, &'static str> {
        // The parser would join lines.
        let line = Some(text.trim_start_matches(BOM).trim()).filter(|line| !line.contains(char::is_whitespace));
        let url = line.and_then(|line| Url::parse(line).ok()).ok_or("expected the webhook's URL, and nothing else")?;
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        match url.scheme() == "https" || url.scheme() == "http" && is_local {
            true => Ok(Self(url)),
            false => Err("the URL is a secret, so it must start with https://, or with http:// for this machine"),
        }
    }

    pub async fn post(&self, message: &Value) -> Result<(), Failure> {
        let unanswered = |cause: String| {
            // A certificate for the wrong name is reported with the name that was wanted.
            let cause = cause.replace(self.0.host_str().unwrap_or("://"), "its host");
            Failure { cause: format!("the webhook is not answering: {cause}"), ..Failure::default() }
        };
        let request = http_client(self.0.scheme() == "https").map_err(unanswered)?.post(self.0.clone());
        let request = request.header(CONTENT_TYPE, "application/json").body(message.to_string());
        let response = request.timeout(Duration::from_millis(NOTICE_POST_MS)).send().await;
        let response = response.map_err(|error| unanswered(causes(error)))?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let passes = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        let is_refusal = !passes && !status.is_server_error();
        let advice = if is_refusal { "; check its URL, which `interlock notify set` replaces" } else { "" };
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| wait(value.to_str().ok()?));
        let cause = format!("the webhook answered HTTP {status}{advice}");
        Err(Failure { cause, is_refusal, retry_after: retry_after.unwrap_or_default() })
    }
}

/// `Retry-After` holds seconds or a date.
fn wait(text: &str) -> Option<Duration> {
    let until = || DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(Timestamp::now()).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}
