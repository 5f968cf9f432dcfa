//! What each MCP server is trusted to offer: all that it listed first, and what admins have accepted since.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Name, Rejection,
    catalogue::{Catalogue, Upstream},
    control::Control,
    key::{Purpose, Signature, SigningKey},
    roster::Duty,
};

/// A server's pins outlast its place in `tools.yaml`, so taking it out and putting it back accepts nothing.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    servers: BTreeMap<Name, BTreeMap<Name, Upstream>>,
    version: u64,
}

/// An admin's word that held tools may be offered as they are now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// The version of the pins that it changes, so that the signature counts once.
    pub replaces: u64,
    /// Each tool's [`Upstream::digest`].
    pub tools: BTreeMap<Name, Digest>,
    pub name: Name,
    pub signature: Signature,
}

impl Pins {
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Each server that has been seen, with its tools' pins.
    pub fn servers(&self) -> &BTreeMap<Name, BTreeMap<Name, Upstream>> {
        &self.servers
    }

    pub fn get(&self, server: &str, tool: &str) -> Option<&Upstream> {
        self.servers.get(server)?.get(tool)
    }

    /// Whether a catalogue may offer this. A server that has no pins yet may offer anything.
    pub fn admit(&self, tool: &str, upstream: &Upstream) -> bool {
        self.servers.get(&upstream.server).is_none_or(|pins| pins.get(tool) == Some(upstream))
    }

    /// With the servers pinned that the catalogue is the first to show.
    pub(crate) fn under(&self, catalogue: &Catalogue) -> Result<Self, Rejection> {
        let mut next = self.clone();
        for (server, _) in catalogue.servers.iter().filter(|(_, server)| server.seen) {
            next.servers.entry(server.clone()).or_default();
        }
        for (tool, upstream) in catalogue.upstream() {
            if !self.admit(tool, upstream) {
                return Err(Rejection::malformed(format_args!("`{tool}` is not as it was pinned")));
            }
            next.pin(tool, upstream);
        }
        next.version += u64::from(next.servers.len() != self.servers.len());
        Ok(next)
    }

    pub(crate) fn accepting(&self, acceptance: &Acceptance, control: &Control) -> Result<Self, Rejection> {
        let Acceptance { replaces, tools, name, signature } = acceptance;
        let statement = statement(control.origin(), *replaces, tools);
        let admin = control.roster().person(name, Duty::Admin);
        if !admin.is_some_and(|admin| admin.key.signed(Purpose::Acceptance, &statement, signature)) {
            return Err(Rejection::NotEntitled);
        }
        if *replaces != self.version {
            return Err(Rejection::malformed("the pins changed after it was signed"));
        }
        let mut next = Self { version: self.version + 1, ..self.clone() };
        for (tool, digest) in tools {
            let held = control.catalogue().servers.values().find_map(|server| server.held.get(tool));
            let absent = || Rejection::malformed(format_args!("`{tool}` is not held in the form that was signed"));
            next.pin(tool, held.filter(|held| held.digest() == *digest).ok_or_else(absent)?);
        }
        Ok(next)
    }

    fn pin(&mut self, tool: &Name, upstream: &Upstream) {
        self.servers.entry(upstream.server.clone()).or_default().insert(tool.clone(), upstream.clone());
    }
}

impl Acceptance {
    pub fn signed(control: &Control, tools: BTreeMap<Name, Digest>, name: Name, key: &SigningKey) -> Self {
        let replaces = control.pins().version;
        let signature = key.sign(Purpose::Acceptance, &statement(control.origin(), replaces, &tools));
        Self { replaces, tools, name, signature }
    }
}

fn statement(origin: &str, replaces: u64, tools: &BTreeMap<Name, Digest>) -> Vec<u8> {
    let tools: String = tools.iter().map(|(tool, digest)| format!("{tool} {digest}\n")).collect();
    format!("{origin}\n{replaces}\n{tools}").into()
}
