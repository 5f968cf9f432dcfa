//! What the Executor tells the rest of the gate about its tools.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Digest, Name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalogue {
    pub tools: BTreeMap<Name, Offer>,
}

impl Catalogue {
    /// Whether running the tool twice does no harm.
    pub fn only_reads(&self, tool: &Name) -> bool {
        self.tools.get(tool).is_some_and(|offer| offer.read_only)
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
