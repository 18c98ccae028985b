use acpd_ports::{RawJson, StorageError, StoredToken, TokenName, TokenStore};
use async_trait::async_trait;

use super::{SqliteStore, database::json_at};

#[async_trait]
impl TokenStore for SqliteStore {
    async fn all(&self) -> Result<Vec<StoredToken>, StorageError> {
        self.database
            .query(|db| db.prepare("SELECT record FROM tokens")?.query_map([], |row| json_at(row, 0))?.collect())
            .await
    }

    async fn insert(&self, token: StoredToken) -> Result<(), StorageError> {
        let record = RawJson::of(&token);
        self.database
            .change(0, |db| {
                db.execute("INSERT INTO tokens VALUES (?1, ?2)", [token.name.as_str(), record.as_str()]).map(drop)
            })
            .await
    }

    async fn remove(&self, name: &TokenName) -> Result<(), StorageError> {
        self.database.change(0, |db| db.execute("DELETE FROM tokens WHERE name = ?1", [name.as_str()]).map(drop)).await
    }
}
