//! The gateway over streamable HTTP.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    response::IntoResponse as _,
    routing::{MethodRouter, any},
};
use http::{HeaderValue, Method, StatusCode, header};
use interlock_core::{ActionId, Digest, limits::MCP_KEEP_ALIVE_MS};
use interlock_runtime::{fresh, server::Hangup, web::json_response};
use percent_encoding::percent_decode_str;
use tokio::sync::watch;
use tokio_stream::StreamExt as _;

use super::{
    Client, Response,
    fault::Fault,
    headers::{VERSION, check_host, one},
    message::{Message, OPENED, Raw},
};
use crate::{
    desk::Desk,
    web::asker::{Answered, Asker, number},
};

const SESSION: &str = "mcp-session-id";

/// The requests in flight that a message can cancel, by session, JSON-RPC id and arrival. Each holds its line.
#[derive(Default)]
struct Lines(Mutex<BTreeMap<(Digest, Digest, ActionId), watch::Sender<()>>>);

pub fn routes(desk: Arc<Desk>) -> Router {
    let lines = Arc::<Lines>::default();
    let route: MethodRouter<_> = any(move |asker| serve(asker, lines));
    Router::new().route("/mcp", route.clone()).route("/mcp/{server}", route).with_state(desk)
}

async fn serve(asker: Asker, lines: Arc<Lines>) -> Answered {
    let Asker { desk, head, body } = &asker;
    if let Err(fault) = check_host(head, &desk.node.config.observer) {
        return Ok(refused(fault));
    }
    let [wait] = asker.query(["wait"])?;
    let wait = (!wait.is_empty()).then(|| number("wait", &wait)).transpose()?;
    let server = head.uri.path().strip_prefix("/mcp/").map(|name| percent_decode_str(name).decode_utf8_lossy().into());
    let mut client = Client::new(desk, asker.asks(()), server, asker.session(None)?, wait)?;
    let (version, session) = (one(&head.headers, VERSION), one(&head.headers, SESSION).unwrap_or_default());
    let session = Digest::of_parts(&[client.agent.name.as_bytes(), b"\n", session.as_bytes()]);

    if head.method == Method::GET && version.is_none_or(|version| OPENED.contains(&version)) {
        return Ok(written(client.announce()));
    }
    if head.method != Method::POST {
        if head.method == Method::DELETE {
            lines.cancel(session, None);
        }
        let mut response = refused(Fault::request(StatusCode::METHOD_NOT_ALLOWED, "POST one MCP message"));
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"));
        return Ok(response);
    }
    let message = match Message::read(body.clone(), version.map(String::from)).await {
        Ok(message) => message,
        Err(reply) => return Ok(written(Response::Whole(reply))),
    };
    if let Err(fault) = client.check_agreement(&head.headers, &message) {
        return Ok(written(Response::Whole(message.reply(Err(fault)))));
    }
    // In the stateless revision, a client cancels by closing the response.
    match (&message.id, &message.params.request_id) {
        (Some(id), _) if !message.is_stateless => lines.enter(session, id, &mut client),
        (None, Some(id)) if message.method == "notifications/cancelled" => lines.cancel(session, Some(id)),
        _ => (),
    }
    let opens = message.method == "initialize" && !message.is_stateless;
    let mut response = written(client.exchange(message).await?);
    // It only keeps one client's ids apart from another's. Nothing is stored under it.
    if opens && let Ok(session) = fresh::id().to_string().parse() {
        response.headers_mut().insert(SESSION, session);
    }
    Ok(response)
}

impl Lines {
    /// From now on the client counts as gone if it hangs up or cancels.
    fn enter(self: Arc<Self>, session: Digest, id: &Raw, client: &mut Client) {
        let (key, (line, hangup)) = ((session, digest(id), fresh::id()), Hangup::new());
        self.lock().insert(key, line);
        client.asking.extensions_mut().insert(hangup.clone());
        let connection = std::mem::replace(&mut client.hangup, hangup);
        tokio::spawn(async move {
            connection.wait().await;
            self.lock().remove(&key);
        });
    }

    fn cancel(&self, session: Digest, id: Option<&Raw>) {
        let (first, last) = id.map_or((Digest([0; _]), Digest([u8::MAX; _])), |id| (digest(id), digest(id)));
        let range = (session, first, ActionId::nil())..=(session, last, ActionId::max());
        self.lock().extract_if(range, |_, _| true).for_each(drop);
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<(Digest, Digest, ActionId), watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn digest(id: &Raw) -> Digest {
    Digest::of_parts(&[id.get().as_bytes()])
}

fn refused(fault: Fault) -> axum::response::Response {
    written(Response::Whole(Message::default().reply(Err(fault))))
}

fn written(response: Response) -> axum::response::Response {
    match response {
        Response::Nothing => StatusCode::ACCEPTED.into_response(),
        Response::Whole(reply) => (reply.status, json_response(reply.json)).into_response(),
        Response::Stream(messages) => {
            let messages = messages.map_while(Result::ok).timeout_repeating(keep_alive());
            let events = messages.map(|json| json.map_or(":\n\n".into(), |json| format!("data: {json}\n\n")));
            let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-store")];
            (headers, Body::from_stream(events.map(Ok::<String, Infallible>))).into_response()
        }
    }
}

fn keep_alive() -> tokio::time::Interval {
    let period = Duration::from_millis(MCP_KEEP_ALIVE_MS);
    tokio::time::interval_at(tokio::time::Instant::now() + period, period)
}
