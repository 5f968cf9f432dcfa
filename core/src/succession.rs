//! How a log that lost its end is followed by a new one.
//!
//! The new log's first roster names the old log. So the new origin, which is that roster's digest, names it too, and
//! the admins who enact the roster sign for it.

use serde::{Deserialize, Serialize};

use crate::{Digest, checkpoint::Checkpoint, control::Control, halt::HaltId, record::Subject, roster::Roster};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Predecessor {
    pub origin: String,
    /// The size and root of what was kept.
    pub size: u64,
    pub root: Digest,
    /// The greatest size that the old log was known to have reached.
    pub seen: u64,
    /// The halt of everything with which the new log starts.
    pub halt: HaltId,
}

/// Demands that a log's first `roster` and `constitution` carry on from the end of an old log, whose state is `old`.
///
/// Only the daemons' keys may differ. So the admins who enacted that roster were a quorum of the old log's.
pub fn check(roster: &Roster, constitution: &str, kept: &Checkpoint, old: &Control) -> Result<(), &'static str> {
    let Predecessor { origin, size, root, .. } =
        roster.predecessor.as_ref().ok_or("the new log names no earlier one")?;
    if (origin, size, root) != (&kept.origin, &kept.size, &kept.root) {
        return Err("the new log names another log, size or root than this old one's");
    }
    let before = old.roster();
    if (Roster { daemons: before.daemons.clone(), predecessor: before.predecessor.clone(), ..roster.clone() })
        != *before
    {
        return Err("the new log's first roster is not the old log's last");
    }
    if old.check_revives_no_key(roster).is_err() {
        return Err("the new log gives a daemon a key that the old log retired");
    }
    let is_same = Digest::of(constitution) == old.enacted(Subject::Constitution).digest;
    is_same.then_some(()).ok_or("the new log's first constitution is not the old log's last")
}
