//! The rows of the tail's index.

use std::ops::Range;

use interlock_core::Rejection;
use rusqlite::params;

use super::{Result, Store};

impl Store {
    /// Every full block from this one on has a row.
    pub fn first_block(&self) -> Result<Option<u64>> {
        self.one("SELECT block FROM blocks ORDER BY block LIMIT 1", [], |row| Ok(row.get(0)?))
    }

    pub fn put_block(&self, block: u64, terms: &[u8]) -> Result<()> {
        self.execute("INSERT INTO blocks VALUES (?, ?)", params![block, terms])
    }

    /// The first block among these whose row passes, or else the last.
    pub fn find_block(&self, among: Range<u64>, last: bool, passes: impl Fn(&[u8]) -> bool) -> Result<Option<u64>> {
        let mut statement = self.0.prepare_cached(match last {
            false => "SELECT block, terms FROM blocks WHERE block >= ? AND block < ? ORDER BY block",
            true => "SELECT block, terms FROM blocks WHERE block >= ? AND block < ? ORDER BY block DESC",
        })?;
        let mut rows = statement.query([among.start, among.end])?;
        while let Some(row) = rows.next()? {
            if passes(row.get_ref(1)?.as_blob().map_err(Rejection::malformed)?) {
                return Ok(Some(row.get(0)?));
            }
        }
        Ok(None)
    }
}
