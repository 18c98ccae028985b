//! The lists of what each turn and each rewind has changed, and which of them must go.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use acpd_ports::{FileState, FileTransition, Ledger, ListId, PromptId, SessionId, Timestamp, TurnMark};
use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::database::{bytes_used, columns, path_at, state_at};

pub(super) const NO_ROOM: &str = "the files do not fit within --checkpoint-max-bytes";
/// Of one session's turns, and of its rewinds.
const KEPT: i64 = 100;

/// A list that is open.
pub(super) struct Open {
    pub id: i64,
    pub root: PathBuf,
    pub is_turn: bool,
}

/// With no `turn` it is a rewind.
pub(super) fn open(db: &Connection, session: &SessionId, root: i64, turn: Option<&TurnMark>) -> Result<i64> {
    let (prompt, ordinal) = (turn.map(|turn| turn.prompt.as_str()), turn.map(|turn| turn.ordinal as i64));
    let sql = "INSERT INTO lists (session, root, prompt, ordinal, time, is_open) VALUES (?1, ?2, ?3, ?4, ?5, TRUE)";
    Ok(db.prepare_cached(sql)?.insert(params![
        session.as_str(),
        root,
        prompt,
        ordinal,
        turn.map(|turn| turn.time.0)
    ])?)
}

/// Opens the session's latest turn again, if it is this one and was cut short.
pub(super) fn reopen(db: &Connection, session: &SessionId, prompt: &PromptId) -> Result<bool> {
    let sql = "UPDATE lists SET is_open = TRUE, added = NULL, removed = NULL
               WHERE id = (SELECT max(id) FROM lists WHERE session = ?1) AND prompt = ?2 AND was_cut_short";
    Ok(db.prepare_cached(sql)?.execute([session.as_str(), prompt.as_str()])? > 0)
}

/// All, or that of one turn.
pub(super) fn still_open(db: &Connection, turn: Option<(&SessionId, &PromptId)>) -> Result<Vec<Open>> {
    let sql = "SELECT lists.id, path, prompt IS NOT NULL FROM lists JOIN roots ON roots.id = root
               WHERE is_open AND (?1 IS NULL OR (session = ?1 AND prompt = ?2))";
    let of_row = |row: &Row<'_>| Ok(Open { id: row.get(0)?, root: path_at(row, 1)?, is_turn: row.get(2)? });
    let (session, prompt) = turn.map(|(session, prompt)| (session.as_str(), prompt.as_str())).unzip();
    Ok(db.prepare_cached(sql)?.query_map([session, prompt], of_row)?.collect::<Result<_, _>>()?)
}

pub(super) fn open_turns(db: &Connection, root: i64) -> Result<Vec<i64>> {
    let mut select = db.prepare_cached("SELECT id FROM lists WHERE root = ?1 AND is_open AND prompt IS NOT NULL")?;
    Ok(select.query_map([root], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// A list keeps a file's first old state, and its last new one.
pub(super) fn add_change(
    db: &Connection,
    list: i64,
    path: &Path,
    (old, new): (FileState, FileState),
    is_contested: bool,
) -> Result<()> {
    let sql = "INSERT INTO changes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
               ON CONFLICT DO UPDATE SET new = ?5, new_hash = ?6, is_contested = is_contested OR ?7";
    let ((old, old_hash), (new, new_hash)) = (columns(old), columns(new));
    db.prepare_cached(sql)?.execute(params![
        list,
        path.as_os_str().as_bytes(),
        old,
        old_hash,
        new,
        new_hash,
        is_contested
    ])?;
    Ok(())
}

/// A turn that was cut short has all that changed until the restart, whoever changed it.
pub(super) fn close(db: &mut Connection, list: i64, was_cut_short: bool) -> Result<()> {
    let db = db.transaction()?;
    db.prepare_cached("DELETE FROM changes WHERE list = ?1 AND old = new AND old_hash IS new_hash")?.execute([list])?;
    db.prepare_cached("UPDATE lists SET is_open = FALSE, was_cut_short = was_cut_short OR ?2 WHERE id = ?1")?
        .execute(params![list, was_cut_short])?;
    let contest =
        "UPDATE changes SET is_contested = TRUE WHERE list = ?1 AND (SELECT was_cut_short FROM lists WHERE id = ?1)";
    db.prepare_cached(contest)?.execute([list])?;
    let beyond_kept = "DELETE FROM lists WHERE id IN (
        SELECT other.id FROM lists own JOIN lists other ON other.session = own.session AND (other.prompt IS NULL) = (own.prompt IS NULL)
        WHERE own.id = ?1 ORDER BY other.id DESC LIMIT -1 OFFSET ?2)";
    db.prepare_cached(beyond_kept)?.execute([list, KEPT])?;
    db.prepare_cached("DELETE FROM lifted WHERE list < (SELECT min(id) FROM lists)")?.execute([])?;
    Ok(db.commit()?)
}

pub(super) fn delete(db: &Connection, list: i64) -> Result<()> {
    Ok(db.execute("DELETE FROM lists WHERE id = ?1", [list]).map(drop)?)
}

/// Deletes the oldest lists until all fits, and tells whether it had to. A failure is meant to roll the transaction back.
pub(super) fn make_room(db: &Connection, max_bytes: u64) -> Result<bool> {
    let mut has_evicted = false;
    while bytes_used(db)? > max_bytes {
        let deleted = db.execute("DELETE FROM lists WHERE id = (SELECT min(id) FROM lists WHERE NOT is_open)", [])?;
        ensure!(deleted > 0, NO_ROOM);
        has_evicted = true;
    }
    Ok(has_evicted)
}

pub(super) fn ledger(db: &Connection, session: &SessionId) -> Result<Ledger> {
    let (mut ledger, session) = (Ledger::default(), [session.as_str()]);
    let mut rewound = db.prepare_cached("SELECT ordinal FROM rewound WHERE session = ?1")?;
    ledger.rewound = rewound.query_map(session, |row| Ok(row.get::<_, i64>(0)? as u64))?.collect::<Result<_, _>>()?;
    let of_row = |row: &Row<'_>| {
        let mark = TurnMark::new(row.get::<_, String>(1)?.into(), row.get::<_, i64>(2)? as u64, Timestamp(row.get(3)?));
        Ok((ListId(row.get(0)?), mark))
    };
    let sql = "SELECT id, prompt, ordinal, time FROM lists WHERE session = ?1 AND prompt IS NOT NULL AND NOT is_open ORDER BY ordinal";
    ledger.turns = db.prepare_cached(sql)?.query_map(session, of_row)?.collect::<Result<_, _>>()?;
    ledger.turns.retain(|(_, turn)| !ledger.rewound.contains(&turn.ordinal));
    let last: Option<i64> =
        db.query_row("SELECT max(id) FROM lists WHERE session = ?1 AND prompt IS NULL", session, |row| row.get(0))?;
    ledger.last_rewind = last.map(ListId);
    Ok(ledger)
}

pub(super) fn changes(db: &Connection, list: i64) -> Result<Vec<FileTransition>> {
    let exists = db.query_row("SELECT 1 FROM lists WHERE id = ?1", [list], |_| Ok(())).optional()?;
    exists.context("the checkpoint has just been dropped to make room")?;
    let of_row = |row: &Row<'_>| {
        let mut change = FileTransition::new(path_at(row, 0)?, state_at(row, 1)?, state_at(row, 3)?);
        change.is_contested = row.get(5)?;
        Ok(change)
    };
    let sql = "SELECT path, old, old_hash, new, new_hash, is_contested FROM changes WHERE list = ?1";
    Ok(db.prepare_cached(sql)?.query_map([list], of_row)?.collect::<Result<_, _>>()?)
}

/// A rewind that has changed nothing is none to take back.
pub(super) fn end_rewind(db: &mut Connection, list: i64, left: &[PathBuf], ordinals: &[u64]) -> Result<()> {
    let transaction = db.transaction()?;
    for path in left {
        transaction
            .execute("DELETE FROM changes WHERE list = ?1 AND path = ?2", params![list, path.as_os_str().as_bytes()])?;
    }
    for ordinal in ordinals {
        let sql = "INSERT OR IGNORE INTO rewound SELECT session, ?2, id FROM lists WHERE id = ?1";
        transaction.prepare_cached(sql)?.execute([list, *ordinal as i64])?;
    }
    if ordinals.is_empty() {
        transaction.execute(
            "DELETE FROM lists WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM changes WHERE list = ?1)",
            [list],
        )?;
    }
    transaction.commit()?;
    close(db, list, false)
}

pub(super) fn end_redo(db: &mut Connection, list: i64) -> Result<()> {
    let db = db.transaction()?;
    db.execute("DELETE FROM rewound WHERE list = ?1", [list])?;
    delete(&db, list)?;
    Ok(db.commit()?)
}
