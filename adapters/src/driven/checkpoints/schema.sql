-- A state is a byte for its kind, and a file's mode or a large file's stamp. Its content is in the column beside it.
CREATE TABLE blobs (hash BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL);
CREATE TABLE roots (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL UNIQUE);

-- Each root as it was last seen. The path of a folder that is uncovered as a whole ends with a slash.
CREATE TABLE files (
  root INTEGER NOT NULL, path BLOB NOT NULL, stamp INTEGER NOT NULL, state BLOB NOT NULL, hash BLOB,
  PRIMARY KEY (root, path)
) WITHOUT ROWID;
CREATE INDEX files_by_hash ON files (hash);

-- A file stopped being uncovered while `list` was the latest.
CREATE TABLE lifted (root INTEGER NOT NULL, path BLOB NOT NULL, list INTEGER NOT NULL, PRIMARY KEY (root, path)) WITHOUT ROWID;

-- A turn, or with no prompt a rewind. It is open while the turn runs, or while its files are written.
CREATE TABLE lists (
  id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, root INTEGER NOT NULL, prompt TEXT, ordinal INTEGER,
  time INTEGER, is_open INTEGER NOT NULL, added INTEGER, removed INTEGER, was_cut_short INTEGER NOT NULL DEFAULT FALSE
);
CREATE INDEX lists_by_session ON lists (session);
CREATE INDEX open_lists ON lists (root) WHERE is_open;

CREATE TABLE changes (
  list INTEGER NOT NULL, path BLOB NOT NULL, old BLOB NOT NULL, old_hash BLOB, new BLOB NOT NULL, new_hash BLOB,
  is_contested INTEGER NOT NULL, PRIMARY KEY (list, path)
) WITHOUT ROWID;
CREATE INDEX changes_by_old ON changes (old_hash);
CREATE INDEX changes_by_new ON changes (new_hash);

-- A turn that the rewind `list` has taken back.
CREATE TABLE rewound (session TEXT NOT NULL, ordinal INTEGER NOT NULL, list INTEGER NOT NULL, PRIMARY KEY (session, ordinal)) WITHOUT ROWID;

-- Content goes with the last row that refers to it.
CREATE VIEW unreferenced (hash) AS SELECT NULL;
CREATE TRIGGER release INSTEAD OF INSERT ON unreferenced BEGIN
  DELETE FROM blobs WHERE hash = new.hash
    AND NOT EXISTS (SELECT 1 FROM files WHERE hash = new.hash)
    AND NOT EXISTS (SELECT 1 FROM changes WHERE old_hash = new.hash)
    AND NOT EXISTS (SELECT 1 FROM changes WHERE new_hash = new.hash);
END;
CREATE TRIGGER file_changed AFTER UPDATE ON files BEGIN INSERT INTO unreferenced VALUES (old.hash); END;
CREATE TRIGGER file_deleted AFTER DELETE ON files BEGIN INSERT INTO unreferenced VALUES (old.hash); END;
CREATE TRIGGER change_changed AFTER UPDATE ON changes BEGIN INSERT INTO unreferenced VALUES (old.new_hash); END;
CREATE TRIGGER change_deleted AFTER DELETE ON changes BEGIN INSERT INTO unreferenced VALUES (old.old_hash), (old.new_hash); END;
CREATE TRIGGER list_deleted AFTER DELETE ON lists BEGIN DELETE FROM changes WHERE list = old.id; END;
