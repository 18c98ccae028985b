//! The journal, the audit trail, the tokens and the list of workspaces, in one SQLite database in WAL mode.

mod audit;
mod batches;
mod database;
mod deletion;
mod journal;
mod listing;
mod open;
mod reserve;
mod sessions;
mod stash;
mod tokens;
mod workspaces;

use std::{path::Path, sync::Arc};

use acpd_ports::StorageError;
use database::Database;
pub(crate) use database::{damage, json_at};
pub use open::OpenError;
use reserve::Reserve;

#[derive(Clone)]
pub struct SqliteStore {
    database: Arc<Database>,
    heads: Arc<sessions::LiveHeads>,
    reserve: Option<Reserve>,
}

impl SqliteStore {
    /// Creates the file if it is missing. The caller makes sure that no other daemon has it open.
    pub fn open(file: &Path) -> Result<Self, OpenError> {
        Ok(Self { database: Arc::new(Database::new(file, open::open(file)?)), heads: Arc::default(), reserve: None })
    }

    /// Sets some space aside in `file`, so that a session can be deleted on a full disk. Stores may share one.
    pub fn with_reserve(self, file: &Path) -> Self {
        let reserve = Reserve::at(file);
        reserve.fill();
        Self { reserve: Some(reserve), ..self }
    }

    /// Brings everything to the disk, and records that the daemon stopped in good order.
    pub async fn close(&self) -> Result<(), StorageError> {
        let sql = "UPDATE daemon SET open_in_boot = NULL; PRAGMA wal_checkpoint(TRUNCATE)";
        self.database.change_slowly(move |db| db.execute_batch(sql)).await
    }
}
