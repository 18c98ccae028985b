//! Opening the database. One that is newer or damaged is refused before anything is written.

use std::{
    fs::OpenOptions,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, config::DbConfig};

/// Each leads from the format before it to the next. docs/storage.md describes the result.
const MIGRATIONS: [&str; 2] = [include_str!("formats/1.sql"), include_str!("formats/2.sql")];
/// The storage format, kept in SQLite's `user_version`.
const FORMAT: i32 = MIGRATIONS.len() as i32;
const NEW_EPOCHS: &str =
    "UPDATE sessions SET record = json_set(record, '$.epoch', lower(hex(randomblob(16)))) WHERE json_valid(record)";
/// "acpd" in ASCII.
const APPLICATION_ID: i32 = 0x6163_7064;
/// Those whose size does not depend on the length of the history.
const CHECKED_TABLES: [&str; 3] = ["sessions", "tokens", "daemon"];

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", file.display())]
pub struct OpenError {
    file: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(
        "it has storage format {0}, and this acpd knows format {FORMAT}; upgrade acpd. The file was left untouched"
    )]
    Newer(i32),
    #[error("it is damaged ({0}); restore a backup, or move it away. The file was left untouched")]
    Damaged(String),
    #[error("it cannot be brought to storage format {FORMAT} ({0}), and keeps its old one")]
    Migration(rusqlite::Error),
    #[error(transparent)]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        match error.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Sqlite(error),
        }
    }
}

pub(super) fn open(file: &Path) -> Result<Connection, OpenError> {
    prepare(file).map_err(|cause| OpenError { file: file.to_owned(), cause })
}

fn prepare(file: &Path) -> Result<Connection, Cause> {
    // SQLite gives its other files the mode of this one.
    OpenOptions::new().append(true).create(true).mode(0o600).open(file)?;
    let db = Connection::open(file)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // The start does not wait for the disk. The first commit is followed by a checkpoint, which does.
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -256; PRAGMA wal_autocheckpoint = 0")?;
    let setting = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    let is_empty = db.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))?;
    let format = match (setting("application_id")?, setting("user_version")?) {
        (0, 0) if is_empty => 0,
        (APPLICATION_ID, format @ 1..=FORMAT) => format,
        (APPLICATION_ID, newer) if newer > FORMAT => return Err(Cause::Newer(newer)),
        _ => return Err(Cause::Damaged("it is no journal of acpd".to_owned())),
    };
    if format == 0 {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    } else {
        check(&db)?;
        note_restored_backup(&db)?;
    }
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 8388608")?;
    migrate(&db, format).map_err(Cause::Migration)?;
    if let Err(error) = note_boot(&db) {
        tracing::warn!(%error, "the journal cannot be written; its history is still served");
    }
    // Most of the pages that the start has read are not needed again, and each workspace has a cache of its own.
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA shrink_memory")?;
    // From here on a wait for another program's lock would hold up the daemon's one thread.
    db.busy_timeout(Duration::ZERO)?;
    Ok(db)
}

/// All steps share one transaction, so the file has either its old format or the current one.
fn migrate(db: &Connection, from: i32) -> rusqlite::Result<()> {
    if from == FORMAT {
        return Ok(());
    }
    let transaction = db.unchecked_transaction()?;
    for step in &MIGRATIONS[from as usize..] {
        db.execute_batch(step)?;
    }
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()
}

/// Only a copy made with `VACUUM INTO` is not in WAL mode. Clients may have seen later events than it holds.
fn note_restored_backup(db: &Connection) -> rusqlite::Result<()> {
    if db.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0))? != "wal" {
        db.execute_batch(&format!("PRAGMA synchronous = NORMAL; {NEW_EPOCHS}"))?;
    }
    Ok(())
}

fn check(db: &Connection) -> Result<(), Cause> {
    for table in CHECKED_TABLES {
        let finding: String = db.query_row(&format!("PRAGMA quick_check({table})"), [], |row| row.get(0))?;
        if finding != "ok" {
            return Err(Cause::Damaged(finding.replace('\n', " ")));
        }
    }
    Ok(())
}

/// A power cut can take the last commits with it. New epochs make clients read those sessions again.
fn note_boot(db: &Connection) -> rusqlite::Result<()> {
    let boot = crate::platform::boot_id();
    let transaction = db.unchecked_transaction()?;
    db.execute(&format!("{NEW_EPOCHS} AND is_live AND (SELECT open_in_boot != ?1 FROM daemon)"), [&boot])?;
    db.execute("UPDATE daemon SET open_in_boot = ?1 WHERE open_in_boot IS NOT ?1", [&boot])?;
    transaction.commit()
}
