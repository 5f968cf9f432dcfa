//! The tables by which a repeat finds its action.

use interlock_core::{ActionId, Digest};
use rusqlite::params;

use super::{Result, Store, action_id};

impl Store {
    pub fn put_key(&self, key: Digest, call: Digest, action: ActionId) -> Result<()> {
        self.execute("REPLACE INTO idempotency VALUES (?, ?, ?)", params![key.0, call.0, action.as_bytes()])
    }

    /// The call and the action that a key names.
    pub fn key(&self, key: Digest) -> Result<Option<(Digest, ActionId)>> {
        self.one("SELECT call, action FROM idempotency WHERE key = ?", [key.0], |row| {
            Ok((Digest(row.get(0)?), ActionId::from_bytes(row.get(1)?)))
        })
    }

    pub fn put_unknown(&self, action: ActionId, call: Digest) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO unknowns VALUES (?, ?)", params![action.as_bytes(), call.0])
    }

    pub fn drop_unknown(&self, action: ActionId) -> Result<()> {
        self.execute("DELETE FROM unknowns WHERE action = ?", [action.as_bytes()])
    }

    /// The oldest open request for this call, or else its oldest unknown action.
    pub fn unsettled_call(&self, request: Digest, call: Digest) -> Result<Option<ActionId>> {
        let oldest = |sql, call: Digest| self.one(sql, [call.0], action_id);
        match oldest("SELECT action FROM requests WHERE call = ? ORDER BY action LIMIT 1", request)? {
            None => oldest("SELECT action FROM unknowns WHERE call = ? ORDER BY action LIMIT 1", call),
            open => Ok(open),
        }
    }
}
