//! The stash of each session: named parts, each a row.

use std::collections::HashMap;

use acpd_ports::{RawJson, SessionId, StashChange};
use rusqlite::{Connection, Row, params};

use super::{batches::Key, database::json_at};

pub(super) fn apply(db: &Connection, Key(key): Key, change: &StashChange) -> rusqlite::Result<()> {
    match change {
        StashChange::Put { name, value } => db
            .prepare_cached("INSERT INTO stashes VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3")?
            .execute(params![key, name, value.as_str()]),
        StashChange::Remove { name } => {
            db.prepare_cached("DELETE FROM stashes WHERE session = ?1 AND name = ?2")?.execute(params![key, name])
        }
        StashChange::Clear => db.execute("DELETE FROM stashes WHERE session = ?1", [key]),
    }
    .map(drop)
}

pub(super) fn size_of(changes: &[StashChange]) -> usize {
    let size =
        |change: &StashChange| if let StashChange::Put { value, .. } = change { value.as_str().len() } else { 0 };
    changes.iter().map(size).sum()
}

pub(super) fn read(db: &Connection, session: &SessionId) -> rusqlite::Result<HashMap<String, RawJson>> {
    let sql = "SELECT name, value FROM stashes WHERE session = (SELECT key FROM sessions WHERE id = ?1)";
    let part = |row: &Row<'_>| Ok((row.get(0)?, json_at(row, 1)?));
    db.prepare_cached(sql)?.query_map([session.as_str()], part)?.collect()
}
