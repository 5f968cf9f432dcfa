//! MCP servers, as catalogue tools. `docs/servers.md` is the manual.
//!
//! A server is trusted with nothing: what it lists is pinned, what it asks for is refused, and no call is sent twice.

mod call;
mod entry;
mod link;
mod mirror;
mod rpc;
mod server;
mod session;
mod stdio;
mod web;
mod weight;

use std::sync::Arc;

use interlock_core::{
    Digest,
    catalogue::{self, Offer},
    control::Control,
    json,
    limits::SERVERS_LISTING_BYTES,
};
use interlock_proto::ServerState;

pub use call::Call;
pub use link::Link;
pub use server::{Server, Written, server_name};

use super::{
    Tool, Toolbox,
    definition::{Definition, Kind},
};

impl Toolbox {
    /// Starts the servers that are new, and offers of each what it last listed and `control` has pinned.
    pub(crate) fn serving(&self, control: &Control) -> Self {
        let mut next = self.clone();
        next.tools.retain(|_, tool| tool.offer().mcp.is_none());
        next.served.clear();
        let mut room = SERVERS_LISTING_BYTES;
        for (name, (server, link)) in &self.servers {
            link.start(control.catalogue(), &self.shared.news);
            let served = next.served.entry(name.clone()).or_default();
            let Some(listing) = link.listing() else { continue };
            *served = catalogue::Server { seen: true, unusable: listing.unusable.clone(), ..Default::default() };
            for key in server.named().filter(|key| !listing.entries.values().any(|entry| entry.key() == *key)) {
                let why = "tools.yaml names it, but the server does not list it";
                served.unusable.entry(key.into()).or_insert(why.into());
            }
            for (tool, entry) in &listing.entries {
                let Some(left) = room.checked_sub(entry.bytes) else {
                    let why = format!("the servers' tools pass the limit of {SERVERS_LISTING_BYTES} bytes");
                    served.unusable.insert(entry.key().into(), why);
                    continue;
                };
                room = left;
                if control.pins().admit(tool, &entry.upstream) {
                    let call = Call { link: link.clone(), name: tool.clone(), entry: entry.clone() };
                    let definition = define(server, call);
                    next.tools.insert(tool.clone(), Arc::new(Tool { definition, shared: self.shared.clone() }));
                } else {
                    served.held.insert(tool.clone(), entry.upstream.clone());
                }
            }
        }
        next
    }

    /// Waits until a server lists something else than before.
    pub(crate) async fn news(&self) {
        self.shared.news.notified().await;
    }

    pub(crate) fn server_states(&self) -> Vec<ServerState> {
        self.servers.values().map(|(_, link)| link.state()).collect()
    }
}

fn define(server: &Server, call: Call) -> Definition {
    let (entry, terms) = (&call.entry, server.terms(&call.entry));
    let offer = Offer {
        description: entry.description.clone(),
        schema: entry.schema.clone(),
        read_only: terms.read_only,
        min_approvals: terms.min_approvals,
        cwd: server.cwd.clone(),
        mcp: Some(entry.upstream.clone()),
        definition: Digest::of(json(&("interlock server tool 1", &server.reach, entry.digest, terms))),
    };
    Definition::served(offer, terms.timeout, terms.max_output, Kind::Mcp(call))
}
