-- A session that a host opened, with those handed on from it. A start reads only the live ones.
CREATE TABLE families (root BLOB PRIMARY KEY, live INTEGER NOT NULL, family TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX families_live ON families (root) WHERE live;
CREATE TABLE marks (root BLOB PRIMARY KEY, marks TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (id BLOB PRIMARY KEY, root BLOB NOT NULL, agent TEXT NOT NULL, live INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX sessions_live ON sessions (agent) WHERE live;

-- What each agent has read and run outside its sessions.
CREATE TABLE standings (agent TEXT PRIMARY KEY, standing TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- The entries that hold a family's results.
CREATE TABLE readings (root BLOB NOT NULL, idx INTEGER NOT NULL, PRIMARY KEY (root, idx)) STRICT, WITHOUT ROWID;

-- The digests of the values that those results made trusted, and the first action to bring each.
CREATE TABLE trusted (root BLOB NOT NULL, value BLOB NOT NULL, action BLOB NOT NULL, PRIMARY KEY (root, value)) STRICT, WITHOUT ROWID;
CREATE INDEX trusted_by_action ON trusted (action);
