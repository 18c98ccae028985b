//! Named tokens, and codes for signing in.

use std::time::Duration;

use acpd_ports::{RawJson, Role, StorageError, StoredToken, TokenLimits, TokenName, TokenStore, hub::CodeStore};
use async_trait::async_trait;

use super::{
    sql::{Result, sql},
    store::SqlHubStore,
};

impl SqlHubStore {
    async fn tokens(&self, are_limited: bool) -> Result<Vec<(StoredToken, TokenLimits)>> {
        let mut tokens: Vec<(StoredToken, TokenLimits)> = Vec::new();
        for mut row in self.database.query(sql!("SELECT record, limits FROM tokens ORDER BY name")).await? {
            tokens.push((row.json()?, row.json()?));
        }
        tokens.retain(|(_, limits)| (*limits != TokenLimits::default()) == are_limited);
        Ok(tokens)
    }
}

#[async_trait]
impl TokenStore for SqlHubStore {
    async fn all(&self) -> Result<Vec<StoredToken>> {
        Ok(self.tokens(false).await?.into_iter().map(|(token, _)| token).collect())
    }

    async fn all_limited(&self) -> Result<Vec<(StoredToken, TokenLimits)>> {
        self.tokens(true).await
    }

    async fn insert(&self, token: StoredToken) -> Result<()> {
        self.insert_limited(token, TokenLimits::default()).await
    }

    /// Fails with [`StorageError::Conflict`] if another hub has just taken the name.
    async fn insert_limited(&self, token: StoredToken, limits: TokenLimits) -> Result<()> {
        let (name, record) = (token.name.as_str(), RawJson::of(&token));
        let insert =
            sql!("INSERT INTO tokens VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", name, record, RawJson::of(&limits));
        if self.database.transact(vec![insert.guarding()]).await? { Ok(()) } else { Err(StorageError::Conflict) }
    }

    async fn remove(&self, name: &TokenName) -> Result<()> {
        let statements = vec![
            sql!("DELETE FROM tokens WHERE name = $1", name.as_str()),
            sql!("DELETE FROM login_codes WHERE maker = $1", name.as_str()),
        ];
        self.database.transact(statements).await.map(drop)
    }
}

#[async_trait]
impl CodeStore for SqlHubStore {
    async fn put_code(&self, hash: &str, role: Role, life: Duration, maker: Option<&TokenName>) -> Result<()> {
        let maker = maker.map_or("", TokenName::as_str);
        let statements = vec![
            sql!("DELETE FROM login_codes WHERE ends_at <= {now}"),
            sql!("INSERT INTO login_codes VALUES ($1, $2, {now} + $3, $4)", hash, RawJson::of(&role), life, maker),
        ];
        self.database.transact(statements).await.map(drop)
    }

    async fn take_code(&self, hash: &str) -> Result<Option<Role>> {
        let take = sql!(
            "DELETE FROM login_codes WHERE hash = $1 AND ends_at > {now}
             AND (maker = '' OR maker IN (SELECT name FROM tokens)) RETURNING role",
            hash
        );
        self.database.query(take).await?.pop().map(|mut row| row.json()).transpose()
    }
}
