//! The tables of the sessions.

use interlock_core::{
    ActionId, Digest, Rejection, json,
    session::{Family, SessionId, Sessions, Standing},
};
use rusqlite::{Row, params};
use serde::de::DeserializeOwned;

use super::{Result, Store};

impl Store {
    /// Every live session, or else enough to answer for one agent outside its own.
    pub fn sessions(&self, agent: Option<&str>) -> Result<Sessions> {
        let Some(agent) = agent else {
            let name = |row: &Row| row.get::<_, String>(1)?.parse().map_err(|cause| Rejection::malformed(cause).into());
            let read = |row: &Row| name(row).and_then(|name| Ok((name, parsed(row, 0)?)));
            let families = self.all(
                "SELECT family, marks FROM families INDEXED BY families_live JOIN marks USING (root) WHERE live",
                [],
                family,
            )?;
            return Ok(Sessions::new(self.all("SELECT standing, agent FROM standings", [], read)?, families));
        };
        let sql = "SELECT family, marks FROM families JOIN marks USING (root)
            WHERE root IN (SELECT root FROM sessions INDEXED BY sessions_live WHERE agent = ? AND live)";
        self.sessions_with(Some(agent), self.all(sql, [agent], family)?)
    }

    /// These families, and the standings of their agents and of one more.
    pub fn sessions_with(&self, agent: Option<&str>, families: Vec<Family>) -> Result<Sessions> {
        let members = families.iter().flat_map(|family| family.members.values()).map(|member| &*member.agent);
        let mut standings = Vec::new();
        for agent in members.chain(agent).collect::<std::collections::BTreeSet<_>>() {
            let standing = self.one("SELECT standing FROM standings WHERE agent = ?", [agent], |row| parsed(row, 0))?;
            standings.extend(agent.parse().ok().zip(standing));
        }
        Ok(Sessions::new(standings, families))
    }

    /// Also of a session that has ended.
    pub fn family(&self, session: SessionId) -> Result<Option<Family>> {
        let sql = "SELECT family, marks FROM sessions JOIN families USING (root) JOIN marks USING (root) WHERE id = ?";
        self.one(sql, [session.as_bytes()], family)
    }

    pub fn put_marks(&self, family: &Family) -> Result<()> {
        self.execute("REPLACE INTO marks VALUES (?, ?)", params![family.root.as_bytes(), json(&family.marks)])
    }

    pub fn put_family(&self, family @ Family { root, members, .. }: &Family, live: bool) -> Result<()> {
        self.execute("REPLACE INTO families VALUES (?, ?, ?)", params![root.as_bytes(), live, json(family)])?;
        members.iter().try_for_each(|(id, member)| {
            let row = params![id.as_bytes(), root.as_bytes(), &*member.agent, live];
            self.execute("REPLACE INTO sessions VALUES (?, ?, ?, ?)", row)
        })
    }

    pub fn put_standing(&self, agent: &str, standing: &Standing) -> Result<()> {
        self.execute("REPLACE INTO standings VALUES (?, ?)", params![agent, json(standing)])
    }

    pub fn put_reading(&self, root: SessionId, index: u64) -> Result<()> {
        self.execute("INSERT INTO readings VALUES (?, ?)", params![root.as_bytes(), index])
    }

    pub fn first_readings(&self, root: SessionId, before: u64, limit: u32) -> Result<Vec<u64>> {
        let sql = "SELECT idx FROM readings WHERE root = ? AND idx < ? ORDER BY idx LIMIT ?";
        self.all(sql, params![root.as_bytes(), before, limit], |row| Ok(row.get(0)?))
    }

    pub fn last_readings(&self, root: SessionId, limit: u32) -> Result<Vec<u64>> {
        let sql = "SELECT idx FROM readings WHERE root = ? ORDER BY idx DESC LIMIT ?";
        self.all(sql, params![root.as_bytes(), limit], |row| Ok(row.get(0)?))
    }

    pub fn put_trusted(&self, root: SessionId, value: &str, action: ActionId) -> Result<()> {
        let row = params![root.as_bytes(), value_digest(root, value).0, action.as_bytes()];
        self.execute("INSERT OR IGNORE INTO trusted VALUES (?, ?, ?)", row)
    }

    pub fn is_trusted(&self, root: SessionId, value: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM trusted WHERE root = ? AND value = ?";
        Ok(self.one(sql, params![root.as_bytes(), value_digest(root, value).0], |_| Ok(()))?.is_some())
    }

    pub fn drop_trusted(&self, action: ActionId) -> Result<()> {
        self.execute("DELETE FROM trusted WHERE action = ?", [action.as_bytes()])
    }
}

fn value_digest(root: SessionId, value: &str) -> Digest {
    Digest::of_parts(&[root.as_bytes(), value.as_bytes()])
}

fn family(row: &Row) -> Result<Family> {
    Ok(Family { marks: parsed(row, 1)?, ..parsed(row, 0)? })
}

fn parsed<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    Ok(serde_json::from_str(&row.get::<_, String>(column)?).map_err(Rejection::malformed)?)
}
