//! Decides on which thread a statement runs.
//!
//! A small commit only hands its pages to the kernel, which takes less time than waking another thread would.
//! So it runs on the caller's. Work that is large, or waits for the disk, goes to the pool.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use acpd_ports::StorageError;
use rusqlite::{Connection, Error, ErrorCode, OpenFlags, Row, types::Type};
use serde::de::DeserializeOwned;
use tokio::{sync::Mutex, time::sleep};

use crate::pool::on_pool;

/// The size of the write-ahead log at which it is moved into the database.
const CHECKPOINT_BYTES: usize = 4 << 20;
/// About what the smallest commit adds to the log: a few pages.
const COMMIT_BYTES: usize = 8 << 10;
/// Another program's lock is waited for in steps, 5 s in all.
const BUSY_PAUSE: Duration = Duration::from_millis(10);
const BUSY_TRIES: usize = 500;

pub(super) struct Database {
    file: PathBuf,
    /// The device and inode of the file that was opened.
    identity: Option<(u64, u64)>,
    connection: Mutex<Connection>,
    logged_bytes: AtomicUsize,
    is_checkpointing: AtomicBool,
}

impl Database {
    pub(super) fn new(file: &Path, connection: Connection) -> Self {
        Self {
            file: file.to_owned(),
            identity: identity_of(file),
            connection: Mutex::new(connection),
            logged_bytes: AtomicUsize::new(CHECKPOINT_BYTES),
            is_checkpointing: AtomicBool::new(false),
        }
    }

    /// For a short read.
    pub(super) async fn query<T>(&self, query: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T, StorageError> {
        self.patiently(|| async { query(&*self.connection.lock().await) }).await
    }

    /// For a read whose size is not known to be small. It has a connection of its own, so no commit waits for it.
    pub(super) async fn query_aside<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StorageError> {
        self.require_in_place()?;
        let file = self.file.clone();
        on_pool(move || query(&second_connection(&file)?)).await.map_err(|error| self.describe(&error))
    }

    /// `change` is one small statement or transaction, and `bytes` about its size.
    pub(super) async fn change<T>(
        self: &Arc<Self>,
        bytes: usize,
        change: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StorageError> {
        self.require_in_place()?;
        let outcome = self.query(change).await?;
        self.note_logged(bytes);
        Ok(outcome)
    }

    /// For a change that is large, or waits for the disk.
    pub(super) async fn change_slowly<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl Fn(&Connection) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T, StorageError> {
        self.require_in_place()?;
        let change = Arc::new(change);
        let attempt = || {
            let (database, change) = (self.clone(), change.clone());
            on_pool(move || change(&database.connection.blocking_lock()))
        };
        self.patiently(attempt).await
    }

    /// Starts a checkpoint if one is due.
    pub(super) fn note_logged(self: &Arc<Self>, bytes: usize) {
        let logged = self.logged_bytes.fetch_add(bytes + COMMIT_BYTES, Ordering::Relaxed);
        if logged >= CHECKPOINT_BYTES && !self.is_checkpointing.swap(true, Ordering::Relaxed) {
            let database = self.clone();
            tokio::task::spawn_blocking(move || {
                database.checkpoint();
                database.is_checkpointing.store(false, Ordering::Relaxed);
            });
        }
    }

    /// Moves the log into the database. It waits for the disk, but for no reader.
    pub(super) fn checkpoint(&self) {
        const CHECKPOINT: &str = "PRAGMA wal_checkpoint(PASSIVE)";
        let both_steps = || {
            // Most of the log is moved while commits go on, and only the rest holds them up.
            second_connection(&self.file)?.execute_batch(CHECKPOINT)?;
            let db = self.connection.blocking_lock();
            db.execute_batch(CHECKPOINT)?;
            // The first write after that starts the log afresh and waits for the disk, so it is made here.
            db.execute_batch("UPDATE daemon SET checkpoints = checkpoints + 1")
        };
        if let Err(error) = both_steps() {
            tracing::debug!(%error, "a checkpoint failed, and the log keeps its commits");
        }
        self.logged_bytes.store(0, Ordering::Relaxed);
    }

    async fn patiently<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, StorageError>
    where
        F: Future<Output = rusqlite::Result<T>>,
    {
        for _ in 1..BUSY_TRIES {
            match attempt().await {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {}
                outcome => return outcome.map_err(|error| self.describe(&error)),
            }
            sleep(BUSY_PAUSE).await;
        }
        attempt().await.map_err(|error| self.describe(&error))
    }

    /// The open file would take a commit even then, and the next start would not find it.
    fn require_in_place(&self) -> Result<(), StorageError> {
        if identity_of(&self.file) == self.identity {
            return Ok(());
        }
        let file = self.file.display();
        Err(StorageError::Unavailable(format!("{file} was moved or deleted; put it back, or restart the daemon")))
    }

    fn describe(&self, error: &Error) -> StorageError {
        let in_file = |cause: &dyn std::fmt::Display| format!("{}: {cause}", self.file.display());
        match (error, error.sqlite_error_code()) {
            (Error::FromSqlConversionFailure(.., cause), _) => StorageError::Damaged(in_file(cause)),
            (Error::InvalidColumnType(..), _) | (_, Some(ErrorCode::DatabaseCorrupt)) => {
                StorageError::Damaged(in_file(error))
            }
            (_, Some(ErrorCode::DiskFull)) => {
                StorageError::Unavailable(in_file(&std::io::Error::from(rustix::io::Errno::NOSPC)))
            }
            _ => StorageError::Unavailable(in_file(error)),
        }
    }
}

/// rusqlite's own transactions compile these statements anew each time.
pub(super) fn transaction<T>(
    db: &Connection,
    change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    let outcome = change(db).and_then(|value| db.prepare_cached("COMMIT")?.execute([]).map(|_| value));
    if !db.is_autocommit() {
        db.execute_batch("ROLLBACK")?;
    }
    outcome
}

/// SQL's NULL reads as JSON's.
pub(crate) fn json_at<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_slice(row.get_ref(column)?.as_bytes_or_null()?.unwrap_or(b"null"))
        .map_err(|error| damage(format!("a record cannot be decoded: {error}")))
}

/// The error for stored bytes that make no sense.
pub(crate) fn damage(cause: String) -> Error {
    Error::FromSqlConversionFailure(0, Type::Blob, cause.into())
}

fn second_connection(file: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(file, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)
}

fn identity_of(file: &Path) -> Option<(u64, u64)> {
    fs::metadata(file).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
