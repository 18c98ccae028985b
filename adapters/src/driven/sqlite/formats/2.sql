-- From storage format 1 to 2. It reads no event, and passes over a damaged record.
ALTER TABLE sessions ADD COLUMN details TEXT;
ALTER TABLE sessions ADD COLUMN active_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN is_listed INTEGER NOT NULL DEFAULT TRUE;
ALTER TABLE sessions ADD COLUMN source_kind TEXT;
ALTER TABLE sessions ADD COLUMN source_id TEXT;
UPDATE sessions SET
  active_at = coalesce(round(1000 * unixepoch(coalesce(record ->> 'updatedAt', record ->> 'createdAt'), 'subsec')), 0),
  is_listed = is_live OR record -> 'firstPrompt' IS NOT 'null'
WHERE json_valid(record);
CREATE INDEX sessions_by_activity ON sessions (active_at DESC, id) WHERE is_listed;
CREATE INDEX sessions_by_source ON sessions (source_kind, active_at DESC, id) WHERE is_listed AND source_kind IS NOT NULL;

CREATE TABLE claims (seq INTEGER PRIMARY KEY, agent_session TEXT NOT NULL, session TEXT NOT NULL, agent TEXT);
CREATE INDEX claims_by_agent_session ON claims (agent_session);
CREATE INDEX claims_by_session ON claims (session);
INSERT INTO claims (agent_session, session)
  SELECT record ->> 'agentSession', id FROM sessions
  WHERE iif(json_valid(record), record ->> 'agentSession' IS NOT NULL, FALSE) ORDER BY key;

CREATE TABLE doomed (key INTEGER PRIMARY KEY);
ALTER TABLE events ADD COLUMN checksum INTEGER;
ALTER TABLE audit ADD COLUMN details TEXT;

CREATE TABLE limited_tokens (name TEXT PRIMARY KEY, record TEXT NOT NULL, limits TEXT NOT NULL);
CREATE TABLE workspaces (seq INTEGER PRIMARY KEY, root BLOB NOT NULL UNIQUE, display_name TEXT);

CREATE TABLE stashes (session INTEGER NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (session, name));
