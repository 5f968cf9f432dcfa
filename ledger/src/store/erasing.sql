-- How far each erasure record has been carried out.
CREATE TABLE erasures (idx INTEGER PRIMARY KEY, progress TEXT NOT NULL, done INTEGER NOT NULL) STRICT;
CREATE INDEX erasures_to_do ON erasures (idx) WHERE NOT done;

-- The keys of an action that its own context does not give: those of the repeats that joined it.
CREATE TABLE joined_keys (action BLOB NOT NULL, key BLOB NOT NULL, PRIMARY KEY (action, key)) STRICT, WITHOUT ROWID;

-- Earlier versions left deleted rows in free pages. Using each page and freeing it again zeroes it.
INSERT INTO filler SELECT 1, zeroblob(freelist_count * page_size) FROM pragma_freelist_count, pragma_page_size;
DELETE FROM filler WHERE id = 1;

-- They also did not note which keys had joined.
INSERT INTO joined_keys SELECT action, key FROM idempotency;
