//! The MCP gateway. It answers the protocol itself, and whatever reaches a server goes through the intake.

mod call;
mod changes;
pub mod fault;
mod headers;
mod http;
mod library;
pub mod message;
mod relay;
pub mod results;
mod tools;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt as _, stream};
use interlock_core::{
    catalogue::Offer,
    limits::{MCP_BEAT_MS, MCP_MAX_WAIT_MS, MCP_WAIT_MS},
};
use interlock_runtime::{Stream, server::Hangup};
use serde_json::json;
use tokio::time::timeout;
use tonic::{Request, Status};

use self::fault::Fault;
use self::message::{LATEST_WITH_OPENING, Members, Message, OPENED, Reply, members, notification, versions};
pub use self::{http::routes, relay::Relayed};
use crate::desk::{Agent, Desk};

const BEAT: Duration = Duration::from_millis(MCP_BEAT_MS);

/// The sender of one message. Nothing outlives the message, so a restart loses no session.
struct Client {
    desk: Arc<Desk>,
    agent: Agent,
    /// Its identity, and its place in the quotas.
    asking: Request<()>,
    hangup: Hangup,
    /// The one server that it sees, under that server's own names.
    server: Option<String>,
    /// The gate's session that its calls are part of, or empty. It has nothing to do with MCP's own.
    session: String,
    /// How long its call waits for approval.
    patience: Duration,
    /// Set by a relay, which tries again when the gate fails.
    retry_key: Option<String>,
    /// Notifications that earlier tries brought.
    heard: u32,
    /// What its call waits for, unless that is the tool.
    waiting: Mutex<Option<String>>,
}

enum Response {
    Nothing,
    Whole(Reply),
    Stream(Stream<String>),
}

impl Client {
    fn new(
        desk: &Arc<Desk>,
        asking: Request<()>,
        server: Option<String>,
        session: String,
        wait: Option<u64>,
    ) -> Result<Self, Status> {
        let patience = wait.map_or(MCP_WAIT_MS, |seconds| seconds.saturating_mul(1000));
        if patience > MCP_MAX_WAIT_MS {
            return Err(Status::invalid_argument(format!("wait: the limit is {} seconds", MCP_MAX_WAIT_MS / 1000)));
        }
        Ok(Self {
            desk: desk.clone(),
            agent: Agent::of(&asking)?,
            hangup: Hangup::of(&asking)?,
            asking,
            server,
            session,
            patience: Duration::from_millis(patience),
            retry_key: None,
            heard: 0,
            waiting: Mutex::default(),
        })
    }

    /// A quick answer comes whole. A slow one becomes a stream, which tells of progress if the client asked for that.
    async fn exchange(self, message: Message) -> Result<Response, Status> {
        if message.id.is_none() {
            return Ok(Response::Nothing);
        }
        if message.method == "subscriptions/listen" {
            return self.listen(&message).await;
        }
        let (client, token) = (Arc::new(self), message.params.meta.progress_token.clone());
        let mut work = Box::pin({
            let client = client.clone();
            async move { client.reply(&message, client.dispatch(&message).await) }
        });
        if let Ok(reply) = timeout(BEAT, &mut work).await {
            return reply.map(Response::Whole);
        }
        // The action goes on when the stream is dropped, and then sees that its caller has gone.
        let work = tokio::spawn(work);
        let messages = stream::unfold(Some((work, u64::from(client.heard) + 1)), move |state| {
            let (client, token) = (client.clone(), token.clone());
            async move {
                let (mut work, beat) = state?;
                let ended = match token {
                    None => work.await,
                    Some(token) => match timeout(BEAT, &mut work).await {
                        Ok(ended) => ended,
                        Err(_) => {
                            let params = json!({"progressToken": token, "progress": beat, "message": client.doing()});
                            return Some((Ok(notification("notifications/progress", &params)), Some((work, beat + 1))));
                        }
                    },
                };
                let reply = ended.unwrap_or_else(|_| Err(Status::internal("the call broke off")));
                Some((reply.map(|reply| reply.json), None))
            }
        });
        Ok(Response::Stream(messages.boxed()))
    }

    async fn dispatch(&self, message: &Message) -> Result<Members, Fault> {
        let Message { method, params, is_stateless, .. } = message;
        if params.input_responses.is_some() || params.request_state.is_some() {
            return Err(Fault::params("Interlock asks for no input, so leave out inputResponses and requestState"));
        }
        if params.cursor.as_ref().is_some_and(|cursor| !cursor.is_empty()) {
            return Err(Fault::params("Interlock gives each list whole, so leave out the cursor"));
        }
        let capabilities =
            || json!({"tools": {"listChanged": true}, "resources": {}, "prompts": {}, "completions": {}});
        let info = || json!({"name": "interlock", "version": env!("CARGO_PKG_VERSION")});
        match (method.as_str(), is_stateless) {
            ("server/discover", true) => Ok(members(&json!({
                "supportedVersions": versions(),
                "capabilities": capabilities(),
                "_meta": {"io.modelcontextprotocol/serverInfo": info()},
            }))),
            ("initialize", false) => {
                let asked = params.protocol_version.as_deref().filter(|asked| OPENED.contains(asked));
                let version = asked.unwrap_or(LATEST_WITH_OPENING);
                Ok(members(&json!({"protocolVersion": version, "capabilities": capabilities(), "serverInfo": info()})))
            }
            // The gateway sends no log messages, at any level.
            ("ping" | "logging/setLevel", false) => Ok(Members::new()),
            ("tools/list", _) => self.list_tools().await,
            ("tools/call", _) => self.call_tool(params).await,
            ("resources/list", _) => self.list(library::RESOURCES).await,
            ("resources/templates/list", _) => self.list(library::TEMPLATES).await,
            ("prompts/list", _) => self.list(library::PROMPTS).await,
            ("resources/read" | "prompts/get" | "completion/complete", _) => self.fetch(message).await,
            _ => Err(Fault::no_method(message)),
        }
    }

    fn reply(&self, message: &Message, outcome: Result<Members, Fault>) -> Result<Reply, Status> {
        match outcome {
            Err(Fault::Gate(status)) if self.retry_key.is_some() => Err(status),
            outcome => Ok(message.reply(outcome)),
        }
    }

    /// Whether the offer stands for this method, at a server that the client sees.
    fn sees(&self, offer: &Offer, method: &str) -> bool {
        match &offer.mcp {
            Some(mcp) => mcp.method == method && self.server.as_ref().is_none_or(|server| *mcp.server == **server),
            None => method == "tools/call" && self.server.is_none(),
        }
    }

    fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.asking.metadata().clone(), self.asking.extensions().clone(), message)
    }
}
