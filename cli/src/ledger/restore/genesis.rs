//! The first records of a log that follows another.

use interlock_core::{
    catalogue::{Catalogue, Offer, Server},
    control::Control,
    record::Record,
    seal::{Sealed, Sealer},
};
use interlock_runtime::fresh;

use super::{decision::Decision, site::Site};
use crate::error::Result;

/// Besides the halts: two amendments and two catalogues.
pub const OTHER_RECORDS: u64 = 4;

/// Each is sealed with the key of the daemon whose kind it is.
pub fn seal(site: &Site, decision: &Decision, old: &Control) -> Result<Vec<Sealed>> {
    let (amendments, halts) = decision.signed();
    let records = (amendments.into_iter().map(Record::Amendment))
        .chain(halts.into_iter().map(Record::Halt))
        .chain([pinning(old), Catalogue::default()].map(Record::Catalogue));
    let seal = |record: Record| {
        let sealer =
            Sealer::new(site.key(record.author(), old.roster())?, decision.origin(), record.author(), fresh::id());
        Ok(sealer.seal(vec![record.encode()]))
    };
    records.map(seal).collect()
}

/// The first catalogue to show a server pins its tools. Nothing can run under this one, and the next withdraws it.
fn pinning(old: &Control) -> Catalogue {
    let mut catalogue = Catalogue::default();
    for (server, pins) in old.pins().servers() {
        catalogue.servers.insert(server.clone(), Server { seen: true, ..Server::default() });
        catalogue.tools.extend(pins.iter().map(|(tool, pin)| {
            let (description, schema, mcp) = (String::new(), false.into(), Some(pin.clone()));
            let offer = Offer {
                description,
                schema,
                read_only: false,
                min_approvals: 0,
                cwd: None,
                mcp,
                definition: pin.digest(),
            };
            (tool.clone(), offer)
        }));
    }
    catalogue
}
