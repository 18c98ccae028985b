//! Deleting a session. Its row goes at once, and its events in batches, between which others commit.

use acpd_ports::{AgentSessionId, SessionId, StorageError};
use rusqlite::{Connection, OptionalExtension};

use super::{SqliteStore, batches::Key, database::transaction, sessions::key_of};
use crate::pool::on_pool;

/// What one transaction frees or moves. It bounds the wait of others, and the room that the log needs.
const BATCH_BYTES: i64 = 1 << 20;
const BATCH_PAGES: i64 = BATCH_BYTES / 4096;
/// About what a row takes beside its events.
const ROW_BYTES: i64 = 256;

impl SqliteStore {
    pub(super) async fn delete_session(
        &self,
        session: &SessionId,
        agent_session: &AgentSessionId,
    ) -> Result<(), StorageError> {
        let (session, agent_session, heads) = (session.clone(), agent_session.clone(), self.heads.clone());
        let doom = move |db: &Connection| {
            heads.forget(&session);
            doom(db, &session, &agent_session)
        };
        self.with_room(doom).await?;
        self.finish_deletions().await;
        Ok(())
    }

    /// Gives back the space of deleted sessions, also of those whose deletion a crash has cut short.
    pub async fn finish_deletions(&self) {
        if !matches!(self.database.query(|db| next_doomed(db, 0)).await, Ok(Some(_))) {
            return;
        }
        if let Err(error) = self.give_space_back().await {
            tracing::warn!(%error, "the space of a deleted session is given back at the next deletion or start");
        }
        if let Some(reserve) = self.reserve.clone() {
            on_pool(move || reserve.fill()).await;
        }
    }

    async fn give_space_back(&self) -> Result<(), StorageError> {
        let mut key = 0;
        while let Some(next) = self.database.query(|db| next_doomed(db, key)).await? {
            key = next.0;
            match self.drop_events(next).await {
                Err(error @ StorageError::Damaged(_)) => {
                    tracing::warn!(%error, "a deleted session keeps its damaged pages")
                }
                outcome => outcome?,
            }
        }
        while self.with_room(shrink_file).await? {
            self.checkpoint().await;
        }
        self.checkpoint().await;
        // A backup that is being made keeps the log as it is, and a later checkpoint cuts it.
        self.database.change_slowly(|db| db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")).await
    }

    async fn drop_events(&self, key: Key) -> Result<(), StorageError> {
        while self.with_room(move |db| drop_some_events(db, key)).await? {}
        Ok(())
    }

    /// Runs a transaction, and on a full disk once more with the reserve's room.
    async fn with_room<T: Send + 'static>(
        &self,
        change: impl Fn(&Connection) -> rusqlite::Result<T> + Clone + Send + Sync + 'static,
    ) -> Result<T, StorageError> {
        let attempt = move |db: &Connection| transaction(db, &change);
        match self.database.change_slowly(attempt.clone()).await {
            Err(StorageError::Unavailable(_)) => {
                if let Some(reserve) = self.reserve.clone() {
                    on_pool(move || reserve.release()).await;
                }
                self.checkpoint().await;
                self.database.change_slowly(attempt).await
            }
            outcome => outcome,
        }
    }

    async fn checkpoint(&self) {
        let database = self.database.clone();
        on_pool(move || database.checkpoint()).await;
    }
}

fn doom(db: &Connection, session: &SessionId, agent_session: &AgentSessionId) -> rusqlite::Result<()> {
    if let Some(Key(key)) = key_of(db, session)? {
        db.execute("INSERT INTO doomed VALUES (?1)", [key])?;
        db.execute("DELETE FROM agent_states WHERE session = ?1", [key])?;
        db.execute("DELETE FROM stashes WHERE session = ?1", [key])?;
        db.execute("DELETE FROM sessions WHERE key = ?1", [key])?;
    }
    db.execute("INSERT OR IGNORE INTO deleted_sessions VALUES (?1)", [agent_session.as_str()]).map(drop)
}

fn next_doomed(db: &Connection, after: i64) -> rusqlite::Result<Option<Key>> {
    db.query_row("SELECT key FROM doomed WHERE key > ?1 ORDER BY key", [after], |row| row.get(0).map(Key)).optional()
}

/// False once none are left.
fn drop_some_events(db: &Connection, key: Key) -> rusqlite::Result<bool> {
    // Another deletion may have finished this one, and a new session have the key by now.
    if !db.prepare("SELECT 1 FROM doomed WHERE key = ?1")?.exists([key.0])? {
        return Ok(false);
    }
    let [first, last] = key.span();
    let end = end_of_batch(db, key)?;
    db.execute("DELETE FROM events WHERE position BETWEEN ?1 AND ?2", [first, end.unwrap_or(last)])?;
    if end.is_none() {
        db.execute("DELETE FROM doomed WHERE key = ?1", [key.0])?;
    }
    Ok(end.is_some())
}

/// The last position of a full batch; `None` if all that is left is less.
fn end_of_batch(db: &Connection, key: Key) -> rusqlite::Result<Option<i64>> {
    let mut select =
        db.prepare("SELECT position, length(lines) FROM events WHERE position BETWEEN ?1 AND ?2 ORDER BY position")?;
    let (mut rows, mut bytes) = (select.query(key.span())?, 0);
    while let Some(row) = rows.next()? {
        bytes += ROW_BYTES + row.get::<_, i64>(1)?;
        if bytes >= BATCH_BYTES {
            return row.get(0).map(Some);
        }
    }
    Ok(None)
}

/// False once there is little or nothing left to free.
fn shrink_file(db: &Connection) -> rusqlite::Result<bool> {
    let mut freed = 0;
    // It frees one page for each row that is read.
    db.pragma(None, "incremental_vacuum", BATCH_PAGES, |_| {
        freed += 1;
        Ok(())
    })?;
    Ok(freed >= BATCH_PAGES)
}
