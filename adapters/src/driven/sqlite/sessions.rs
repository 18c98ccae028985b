//! Stores one step of a session.

use std::{collections::HashMap, sync::Mutex};

use acpd_ports::{
    AgentName, AuditDetails, EventBatch, RawJson, SessionDetails, SessionId, SessionRecord, Step, StorageError,
    Timestamp,
};
use rusqlite::{Connection, OptionalExtension, params};

use super::{
    audit,
    batches::{Key, Packed},
    database::transaction,
    stash,
};
use crate::sync::lock;

/// The heads of the live sessions, so that most commits are one statement. Only who holds the connection uses it.
#[derive(Default)]
pub(super) struct LiveHeads(Mutex<HashMap<SessionId, Head>>);

/// Where a session's next events go.
#[derive(Clone, Copy)]
struct Head {
    key: Key,
    last_event_id: u64,
    /// `None` if it is not known.
    indexed: Option<Indexed>,
}

/// The columns that have an index. Writing one costs a page more, so it is done only when they change.
#[derive(Clone, Copy, PartialEq)]
struct Indexed {
    is_live: bool,
    is_listed: bool,
    active_at: Timestamp,
}

impl LiveHeads {
    /// `packed` has the step's batches.
    pub(super) fn store(
        &self,
        db: &Connection,
        session: &SessionId,
        step: &Step,
        packed: &[Packed],
    ) -> rusqlite::Result<Result<(), StorageError>> {
        let commit = &step.commit;
        let remembered = lock(&self.0).get(session).copied();
        let head = remembered.map_or_else(|| Head::read(db, session), |head| Ok(Some(head)))?;
        let last_event_id = head.map_or(0, |head| head.last_event_id);
        if commit.events.first().is_some_and(|batch| batch.first_id() != last_event_id + 1) {
            return Ok(Err(StorageError::Conflict));
        }
        let key = match (head, &commit.record) {
            (None, None) => return Ok(Err(StorageError::Conflict)),
            (Some(Head { key, .. }), None) if is_one_row(step) => append(db, key, step, packed)?,
            (Some(Head { key, .. }), None) => transaction(db, |db| append(db, key, step, packed))?,
            (_, Some(record)) => {
                transaction(db, |db| append(db, save_record(db, session, head, record, step)?, step, packed))?
            }
        };
        let indexed =
            commit.record.as_ref().map(|record| Indexed::of(record, step)).or(head.and_then(|head| head.indexed));
        if indexed.is_some_and(|indexed| indexed.is_live) {
            let last_event_id = commit.events.last().map_or(last_event_id, EventBatch::last_id);
            lock(&self.0).insert(session.clone(), Head { key, last_event_id, indexed });
        } else {
            self.forget(session);
        }
        Ok(Ok(()))
    }

    pub(super) fn forget(&self, session: &SessionId) {
        lock(&self.0).remove(session);
    }
}

pub(super) fn key_of(db: &Connection, session: &SessionId) -> rusqlite::Result<Option<Key>> {
    let mut select = db.prepare_cached("SELECT key FROM sessions WHERE id = ?1")?;
    select.query_row([session.as_str()], |row| row.get(0).map(Key)).optional()
}

/// One statement is a transaction of its own.
fn is_one_row(Step { commit, stash, .. }: &Step) -> bool {
    commit.events.len() == 1 && stash.is_empty() && commit.agent_state.is_none() && commit.decisions.is_empty()
}

fn save_record(
    db: &Connection,
    session: &SessionId,
    head: Option<Head>,
    record: &SessionRecord,
    step: &Step,
) -> rusqlite::Result<Key> {
    let key = match head {
        Some(head) => head.key,
        None => insert_row(db, session, step)?,
    };
    let (json, details) = (RawJson::of(record), step.details.as_ref().map(RawJson::of));
    db.prepare_cached("UPDATE sessions SET record = ?2, details = coalesce(?3, details) WHERE key = ?1")?
        .execute(params![key.0, json.as_str(), details.as_ref().map(RawJson::as_str)])?;

    let (before, now) = (head.and_then(|head| head.indexed), Indexed::of(record, step));
    if before.is_none_or(|before| (before.is_live, before.is_listed) != (now.is_live, now.is_listed)) {
        db.execute(
            "UPDATE sessions SET is_live = ?2, is_listed = ?3 WHERE key = ?1",
            params![key.0, now.is_live, now.is_listed],
        )?;
    }
    if before.is_none_or(|before| before.active_at != now.active_at) {
        db.prepare_cached("UPDATE sessions SET active_at = ?2 WHERE key = ?1")?.execute([key.0, now.active_at.0])?;
    }
    if head.is_none() || step.claims_agent_session {
        db.execute(
            "INSERT INTO claims (agent_session, session, agent) VALUES (?1, ?2, ?3)",
            (record.agent_session.as_str(), session.as_str(), step.agent.as_ref().map(AgentName::as_str)),
        )?;
    }
    Ok(key)
}

/// The events of a deleted session outlast its row for a while, so its key is not given out again yet.
fn insert_row(db: &Connection, session: &SessionId, step: &Step) -> rusqlite::Result<Key> {
    let sql = "INSERT INTO sessions (key, id, is_live, record, source_kind, source_id) VALUES (
        1 + max((SELECT coalesce(max(key), 0) FROM sessions), (SELECT coalesce(max(key), 0) FROM doomed)), ?1, TRUE, '', ?2, ?3)";
    let source = step.details.as_ref().and_then(|details| details.source.as_ref());
    let (kind, id) = (source.map(|source| &source.kind), source.and_then(|source| source.id.as_ref()));
    db.prepare(sql)?.insert(params![session.as_str(), kind, id]).map(Key)
}

/// All of the step but its record.
fn append(db: &Connection, key: Key, step: &Step, packed: &[Packed]) -> rusqlite::Result<Key> {
    for batch in packed {
        key.append(db, batch)?;
    }
    if let Some(state) = &step.commit.agent_state {
        db.execute("REPLACE INTO agent_states VALUES (?1, ?2)", params![key.0, state.as_str()])?;
    }
    for change in &step.stash {
        stash::apply(db, key, change)?;
    }
    for (index, decision) in step.commit.decisions.iter().enumerate() {
        audit::insert(db, decision, step.decision_details.get(index).unwrap_or(&AuditDetails::default()))?;
    }
    Ok(key)
}

impl Head {
    fn read(db: &Connection, session: &SessionId) -> rusqlite::Result<Option<Self>> {
        let Some(key) = key_of(db, session)? else { return Ok(None) };
        Ok(Some(Self { key, last_event_id: key.last_event_id(db)?, indexed: None }))
    }
}

impl Indexed {
    fn of(record: &SessionRecord, step: &Step) -> Self {
        let is_listed = record.is_listed() || step.details.as_ref().is_some_and(SessionDetails::has_worktree);
        Self { is_live: record.closed_at.is_none(), is_listed, active_at: record.active_at() }
    }
}
