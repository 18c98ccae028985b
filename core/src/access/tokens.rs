//! The daemon's own token, and the named ones.

use std::sync::{Arc, Mutex};

use acpd_ports::{
    AuditDetails, AuditLog, AuditOperation, AuditRecord, AuditedToken, Clock, IdSource, Role, StorageError,
    StoredToken, Timestamp, TokenName, TokenStore, WorkspaceRequestContext,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use super::{
    action::Action,
    caller::{Caller, Forbidden, Principal},
};
use crate::{
    digest::sha256_label,
    gate::{UNKNOWN, finish_entry},
    locks::lock,
};

const MAX_NAME_LENGTH: usize = 64;

pub struct Access {
    /// The hash of the daemon's own token. Without one, every caller is an admin.
    owner: Option<String>,
    named: Mutex<Vec<LiveToken>>,
    /// Keeps the store and `named` in step.
    changing: tokio::sync::Mutex<()>,
    store: Arc<dyn TokenStore>,
    audit: Option<Arc<dyn AuditLog>>,
    clock: Arc<dyn Clock>,
    ids: Arc<dyn IdSource>,
}

struct LiveToken {
    stored: StoredToken,
    /// Dropped on revocation, which wakes everything that the token keeps open.
    validity: watch::Sender<()>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    #[error("named tokens need a daemon that has a token of its own; start it with --token or ACPD_TOKEN")]
    NoOwnerToken,
    #[error("name: expected 1 to {MAX_NAME_LENGTH} letters, digits or . _ @ -, starting with a letter or digit")]
    InvalidName,
    #[error("there is already a token named {0}")]
    Taken(TokenName),
    #[error("there is no token named {0}")]
    NotFound(TokenName),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    pub name: TokenName,
    pub role: Role,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenSummary {
    pub name: TokenName,
    pub role: Role,
    pub created_at: Timestamp,
}

impl Access {
    pub async fn load(
        owner_token: Option<&str>,
        store: Arc<dyn TokenStore>,
        clock: Arc<dyn Clock>,
        ids: Arc<dyn IdSource>,
    ) -> Result<Self, StorageError> {
        let named = Mutex::new(store.all().await?.into_iter().map(LiveToken::new).collect());
        let owner = owner_token.map(|token| sha256_label(token.as_bytes()));
        Ok(Self { owner, named, changing: Default::default(), store, audit: None, clock, ids })
    }

    /// Has each creation and revocation of a token recorded in `audit`.
    pub fn with_audit(self, audit: Arc<dyn AuditLog>) -> Self {
        Self { audit: Some(audit), ..self }
    }

    /// Compares hashes in constant time, so that neither a token's content nor its length shows.
    pub fn authenticate(&self, secret: Option<&[u8]>) -> Option<Principal> {
        let admin = Principal::anonymous(Role::Admin);
        let Some(owner) = &self.owner else { return Some(admin) };
        let presented = sha256_label(secret?);
        let matches = |hash: &str| bool::from(hash.as_bytes().ct_eq(presented.as_bytes()));
        if matches(owner) {
            return Some(Principal { is_owner: true, ..admin });
        }
        lock(&self.named).iter().find(|token| matches(&token.stored.hash)).map(|token| Principal {
            role: token.stored.role,
            name: Some(token.stored.name.clone()),
            validity: Some(token.validity.subscribe()),
            is_owner: false,
        })
    }

    /// Gives the secret, which is not kept.
    pub async fn create(&self, token: NewToken) -> Result<String, TokenError> {
        self.create_for(None, token).await
    }

    /// As [`Self::create`], if `caller` may.
    pub async fn create_as(&self, caller: &Caller, token: NewToken) -> Result<String, TokenError> {
        caller.may(Action::ManageTokens)?;
        self.create_for(Some(&caller.context), token).await
    }

    async fn create_for(
        &self,
        ctx: Option<&WorkspaceRequestContext>,
        NewToken { name, role }: NewToken,
    ) -> Result<String, TokenError> {
        if self.owner.is_none() {
            return Err(TokenError::NoOwnerToken);
        }
        if !is_token_name(name.as_str()) {
            return Err(TokenError::InvalidName);
        }
        let _guard = self.changing.lock().await;
        if self.role_of(&name).is_some() {
            return Err(TokenError::Taken(name));
        }
        let secret = format!("acpd_{}", BASE64_URL_SAFE_NO_PAD.encode(self.ids.secret()));
        let stored = StoredToken { name, role, created_at: self.clock.now(), hash: sha256_label(secret.as_bytes()) };
        let token = AuditedToken::new(stored.name.clone(), role);
        self.audited(ctx, AuditOperation::Write, token, self.store.insert(stored.clone())).await?;
        lock(&self.named).push(LiveToken::new(stored));
        Ok(secret)
    }

    pub fn list(&self) -> Vec<TokenSummary> {
        let summary = |LiveToken { stored, .. }: &LiveToken| TokenSummary {
            name: stored.name.clone(),
            role: stored.role,
            created_at: stored.created_at,
        };
        lock(&self.named).iter().map(summary).collect()
    }

    pub async fn revoke(&self, name: TokenName) -> Result<(), TokenError> {
        self.revoke_for(None, name).await
    }

    /// As [`Self::revoke`], if `caller` may.
    pub async fn revoke_as(&self, caller: &Caller, name: TokenName) -> Result<(), TokenError> {
        caller.may(Action::ManageTokens)?;
        self.revoke_for(Some(&caller.context), name).await
    }

    async fn revoke_for(&self, ctx: Option<&WorkspaceRequestContext>, name: TokenName) -> Result<(), TokenError> {
        let _guard = self.changing.lock().await;
        let Some(role) = self.role_of(&name) else { return Err(TokenError::NotFound(name)) };
        self.audited(ctx, AuditOperation::Delete, AuditedToken::new(name.clone(), role), self.store.remove(&name))
            .await?;
        lock(&self.named).retain(|token| token.stored.name != name);
        Ok(())
    }

    /// No record, no change.
    async fn audited(
        &self,
        ctx: Option<&WorkspaceRequestContext>,
        operation: AuditOperation,
        token: AuditedToken,
        change: impl Future<Output = Result<(), StorageError>>,
    ) -> Result<(), StorageError> {
        let Some(audit) = &self.audit else { return change.await };
        let actor = ctx.map(|ctx| ctx.actor.clone()).unwrap_or_default();
        let record = AuditRecord {
            time: self.clock.now(),
            route: ctx.map_or("acpd", |ctx| &ctx.route).to_owned(),
            operation,
            path: None,
            client_id: actor.client,
            token_name: actor.token,
            outcome: UNKNOWN.to_owned(),
            permission: None,
        };
        let mut details = AuditDetails::default();
        details.token = Some(token);
        let key = audit.append_detailed(record, details).await?;
        let outcome = change.await;
        finish_entry(&**audit, key, if outcome.is_ok() { "ok" } else { "state_unavailable" }).await;
        outcome
    }

    fn role_of(&self, name: &TokenName) -> Option<Role> {
        lock(&self.named).iter().find(|token| token.stored.name == *name).map(|token| token.stored.role)
    }
}

impl LiveToken {
    fn new(stored: StoredToken) -> Self {
        Self { stored, validity: watch::Sender::new(()) }
    }
}

fn is_token_name(name: &str) -> bool {
    name.chars().count() <= MAX_NAME_LENGTH
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "._@-".contains(c))
}
