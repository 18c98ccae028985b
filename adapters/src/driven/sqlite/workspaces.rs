//! The port `WorkspaceRegistry`.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use acpd_ports::{Registration, StorageError, WorkspaceRegistry};
use async_trait::async_trait;
use rusqlite::{Connection, Row};

use super::SqliteStore;

#[async_trait]
impl WorkspaceRegistry for SqliteStore {
    async fn registrations(&self) -> Result<Vec<Registration>, StorageError> {
        let of_row = |row: &Row<'_>| Ok(Registration::new(OsString::from_vec(row.get(0)?).into(), row.get(1)?));
        let sql = "SELECT root, display_name FROM workspaces ORDER BY seq";
        self.database.query(|db| db.prepare(sql)?.query_map([], of_row)?.collect()).await
    }

    async fn register(&self, Registration { root, display_name, .. }: Registration) -> Result<(), StorageError> {
        let sql = "INSERT INTO workspaces (root, display_name) VALUES (?1, ?2)
                   ON CONFLICT (root) DO UPDATE SET display_name = ?2";
        self.database.change(0, |db| db.execute(sql, (root.as_os_str().as_bytes(), &display_name)).map(drop)).await
    }

    async fn unregister(&self, root: &Path) -> Result<(), StorageError> {
        let delete =
            |db: &Connection| db.execute("DELETE FROM workspaces WHERE root = ?1", [root.as_os_str().as_bytes()]);
        self.database.change(0, delete).await.map(drop)
    }
}
