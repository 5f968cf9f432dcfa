//! The schema's history. A database's `user_version` is the number of steps that it has taken.

use super::{Result, Store, StoreError};

/// Runs in one transaction, so a start that is cut short leaves the version before it.
type Step = fn(&Store) -> Result<()>;

/// A new step goes last. One that has been released never changes.
const STEPS: &[Step] = &[
    // Version 1.
    |store| store.run(include_str!("../schema.sql")),
    // The tail's index, which `terms::Index::catch_up` fills while the Ledger serves.
    |store| store.run("CREATE TABLE blocks (block INTEGER PRIMARY KEY, terms BLOB NOT NULL) STRICT"),
    |store| store.run(include_str!("erasing.sql")),
    |store| store.run(include_str!("sessions.sql")),
];

pub const SCHEMA_VERSION: usize = STEPS.len();

impl Store {
    pub(super) fn version(&self) -> Result<usize> {
        Ok(self.0.pragma_query_value(None, "user_version", |row| row.get(0))?)
    }

    /// Takes the steps that are still to take. It writes nothing if there is none.
    pub(super) fn migrate(&self) -> Result<()> {
        self.take(STEPS)
    }

    fn take(&self, steps: &[Step]) -> Result<()> {
        let version = self.version()?;
        for (step, next) in steps.get(version..).ok_or(StoreError::Version(version))?.iter().zip(version + 1..) {
            self.begin()?;
            let taken = step(self).and_then(|()| self.run(&format!("PRAGMA user_version = {next}")));
            taken.and_then(|()| self.commit()).inspect_err(|_| drop(self.roll_back()))?;
        }
        Ok(())
    }

    /// Any number of statements, without parameters.
    pub(super) fn run(&self, sql: &str) -> Result<()> {
        Ok(self.0.execute_batch(sql)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Step = |store| store.run("CREATE TABLE a (n); INSERT INTO a VALUES (1)");
    const SECOND: Step = |store| store.run("INSERT INTO a VALUES (2)");
    const BROKEN: Step = |store| store.run("INSERT INTO a VALUES (3); INSERT INTO absent VALUES (3)");

    #[test]
    fn each_step_is_taken_once_and_whole_and_a_newer_database_is_refused() {
        let store = Store(rusqlite::Connection::open_in_memory().unwrap());
        let rows = || store.all("SELECT n FROM a", [], |row| Ok(row.get::<_, u32>(0)?)).unwrap();
        store.take(&[FIRST]).unwrap();
        store.take(&[FIRST, SECOND, BROKEN]).unwrap_err();
        assert_eq!((store.version().unwrap(), rows()), (2, vec![1, 2]));
        store.take(&[FIRST, SECOND]).unwrap();
        assert_eq!(rows(), [1, 2]);
        assert!(matches!(store.take(&[FIRST]), Err(StoreError::Version(2))));
    }
}
