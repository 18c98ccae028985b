//! The file of checkpoints. It is apart from the journal, so that neither waits for the other.

use std::{
    ffi::OsString,
    fs::OpenOptions,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::OpenOptionsExt,
    },
    path::{Path, PathBuf},
};

use acpd_ports::{ContentHash, FileState};
use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Row};

const FORMAT: i32 = 1;

pub(super) fn open(file: &Path) -> Result<Connection> {
    // SQLite gives its other files the mode of this one.
    OpenOptions::new().append(true).create(true).mode(0o600).open(file)?;
    let db = Connection::open(file)?;
    let format: i32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(format <= FORMAT, "it has format {format}, and this acpd knows format {FORMAT}");
    db.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
    db.set_prepared_statement_cache_capacity(32);
    if format == 0 {
        db.execute_batch(&format!("BEGIN; {}; PRAGMA user_version = {FORMAT}; COMMIT", include_str!("schema.sql")))?;
    }
    Ok(db)
}

/// While it lives, the indexes of a large tree stay in memory. Without it all works too, but more slowly.
pub(super) struct LargeCache<'a>(&'a Connection);

impl<'a> LargeCache<'a> {
    pub(super) fn on(db: &'a Connection) -> Self {
        drop(db.execute_batch("PRAGMA cache_size = -40000"));
        Self(db)
    }
}

impl Drop for LargeCache<'_> {
    fn drop(&mut self) {
        drop(self.0.execute_batch("PRAGMA cache_size = -2000; PRAGMA shrink_memory"));
    }
}

/// Brings all to the disk, and gives back the space of the log.
pub(super) fn settle(db: &Connection) -> Result<()> {
    Ok(db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
}

pub(super) fn bytes_used(db: &Connection) -> Result<u64> {
    let sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    Ok(db.query_row(sql, [], |row| row.get::<_, i64>(0))? as u64)
}

pub(super) fn root_id(db: &Connection, root: &Path) -> Result<i64> {
    let path = [root.as_os_str().as_bytes()];
    db.prepare_cached("INSERT INTO roots (path) SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM roots WHERE path = ?1)")?
        .execute(path)?;
    Ok(db.prepare_cached("SELECT id FROM roots WHERE path = ?1")?.query_row(path, |row| row.get(0))?)
}

/// Nothing for a file that is absent. It is checked against its hash, as it may be about to replace a user's file.
pub(super) fn content_of(db: &Connection, state: FileState) -> Result<Vec<u8>> {
    let Some(ContentHash(hash)) = state.content() else { return Ok(Vec::new()) };
    let packed: Vec<u8> =
        db.prepare_cached("SELECT bytes FROM blobs WHERE hash = ?1")?.query_row([hash], |row| row.get(0))?;
    let content = lz4_flex::decompress_size_prepended(&packed).ok().filter(|content| blake3::hash(content) == hash);
    content.context("a stored file is damaged")
}

/// The two columns of a state.
pub(super) fn columns(state: FileState) -> (Vec<u8>, Option<[u8; 32]>) {
    let (kind, number) = match state {
        FileState::Absent => (b'-', 0),
        FileState::File { mode, .. } => (b'f', u64::from(mode)),
        FileState::Link { .. } => (b'l', 0),
        FileState::Large { stamp } => (b'L', stamp),
        _ => (b'u', 0),
    };
    ([&[kind][..], &number.to_le_bytes()].concat(), state.content().map(|ContentHash(hash)| hash))
}

/// What cannot be understood is uncovered, and so never written.
pub(super) fn state_at(row: &Row<'_>, column: usize) -> rusqlite::Result<FileState> {
    let ([kind, number @ ..], hash): ([u8; 9], Option<[u8; 32]>) = (row.get(column)?, row.get(column + 1)?);
    Ok(match (kind, u64::from_le_bytes(number), hash.map(ContentHash)) {
        (b'-', ..) => FileState::Absent,
        (b'f', mode, Some(content)) => FileState::File { content, mode: mode as u32 },
        (b'l', _, Some(content)) => FileState::Link { content },
        (b'L', stamp, _) => FileState::Large { stamp },
        _ => FileState::Uncovered,
    })
}

pub(super) fn path_at(row: &Row<'_>, column: usize) -> rusqlite::Result<PathBuf> {
    Ok(OsString::from_vec(row.get(column)?).into())
}
