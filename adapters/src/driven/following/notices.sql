CREATE TABLE sessions (id TEXT PRIMARY KEY, epoch TEXT NOT NULL, event INTEGER NOT NULL) WITHOUT ROWID;
-- When each receiver was listening. `until` is null while that lasts.
CREATE TABLE spans (receiver TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER);
CREATE TABLE notices (
  seq INTEGER PRIMARY KEY,
  receiver TEXT NOT NULL,
  session TEXT NOT NULL,
  id TEXT NOT NULL,
  time INTEGER NOT NULL,
  json TEXT NOT NULL,
  UNIQUE (receiver, id)
);
CREATE INDEX notices_by_session ON notices (receiver, session, seq);
