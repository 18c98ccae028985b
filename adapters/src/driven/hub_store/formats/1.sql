-- The hub's format 1, for SQLite and PostgreSQL. KEYTEXT is text that sorts by its bytes, and times are milliseconds.
CREATE TABLE join_keys (name KEYTEXT PRIMARY KEY, hash KEYTEXT NOT NULL UNIQUE, created_at BIGINT NOT NULL);
CREATE TABLE tokens (name KEYTEXT PRIMARY KEY, record TEXT NOT NULL, limits TEXT NOT NULL);
CREATE TABLE login_codes (hash KEYTEXT PRIMARY KEY, role TEXT NOT NULL, ends_at BIGINT NOT NULL, maker TEXT NOT NULL);

CREATE TABLE hosts (
  id KEYTEXT PRIMARY KEY, name KEYTEXT NOT NULL, version TEXT NOT NULL, role TEXT NOT NULL,
  join_key TEXT NOT NULL, key_hash KEYTEXT NOT NULL,
  link TEXT NOT NULL, hub_url TEXT NOT NULL, process TEXT NOT NULL, seen_at BIGINT NOT NULL, online_until BIGINT NOT NULL,
  shipments BIGINT NOT NULL
);
CREATE INDEX hosts_by_name ON hosts (name);

CREATE TABLE workspaces (
  id KEYTEXT PRIMARY KEY, host KEYTEXT NOT NULL, own_id TEXT NOT NULL, cwd TEXT NOT NULL, cwd_digest KEYTEXT NOT NULL,
  entry TEXT NOT NULL, is_served BIGINT NOT NULL
);
CREATE INDEX workspaces_by_host ON workspaces (host);
CREATE INDEX workspaces_by_cwd ON workspaces (cwd_digest);

CREATE TABLE sessions (
  workspace KEYTEXT NOT NULL, id KEYTEXT NOT NULL, epoch KEYTEXT NOT NULL,
  last_event BIGINT NOT NULL, event_digest TEXT NOT NULL, host_head BIGINT NOT NULL, is_on_host BIGINT NOT NULL,
  active_at BIGINT NOT NULL, busyness BIGINT NOT NULL, source_kind TEXT NOT NULL, source_id TEXT NOT NULL,
  description_digest TEXT NOT NULL, description TEXT NOT NULL,
  PRIMARY KEY (workspace, id)
);
CREATE INDEX sessions_by_id ON sessions (id);
CREATE INDEX sessions_by_activity ON sessions (active_at DESC, id, workspace);
CREATE INDEX sessions_in_workspace ON sessions (workspace, active_at DESC, id);
CREATE INDEX sessions_at_work ON sessions (active_at DESC, id) WHERE busyness >= 2;

CREATE TABLE requests (workspace KEYTEXT NOT NULL, session KEYTEXT NOT NULL, id KEYTEXT NOT NULL, PRIMARY KEY (workspace, session, id));
CREATE INDEX requests_by_id ON requests (id);

-- A row is a batch of events, compressed with LZ4. `size` is that of its lines.
CREATE TABLE events (
  workspace KEYTEXT NOT NULL, session KEYTEXT NOT NULL, last_id BIGINT NOT NULL, first_id BIGINT NOT NULL,
  epoch KEYTEXT NOT NULL, size BIGINT NOT NULL, lines BYTEA NOT NULL,
  PRIMARY KEY (workspace, session, last_id)
);

-- `change_seq` numbers the changes among themselves, and is 0 for a permission.
CREATE TABLE audit (
  workspace KEYTEXT NOT NULL, seq BIGINT NOT NULL, change_seq BIGINT NOT NULL, is_finished BIGINT NOT NULL,
  digest TEXT NOT NULL, entry TEXT NOT NULL,
  PRIMARY KEY (workspace, seq)
);
CREATE INDEX audit_changes ON audit (workspace, change_seq);
