//! `interlock mcp`: relays an MCP client's stdio to the Observer, which holds all the logic.

mod relay;

use std::{
    collections::HashMap,
    io::{self, BufRead, Read as _},
    sync::Arc,
};

use interlock_core::{
    Name,
    limits::{AGENT_MESSAGE_BYTES, MCP_MAX_WAIT_MS},
    session::SessionId,
};
use serde::Deserialize;
use serde_json::Value;
use tokio::{sync::mpsc, task::JoinSet};

use self::relay::{Relay, fail};
use crate::{
    Global,
    error::{Exit, Result},
    input::BOM,
};

const INVALID_REQUEST: i64 = -32600;

#[derive(clap::Args)]
pub struct Options {
    /// Show only this server of tools.yaml, under its own tool names
    #[arg(long, value_name = "S")]
    server: Option<Name>,
    /// Make every call in this session
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// How long a call waits for approval before it answers that it is pending [default: 25]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(..=MCP_MAX_WAIT_MS / 1000))]
    wait: Option<u64>,
}

/// As much of a message as the relay reads. The Observer answers one that is malformed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    id: Value,
    method: String,
    params: Option<Cancelled>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cancelled {
    request_id: Value,
}

/// Ends with its input. That cancels every request, so a client that has left starts nothing.
pub async fn run(global: &Global, options: Options) -> Result<Exit> {
    let relay = Arc::new(Relay::new(global, options)?);
    let (sender, mut lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut stdin = io::stdin().lock();
        while let Some(line) = read_line(&mut stdin).transpose()
            && sender.blocking_send(line).is_ok()
        {}
    });
    let (mut tasks, mut requests, mut is_open) = (JoinSet::new(), HashMap::new(), false);
    while let Some(line) = lines.recv().await.transpose()? {
        while let Some(ended) = tasks.try_join_next_with_id() {
            requests.remove(&ended.map_or_else(|aborted| aborted.id(), |(task, ())| task));
        }
        if line.len() > AGENT_MESSAGE_BYTES {
            fail(
                &Value::Null,
                INVALID_REQUEST,
                &format!("the message is past the limit of {AGENT_MESSAGE_BYTES} bytes"),
            );
            continue;
        }
        let json = line.strip_prefix(BOM.as_bytes()).unwrap_or(&line).trim_ascii();
        let Head { id, method, params } = serde_json::from_slice(json).unwrap_or_default();
        match method.as_str() {
            _ if json.is_empty() => (),
            "notifications/cancelled" => {
                let cancelled = params.unwrap_or_default().request_id;
                for (id, task) in requests.values() {
                    if *id == cancelled {
                        tokio::task::AbortHandle::abort(task);
                    }
                }
            }
            "notifications/initialized" => {
                if !std::mem::replace(&mut is_open, true) {
                    tasks.spawn(relay.clone().carry(Vec::new(), Value::Null, true));
                }
            }
            _ => {
                let task = tasks.spawn(relay.clone().carry(json.into(), id.clone(), method == "subscriptions/listen"));
                requests.insert(task.id(), (id, task));
            }
        }
    }
    Ok(Exit::Done)
}

/// Of a line that is past the limit, it keeps just enough to show that.
fn read_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    input.take(AGENT_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() > AGENT_MESSAGE_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}
