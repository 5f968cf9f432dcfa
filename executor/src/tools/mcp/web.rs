//! A server over streamable HTTP. Each message is one POST, sent at most once and never redirected.

use std::{sync::OnceLock, time::Duration};

use interlock_core::{
    Fate,
    limits::{HTTP_CONNECT_MS, SERVER_MESSAGE_BYTES},
};
use interlock_runtime::outbound::causes;
use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use tokio::runtime::Handle;
use url::Url;

use super::{
    rpc::{self, Fault, Heard, Pulse, Reply},
    session::{Ask, STATELESS},
};
use crate::tools::exchange::fate_of;

const SESSION: &str = "mcp-session-id";
const EVENTS: &str = "text/event-stream";
const PATIENCE: Duration = Duration::from_millis(HTTP_CONNECT_MS);

pub struct Web {
    client: Client,
    url: Url,
    headers: HeaderMap,
    session: OnceLock<HeaderValue>,
    pulse: Pulse,
}

/// Before the stateless revision, hanging up does not cancel a request.
struct Asked<'a>(Option<(&'a Web, &'static str, u64)>);

impl Web {
    pub fn new(client: Client, url: Url, headers: HeaderMap, pulse: Pulse) -> Self {
        Self { client, url, headers, session: OnceLock::new(), pulse }
    }

    pub async fn request(&self, id: u64, text: String, ask: &Ask<'_>, revision: &'static str) -> Reply {
        let mut request = self.post(revision, text);
        if revision == STATELESS {
            request = request.headers(ask.mirrors.headers(ask.method, ask.params));
        }
        let mut asked = Asked((revision != STATELESS && ask.bounds.is_some()).then_some((self, revision, id)));
        ask.mark_started();
        let reply = async {
            let response = self.send(request).await?;
            if let Some(session) = response.headers().get(SESSION).filter(|_| ask.method == "initialize") {
                self.session.get_or_init(|| session.clone());
            }
            self.read(response, revision, Some(id)).await
        };
        let reply = reply.await;
        asked.0 = None;
        reply
    }

    pub async fn tell(&self, text: String, revision: &str) {
        drop(self.post(revision, text).timeout(PATIENCE).send().await);
    }

    /// Hears the notifications of a server that has sessions, until it hangs up.
    pub async fn listen(&self, revision: &str) {
        let response = self.build(Method::GET, revision).header(ACCEPT, EVENTS).send().await;
        if let Some(response) = response.ok().filter(|response| response.status().is_success() && is_stream(response)) {
            rpc::doubt(&self.pulse);
            drop(self.read(response, revision, None).await);
            rpc::doubt(&self.pulse);
        }
    }

    pub fn end_session(&self, revision: &str) {
        if self.session.get().is_some() {
            later(self.build(Method::DELETE, revision));
        }
    }

    fn build(&self, method: Method, revision: &str) -> RequestBuilder {
        let mut headers = self.headers.clone();
        headers.extend(self.session.get().cloned().map(|id| (reqwest::header::HeaderName::from_static(SESSION), id)));
        let request = self.client.request(method, self.url.clone()).headers(headers);
        if revision.is_empty() { request } else { request.header("mcp-protocol-version", revision) }
    }

    fn post(&self, revision: &str, text: String) -> RequestBuilder {
        let own = [(ACCEPT, "application/json, text/event-stream"), (CONTENT_TYPE, "application/json")];
        let own = own.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value)));
        self.build(Method::POST, revision).headers(own.collect()).body(text)
    }

    /// Where the server may have restarted or lost the session, the next listing finds out.
    async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let sent = request.send().await;
        let is_lost = |response: &Response| {
            self.session.get().is_some() && matches!(response.status(), StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND)
        };
        if sent.as_ref().map_or(true, is_lost) {
            rpc::doubt(&self.pulse);
        }
        sent.map_err(|error| match error.is_connect() || error.is_builder() {
            true => Fault::Unsent(format!("the request was not sent: {}", causes(error))),
            false => Fault::Lost(format!("the request got no answer: {}", causes(error))),
        })
    }

    async fn read(&self, mut response: Response, revision: &str, id: Option<u64>) -> Reply {
        let (status, is_stream) = (response.status(), is_stream(&response));
        if fate_of(status) == Fate::Unknown {
            let hint = if status.is_redirection() { "; no redirect is followed, so give the final `url`" } else { "" };
            return Err(Fault::Lost(format!("HTTP {status}{hint}")));
        }
        let broke = |error| Fault::Lost(format!("its answer broke off: {}", causes(error)));
        let (mut events, mut body) = (Events::default(), Vec::new());
        loop {
            let chunk = response.chunk().await.map_err(broke)?;
            let messages = match &chunk {
                Some(chunk) if is_stream => events.feed(chunk),
                Some(chunk) => {
                    body.extend_from_slice(chunk);
                    Vec::new()
                }
                None => vec![std::mem::take(&mut body)],
            };
            if body.len() + events.line.len() + events.data.len() > SERVER_MESSAGE_BYTES {
                return Err(Fault::TooLong);
            }
            for message in messages {
                match rpc::hear(&message, &self.pulse) {
                    Heard::Reply(answered, reply) if Some(answered) == id => return reply,
                    Heard::Request(answer) => self.tell(answer, revision).await,
                    _ => {}
                }
            }
            match chunk {
                None if status.is_success() => return Err(Fault::Lost(format!("HTTP {status}, with no result"))),
                None => return Err(Fault::Failed(format!("HTTP {status}"))),
                Some(_) => {}
            }
        }
    }
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        if let Some((web, revision, id)) = self.0 {
            later(web.post(revision, rpc::cancellation(id)));
        }
    }
}

fn later(request: RequestBuilder) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(request.timeout(PATIENCE).send());
    }
}

fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..EVENTS.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(EVENTS.as_bytes()))
}

/// Server-sent events, of which only the data counts.
#[derive(Default)]
struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    after_return: bool,
}

impl Events {
    /// The data of each event that this chunk ends.
    fn feed(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut ended = Vec::new();
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            if std::mem::replace(&mut self.after_return, piece.ends_with(b"\r")) && piece == b"\n" {
                continue;
            }
            self.line.extend_from_slice(piece);
            let [text @ .., b'\n' | b'\r'] = self.line.as_slice() else { continue };
            match text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).strip_prefix(b"data:") {
                Some(data) => self.data.extend(data.strip_prefix(b" ").unwrap_or(data).iter().chain(b"\n")),
                None if text.is_empty() => ended.push(std::mem::take(&mut self.data)),
                None => {}
            }
            self.line.clear();
        }
        ended
    }
}

#[cfg(test)]
mod tests {
    use super::Events;

    #[test]
    fn events_read_the_same_with_any_line_end_and_cut_anywhere() {
        for end in ["\n", "\r\n", "\r"] {
            let stream = "\u{feff}data: a\n\n: ping\nevent: message\ndata:b\ndata: c\n\ndata: cut".replace('\n', end);
            for size in 1..=stream.len() {
                let mut events = Events::default();
                let read: Vec<_> = stream.as_bytes().chunks(size).flat_map(|chunk| events.feed(chunk)).collect();
                assert_eq!(read, [&b"a\n"[..], b"b\nc\n"], "{end:?} in chunks of {size}");
            }
        }
    }
}
