//! Zeroes the bytes of the database's pages that no row uses.
//!
//! With `secure_delete`, the bundled SQLite zeroes deleted rows, freed pages and the copies that it makes while moving
//! rows between pages. Earlier versions of the Ledger ran without it. Pages are read and written through
//! `sqlite_dbpage`, so inside transactions. Their layout is in SQLite's file format, under "B-tree Pages".

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use interlock_core::Digest;
use rusqlite::params;

use super::{Result, Store};

/// How long emptying the write-ahead log waits for readers, and so holds up the writer.
const READERS_WAIT: Duration = Duration::from_millis(10);

/// The names of tables and indexes.
pub type Trees = BTreeSet<Arc<str>>;

/// A page with bytes that are neither used nor zero.
pub struct Stain {
    pub tree: Arc<str>,
    page: u32,
    digest: Digest,
    /// For an overflow page, how much of its end is unused. The page itself does not tell.
    tail: Option<usize>,
}

impl Store {
    pub fn trees(&self) -> Result<Trees> {
        let sql = "SELECT name FROM sqlite_schema WHERE rootpage > 0";
        Ok(self.all(sql, [], |row| Ok(row.get::<_, String>(0)?.into()))?.into_iter().collect())
    }

    /// Reads every page of the trees, so it is not for the writer's connection.
    pub fn stains(&self, trees: &Trees) -> Result<Vec<Stain>> {
        let sql = "SELECT pageno, iif(pagetype = 'overflow', unused, NULL) FROM dbstat
                   WHERE name = ? AND (pagetype != 'overflow' OR unused > 0)";
        let (mut statement, mut stains) = (self.0.prepare(sql)?, Vec::new());
        for tree in trees {
            let mut rows = statement.query([&**tree])?;
            while let Some(row) = rows.next()? {
                let (page, tail) = (row.get(0)?, row.get(1)?);
                let bytes = self.raw_page(page)?;
                if scrubbed(&bytes, tail).is_some() {
                    stains.push(Stain { tree: tree.clone(), page, digest: Digest::of(&bytes), tail });
                }
            }
        }
        Ok(stains)
    }

    /// Says whether the page was still as it was found. If not, SQLite may have moved its bytes to another.
    pub fn scrub(&self, stain: &Stain) -> Result<bool> {
        let bytes = self.raw_page(stain.page)?;
        let is_same = Digest::of(&bytes) == stain.digest;
        // The page may serve another purpose by now. Any but a b-tree's starts with a page number.
        let pages: u32 = self.0.pragma_query_value(None, "page_count", |row| row.get(0))?;
        let is_tree = stain.tail.is_none() && bytes.first_chunk().is_some_and(|&at| u32::from_be_bytes(at) > pages);
        if let Some(clean) = scrubbed(&bytes, stain.tail).filter(|_| is_same || is_tree) {
            self.execute("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", params![clean, stain.page])?;
        }
        Ok(is_same)
    }

    fn raw_page(&self, page: u32) -> Result<Vec<u8>> {
        let bytes = self.one("SELECT data FROM sqlite_dbpage WHERE pgno = ?", [page], |row| Ok(row.get(0)?))?;
        Ok(bytes.unwrap_or_default())
    }

    /// Copies the write-ahead log into the database and cuts it to nothing, unless a reader still needs it.
    pub fn empty_log(&self) -> Result<bool> {
        let usual: u64 = self.0.pragma_query_value(None, "busy_timeout", |row| row.get(0))?;
        self.0.busy_timeout(READERS_WAIT)?;
        let is_busy = self.one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| Ok(row.get(0)?));
        self.0.busy_timeout(Duration::from_millis(usual))?;
        Ok(is_busy? == Some(false))
    }
}

/// The page with its unused bytes zeroed, if that changes it.
fn scrubbed(page: &[u8], tail: Option<usize>) -> Option<Vec<u8>> {
    let mut clean = page.to_vec();
    if let Some(tail) = tail {
        clean.get_mut(page.len().checked_sub(tail)?..)?.fill(0);
    } else {
        let number = |at: usize| page.get(at..)?.first_chunk().map(|&bytes| usize::from(u16::from_be_bytes(bytes)));
        let header = match page.first()? {
            2 | 5 => 12,
            10 | 13 => 8,
            _ => return None,
        };
        let (mut freeblock, cells, content) = (number(1)?, number(3)?, number(5)?);
        clean.get_mut(header + 2 * cells..content)?.fill(0);
        while freeblock != 0 {
            clean.get_mut(freeblock + 4..freeblock + number(freeblock + 2)?)?.fill(0);
            freeblock = number(freeblock).filter(|&next| next == 0 || next > freeblock)?;
        }
    }
    (clean != page).then_some(clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(store: &Store, text: &str) -> bool {
        let pages: u32 = store.0.pragma_query_value(None, "page_count", |row| row.get(0)).unwrap();
        (1..=pages).any(|page| String::from_utf8_lossy(&store.raw_page(page).unwrap()).contains(text))
    }

    /// Fills `accounts` in a scattered order with holders that start `gone` or `kept`.
    fn churn(store: &Store) {
        let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 6000)
                   INSERT INTO accounts SELECT i * 7919 % 10007, iif(i % 9, 'gone-value', 'kept-value'),
                   zeroblob(i * i % 211), x'' FROM n";
        store.run(sql).unwrap();
    }

    fn first_version(secure_delete: &str) -> Store {
        let store = Store(rusqlite::Connection::open_in_memory().unwrap());
        store.run(include_str!("../schema.sql")).unwrap();
        store.run(&format!("PRAGMA user_version = 1; PRAGMA secure_delete = {secure_delete}")).unwrap();
        churn(&store);
        store
    }

    #[test]
    fn copies_that_sqlite_left_are_zeroed_and_every_row_stays() {
        for secure_delete in ["ON", "OFF"] {
            let store = first_version(secure_delete);
            store.run("DELETE FROM accounts WHERE holder = 'gone-value'; PRAGMA secure_delete = ON").unwrap();
            store.migrate().unwrap();
            // Every erasure but the first relies on SQLite leaving none.
            assert_eq!(holds(&store, "gone-value"), secure_delete == "OFF");
            for stain in store.stains(&store.trees().unwrap()).unwrap() {
                assert!(store.scrub(&stain).unwrap());
            }
            assert!(!holds(&store, "gone-value"), "{secure_delete}");
            let sql = "SELECT integrity_check, (SELECT count(*) FROM accounts) FROM pragma_integrity_check";
            let found = store.one(sql, [], |row| Ok((row.get::<_, String>(0)?, row.get(1)?))).unwrap();
            assert_eq!(found, Some(("ok".into(), 666)));
        }
    }

    #[test]
    fn page_that_now_holds_part_of_a_large_row_is_left_alone() {
        let store = first_version("OFF");
        let mut stains = store.stains(&store.trees().unwrap()).unwrap();
        stains.iter_mut().for_each(|stain| stain.tail = Some(100));
        store.run("DELETE FROM accounts").unwrap();
        let large = vec![13u8; 1 << 20];
        store.execute("INSERT INTO payloads VALUES (0, ?)", [&large]).unwrap();
        assert!(stains.iter().filter(|stain| !store.scrub(stain).unwrap()).count() > 0);
        assert!(store.payload(0, 0).unwrap().unwrap().salted() == &large);
    }
}
