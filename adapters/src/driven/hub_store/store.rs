//! Opening a store.

use std::path::Path;

use acpd_ports::{
    StorageError,
    hub::{HintListener, Hints},
};
use async_trait::async_trait;

use super::{embedded::Embedded, postgres::Postgres, sql::Database};

pub struct SqlHubStore {
    pub(super) database: Box<dyn Database>,
}

impl SqlHubStore {
    /// For one hub alone. The error names the file.
    pub fn embedded(file: &Path) -> Result<Self, String> {
        let database = Embedded::open(file).map_err(|cause| format!("cannot use {}: {cause}", file.display()))?;
        Ok(Self { database: Box::new(database) })
    }

    /// The error names the database, and never its password.
    pub async fn postgres(url: &str) -> Result<Self, String> {
        Ok(Self { database: Box::new(Postgres::connect(url).await?) })
    }
}

#[async_trait]
impl Hints for SqlHubStore {
    async fn hint(&self, topics: &[String]) {
        self.database.hint(topics).await;
    }

    fn listen(&self, listener: HintListener) {
        self.database.listen(listener);
    }

    async fn check(&self) -> Result<(), StorageError> {
        self.database.check().await
    }
}
