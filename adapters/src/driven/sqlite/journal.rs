//! The port `EventJournal`.

use std::collections::{HashMap, HashSet};

use acpd_ports::{
    AgentName, AgentSessionId, Commit, Cursor, EventBatch, EventJournal, ListedSession, Liveness, RawJson,
    SessionDetails, SessionId, SessionQuery, SessionRecord, Step, StorageError, StoredSession, Timestamp,
};
use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension};

use super::{
    SqliteStore,
    batches::{Found, Key, Packed},
    database::json_at,
    listing,
    sessions::key_of,
    stash,
};
use crate::pool::on_pool;

/// Events of this size are packed and stored, or read, in well under a millisecond.
const INLINE_BYTES: usize = 1 << 20;

#[async_trait]
impl EventJournal for SqliteStore {
    async fn commit(&self, session: &SessionId, commit: &Commit) -> Result<(), StorageError> {
        let mut step = Step::default();
        step.commit = commit.clone();
        self.commit_step(session, &step).await
    }

    async fn commit_step(&self, session: &SessionId, step: &Step) -> Result<(), StorageError> {
        let pack = |step: &Step| Vec::from_iter(step.commit.events.iter().map(Packed::of));
        let stash_bytes = stash::size_of(&step.stash);
        let size_of = |packed: &[Packed]| stash_bytes + packed.iter().map(|batch| batch.bytes.len()).sum::<usize>();
        if stash_bytes <= INLINE_BYTES && step.commit.events.iter().all(|batch| batch.bytes().len() <= INLINE_BYTES) {
            let packed = pack(step);
            return self.database.change(size_of(&packed), |db| self.heads.store(db, session, step, &packed)).await?;
        }
        let (session, step, heads) = (session.clone(), step.clone(), self.heads.clone());
        let (packed, step) = on_pool(move || (pack(&step), step)).await;
        let bytes = size_of(&packed);
        let stored = self.database.change_slowly(move |db| heads.store(db, &session, &step, &packed)).await?;
        self.database.note_logged(bytes);
        stored
    }

    async fn read_after(&self, session: &SessionId, after: u64) -> Result<Option<EventBatch>, StorageError> {
        let batch = self.read_around(session, after.saturating_add(1)).await?;
        Ok(batch.filter(|batch| batch.last_id() > after).map(|batch| batch.after(after)))
    }

    async fn read_around(&self, session: &SessionId, event: u64) -> Result<Option<EventBatch>, StorageError> {
        let read = |session: SessionId, max_bytes| {
            move |db: &Connection| match key_of(db, &session)? {
                Some(key) => key.read(db, event, max_bytes),
                None => Ok(Found::Nothing),
            }
        };
        let found = match self.database.query(read(session.clone(), INLINE_BYTES)).await? {
            Found::TooLarge => self.database.query_aside(read(session.clone(), usize::MAX)).await?,
            found => found,
        };
        Ok(if let Found::Batch(batch) = found { Some(batch) } else { None })
    }

    async fn session(&self, session: &SessionId) -> Result<Option<StoredSession>, StorageError> {
        let sql = "SELECT key, record, state FROM sessions LEFT JOIN agent_states ON session = key WHERE id = ?1";
        let read = |db: &Connection| {
            let stored = |row: &rusqlite::Row<'_>| {
                let last_event_id = Key(row.get(0)?).last_event_id(db)?;
                Ok(StoredSession { record: json_at(row, 1)?, agent_state: json_at(row, 2)?, last_event_id })
            };
            db.prepare_cached(sql)?.query_row([session.as_str()], stored).optional()
        };
        self.database.query(read).await
    }

    async fn details(&self, session: &SessionId) -> Result<Option<SessionDetails>, StorageError> {
        let sql = "SELECT details FROM sessions WHERE id = ?1";
        let read =
            |db: &Connection| db.prepare_cached(sql)?.query_row([session.as_str()], |row| json_at(row, 0)).optional();
        Ok(self.database.query(read).await?.flatten())
    }

    async fn stash(&self, session: &SessionId) -> Result<HashMap<String, RawJson>, StorageError> {
        self.database.query(|db| stash::read(db, session)).await
    }

    async fn sessions(&self, which: Liveness) -> Result<Vec<(SessionId, SessionRecord)>, StorageError> {
        match which {
            // They are asked for once, as the daemon starts.
            Liveness::Live => self.database.query(|db| listing::all(db, which)).await,
            Liveness::Closed => self.database.query_aside(move |db| listing::all(db, which)).await,
        }
    }

    async fn page(&self, query: &SessionQuery) -> Result<Vec<ListedSession>, StorageError> {
        if listing::is_short(query) {
            return self.database.query(|db| listing::page(db, query)).await;
        }
        let query = query.clone();
        self.database.query_aside(move |db| listing::page(db, &query)).await
    }

    async fn heads(&self) -> Result<HashMap<SessionId, Cursor>, StorageError> {
        let read = |db: &Connection| {
            let sql = "SELECT key, id, record ->> 'epoch' FROM sessions
                       WHERE iif(json_valid(record), json_type(record, '$.epoch') = 'text', FALSE)";
            let head = |row: &rusqlite::Row<'_>| {
                let cursor = Cursor::new(row.get::<_, String>(2)?.into(), Key(row.get(0)?).last_event_id(db)?);
                Ok((row.get::<_, String>(1)?.into(), cursor))
            };
            db.prepare(sql)?.query_map([], head)?.collect()
        };
        self.database.query_aside(read).await
    }

    async fn closed_before(&self, time: Timestamp) -> Result<Vec<SessionId>, StorageError> {
        self.database.query_aside(move |db| listing::closed_before(db, time)).await
    }

    async fn known_among(&self, ids: &[AgentSessionId]) -> Result<HashSet<AgentSessionId>, StorageError> {
        const IDS_AT_ONCE: usize = 100;
        let mut known = HashSet::new();
        for some in ids.chunks(IDS_AT_ONCE) {
            known.extend(self.database.query(|db| listing::known_among(db, some)).await?);
            tokio::task::yield_now().await;
        }
        Ok(known)
    }

    async fn known_ids(&self) -> Result<HashSet<AgentSessionId>, StorageError> {
        let sql = "SELECT agent_session FROM claims UNION ALL SELECT id FROM sessions
                   UNION ALL SELECT agent_session FROM deleted_sessions";
        let read =
            |db: &Connection| db.prepare(sql)?.query_map([], |row| row.get::<_, String>(0).map(Into::into))?.collect();
        self.database.query_aside(read).await
    }

    async fn claimant(&self, agent: &AgentName, id: &AgentSessionId) -> Result<Option<SessionId>, StorageError> {
        let sql = "SELECT session FROM claims WHERE agent_session = ?1 AND (agent IS NULL OR agent = ?2)
                   ORDER BY seq DESC LIMIT 1";
        let read = |db: &Connection| {
            db.query_row(sql, [id.as_str(), agent.as_str()], |row| row.get::<_, String>(0)).optional()
        };
        Ok(self.database.query(read).await?.map(Into::into))
    }

    async fn was_deleted(&self, session: &SessionId) -> Result<bool, StorageError> {
        let sql =
            "SELECT 1 FROM claims WHERE session = ?1 UNION ALL SELECT 1 FROM deleted_sessions WHERE agent_session = ?1";
        self.database.query(|db| db.prepare(sql)?.exists([session.as_str()])).await
    }

    async fn delete(&self, session: &SessionId, agent_session: &AgentSessionId) -> Result<(), StorageError> {
        self.delete_session(session, agent_session).await
    }

    async fn deleted(&self) -> Result<Vec<AgentSessionId>, StorageError> {
        let read = |db: &Connection| {
            let mut select = db.prepare("SELECT agent_session FROM deleted_sessions")?;
            select.query_map([], |row| row.get::<_, String>(0).map(Into::into))?.collect()
        };
        self.database.query_aside(read).await
    }
}
