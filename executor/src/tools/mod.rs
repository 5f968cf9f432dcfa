//! How tools are defined (`tools.yaml`) and run. `docs/tools.md` is the manual.
//!
//! Nothing here decides whether a call may run, and nothing leaves here without being scrubbed of secrets.

mod address;
mod command;
mod definition;
mod exchange;
mod http;
mod keys;
mod mcp;
mod oauth;
mod process;
mod provider;
mod running;
mod schema;
mod scrub;
mod secrets;
mod sql;
mod template;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fs, io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use interlock_core::{
    ActionId, Fate, Millis, Name,
    catalogue::{self, Catalogue, Offer},
};
use tokio::sync::Notify;

pub use definition::Definitions;
use definition::{Definition, Kind};
use http::Clients;
pub use mcp::server_name;
use mcp::{Link, Server};
use secrets::{Known, Secrets};
pub use sql::{COMMAND as SQL_COMMAND, serve as serve_sql};

/// Every tool of one `tools.yaml`, ready to run.
#[derive(Clone, Debug)]
pub struct Toolbox {
    tools: BTreeMap<Name, Arc<Tool>>,
    servers: BTreeMap<Name, (Arc<Server>, Arc<Link>)>,
    /// What the servers list that is not among the tools.
    served: BTreeMap<Name, catalogue::Server>,
    source: Arc<str>,
    shared: Arc<Shared>,
}

/// Where the tools find what they need.
#[derive(Clone, Debug)]
pub struct Setting {
    pub tools_file: PathBuf,
    pub secret_dirs: Vec<PathBuf>,
    /// The launcher's socket.
    pub launcher: PathBuf,
}

#[derive(Debug)]
pub struct Tool {
    definition: Definition,
    shared: Arc<Shared>,
}

/// What ties a run to its claim.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// An action is claimed once ever, so its id names at most one effect.
    pub key: ActionId,
    /// The claim's, in Unix time.
    pub deadline: Millis,
}

/// How a call ended, and what its caller may read.
#[derive(Debug, PartialEq, Eq)]
pub struct Ran {
    pub fate: Fate,
    pub output: String,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{file}:{line}: {problem}")]
    Invalid { file: String, line: u64, problem: String },
    #[error("secret `{name}` ({}): {problem}", path.display())]
    Secret { name: Name, path: PathBuf, problem: String },
}

impl Setting {
    fn read(&self) -> Result<String, LoadError> {
        fs::read_to_string(&self.tools_file)
            .map_err(|cause| LoadError::Unreadable { path: self.tools_file.clone(), cause })
    }
}

impl Toolbox {
    /// Reads the definitions and every secret that they name.
    pub fn load(setting: Setting) -> Result<Self, LoadError> {
        Self::whole(setting, None)
    }

    /// The tools and secrets as they are now. The values that this toolbox knows are still scrubbed.
    pub fn reload(&self) -> Result<Self, LoadError> {
        Self::whole(self.shared.setting.clone(), Some(self))
    }

    /// The same tools, with their secrets as they are now. A tool whose secret is gone runs no more.
    pub fn with_fresh_secrets(&self) -> Result<Self, LoadError> {
        Ok(Self::build(self.source.clone(), self.shared.setting.clone(), Some(self))?.0)
    }

    fn whole(setting: Setting, old: Option<&Self>) -> Result<Self, LoadError> {
        let (toolbox, missing) = Self::build(setting.read()?.into(), setting, old)?;
        missing.map_or(Ok(toolbox), Err)
    }

    fn build(source: Arc<str>, setting: Setting, old: Option<&Self>) -> Result<(Self, Option<LoadError>), LoadError> {
        let definitions = Self::check(&setting.tools_file.display().to_string(), &source)?;
        let (known, news): (Known, _) =
            old.map(|old| (old.shared.secrets.known.clone(), old.shared.news.clone())).unwrap_or_default();
        let (secrets, missing) = Secrets::read(&setting.secret_dirs, definitions.secret_names(), &known);
        let shared = Arc::new(Shared { setting, secrets, clients: Clients::new(definitions.use_http()), news });
        let ready = |(name, mut definition): (Name, Definition)| {
            if let Kind::Command(command) = &definition.kind {
                definition.offer.cwd = command.directory(&shared.setting.tools_file);
            }
            (name, Arc::new(Tool { definition, shared: shared.clone() }))
        };
        let linked = |(name, mut server): (Name, Server)| {
            server.cwd = server.command().and_then(|command| command.directory(&shared.setting.tools_file));
            let link = Link::new(&name, &server, &shared, old.and_then(|old| Some(&old.servers.get(&name)?.1)));
            (name, (server.into(), link))
        };
        let servers = definitions.servers.into_iter().map(linked).collect();
        let tools = definitions.tools.into_iter().map(ready).collect();
        Ok((Self { tools, servers, served: BTreeMap::new(), source, shared }, missing))
    }

    /// Checks the text of a `tools.yaml` without reading any secret.
    pub fn check(file_name: &str, source: &str) -> Result<Definitions, LoadError> {
        Definitions::parse(source).map_err(|flaw| LoadError::Invalid {
            file: file_name.to_owned(),
            line: flaw.line,
            problem: flaw.problem,
        })
    }

    pub fn catalogue(&self) -> Catalogue {
        let tools = self.tools.iter().map(|(name, tool)| (name.clone(), tool.offer().clone())).collect();
        Catalogue { tools, servers: self.served.clone() }
    }

    /// The tools whose unknown calls can be settled without a person.
    pub(crate) fn reconcilable(&self) -> impl Iterator<Item = &Name> {
        self.tools.iter().filter(|(_, tool)| tool.settles_from(0).is_some()).map(|(name, _)| name)
    }

    pub fn get(&self, name: &str) -> Option<Arc<Tool>> {
        self.tools.get(name).cloned()
    }
}

impl Tool {
    pub fn offer(&self) -> &Offer {
        &self.definition.offer
    }

    pub fn timeout(&self) -> Duration {
        self.definition.timeout
    }
}

#[derive(Debug)]
struct Shared {
    setting: Setting,
    secrets: Secrets,
    clients: Clients,
    /// All loadings share it, as they share servers.
    news: Arc<Notify>,
}

#[derive(Clone, Copy)]
struct Bounds<'a> {
    timeout: Duration,
    max_output: usize,
    started: &'a AtomicBool,
}

impl Bounds<'_> {
    /// From here on the call may take effect. No `await` may lie between that moment and this.
    fn mark_started(&self) {
        self.started.store(true, Relaxed);
    }
}

/// An ending before it is scrubbed.
struct Report {
    fate: Fate,
    /// Our own words about the ending. Empty for a plain success.
    note: String,
    /// The status or exit code of a whole answer to the request itself.
    code: Option<i32>,
    /// All that the tool said, or `None` if that passed the limit.
    said: Option<Vec<u8>>,
}

impl Report {
    fn bare(fate: Fate, note: String) -> Self {
        Self { fate, note, code: None, said: Some(Vec::new()) }
    }

    fn text(self, tool: &Tool, max_output: usize) -> String {
        let known = &tool.shared.secrets.known;
        let scrub = if tool.offer().mcp.is_some() { Known::scrub_json } else { Known::scrub };
        let note = known.scrub(self.note.into_bytes());
        let said =
            self.said.map(|said| scrub(known, said)).filter(|said| said.len() <= max_output).unwrap_or_else(|| {
                format!("the output passed the limit of {max_output} bytes (max_output), so none of it is returned")
            });
        match (note.is_empty(), said.is_empty()) {
            (true, _) => said,
            (_, true) => note,
            _ => format!("{note}\n{said}"),
        }
    }
}
