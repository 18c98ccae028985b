//! The port `HistoryIndex`.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use acpd_ports::{
    Cursor, CursorStore, DailyUsage, HistoryIndex, IndexEntries, Phrase, RawJson, SessionId, StorageError, Timestamp,
    UsageSum,
};
use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension};

use super::{
    all_cursors, cursor_of,
    search::{self, COUNT_BITS, positions_of},
    side_file::SideFile,
};
use crate::driven::sqlite::json_at;

/// With less than this the index waits, so that the room which a deletion makes goes to the journal.
const MIN_FREE_BYTES: u64 = 48 << 20;

pub struct SqliteIndex(Arc<SideFile>);

/// A session's key, and how many pieces and turns belong to its cursor.
struct Finished {
    key: i64,
    pieces: i64,
    turns: i64,
}

impl SqliteIndex {
    /// The file is created with the first entries.
    pub fn new(file: PathBuf) -> Self {
        Self(SideFile::new(file, include_str!("index.sql")))
    }
}

#[async_trait]
impl CursorStore for SqliteIndex {
    async fn cursors(&self) -> Result<HashMap<SessionId, Cursor>, StorageError> {
        self.0.read_what_is_left(all_cursors).await
    }

    async fn cursor(&self, session: &SessionId) -> Result<Option<Cursor>, StorageError> {
        let session = session.clone();
        self.0.run_if_stored(move |db| cursor_of(db, &session)).await
    }

    async fn forget(&self, session: &SessionId) -> Result<(), StorageError> {
        let session = session.clone();
        self.0.run_if_stored(move |db| forget(db, &session)).await
    }

    fn take_loss(&self) -> bool {
        self.0.take_loss()
    }

    async fn rest(&self) {
        self.0.close().await;
    }
}

#[async_trait]
impl HistoryIndex for SqliteIndex {
    async fn drop_unfinished(&self, session: &SessionId) -> Result<(), StorageError> {
        let session = session.clone();
        let work = move |db: &mut Connection| {
            let db = db.transaction()?;
            finished(&db, &session)?.map(|finished| drop_after(&db, &finished)).transpose()?;
            db.commit()
        };
        self.0.run_if_stored(work).await
    }

    async fn add(&self, session: &SessionId, entries: IndexEntries) -> Result<(), StorageError> {
        self.0.require_free_bytes(MIN_FREE_BYTES)?;
        let session = session.clone();
        self.0.run(move |db| add(db, &session, &entries)).await
    }

    async fn search(&self, phrase: &Phrase, limit: usize) -> Result<Vec<(SessionId, String)>, StorageError> {
        let phrase = phrase.clone();
        self.0.run_if_stored(move |db| search::sessions_with(db, &phrase, limit)).await
    }

    async fn usage(&self, since: Timestamp) -> Result<Vec<DailyUsage>, StorageError> {
        self.0.run_if_stored(move |db| usage(db, since)).await
    }
}

fn finished(db: &Connection, session: &SessionId) -> rusqlite::Result<Option<Finished>> {
    let mut select = db.prepare_cached("SELECT key, pieces, turns FROM sessions WHERE id = ?1")?;
    let of_row = |row: &rusqlite::Row<'_>| Ok(Finished { key: row.get(0)?, pieces: row.get(1)?, turns: row.get(2)? });
    select.query_row([session.as_str()], of_row).optional()
}

fn add(db: &mut Connection, session: &SessionId, entries: &IndexEntries) -> rusqlite::Result<()> {
    let db = db.transaction()?;
    let upsert = "INSERT INTO sessions (id) VALUES (?1) ON CONFLICT DO UPDATE SET id = id RETURNING key";
    let key: i64 = db.prepare_cached(upsert)?.query_row([session.as_str()], |row| row.get(0))?;
    let [start, end] = positions_of(key);
    let last_in = |table: &str| -> rusqlite::Result<i64> {
        let sql = format!("SELECT coalesce(max(position), ?1) FROM {table} WHERE position BETWEEN ?1 AND ?2");
        db.prepare_cached(&sql)?.query_row([start, end], |row| row.get(0))
    };
    let (mut last_piece, mut last_turn) = (last_in("pieces")?, last_in("turns")?);
    for piece in &entries.pieces {
        last_piece += 1;
        let packed = lz4_flex::compress_prepend_size(piece.as_bytes());
        db.prepare_cached("INSERT INTO pieces VALUES (?1, ?2)")?.execute((last_piece, packed))?;
        db.prepare_cached("INSERT INTO trigrams (rowid, folded) VALUES (?1, ?2)")?
            .execute((last_piece, Phrase::fold(piece)))?;
    }
    for (ended_at, usage) in &entries.turns {
        last_turn += 1;
        db.prepare_cached("INSERT INTO turns VALUES (?1, ?2, ?3)")?.execute((
            last_turn,
            ended_at.0,
            RawJson::of(usage).as_str(),
        ))?;
    }
    if let Some((Cursor { epoch, event, .. }, active_at)) = &entries.finish {
        let sql = "UPDATE sessions SET epoch = ?2, event = ?3, active_at = ?4, pieces = ?5, turns = ?6 WHERE key = ?1";
        let row = (key, epoch.as_str(), *event as i64, active_at.0, last_piece - start, last_turn - start);
        db.prepare_cached(sql)?.execute(row)?;
    }
    db.commit()
}

fn drop_after(db: &Connection, finished: &Finished) -> rusqlite::Result<()> {
    let [start, end] = positions_of(finished.key);
    let (pieces, turns) = ([start + finished.pieces + 1, end], [start + finished.turns + 1, end]);
    let sql = "DELETE FROM trigrams WHERE rowid IN (SELECT position FROM pieces WHERE position BETWEEN ?1 AND ?2)";
    db.prepare_cached(sql)?.execute(pieces)?;
    db.prepare_cached("DELETE FROM pieces WHERE position BETWEEN ?1 AND ?2")?.execute(pieces)?;
    db.prepare_cached("DELETE FROM turns WHERE position BETWEEN ?1 AND ?2")?.execute(turns).map(drop)
}

fn forget(db: &mut Connection, session: &SessionId) -> rusqlite::Result<()> {
    let Some(Finished { key, .. }) = finished(db, session)? else { return Ok(()) };
    let transaction = db.transaction()?;
    drop_after(&transaction, &Finished { key, pieces: 0, turns: 0 })?;
    transaction.execute("DELETE FROM sessions WHERE key = ?1", [key])?;
    transaction.commit()?;
    // FTS5 only marks what is deleted. A merge rewrites the parts that have many such marks.
    db.execute_batch("INSERT INTO trigrams (trigrams, rank) VALUES ('merge', 2000); PRAGMA wal_checkpoint(TRUNCATE)")
}

fn usage(db: &Connection, since: Timestamp) -> rusqlite::Result<Vec<DailyUsage>> {
    const DAY_MS: i64 = 24 * 60 * 60 * 1000;
    let mut select = db.prepare(&format!(
        "SELECT id, ended_at, usage FROM turns JOIN sessions ON key = position >> {COUNT_BITS}
         WHERE ended_at >= ?1 ORDER BY position"
    ))?;
    let (mut rows, mut days) = (select.query([since.0])?, Vec::<DailyUsage>::new());
    while let Some(row) = rows.next()? {
        let (session, ended_at) = (SessionId::from(row.get::<_, String>(0)?), Timestamp(row.get(1)?));
        let turn = UsageSum::of_turn(json_at(row, 2)?);
        match days.last_mut() {
            Some(day) if day.session == session && day.latest.0 / DAY_MS == ended_at.0 / DAY_MS => {
                day.latest = ended_at;
                day.sum.add(&turn);
            }
            _ => days.push(DailyUsage::new(session, ended_at, turn)),
        }
    }
    Ok(days)
}
