//! A scriptable MCP server that keeps every message it was sent. It is reached over HTTP, or over stdio through a
//! relay that the launcher runs.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
};

use bytes::Bytes;
use futures_util::{StreamExt as _, stream};
use http::{Request, Response};
use http_body_util::{BodyExt as _, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader},
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
};

use super::{Gate, SECRET, Who, eventually};

pub const STATELESS: &str = "2026-07-28";
pub const SESSIONS: &str = "2025-11-25";

/// It demands [`SECRET`]: as a bearer token, or in the relay's environment. A call is answered by
/// [`Script::answers`], or else with its arguments as text. But `slow` waits for [`Upstream::release`], and `crash`
/// hangs up.
#[derive(Clone)]
pub struct Upstream {
    addresses: [SocketAddr; 2],
    script: Arc<Mutex<Script>>,
    released: watch::Sender<bool>,
}

#[derive(Default)]
pub struct Script {
    /// The one revision that it speaks.
    pub revision: &'static str,
    pub capabilities: Value,
    pub tools: Vec<Value>,
    /// Tools on a page, or 0 for all.
    pub page: usize,
    /// Every page names the same next one.
    pub loops: bool,
    /// By tool or method: what follows the id in the response, such as `"result":{}`.
    pub answers: HashMap<String, String>,
    /// By tool or method: lines that come before the response.
    pub before: HashMap<String, Vec<String>>,
    /// Methods that get no answer, and methods on which it hangs up.
    pub ignores: Vec<&'static str>,
    pub dies_on: Vec<&'static str>,
    /// Methods that wait as `slow` does.
    pub delays: Vec<&'static str>,
    /// HTTP answers are event streams.
    pub streams: bool,
    /// The HTTP session that it knows.
    pub session: u32,
    /// Each message. One that came over HTTP has its `headers` added.
    pub seen: Vec<Value>,
    /// How often the relay has started, and ended.
    pub starts: usize,
    pub ends: usize,
    /// HTTP requests of any kind.
    pub requests: usize,
    listeners: Vec<Outlet>,
}

/// `None` hangs up.
type Outlet = mpsc::UnboundedSender<Option<String>>;

/// A tool that takes an optional `text`.
pub fn tool(name: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    json!({"name": name, "description": format!("The tool {name}"), "inputSchema": schema})
}

impl Upstream {
    pub async fn start(revision: &'static str, tools: &[&str]) -> Self {
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (pipes, web) = (bind().await, bind().await);
        let (capabilities, tools) = (json!({"tools": {"listChanged": true}}), tools.iter().map(|name| tool(name)));
        let upstream = Self {
            addresses: [&pipes, &web].map(|listener| listener.local_addr().unwrap()),
            script: Mutex::new(Script { revision, capabilities, tools: tools.collect(), ..Script::default() }).into(),
            released: watch::channel(false).0,
        };
        let serving = upstream.clone();
        tokio::spawn(async move {
            loop {
                let upstream = serving.clone();
                tokio::select! {
                    Ok((socket, _)) = pipes.accept() => drop(tokio::spawn(async move {
                        drop(upstream.relayed(socket).await);
                        upstream.script().ends += 1;
                    })),
                    Ok((socket, _)) = web.accept() => {
                        let service = service_fn(move |request| upstream.clone().posted(request));
                        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
                    }
                }
            }
        });
        upstream
    }

    /// Its keys as one of the `servers`, to stand between braces.
    pub fn stdio(&self) -> String {
        let relay = self.relay();
        format!("argv: [bash, -c, '{relay}'], env: {{TOKEN: '{{secret:token}}'}}, sandbox: {{network: true}}")
    }

    /// A script for bash.
    pub fn relay(&self) -> String {
        let port = self.addresses[0].port();
        format!("exec 3<>/dev/tcp/127.0.0.1/{port}; echo $TOKEN >&3; cat <&0 >&3 & exec cat <&3")
    }

    pub fn http(&self) -> String {
        format!("url: '{}', headers: {{Authorization: 'Bearer {{secret:token}}'}}", self.url())
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.addresses[1])
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    /// Answers a tool or a method with this JSON text.
    pub fn result(&self, key: &str, result: &str) {
        self.script().answers.insert(key.into(), format!(r#""result":{result}"#));
    }

    pub fn seen(&self, method: &str) -> Vec<Value> {
        self.script().seen.iter().filter(|message| message["method"] == method).cloned().collect()
    }

    /// How many `tools/call`s it saw.
    pub fn calls(&self) -> usize {
        self.seen("tools/call").len()
    }

    pub async fn sees(&self, method: &str, count: usize) {
        eventually(&format!("upstream sees {method}"), async || (self.seen(method).len() >= count).then_some(())).await;
    }

    pub fn release(&self) {
        self.released.send_replace(true);
    }

    /// Says that its tools have changed, once somebody listens.
    pub async fn announce(&self) {
        let changed = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}).to_string();
        let told = || self.script().listeners.iter().filter(|it| it.send(Some(changed.clone())).is_ok()).count();
        eventually("the Executor listens", async || (told() > 0).then_some(())).await;
    }

    async fn relayed(&self, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let ((input, mut output), (outlet, mut said)) = (socket.into_split(), mpsc::unbounded_channel());
        let mut lines = BufReader::new(input).lines();
        if lines.next_line().await?.as_deref() != Some(SECRET) {
            return Ok(());
        }
        self.script().starts += 1;
        if self.script().revision != STATELESS {
            self.script().listeners.push(outlet.clone());
        }
        loop {
            tokio::select! {
                line = lines.next_line() => match line? {
                    Some(line) => self.hear(serde_json::from_str(&line)?, outlet.clone()),
                    None => return Ok(()),
                },
                line = said.recv() => match line.flatten() {
                    Some(line) => output.write_all((line + "\n").as_bytes()).await?,
                    None => return Ok(()),
                },
            }
        }
    }

    async fn posted(
        self,
        request: Request<Incoming>,
    ) -> io::Result<Response<impl hyper::body::Body<Data = Bytes, Error = io::Error>>> {
        self.script().requests += 1;
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let mut message = serde_json::from_slice(&body).unwrap_or_else(|_| json!({"method": head.method.as_str()}));
        message["headers"] =
            head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
        let has_sessions = self.script().revision != STATELESS;
        let session = self.script().session.to_string();
        let listens = message["method"] == "GET" || message["method"] == "subscriptions/listen";
        let status = match &message["headers"] {
            headers if headers["authorization"] != format!("Bearer {SECRET}") => 401,
            headers if has_sessions && message["method"] != "initialize" && headers["mcp-session-id"] != session => 404,
            _ if listens || message["id"].is_number() && message["method"].is_string() => 200,
            _ => 202,
        };
        let (outlet, mut said) = mpsc::unbounded_channel();
        match status {
            200 | 202 => self.hear(message, outlet),
            _ => drop(outlet),
        }
        let streams = listens || self.script().streams;
        let frame = move |line: Option<String>| {
            let line = line.ok_or(io::ErrorKind::ConnectionAborted)?;
            Ok(Frame::data(Bytes::from(if streams { format!("event: message\r\ndata: {line}\r\n\r\n") } else { line })))
        };
        let body = StreamBody::new(stream::poll_fn(move |context| said.poll_recv(context)).map(frame));
        let kind = if streams { "text/event-stream" } else { "application/json" };
        let response = Response::builder().status(status).header("content-type", kind);
        Ok(if has_sessions { response.header("mcp-session-id", session) } else { response }.body(body).unwrap())
    }

    fn hear(&self, message: Value, outlet: Outlet) {
        let mut script = self.script();
        script.seen.push(message.clone());
        let (method, params) = (message["method"].as_str().unwrap_or_default(), &message["params"]);
        let key = params["name"].as_str().filter(|_| method == "tools/call").unwrap_or(method);
        if key == "crash" || script.dies_on.contains(&method) {
            return drop(outlet.send(None));
        }
        if method == "GET" || method == "subscriptions/listen" {
            let acknowledged = json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged"});
            drop(outlet.send(Some(if method == "GET" { String::new() } else { acknowledged.to_string() })));
            return script.listeners.push(outlet);
        }
        if message["id"].is_null() || method.is_empty() || script.ignores.contains(&method) {
            return;
        }
        script.before.get(key).into_iter().flatten().for_each(|line| drop(outlet.send(Some(line.clone()))));
        let answer = script.answers.get(key).cloned().unwrap_or_else(|| match script.result(method, params) {
            Some(result) => format!(r#""result":{result}"#),
            None => r#""error":{"code":-32601,"message":"Method not found"}"#.into(),
        });
        let line = format!(r#"{{"jsonrpc":"2.0","id":{},{answer}}}"#, message["id"]);
        let (waits, mut released) = (key == "slow" || script.delays.contains(&method), self.released.subscribe());
        tokio::spawn(async move {
            drop(released.wait_for(|&released| released || !waits).await);
            drop(outlet.send(Some(line)));
        });
    }
}

impl Script {
    fn result(&self, method: &str, params: &Value) -> Option<Value> {
        let (revision, capabilities, is_stateless) = (self.revision, &self.capabilities, self.revision == STATELESS);
        if is_stateless != (params["_meta"]["io.modelcontextprotocol/protocolVersion"] == STATELESS) {
            return None;
        }
        let mut result = match method {
            "server/discover" => json!({"supportedVersions": [revision], "capabilities": capabilities}),
            "initialize" => json!({"protocolVersion": revision, "capabilities": capabilities}),
            "tools/list" => {
                let from = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
                let to = if self.page == 0 { self.tools.len() } else { self.tools.len().min(from + self.page) };
                let next = if self.loops { Some(0) } else { Some(to).filter(|&to| to < self.tools.len()) };
                json!({"tools": self.tools[from..to], "nextCursor": next.map(|next| next.to_string())})
            }
            "tools/call" => json!({"content": [{"type": "text", "text": params["arguments"].to_string()}]}),
            _ => return None,
        };
        if is_stateless {
            result["resultType"] = "complete".into();
        }
        Some(result)
    }
}

/// A `tools.yaml` with these servers, each a name and its keys.
pub fn servers(all: &[(&str, &str)]) -> String {
    let all: String = all.iter().map(|(name, keys)| format!("  {name}: {{{keys}}}\n")).collect();
    format!("interlock: 1\nservers:\n{all}")
}

impl Gate {
    /// Waits until the Governor judges calls of this tool by its schema, and no longer as those of an unknown one.
    pub async fn offers(&self, tool: &str) {
        let mut observer = self.caller(Who::Named("alice")).0;
        eventually(&format!("{tool} is offered"), async || {
            let ruling = observer.check(super::request(tool, "{}")).await.ok()?.into_inner();
            (!ruling.reason.contains("no Executor offers")).then_some(())
        })
        .await;
    }
}
