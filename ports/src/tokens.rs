use std::fmt;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{StorageError, Timestamp, TokenName, WorkspaceId};

/// Named access tokens. It is given only their hashes.
#[async_trait]
pub trait TokenStore: Send + Sync {
    async fn all(&self) -> Result<Vec<StoredToken>, StorageError>;

    async fn insert(&self, token: StoredToken) -> Result<(), StorageError>;

    /// A limited token too.
    async fn remove(&self, name: &TokenName) -> Result<(), StorageError>;

    /// They are never among [`Self::all`], whose callers would take them for unlimited ones. The default has none.
    async fn all_limited(&self) -> Result<Vec<(StoredToken, TokenLimits)>, StorageError> {
        Ok(Vec::new())
    }

    /// The default refuses.
    async fn insert_limited(&self, _token: StoredToken, _limits: TokenLimits) -> Result<(), StorageError> {
        Err(StorageError::Unavailable("this store cannot keep a token with limits".to_owned()))
    }
}

/// Where and for how long a token holds. Its JSON is part of the storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TokenLimits {
    /// The first is its primary one. Absent for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspaces: Option<Vec<WorkspaceId>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

/// Its JSON is part of the storage format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredToken {
    pub name: TokenName,
    pub role: Role,
    pub created_at: Timestamp,
    /// `sha256:` and the hash of the secret, in hex.
    pub hash: String,
}

/// What a token may do. Each role includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Watch,
    Prompt,
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
