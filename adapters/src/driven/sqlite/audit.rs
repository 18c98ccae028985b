use acpd_ports::{AuditDetails, AuditEntry, AuditKey, AuditLog, AuditRecord, AuditView, RawJson, StorageError};
use async_trait::async_trait;
use rusqlite::{Connection, params};

use super::{SqliteStore, database::json_at};

#[async_trait]
impl AuditLog for SqliteStore {
    async fn append(&self, record: AuditRecord) -> Result<AuditKey, StorageError> {
        self.append_detailed(record, AuditDetails::default()).await
    }

    async fn append_detailed(&self, record: AuditRecord, details: AuditDetails) -> Result<AuditKey, StorageError> {
        self.database.change(0, |db| insert(db, &record, &details)).await
    }

    async fn finish(&self, key: AuditKey, outcome: &str) -> Result<(), StorageError> {
        let sql = "UPDATE audit SET record = json_set(record, '$.outcome', ?2) WHERE seq = ?1";
        self.database.change(0, |db| db.execute(sql, params![key.0, outcome]).map(drop)).await
    }

    async fn read(&self, view: AuditView, after: u64, limit: usize) -> Result<Vec<AuditEntry>, StorageError> {
        Ok(self.read_detailed(view, after, limit).await?.into_iter().map(|(entry, _)| entry).collect())
    }

    async fn read_detailed(
        &self,
        view: AuditView,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(AuditEntry, AuditDetails)>, StorageError> {
        let number = match view {
            AuditView::Changes => "change_seq",
            AuditView::ChangesAndPermissions => "seq",
        };
        let sql = format!("SELECT {number}, record, details FROM audit WHERE {number} > ?1 ORDER BY {number} LIMIT ?2");
        let entry = |row: &rusqlite::Row<'_>| {
            let entry = AuditEntry { seq: row.get::<_, i64>(0)? as u64, record: json_at(row, 1)? };
            Ok((entry, json_at::<Option<_>>(row, 2)?.unwrap_or_default()))
        };
        let bounds = [after.try_into().unwrap_or(i64::MAX), limit as i64];
        self.database.query_aside(move |db| db.prepare(&sql)?.query_map(bounds, entry)?.collect()).await
    }
}

/// Changes are numbered a second time among themselves, so that their view has no gaps either.
pub(super) fn insert(db: &Connection, record: &AuditRecord, details: &AuditDetails) -> rusqlite::Result<AuditKey> {
    let sql = "INSERT INTO audit (change_seq, record, details)
               VALUES (iif(?1, (SELECT coalesce(max(change_seq), 0) + 1 FROM audit), NULL), ?2, nullif(?3, '{}'))";
    let (is_change, record, details) = (record.permission.is_none(), RawJson::of(record), RawJson::of(details));
    db.prepare_cached(sql)?.insert(params![is_change, record.as_str(), details.as_str()]).map(AuditKey)
}
