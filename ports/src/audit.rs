use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClientId, RequestId, Role, SessionId, StorageError, Timestamp, TokenName};

/// The record of who changed the workspace and who approved what.
#[async_trait]
pub trait AuditLog: Send + Sync {
    /// Resolves once `record` would survive `kill -9`.
    async fn append(&self, record: AuditRecord) -> Result<AuditKey, StorageError>;

    /// Replaces the outcome of a change that was recorded before it was made.
    async fn finish(&self, key: AuditKey, outcome: &str) -> Result<(), StorageError>;

    /// Entries in the order of their recording. In each view `seq` counts from 1 without gaps.
    async fn read(&self, view: AuditView, after: u64, limit: usize) -> Result<Vec<AuditEntry>, StorageError>;

    /// As [`Self::append`]. The default drops the details.
    async fn append_detailed(&self, record: AuditRecord, _details: AuditDetails) -> Result<AuditKey, StorageError> {
        self.append(record).await
    }

    /// As [`Self::read`], with the details of each entry. The default knows none.
    async fn read_detailed(
        &self,
        view: AuditView,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(AuditEntry, AuditDetails)>, StorageError> {
        let entries = self.read(view, after, limit).await?;
        Ok(entries.into_iter().map(|entry| (entry, AuditDetails::default())).collect())
    }
}

/// What an entry says beside its record. Its JSON is part of the storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuditDetails {
    /// The token that was created or revoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<AuditedToken>,
    /// Every path of a permission request: relative inside the workspace, and absolute outside.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The session that the change was made for. A path starts at its root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    /// The name of a change to many files at once, such as `merge`. Its record says only that it wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AuditedToken {
    pub name: TokenName,
    pub role: Role,
}

impl AuditedToken {
    pub fn new(name: TokenName, role: Role) -> Self {
        Self { name, role }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AuditKey(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuditView {
    Changes,
    ChangesAndPermissions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    pub seq: u64,
    #[serde(flatten)]
    pub record: AuditRecord,
}

/// Its JSON is part of the storage format. It never holds the content of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditRecord {
    pub time: Timestamp,
    pub route: String,
    pub operation: AuditOperation,
    pub path: Option<String>,
    pub client_id: Option<ClientId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_name: Option<TokenName>,
    /// `ok`, `unknown` or the kind of a refusal. For a permission, the kind of the chosen option or `cancelled`.
    pub outcome: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permission: Option<PermissionDetail>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuditOperation {
    Write,
    Edit,
    Delete,
    Permission,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PermissionDetail {
    pub session_id: SessionId,
    pub request_id: RequestId,
    pub title: Option<String>,
    pub kind: Option<String>,
    pub option_id: Option<String>,
    pub decided_by: DecidedBy,
    /// The number of the deciding rule, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecidedBy {
    Person,
    Rule,
    Timeout,
    /// Its turn, session, agent or daemon ended first.
    Withdrawal,
}
