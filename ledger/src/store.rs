//! The SQLite database. All SQL is here, and no rule about what may be stored.

mod accounts;
mod blocks;
mod calls;
mod claims;
mod copies;
mod erasing;
mod migrations;
mod repeats;
mod scrub;
mod sessions;

use std::{fs::File, ops::Range, os::unix::fs::OpenOptionsExt as _, path::Path, str::FromStr};

use interlock_core::{ActionId, Digest, Millis, Name, Payload, Rejection, action::Action, json, limits::BATCH_BYTES};
use rusqlite::{Connection, OpenFlags, OptionalExtension as _, Params, Row, ffi, params};

use crate::{alarms::Streak, requests::Cover};
pub use erasing::{ERASED_CALL, Progress};
use migrations::SCHEMA_VERSION;
pub use scrub::{Stain, Trees};

const PAYLOAD_SLOTS: u64 = 4;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "the database is missing; only `interlock init` creates one, so run `interlock ledger restore` on a backup"
    )]
    Missing,
    #[error("the database has schema version {0}, and this Interlock reads versions 1 to {SCHEMA_VERSION}")]
    Version(usize),
    #[error("the database is damaged: {0}")]
    Damaged(#[from] Rejection),
    #[error(
        "the database lacks some of the {0} entries that this Ledger has written, so it is an older copy or another's; \
         put the right one back, or see `interlock ledger restore --help`"
    )]
    Older(u64),
    #[error("{0} was deleted or replaced while the Ledger ran; move it back, or restore it and restart the Ledger")]
    Replaced(String),
    #[error("its disk is full, or takes no writes ({0}); it goes on by itself once there is room")]
    Full(rusqlite::Error),
    #[error("the database failed: {0}")]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl StoreError {
    /// Whether the Ledger can stay up. After any other error, such as a failed flush, it cannot trust what it reads.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Replaced(_) | Self::Full(_))
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        // SQLite says "full" only for ENOSPC. A quota or a limit on the file's size is a failed write.
        match error.sqlite_error().map(|error| error.extended_code.get()) {
            Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE) => Self::Full(error),
            _ => Self::Sqlite(error),
        }
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// An action and the indexes of its entries.
#[derive(Clone, Debug)]
pub struct Stored {
    pub action: Action,
    pub entries: Vec<u64>,
}

pub struct Store(Connection);

impl Store {
    pub fn create(path: &Path) -> Result<Self> {
        File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let store = Self::connect(path)?;
        store.0.pragma_update(None, "journal_mode", "WAL")?;
        store.migrate()?;
        Ok(store)
    }

    /// Brings a database of an earlier version up to date.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.try_exists()? {
            return Err(StoreError::Missing);
        }
        let store = Self::connect(path)?;
        // An empty file is no ledger, and must not become one.
        if store.version()? == 0 {
            return Err(StoreError::Version(0));
        }
        store.migrate()?;
        Ok(store)
    }

    fn connect(path: &Path) -> Result<Self> {
        let connection =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -8192")?;
        // Always on, so that an erasure finds no old copy in a free page, or in another table's.
        connection.execute_batch("PRAGMA secure_delete = ON")?;
        connection.set_prepared_statement_cache_capacity(128);
        Ok(Self(connection))
    }

    pub fn in_transaction(&self) -> bool {
        !self.0.is_autocommit()
    }

    pub fn begin(&self) -> Result<()> {
        self.execute("BEGIN IMMEDIATE", [])
    }

    /// Returns once the transaction is on disk. Other connections see it no sooner.
    pub fn commit(&self) -> Result<()> {
        self.execute("COMMIT", [])
    }

    pub fn roll_back(&self) -> Result<()> {
        if self.in_transaction() { self.execute("ROLLBACK", []) } else { Ok(()) }
    }

    /// Copies the write-ahead log into the database.
    pub fn checkpoint(&self) -> Result<()> {
        Ok(self.0.execute_batch("PRAGMA wal_checkpoint(FULL)")?)
    }

    /// Commits so many bytes of filler, in place of any earlier ones.
    pub fn occupy(&self, bytes: usize) -> Result<()> {
        self.execute("REPLACE INTO filler VALUES (0, zeroblob(?))", [bytes])
    }

    pub fn size(&self) -> Result<u64> {
        Ok(self.one("SELECT coalesce(max(idx) + 1, 0) FROM entries", [], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    pub fn put_line(&self, index: u64, line: &[u8]) -> Result<()> {
        let line = rusqlite::types::ValueRef::Text(line);
        self.execute("INSERT INTO entries VALUES (?, ?)", params![index, line])
    }

    pub fn line(&self, index: u64) -> Result<String> {
        let line = self.one("SELECT line FROM entries WHERE idx = ?", [index], |row| Ok(row.get(0)?))?;
        Ok(line.ok_or_else(|| Rejection::malformed(format_args!("entry {index} is missing")))?)
    }

    /// The first lines of `range`: at least one, and about a batch's worth at most.
    pub fn page(&self, range: Range<u64>) -> Result<Vec<String>> {
        let mut statement =
            self.0.prepare_cached("SELECT line FROM entries WHERE idx >= ? AND idx < ? ORDER BY idx")?;
        let (mut rows, mut lines, mut bytes) = (statement.query([range.start, range.end])?, Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(row) = rows.next()?
        {
            let line: String = row.get(0)?;
            bytes += line.len();
            lines.push(line);
        }
        if lines.is_empty() {
            return Err(Rejection::malformed(format_args!("entry {} is missing", range.start)).into());
        }
        Ok(lines)
    }

    pub fn put_payload(&self, index: u64, place: u64, payload: &Payload) -> Result<()> {
        self.execute(
            "INSERT INTO payloads VALUES (?, ?)",
            params![index * PAYLOAD_SLOTS + place, &payload.salted()[..]],
        )
    }

    pub fn payload(&self, index: u64, place: u64) -> Result<Option<Payload>> {
        self.one("SELECT salted FROM payloads WHERE slot = ?", [index * PAYLOAD_SLOTS + place], |row| {
            Ok(Payload::from_salted(row.get::<_, Vec<u8>>(0)?.into()))
        })
    }

    pub fn put_node(&self, end: u64, height: u32, hash: Digest) -> Result<()> {
        self.execute("INSERT INTO nodes VALUES (?, ?)", params![node_key(end, height), hash.0])
    }

    pub fn node(&self, end: u64, height: u32) -> Result<Digest> {
        let hash = self.one("SELECT hash FROM nodes WHERE node = ?", [node_key(end, height)], |row| Ok(row.get(0)?))?;
        Ok(hash.map(Digest).ok_or_else(|| Rejection::malformed("a tree node is missing"))?)
    }

    pub fn put_control(&self, position: u64, index: u64) -> Result<()> {
        self.execute("INSERT INTO controls VALUES (?, ?)", [position, index])
    }

    /// The index of one control record.
    pub fn control(&self, position: u64) -> Result<Option<u64>> {
        self.one("SELECT idx FROM controls WHERE position = ?", [position], |row| Ok(row.get(0)?))
    }

    pub fn controls(&self) -> Result<Vec<u64>> {
        self.all("SELECT idx FROM controls ORDER BY position", [], |row| Ok(row.get(0)?))
    }

    pub fn put_action(&self, id: ActionId, Stored { action, entries }: &Stored) -> Result<()> {
        let Action { tenant, agent, tool, state, due, chain } = action;
        self.execute(
            // An ended action's row shrinks. Replacing it frees that room, and updating it would not.
            "REPLACE INTO actions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id.as_bytes(),
                &**tenant,
                &**agent,
                tool.as_deref(),
                state.as_str(),
                due,
                json(chain),
                json(entries)
            ],
        )
    }

    pub fn action(&self, id: ActionId) -> Result<Option<Stored>> {
        Ok(self.one("SELECT * FROM actions WHERE id = ?", [id.as_bytes()], action_row)?.map(|(_, stored)| stored))
    }

    /// The newest actions before `id`, of one agent or of all.
    pub fn actions_before(&self, id: ActionId, agent: Option<&str>, limit: u32) -> Result<Vec<(ActionId, Stored)>> {
        let sql = match agent {
            Some(_) => "SELECT * FROM actions WHERE id < ?1 AND agent = ?2 ORDER BY id DESC LIMIT ?3",
            None => "SELECT * FROM actions WHERE id < ?1 ORDER BY id DESC LIMIT ?3",
        };
        self.all(sql, params![id.as_bytes(), agent, limit], action_row)
    }

    pub fn due_actions(&self, now: Millis, limit: usize) -> Result<Vec<ActionId>> {
        let sql = "SELECT id FROM actions INDEXED BY actions_by_due WHERE due <= ? LIMIT ?";
        self.all(sql, params![now, limit], action_id)
    }

    /// How many actions are in each unsettled state. It reads no settled one.
    pub fn unsettled(&self) -> Result<Vec<(interlock_core::action::State, i64)>> {
        let sql = "SELECT state, count(*) FROM actions INDEXED BY actions_by_due
                   WHERE due IS NOT NULL AND state != 'unknown' GROUP BY state
                   UNION ALL SELECT 'unknown', count(*) FROM actions INDEXED BY actions_unknown WHERE state = 'unknown'";
        self.all(sql, [], |row| Ok((row.get::<_, String>(0)?.parse().map_err(Rejection::malformed)?, row.get(1)?)))
    }

    pub fn put_streak(&self, agent: &str, Streak { refusals, epoch }: Streak) -> Result<()> {
        self.execute("REPLACE INTO streaks VALUES (?, ?, ?)", params![agent, refusals, epoch])
    }

    pub fn end_streak(&self, agent: &str) -> Result<()> {
        self.execute("DELETE FROM streaks WHERE agent = ?", [agent])
    }

    pub fn streaks(&self) -> Result<Vec<(Name, Streak)>> {
        self.all("SELECT agent, refusals, epoch FROM streaks", [], |row| {
            let agent = row.get::<_, String>(0)?.parse().map_err(Rejection::malformed)?;
            Ok((agent, Streak { refusals: row.get(1)?, epoch: row.get(2)? }))
        })
    }

    pub fn open_request(&self, action: ActionId, call: Digest, agent: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO requests VALUES (?, ?, ?)", params![action.as_bytes(), call.0, agent])
    }

    pub fn close_request(&self, action: ActionId) -> Result<()> {
        self.execute("DELETE FROM requests WHERE action = ?", [action.as_bytes()])
    }

    pub fn open_requests(&self, agent: &str) -> Result<usize> {
        Ok(self.one("SELECT count(*) FROM requests WHERE agent = ?", [agent], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    /// Every open request, oldest first.
    pub fn requests(&self) -> Result<Vec<ActionId>> {
        self.all("SELECT action FROM requests ORDER BY action", [], action_id)
    }

    pub fn requests_after(&self, id: ActionId, limit: u32) -> Result<Vec<ActionId>> {
        let sql = "SELECT action FROM requests WHERE action > ? ORDER BY action LIMIT ?";
        self.all(sql, params![id.as_bytes(), limit], action_id)
    }

    /// Also drops the covers that have ended.
    pub fn put_cover(&self, call: Digest, until: Millis, cover: &Cover, now: Millis) -> Result<()> {
        self.execute("DELETE FROM covers WHERE until <= ?", [now])?;
        self.execute("REPLACE INTO covers VALUES (?, ?, ?)", params![call.0, until, json(cover)])
    }

    pub fn cover(&self, call: Digest) -> Result<Option<Cover>> {
        self.one("SELECT cover FROM covers WHERE call = ?", [call.0], |row| {
            Ok(serde_json::from_str(&row.get::<_, String>(0)?).map_err(Rejection::malformed)?)
        })
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    fn one<T>(&self, sql: &str, params: impl Params, read: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>> {
        self.0.prepare_cached(sql)?.query_row(params, |row| Ok(read(row))).optional()?.transpose()
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }
}

fn node_key(end: u64, height: u32) -> u64 {
    end * u64::from(u64::BITS) + u64::from(height)
}

fn action_id(row: &Row) -> Result<ActionId> {
    Ok(ActionId::from_bytes(row.get(0)?))
}

fn action_row(row: &Row) -> Result<(ActionId, Stored)> {
    fn parse<T: FromStr<Err: ToString>>(text: String) -> Result<T, Rejection> {
        text.parse().map_err(Rejection::malformed)
    }
    let action = Action {
        tenant: parse(row.get(1)?)?,
        agent: parse(row.get(2)?)?,
        tool: row.get::<_, Option<String>>(3)?.map(parse).transpose()?,
        state: parse(row.get(4)?)?,
        due: row.get(5)?,
        chain: serde_json::from_str(&row.get::<_, String>(6)?).map_err(Rejection::malformed)?,
    };
    let entries = serde_json::from_str(&row.get::<_, String>(7)?).map_err(Rejection::malformed)?;
    Ok((ActionId::from_bytes(row.get(0)?), Stored { action, entries }))
}
