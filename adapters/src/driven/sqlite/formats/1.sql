-- Storage format 1. It is released, so this file never changes.
CREATE TABLE sessions (key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, is_live INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX sessions_by_liveness ON sessions (is_live);
CREATE TABLE agent_states (session INTEGER PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE events (position INTEGER PRIMARY KEY, first_id INTEGER NOT NULL, lines BLOB NOT NULL);
CREATE TABLE deleted_sessions (agent_session TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE audit (seq INTEGER PRIMARY KEY, change_seq INTEGER UNIQUE, record TEXT NOT NULL);
CREATE TABLE tokens (name TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE daemon (open_in_boot TEXT, checkpoints INTEGER NOT NULL);
INSERT INTO daemon VALUES (NULL, 0);
