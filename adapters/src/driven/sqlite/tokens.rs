use acpd_ports::{RawJson, StorageError, StoredToken, TokenLimits, TokenName, TokenStore};
use async_trait::async_trait;
use rusqlite::Connection;

use super::{
    SqliteStore,
    database::{json_at, transaction},
};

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
        let from_both = |db: &Connection| {
            db.execute("DELETE FROM tokens WHERE name = ?1", [name.as_str()])?;
            db.execute("DELETE FROM limited_tokens WHERE name = ?1", [name.as_str()]).map(drop)
        };
        self.database.change(0, |db| transaction(db, from_both)).await
    }

    async fn all_limited(&self) -> Result<Vec<(StoredToken, TokenLimits)>, StorageError> {
        let read = |db: &Connection| {
            let mut select = db.prepare("SELECT record, limits FROM limited_tokens")?;
            select.query_map([], |row| Ok((json_at(row, 0)?, json_at(row, 1)?)))?.collect()
        };
        self.database.query(read).await
    }

    async fn insert_limited(&self, token: StoredToken, limits: TokenLimits) -> Result<(), StorageError> {
        let (record, limits) = (RawJson::of(&token), RawJson::of(&limits));
        let row = [token.name.as_str(), record.as_str(), limits.as_str()];
        self.database.change(0, |db| db.execute("INSERT INTO limited_tokens VALUES (?1, ?2, ?3)", row).map(drop)).await
    }
}
