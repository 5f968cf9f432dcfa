//! What the Executor tells the rest of the gate about its tools.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Digest, Name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalogue {
    pub tools: BTreeMap<Name, Offer>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<Name, Server>,
}

/// An MCP server, and what it lists that is not on offer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    /// Whether it has listed its tools.
    pub seen: bool,
    /// The tools that differ from their pins, or have none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub held: BTreeMap<Name, Upstream>,
    /// Why each cannot be offered, by the server's own name for it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unusable: BTreeMap<String, String>,
}

impl Catalogue {
    /// Whether running the tool twice does no harm.
    pub fn only_reads(&self, tool: &Name) -> bool {
        self.tools.get(tool).is_some_and(|offer| offer.read_only)
    }

    /// The tools on offer that stand for something at an MCP server.
    pub fn upstream(&self) -> impl Iterator<Item = (&Name, &Upstream)> {
        self.tools.iter().filter_map(|(name, offer)| Some((name, offer.mcp.as_ref()?)))
    }
}

/// One tool as it is offered. How it runs, and with which secrets, stays with the Executor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Offer {
    pub description: String,
    /// The JSON Schema that arguments must meet, already closed against arguments that it does not name.
    pub schema: Value,
    pub read_only: bool,
    /// Signatures of people that the Executor itself demands.
    pub min_approvals: u32,
    /// A command's absolute working directory, if it is fixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// What the tool stands for at an MCP server. Its output is then that server's `result`, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mcp: Option<Upstream>,
    /// The digest of the whole definition, which a grant binds.
    pub definition: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    pub server: Name,
    /// `tools/call`, or another MCP method, whose `params` are then the arguments.
    pub method: String,
    /// For `tools/call`, the server's own entry in `tools/list`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed: Option<Value>,
}

impl Upstream {
    pub fn digest(&self) -> Digest {
        Digest::of(crate::json(self))
    }
}
