//! Copies of the database, and what a new log takes over from one.

use std::path::Path;

use interlock_core::{ActionId, Millis, Rejection};

use super::{Result, Store, accounts::Account, action_id};

impl Store {
    pub fn bytes(&self) -> Result<u64> {
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(self.one(sql, [], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    /// Copies one commit's rows, and no deleted ones, into an empty file. Flushing it would hold up the writer's flushes.
    pub fn copy_into(&self, path: &Path) -> Result<()> {
        self.run("PRAGMA synchronous = OFF")?;
        let copied = self.execute("VACUUM INTO ?", [path.to_string_lossy()]);
        self.run("PRAGMA synchronous = FULL").and(copied)
    }

    pub fn check_integrity(&self) -> Result<()> {
        let found = self.one("PRAGMA integrity_check(1)", [], |row| Ok(row.get::<_, String>(0)?))?;
        found.filter(|found| found != "ok").map_or(Ok(()), |fault| Err(Rejection::malformed(fault).into()))
    }

    /// The signed checkpoint that only a backup holds.
    pub fn note(&self) -> Result<Option<String>> {
        if !self.0.table_exists(None::<&str>, "backup_note")? {
            return Ok(None);
        }
        self.one("SELECT note FROM backup_note", [], |row| Ok(row.get(0)?))
    }

    /// Also gives a copy the journal mode that the Ledger needs.
    pub fn set_note(&self, note: Option<&str>) -> Result<()> {
        self.run("PRAGMA journal_mode = WAL; DROP TABLE IF EXISTS backup_note")?;
        note.map_or(Ok(()), |note| self.execute("CREATE TABLE backup_note AS SELECT ? AS note", [note]))
    }

    /// The actions that may have had an effect, with no word of it on record.
    pub fn in_doubt(&self) -> Result<Vec<ActionId>> {
        let sql = "SELECT id FROM actions WHERE state NOT IN ('denied', 'done', 'failed', 'not_done') ORDER BY id";
        self.all(sql, [], action_id)
    }

    /// Takes over another database's keys and budgets. What was held there can never be freed here, so it is spent.
    pub fn inherit(&self, old: &Path, now: Millis) -> Result<()> {
        self.execute("ATTACH ? AS old", [old.to_string_lossy()])?;
        self.begin()?;
        for table in ["idempotency", "accounts", "spending"] {
            self.run(&format!("INSERT INTO main.{table} SELECT * FROM old.{table}"))?;
        }
        let sql = "SELECT budget, holder FROM accounts WHERE held != zeroblob(16)";
        for (budget, holder) in self.all(sql, [], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))? {
            let Account { total, held } = self.account(&budget, &holder)?;
            self.put_account(&budget, &holder, Account { total: total.plus(held), ..Account::default() }, Some(now))?;
        }
        self.commit()
    }
}
