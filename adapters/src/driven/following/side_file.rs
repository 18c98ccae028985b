//! A SQLite file that is opened when it is needed, and begun anew if it is damaged or gone.

use std::{
    fs::{self, OpenOptions},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use acpd_ports::StorageError;
use rusqlite::{Connection, ErrorCode};
use tokio::sync::Semaphore;

use crate::{pool::on_pool, sync::lock};

const FORMAT: i32 = 1;
/// For all workspaces together, so that the pool keeps some threads for turns.
static THREADS: Semaphore = Semaphore::const_new(2);

pub(super) struct SideFile {
    path: PathBuf,
    schema: &'static str,
    connection: Arc<tokio::sync::Mutex<Option<Connection>>>,
    /// The device and inode of the file that was last opened.
    identity: Mutex<Option<(u64, u64)>>,
    has_lost: AtomicBool,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("it was damaged or removed, and is begun anew")]
    Lost,
    #[error(transparent)]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        let is_nonsense = matches!(error, rusqlite::Error::FromSqlConversionFailure(..));
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Lost,
            _ if is_nonsense => Self::Lost,
            _ => Self::Sqlite(error),
        }
    }
}

impl SideFile {
    pub(super) fn new(path: PathBuf, schema: &'static str) -> Arc<Self> {
        let (connection, identity, has_lost) = (Arc::default(), Mutex::new(None), AtomicBool::new(false));
        Arc::new(Self { path, schema, connection, identity, has_lost })
    }

    /// It creates the file. The call that finds the content lost fails, and the next has an empty file.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StorageError> {
        let (mut connection, file) = (self.connection.clone().lock_owned().await, self.clone());
        let _thread = THREADS.acquire().await;
        let outcome = on_pool(move || {
            let outcome = file.connected(&mut connection).and_then(|db| Ok(work(db)?));
            if let Err(Failure::Lost) = outcome {
                *connection = None;
                file.discard();
            }
            outcome
        });
        outcome.await.map_err(|failure| self.unavailable(&failure))
    }

    /// For what needs no file where there has never been one.
    pub(super) async fn run_if_stored<T: Default + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StorageError> {
        let is_stored = lock(&self.identity).is_some() || self.path.exists();
        if is_stored { self.run(work).await } else { Ok(T::default()) }
    }

    /// For a read that is right even if the content has just been lost.
    pub(super) async fn read_what_is_left<T: Default + Send + 'static>(
        self: &Arc<Self>,
        read: fn(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StorageError> {
        match self.run_if_stored(read).await {
            Err(_) => self.run_if_stored(read).await,
            outcome => outcome,
        }
    }

    pub(super) fn take_loss(&self) -> bool {
        self.has_lost.swap(false, Ordering::Relaxed) || self.has_moved()
    }

    pub(super) async fn close(&self) {
        let mut connection = self.connection.clone().lock_owned().await;
        if connection.is_some() {
            // Closing waits for the disk.
            on_pool(move || *connection = None).await;
        }
    }

    pub(super) fn require_free_bytes(&self, wanted: u64) -> Result<(), StorageError> {
        let disk = rustix::fs::statvfs(self.path.with_file_name("")).map_err(|error| self.unavailable(&error))?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < wanted {
            return Err(self.unavailable(&"the disk is nearly full"));
        }
        Ok(())
    }

    fn connected<'a>(&self, connection: &'a mut Option<Connection>) -> Result<&'a mut Connection, Failure> {
        if self.has_moved() {
            return Err(Failure::Lost);
        }
        let db = connection.take().map_or_else(|| self.open(), Ok)?;
        Ok(connection.insert(db))
    }

    fn open(&self) -> Result<Connection, Failure> {
        // SQLite gives its other files the mode of this one.
        OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?;
        *lock(&self.identity) = self.identity_on_disk();
        let db = Connection::open(&self.path)?;
        let format: i32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if format == 0 {
            db.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")?;
        }
        db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -512")?;
        match format {
            0 => db.execute_batch(&format!("BEGIN; {} PRAGMA user_version = {FORMAT}; COMMIT", self.schema))?,
            FORMAT => {}
            _ => return Err(Failure::Lost),
        }
        Ok(db)
    }

    fn discard(&self) {
        for ending in ["sqlite", "sqlite-wal", "sqlite-shm"] {
            // It may be gone already.
            drop(fs::remove_file(self.path.with_extension(ending)));
        }
        *lock(&self.identity) = None;
        self.has_lost.store(true, Ordering::Relaxed);
    }

    fn has_moved(&self) -> bool {
        let opened = *lock(&self.identity);
        opened.is_some() && opened != self.identity_on_disk()
    }

    fn identity_on_disk(&self) -> Option<(u64, u64)> {
        fs::metadata(&self.path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
    }

    fn unavailable(&self, cause: &dyn std::fmt::Display) -> StorageError {
        StorageError::Unavailable(format!("{}: {cause}", self.path.display()))
    }
}
