//! The stores of those who follow the journal. Each is a SQLite file of its own, so none shares the journal's write lock.

mod index;
mod notices;
mod search;
mod side_file;

use std::collections::HashMap;

use acpd_ports::{Cursor, SessionId};
pub use index::SqliteIndex;
pub use notices::SqliteNotices;
use rusqlite::{Connection, OptionalExtension, Row};

/// Both files have the table `sessions`, with these columns.
const CURSORS: &str = "SELECT epoch, event, id FROM sessions";

fn all_cursors(db: &mut Connection) -> rusqlite::Result<HashMap<SessionId, Cursor>> {
    db.prepare(CURSORS)?.query_map([], |row| Ok((row.get::<_, String>(2)?.into(), cursor_in(row)?)))?.collect()
}

fn cursor_of(db: &Connection, session: &SessionId) -> rusqlite::Result<Option<Cursor>> {
    db.prepare_cached(&format!("{CURSORS} WHERE id = ?1"))?.query_row([session.as_str()], cursor_in).optional()
}

fn cursor_in(row: &Row<'_>) -> rusqlite::Result<Cursor> {
    Ok(Cursor::new(row.get::<_, String>(0)?.into(), row.get::<_, i64>(1)? as u64))
}
