//! One connection to a server, in whichever revision the server speaks.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use interlock_core::{
    Digest, json,
    limits::{SERVER_PAGES, SERVER_PAUSE_MS, SERVER_PROBE_MS},
};
use interlock_launcher::Job;
use reqwest::{Client, header::HeaderMap};
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Instant, sleep, timeout};
use url::Url;
use zeroize::Zeroizing;

use super::{
    mirror::Mirrors,
    rpc::{Fault, Pulse, Reply},
    stdio::Stdio,
    web::Web,
};
use crate::tools::Bounds;

pub const STATELESS: &str = "2026-07-28";
/// Those that open with `initialize`, newest first.
const OLDER: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const META: &str = concat!(
    r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},"#,
    r#""io.modelcontextprotocol/clientInfo":{"name":"interlock","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""}}"#
);

pub enum Target {
    Stdio { launcher: PathBuf, job: Job },
    Http { client: Client, url: Url, headers: HeaderMap },
}

pub struct Session {
    wire: Wire,
    next: AtomicU64,
    pub pulse: Pulse,
    /// Empty while `initialize` settles it.
    pub revision: &'static str,
    pub capabilities: Value,
}

enum Wire {
    Stdio(Stdio),
    Http(Box<Web>),
}

#[derive(Clone, Copy)]
pub struct Ask<'a> {
    pub method: &'a str,
    /// A compact JSON object.
    pub params: &'a str,
    pub mirrors: &'a Mirrors,
    /// Those of the call, if it is an agent's.
    pub bounds: Option<Bounds<'a>>,
}

/// A result's members.
pub type Page = BTreeMap<String, Box<RawValue>>;

impl<'a> Ask<'a> {
    pub fn own(method: &'a str, params: &'a str) -> Self {
        Self { method, params, mirrors: Mirrors::NONE, bounds: None }
    }

    pub fn mark_started(&self) {
        self.bounds.inspect(|bounds| bounds.mark_started());
    }
}

impl Target {
    /// It changes when the server must be started again.
    pub fn digest(&self) -> Digest {
        Digest::of(&*Zeroizing::new(match self {
            Self::Stdio { job, .. } => json(job),
            Self::Http { url, headers, .. } => {
                let headers: Vec<_> = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
                json(&(url.as_str(), headers))
            }
        }))
    }
}

impl Session {
    pub async fn connect(target: &Target) -> Result<Self, Fault> {
        let pulse = Pulse::default();
        let wire = match target {
            Target::Stdio { launcher, job } => Wire::Stdio(Stdio::start(launcher, job, pulse.clone()).await?),
            Target::Http { client, url, headers } => {
                Wire::Http(Web::new(client.clone(), url.clone(), headers.clone(), pulse.clone()).into())
            }
        };
        Ok(Self { wire, next: AtomicU64::new(1), pulse, revision: "", capabilities: Value::Null })
    }

    /// Asked for the newest revision, an older server answers with an error, says nothing, or exits.
    pub async fn greet(&mut self, target: &Target) -> Result<(), Fault> {
        let probed = timeout(Duration::from_millis(SERVER_PROBE_MS), self.discover()).await;
        if let Ok(Ok(())) = probed {
            return Ok(());
        }
        if self.pulse.borrow().ended.is_some() {
            *self = Self::connect(target).await?;
        }
        match self.initialize().await {
            // It was only slow to start.
            Err(Fault::Error(_)) if probed.is_err() => self.discover().await,
            ended => ended,
        }
    }

    pub async fn request(&self, ask: Ask<'_>) -> Reply {
        let (id, Ask { method, params, .. }) = (self.next.fetch_add(1, Relaxed), ask);
        let open = params.strip_suffix('}').unwrap_or(params);
        let (comma, meta) = match self.revision == STATELESS {
            true => (if open == "{" { "" } else { "," }, META),
            false => ("", ""),
        };
        let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{open}{comma}{meta}}}}}"#);
        match &self.wire {
            Wire::Stdio(stdio) => stdio.request(id, text, &ask).await,
            Wire::Http(web) => web.request(id, text, &ask, self.revision).await,
        }
    }

    /// The last page's other members, and the `items` of every page.
    pub async fn pages(
        &self,
        ask: Ask<'_>,
        items: &str,
        most_bytes: usize,
    ) -> Result<(Page, Vec<Box<RawValue>>), Fault> {
        let (mut all, mut cursors, mut params, mut bytes) = (Vec::new(), HashSet::new(), "{}".to_owned(), 0);
        let failed = |why: &str| Fault::Failed(format!("its `{}` {why}", ask.method));
        while cursors.len() < SERVER_PAGES {
            let result = self.request(Ask { params: &params, ..ask }).await?;
            bytes += result.get().len();
            if bytes > most_bytes {
                return Err(failed(&format!("passes the limit of {most_bytes} bytes")));
            }
            let mut page: Page = serde_json::from_str(result.get()).unwrap_or_default();
            let listed = page.remove(items).and_then(|list| serde_json::from_str::<Vec<_>>(list.get()).ok());
            all.extend(listed.ok_or_else(|| failed(&format!("has no list of `{items}`")))?);
            let Some(cursor) = page.remove("nextCursor").filter(|cursor| cursor.get() != "null") else {
                return Ok((page, all));
            };
            let cursor: String = serde_json::from_str(cursor.get()).map_err(|_| failed("has a bad cursor"))?;
            params = json!({"cursor": cursor}).to_string();
            if !cursors.insert(cursor) {
                return Err(failed("repeats a cursor, so it would never end"));
            }
        }
        Err(failed(&format!("passes the limit of {SERVER_PAGES} pages")))
    }

    /// Keeps asking to be told when the tools change, where that takes asking.
    pub async fn listen(&self) -> std::convert::Infallible {
        let (first, longest) = (Duration::from_secs(1), Duration::from_millis(SERVER_PAUSE_MS));
        let mut pause = first;
        while self.capabilities.pointer("/tools/listChanged") == Some(&Value::Bool(true)) {
            let began = Instant::now();
            match &self.wire {
                _ if self.revision == STATELESS => {
                    let wanted = r#"{"notifications":{"toolsListChanged":true}}"#;
                    drop(self.request(Ask::own("subscriptions/listen", wanted)).await);
                }
                Wire::Http(web) => web.listen(self.revision).await,
                Wire::Stdio(_) => break,
            }
            pause = if began.elapsed() > longest { first } else { longest.min(pause * 2) };
            sleep(pause).await;
        }
        std::future::pending().await
    }

    pub fn stderr(&self) -> Vec<u8> {
        match &self.wire {
            Wire::Stdio(stdio) => stdio.stderr(),
            Wire::Http(_) => Vec::new(),
        }
    }

    async fn discover(&mut self) -> Result<(), Fault> {
        self.revision = STATELESS;
        let found = self.introduce("server/discover", "{}").await?;
        let spoken = found.get("supportedVersions").and_then(Value::as_array);
        let speaks = spoken.is_some_and(|spoken| spoken.contains(&STATELESS.into()));
        speaks.then_some(()).ok_or_else(|| Fault::Failed(format!("it does not speak revision {STATELESS}")))
    }

    async fn initialize(&mut self) -> Result<(), Fault> {
        self.revision = "";
        let client = json!({"name": "interlock", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": OLDER[0], "capabilities": {}, "clientInfo": client});
        let found = self.introduce("initialize", &params.to_string()).await?;
        let spoken = found.get("protocolVersion").unwrap_or_default();
        let unknown = || Fault::Failed(format!("it speaks revision {spoken}, which this Interlock does not"));
        self.revision = OLDER.into_iter().find(|known| spoken == known).ok_or_else(unknown)?;
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string();
        match &self.wire {
            Wire::Stdio(stdio) => stdio.tell(ready),
            Wire::Http(web) => web.tell(ready, self.revision).await,
        }
        Ok(())
    }

    async fn introduce(&mut self, method: &str, params: &str) -> Result<Value, Fault> {
        let found: Value =
            serde_json::from_str(self.request(Ask::own(method, params)).await?.get()).unwrap_or_default();
        self.capabilities = found.get("capabilities").cloned().unwrap_or_default();
        Ok(found)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Wire::Http(web) = &self.wire {
            web.end_session(self.revision);
        }
    }
}
