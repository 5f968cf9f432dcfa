//! An MCP client's two ways in.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::harness::{Gate, Got, Web, soon};

pub const STATELESS: &str = "2026-07-28";
const VERSION: &str = "io.modelcontextprotocol/protocolVersion";

/// `interlock mcp`.
pub struct Relay {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Relay {
    pub fn start(gate: &Gate, agent: &str, options: &[&str]) -> Self {
        let mut command = Command::from(gate.command(&[&["--as", agent, "mcp"], options].concat()));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    pub async fn write(&mut self, line: &str) {
        soon(self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes())).await.unwrap();
    }

    pub async fn send(&mut self, message: Value) {
        self.write(&message.to_string()).await;
    }

    pub async fn line(&mut self) -> String {
        soon(self.lines.next_line()).await.unwrap().unwrap()
    }

    pub async fn next(&mut self) -> Value {
        serde_json::from_str(&self.line().await).unwrap()
    }

    /// The next message that tells of no progress.
    pub async fn response(&mut self) -> Value {
        loop {
            let message = self.next().await;
            if message["method"] != "notifications/progress" {
                return message;
            }
        }
    }

    pub async fn ask(&mut self, request: Value) -> Value {
        self.send(request.clone()).await;
        let response = self.response().await;
        assert_eq!(response["id"], request["id"], "{response}");
        response
    }

    /// Closes its input, as a client does that leaves.
    pub async fn leave(mut self) {
        assert!(soon(self.child.wait()).await.unwrap().success());
    }
}

impl Web {
    /// Posts a message with the headers that its revision demands.
    pub async fn mcp(&mut self, path: &str, message: &Value) -> Got {
        let (own, params) = (self.headers.clone(), &message["params"]);
        if params["_meta"][VERSION].is_string() {
            let name = params.get("name").unwrap_or(&params["uri"]);
            let said = [
                ("mcp-protocol-version", &params["_meta"][VERSION]),
                ("mcp-method", &message["method"]),
                ("mcp-name", name),
            ];
            self.headers.extend(said.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.into()))));
        }
        let got = self.post(path, message).await;
        self.headers = own;
        got
    }
}

impl Got {
    /// The response, which on a busy machine may end a stream.
    pub fn json(&self) -> Value {
        let last = self.text.lines().rev().find_map(|line| line.strip_prefix("data: "));
        serde_json::from_str(last.unwrap_or(&self.text)).unwrap_or_else(|cause| panic!("{cause}: {self:#?}"))
    }
}

pub fn message(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    message(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

pub fn stateless(mut message: Value) -> Value {
    message["params"]["_meta"][VERSION] = STATELESS.into();
    message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    message
}
