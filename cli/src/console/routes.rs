//! Which code answers which request.

use std::{collections::HashMap, convert::Infallible, rc::Rc, str::FromStr, time::Duration};

use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt as _, Limited};
use hyper::body::Incoming;
use interlock_core::{
    ActionId,
    limits::{AGENT_MESSAGE_BYTES, REQUEST_MS},
};
use tokio::{task::spawn_local, time::timeout};

use super::{
    Console, WAIT,
    frame::Page,
    guard::{self, Entry},
    text,
};
use crate::error::{Error, Result};

const TEXT: &str = "text/plain; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";
const FILES: [(&str, &str, &str); 3] = [
    ("console.css", "text/css", include_str!("../../templates/console/console.css")),
    ("console.js", "text/javascript", include_str!("../../templates/console/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../templates/console/icon.svg")),
];

type Reply = http::Result<Response<String>>;

/// The fields of a query or a form.
pub struct Form(HashMap<String, String>);

impl Form {
    fn read(encoded: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |value| value.trim())
    }

    pub fn parsed<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<T> {
        self.text(name).parse().map_err(|cause| Error::Usage(format!("{name}: {cause}")))
    }

    /// `None` for an empty field.
    pub fn given<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<Option<T>> {
        (!self.text(name).is_empty()).then(|| self.parsed(name)).transpose()
    }
}

impl Console {
    pub(super) async fn respond(self: Rc<Self>, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
        let (head, body) = request.into_parts();
        let reply = match self.guard.admit(&head) {
            Err(why) => say(StatusCode::FORBIDDEN, TEXT, why.into()),
            Ok(Entry::First { root, cookie }) => to(root).header(header::SET_COOKIE, cookie).body(String::new()),
            Ok(Entry::Page(name)) if head.method == Method::GET => {
                let seen = head.headers.get("interlock-seen").and_then(|seen| seen.to_str().ok());
                self.get(name, &Form::read(head.uri.query().unwrap_or_default().as_bytes()), seen).await
            }
            Ok(Entry::Page(name)) if head.method == Method::POST => {
                match timeout(Duration::from_millis(REQUEST_MS), Limited::new(body, AGENT_MESSAGE_BYTES).collect())
                    .await
                {
                    Ok(Ok(body)) => {
                        // In a task of its own, a halt goes through even if its connection is closed.
                        let (console, name, form) = (self.clone(), name.to_owned(), Form::read(&body.to_bytes()));
                        let posted = spawn_local(async move { console.post(&name, &form).await }).await;
                        posted.unwrap_or_else(|cause| say(StatusCode::INTERNAL_SERVER_ERROR, TEXT, cause.to_string()))
                    }
                    _ => say(StatusCode::PAYLOAD_TOO_LARGE, TEXT, format!("The limit is {AGENT_MESSAGE_BYTES} bytes.")),
                }
            }
            Ok(Entry::Page(_)) => say(StatusCode::METHOD_NOT_ALLOWED, TEXT, "Use GET or POST.".into()),
        };
        let mut response = reply.unwrap_or_default();
        guard::protect(response.headers_mut());
        Ok(response)
    }

    /// A page that is open asks again with the `seen` that it came with, and gets nothing unless something has changed.
    async fn get(&self, name: &str, query: &Form, seen: Option<&str>) -> Reply {
        if let Some((_, kind, content)) = FILES.iter().find(|(file, ..)| *file == name) {
            return say(StatusCode::OK, kind, (*content).into());
        }
        let failed = |error: Error| say(StatusCode::BAD_GATEWAY, TEXT, error.to_string());
        match name {
            "receipt" => {
                return self
                    .receipt(query)
                    .await
                    .map_or_else(failed, |json| say(StatusCode::OK, "application/json", json));
            }
            "proofs" => {
                return self
                    .proofs(query)
                    .await
                    .map_or_else(failed, |html| say(StatusCode::OK, HTML, text::reveal(&html)));
            }
            "impact" => {
                return self
                    .impact(query)
                    .await
                    .map_or_else(failed, |html| say(StatusCode::OK, HTML, text::reveal(&html)));
            }
            _ => (),
        }
        let (version, _) = tokio::join!(self.version(), self.catch_up());
        if seen == Some(&version) {
            return say(StatusCode::NO_CONTENT, TEXT, String::new());
        }
        let page = async {
            match name {
                "" => self.first_page(query).await,
                "inbox" => self.inbox_page(query).await,
                "activity" => self.activity_page(query).await,
                "action" => self.action_page(query).await,
                "trends" => self.trends_page(query).await,
                "constitution" => self.constitution_page(),
                "proposal" => self.proposal_page(query),
                "version" => self.version_page(query).await,
                _ => Err(Error::Usage("there is no such page".into())),
            }
        };
        let page = async {
            timeout(3 * WAIT, page).await.unwrap_or_else(|_| Err(Error::Usage("the gate is not answering".into())))
        };
        match self.framed(page, version, seen.is_none()).await {
            Ok(html) => say(StatusCode::OK, HTML, text::reveal(&html)),
            Err(error) => failed(error),
        }
    }

    async fn first_page(&self, query: &Form) -> Result<Page> {
        match self.tabs().first().map(|tab| tab.0) {
            Some("inbox") => self.inbox_page(query).await,
            _ => self.constitution_page(),
        }
    }

    async fn post(&self, name: &str, form: &Form) -> Reply {
        let (done, next) = match name {
            "vote" => (self.vote(form).await, "inbox"),
            "resolve" => (self.resolve(form).await, "inbox"),
            "sign" => (self.sign(form).await, "constitution"),
            "halt" => (self.halt(form).await, "./"),
            "resume" => (self.resume(form).await, "./"),
            "try" => {
                self.try_call(form);
                return to("constitution#try").body(String::new());
            }
            _ => return say(StatusCode::NOT_FOUND, TEXT, "There is no such form.".into()),
        };
        let again = form.parsed::<ActionId>("id").ok().filter(|_| done.is_err() && next == "inbox");
        self.notice.replace(Some(done.map_err(|error| error.to_string())));
        to(&again.map_or(next.into(), |id| format!("inbox?id={id}"))).body(String::new())
    }
}

fn say(status: StatusCode, kind: &str, body: String) -> Reply {
    Response::builder().status(status).header(header::CONTENT_TYPE, kind).body(body)
}

fn to(location: &str) -> http::response::Builder {
    Response::builder().status(StatusCode::SEE_OTHER).header(header::LOCATION, location)
}
