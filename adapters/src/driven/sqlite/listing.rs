//! Queries over many sessions.

use acpd_ports::{
    AgentSessionId, ListedSession, Liveness, SessionId, SessionQuery, SessionRecord, SessionSource, StorageError,
    Timestamp,
};
use rusqlite::{Connection, Row, named_params};

use super::database::json_at;

/// Decoding this many records takes well under a millisecond.
const SHORT_PAGE: usize = 128;

/// Whether the query reads few rows. A filter may pass over many.
pub(super) fn is_short(query: &SessionQuery) -> bool {
    query.source.is_none() && query.limit <= SHORT_PAGE
}

pub(super) fn page(db: &Connection, query: &SessionQuery) -> rusqlite::Result<Vec<ListedSession>> {
    let (kind, id) = query.source.as_ref().map(|source| (source.kind.as_str(), source.id.as_deref())).unzip();
    let of_kind = match kind {
        None => ":kind IS NULL",
        Some(SessionSource::DEFAULT_KIND) => "(source_kind IS NULL OR source_kind = :kind)",
        Some(_) => "source_kind = :kind",
    };
    let sql = format!(
        "SELECT id, active_at, record, details FROM sessions
         WHERE is_listed AND active_at <= :time AND (active_at < :time OR id > :last)
           AND {of_kind} AND (:source_id IS NULL OR source_id = :source_id)
         ORDER BY active_at DESC, id LIMIT :limit"
    );
    let (time, last) = query.after.as_ref().map_or((i64::MAX, ""), |(time, last)| (time.0, last.as_str()));
    let limit = query.limit.try_into().unwrap_or(i64::MAX);
    let values =
        named_params! { ":time": time, ":last": last, ":kind": kind, ":source_id": id.flatten(), ":limit": limit };
    db.prepare_cached(&sql)?.query_map(values, listed)?.collect()
}

fn listed(row: &Row<'_>) -> rusqlite::Result<ListedSession> {
    let id = SessionId::from(row.get::<_, String>(0)?);
    Ok(match (json_at(row, 2), json_at::<Option<_>>(row, 3)) {
        (Ok(record), Ok(details)) => ListedSession::sound(id, record, details.unwrap_or_default()),
        _ => ListedSession::damaged(
            id,
            Timestamp(row.get(1)?),
            StorageError::Damaged("its record cannot be decoded".to_owned()),
        ),
    })
}

pub(super) fn all(db: &Connection, which: Liveness) -> rusqlite::Result<Vec<(SessionId, SessionRecord)>> {
    let mut select = db.prepare("SELECT id, record FROM sessions WHERE is_live = ?1")?;
    let sound = |row: &Row<'_>| Ok(Some(SessionId::from(row.get::<_, String>(0)?)).zip(json_at(row, 1).ok()));
    select.query_map([which == Liveness::Live], sound)?.filter_map(Result::transpose).collect()
}

pub(super) fn closed_before(db: &Connection, time: Timestamp) -> rusqlite::Result<Vec<SessionId>> {
    let sql = "SELECT id FROM sessions
               WHERE is_live = FALSE AND iif(json_valid(record), 1000 * unixepoch(record ->> 'closedAt', 'subsec') < ?1, FALSE)";
    db.prepare(sql)?.query_map([time.0], |row| row.get::<_, String>(0).map(Into::into))?.collect()
}

pub(super) fn known_among(db: &Connection, ids: &[AgentSessionId]) -> rusqlite::Result<Vec<AgentSessionId>> {
    let sql = "SELECT 1 FROM claims WHERE agent_session = ?1 UNION ALL SELECT 1 FROM sessions WHERE id = ?1
               UNION ALL SELECT 1 FROM deleted_sessions WHERE agent_session = ?1";
    let (mut select, mut known) = (db.prepare_cached(sql)?, Vec::new());
    for id in ids {
        if select.exists([id.as_str()])? {
            known.push(id.clone());
        }
    }
    Ok(known)
}
