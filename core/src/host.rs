//! Calls that the agent's own host runs. The gate decides and records them, and takes the host's word for the rest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ActionId, Digest, Fate, point::Point, verdict::spelled};

spelled! {
    /// Who runs a granted call.
    #[derive(Default)]
    Runner {
        #[default]
        Executor = "executor",
        Host = "host",
    }
}

impl Runner {
    pub fn is_executor(&self) -> bool {
        *self == Self::Executor
    }
}

/// Stands for the definition of any host's tool, so that no ballot on one counts for an Executor's.
pub fn definition() -> Digest {
    Digest::of("runner: host")
}

/// What a host says of a call that it would run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hosted {
    /// The name under which the host will report on the call.
    pub call_id: String,
    pub site: Site,
}

/// Where the call would run. The same arguments at another site are another call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The real path of each path in the call that leads through a symbolic link.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<String, String>,
    /// Where in the agent's loop the host asks. The arguments are then its snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub point: Option<Point>,
}

/// What a host says became of a grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reported {
    pub action: ActionId,
    /// The leaf hash of the allowing decision.
    pub grant: Digest,
    pub status: Fate,
    pub output: Digest,
}
