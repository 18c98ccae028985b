-- `pieces` and `turns` count what belongs to the cursor. Rows beyond them are of a stretch that was cut short.
CREATE TABLE sessions (
  key INTEGER PRIMARY KEY AUTOINCREMENT,
  id TEXT NOT NULL UNIQUE,
  epoch TEXT NOT NULL DEFAULT '',
  event INTEGER NOT NULL DEFAULT 0,
  active_at INTEGER NOT NULL DEFAULT 0,
  pieces INTEGER NOT NULL DEFAULT 0,
  turns INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX sessions_by_activity ON sessions (active_at DESC, id);
-- A position is the session's key above 32 bits, and a count in them. The text is compressed with LZ4.
CREATE TABLE pieces (position INTEGER PRIMARY KEY, text BLOB NOT NULL);
CREATE TABLE turns (position INTEGER PRIMARY KEY, ended_at INTEGER NOT NULL, usage TEXT NOT NULL);
-- It only names the pieces that may hold a phrase, which keeps it at a fraction of their size.
CREATE VIRTUAL TABLE trigrams USING fts5 (
  folded, content = '', contentless_delete = 1, detail = none, tokenize = 'trigram case_sensitive 1'
);
