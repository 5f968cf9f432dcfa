//! The table of erasures, and the statements that remove what an action left in the others.

use interlock_core::{ActionId, Digest, Rejection, json};
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{PAYLOAD_SLOTS, Result, Store};

/// Stands in the table `idempotency` for the call of an erased action.
pub const ERASED_CALL: Digest = Digest([0; 32]);

/// How far an erasure has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Where its walk goes on. Absent once the rows are deleted.
    pub next: Option<u64>,
    pub erased: u64,
    pub skipped: u64,
    /// The first of those that were skipped.
    pub open: Vec<ActionId>,
    #[serde(skip)]
    pub done: bool,
}

impl Store {
    pub fn put_erasure(&self, index: u64, progress: &Progress) -> Result<()> {
        self.execute("REPLACE INTO erasures VALUES (?, ?, ?)", params![index, json(progress), progress.done])
    }

    /// Rows are deleted first, since cleaning the files can wait long for a reader.
    pub fn erasure_to_do(&self) -> Result<Option<(u64, Progress)>> {
        let sql = "SELECT * FROM erasures INDEXED BY erasures_to_do WHERE NOT done
                   ORDER BY progress ->> 'next' IS NULL, idx LIMIT 1";
        self.one(sql, [], erasure)
    }

    pub fn erasures_from(&self, first: u64) -> Result<Vec<u64>> {
        self.all("SELECT idx FROM erasures WHERE idx >= ? ORDER BY idx", [first], |row| Ok(row.get(0)?))
    }

    /// The newest erasures up to the entry `last`.
    pub fn erasures(&self, last: u64, limit: usize) -> Result<Vec<(u64, Progress)>> {
        let sql = "SELECT * FROM erasures WHERE idx <= ? ORDER BY idx DESC LIMIT ?";
        self.all(sql, params![last.min(i64::MAX as u64), limit], erasure)
    }

    /// Whether any erasure has cleaned the files yet.
    pub fn was_ever_cleaned(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM erasures WHERE done AND progress ->> 'erased' > 0 LIMIT 1";
        Ok(self.one(sql, [], |_| Ok(()))?.is_some())
    }

    /// The first entry from `index` on that still has a payload.
    pub fn next_with_payload(&self, index: u64) -> Result<Option<u64>> {
        let sql = "SELECT slot / ?2 FROM payloads WHERE slot >= ?1 * ?2 ORDER BY slot LIMIT 1";
        self.one(sql, [index, PAYLOAD_SLOTS], |row| Ok(row.get(0)?))
    }

    /// An action's first entry always has a payload, until they all go together.
    pub fn is_erased(&self, entries: &[u64]) -> Result<bool> {
        let Some(first) = entries.first() else { return Ok(false) };
        Ok(self.one("SELECT 1 FROM payloads WHERE slot = ?", [first * PAYLOAD_SLOTS], |_| Ok(()))?.is_none())
    }

    pub fn drop_payloads(&self, index: u64) -> Result<()> {
        self.execute("DELETE FROM payloads WHERE slot >= ?1 * ?2 AND slot < (?1 + 1) * ?2", [index, PAYLOAD_SLOTS])
    }

    pub fn put_joined_key(&self, action: ActionId, key: Digest) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO joined_keys VALUES (?, ?)", params![action.as_bytes(), key.0])
    }

    pub fn take_joined_keys(&self, action: ActionId) -> Result<Vec<Digest>> {
        let sql = "DELETE FROM joined_keys WHERE action = ? RETURNING key";
        self.all(sql, [action.as_bytes()], |row| Ok(Digest(row.get(0)?)))
    }

    /// The key goes on naming the action, and no longer tells what was called.
    pub fn forget_call(&self, key: Digest, action: ActionId) -> Result<()> {
        let sql = "UPDATE idempotency SET call = ? WHERE key = ? AND action = ?";
        self.execute(sql, params![ERASED_CALL.0, key.0, action.as_bytes()])
    }

    pub fn drop_key(&self, key: Digest, action: ActionId) -> Result<()> {
        self.execute("DELETE FROM idempotency WHERE key = ? AND action = ?", params![key.0, action.as_bytes()])
    }

    /// Ends the call's cover, if it was this action that people approved.
    pub fn drop_cover(&self, call: Digest, action: ActionId) -> Result<()> {
        let sql = "DELETE FROM covers WHERE call = ? AND cover ->> '$.approval.repeats.action' = ?";
        self.execute(sql, params![call.0, action.to_string()])
    }

    pub fn has_account(&self, budget: &str, holder: &str) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM accounts WHERE budget = ? AND holder = ?", [budget, holder], |_| Ok(()))?.is_some())
    }

    pub fn rename_holder(&self, budget: &str, from: &str, to: &str) -> Result<()> {
        self.execute("UPDATE accounts SET holder = ?3 WHERE budget = ?1 AND holder = ?2", [budget, from, to])?;
        self.execute("UPDATE spending SET holder = ?3 WHERE budget = ?1 AND holder = ?2", [budget, from, to])
    }
}

fn erasure(row: &Row) -> Result<(u64, Progress)> {
    let progress = serde_json::from_str(&row.get::<_, String>(1)?).map_err(Rejection::malformed)?;
    Ok((row.get(0)?, Progress { done: row.get(2)?, ..progress }))
}
