//! The daemon's own token, and the named ones.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use acpd_ports::{
    Actor, AuditDetails, AuditLog, AuditOperation, AuditRecord, AuditedToken, Clock, IdSource, Role, StorageError,
    StoredToken, Timestamp, TokenLimits, TokenName, TokenStore, hub::CodeStore,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::{sync::watch, time::Instant};

use super::caller::{Forbidden, Principal};
use crate::{
    digest::sha256_label,
    locks::lock,
    trail::{UNKNOWN, finish_entry},
};

const MAX_NAME_LENGTH: usize = 64;
const SECRET_PREFIX: &str = "acpd_";

pub struct Access {
    /// The hash of the daemon's own token. Without one, every caller is an admin.
    owner: Option<String>,
    named: Mutex<Vec<LiveToken>>,
    /// Keeps the store and `named` in step.
    changing: tokio::sync::Mutex<()>,
    store: Arc<dyn TokenStore>,
    audit: Option<Arc<dyn AuditLog>>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) ids: Arc<dyn IdSource>,
    pub(super) codes: Mutex<Vec<OpenCode>>,
    /// On a hub it has the codes, so that they hold on the others too.
    pub(super) shared_codes: Option<Arc<dyn CodeStore>>,
}

/// A code for signing in that has not been used. It ends with the daemon.
pub(super) struct OpenCode {
    pub hash: String,
    pub role: Role,
    pub ends_at: Instant,
    pub maker: Principal,
}

/// Who creates or revokes a token, and the trail that records it.
#[derive(Clone, Default)]
pub struct TokenChange {
    actor: Actor,
    route: Option<Arc<str>>,
    /// `None` for that of [`Access::with_audit`].
    audit: Option<Arc<dyn AuditLog>>,
}

struct LiveToken {
    stored: StoredToken,
    limits: TokenLimits,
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
    #[error("{field}: expected {expected}")]
    Invalid { field: &'static str, expected: &'static str },
    #[error("the code is wrong, used or too old; get another with `acpd open`")]
    InvalidCode,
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

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ListedToken {
    #[serde(flatten)]
    pub summary: TokenSummary,
    #[serde(flatten)]
    pub limits: TokenLimits,
}

impl TokenChange {
    pub fn new(actor: Actor, route: Arc<str>, audit: Option<Arc<dyn AuditLog>>) -> Self {
        Self { actor, route: Some(route), audit }
    }
}

impl Access {
    pub async fn load(
        owner_token: Option<&str>,
        store: Arc<dyn TokenStore>,
        clock: Arc<dyn Clock>,
        ids: Arc<dyn IdSource>,
    ) -> Result<Self, StorageError> {
        let access = Self {
            owner: owner_token.map(|token| sha256_label(token.as_bytes())),
            named: Mutex::default(),
            changing: Default::default(),
            store,
            audit: None,
            clock,
            ids,
            codes: Mutex::default(),
            shared_codes: None,
        };
        access.reload().await.map(|()| access)
    }

    /// For a hub, whose store others change too. It must be reloaded then.
    #[doc(hidden)]
    pub fn shared(self, codes: Arc<dyn CodeStore>) -> Self {
        Self { shared_codes: Some(codes), ..self }
    }

    /// Takes over what the store has. A token that it lacks is revoked here too.
    #[doc(hidden)]
    pub async fn reload(&self) -> Result<(), StorageError> {
        let _guard = self.changing.lock().await;
        let unlimited = self.store.all().await?.into_iter().map(|token| (token, TokenLimits::default()));
        let stored = unlimited.chain(self.store.all_limited().await?);
        let mut named = lock(&self.named);
        let mut known: HashMap<_, _> = named.drain(..).map(|token| (token.stored.hash.clone(), token)).collect();
        named.extend(stored.map(|token| known.remove(&token.0.hash).unwrap_or_else(|| LiveToken::new(token))));
        Ok(())
    }

    /// As [`Self::authenticate`], but on a hub it also finds a token that another hub has just made.
    #[doc(hidden)]
    pub async fn admit(&self, secret: Option<&[u8]>) -> Result<Option<Principal>, StorageError> {
        let known = self.authenticate(secret);
        if known.is_some() || !secret.is_some_and(|secret| secret.starts_with(SECRET_PREFIX.as_bytes())) {
            return Ok(known);
        }
        self.catch_up().await?;
        Ok(self.authenticate(secret))
    }

    /// On a hub, reloads the tokens.
    #[doc(hidden)]
    pub async fn catch_up(&self) -> Result<(), StorageError> {
        if self.shared_codes.is_some() { self.reload().await } else { Ok(()) }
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
        let named = lock(&self.named);
        let token = named.iter().find(|token| matches(&token.stored.hash)).filter(|token| !self.has_ended(token))?;
        let time_left = |end: Timestamp| Duration::from_millis(end.0.saturating_sub(self.clock.now().0).max(0) as u64);
        Some(Principal {
            role: token.stored.role,
            name: Some(token.stored.name.clone()),
            validity: Some(token.validity.subscribe()),
            is_owner: false,
            is_from_hub: false,
            workspaces: token.limits.workspaces.as_deref().map(Arc::from),
            expires_at: token.limits.expires_at.and_then(|end| Instant::now().checked_add(time_left(end))),
        })
    }

    /// Gives the secret, which is not kept.
    pub async fn create(&self, token: NewToken) -> Result<String, TokenError> {
        self.create_with(&TokenChange::default(), token, TokenLimits::default()).await
    }

    pub async fn create_with(
        &self,
        change: &TokenChange,
        NewToken { name, role }: NewToken,
        limits: TokenLimits,
    ) -> Result<String, TokenError> {
        self.require_owner()?;
        if !is_token_name(name.as_str()) {
            return Err(TokenError::InvalidName);
        }
        if limits.workspaces.as_ref().is_some_and(Vec::is_empty) {
            return Err(TokenError::Invalid { field: "workspaces", expected: "at least one, or no list for all" });
        }
        self.catch_up().await?;
        let _guard = self.changing.lock().await;
        self.drop_ended().await?;
        if self.role_of(&name).is_some() {
            return Err(TokenError::Taken(name));
        }
        let secret = format!("{SECRET_PREFIX}{}", self.random_text());
        let stored = StoredToken { name, role, created_at: self.clock.now(), hash: sha256_label(secret.as_bytes()) };
        let insert = async {
            if limits == TokenLimits::default() {
                return self.store.insert(stored.clone()).await;
            }
            self.store.insert_limited(stored.clone(), limits.clone()).await
        };
        match self.audited(change, AuditOperation::Write, AuditedToken::new(stored.name.clone(), role), insert).await {
            // Another hub was quicker.
            Err(StorageError::Conflict) => return Err(TokenError::Taken(stored.name)),
            outcome => outcome?,
        }
        lock(&self.named).push(LiveToken::new((stored, limits)));
        Ok(secret)
    }

    pub fn list(&self) -> Vec<TokenSummary> {
        self.list_with_limits().into_iter().map(|token| token.summary).collect()
    }

    pub fn list_with_limits(&self) -> Vec<ListedToken> {
        let listed = |LiveToken { stored, limits, .. }: &LiveToken| ListedToken {
            summary: TokenSummary { name: stored.name.clone(), role: stored.role, created_at: stored.created_at },
            limits: limits.clone(),
        };
        lock(&self.named).iter().filter(|token| !self.has_ended(token)).map(listed).collect()
    }

    pub async fn revoke(&self, name: TokenName) -> Result<(), TokenError> {
        self.revoke_with(&TokenChange::default(), name).await
    }

    pub async fn revoke_with(&self, change: &TokenChange, name: TokenName) -> Result<(), TokenError> {
        self.catch_up().await?;
        let _guard = self.changing.lock().await;
        let Some(role) = self.role_of(&name) else { return Err(TokenError::NotFound(name)) };
        let token = AuditedToken::new(name.clone(), role);
        self.audited(change, AuditOperation::Delete, token, self.store.remove(&name)).await?;
        lock(&self.named).retain(|token| token.stored.name != name);
        Ok(())
    }

    pub(super) fn require_owner(&self) -> Result<(), TokenError> {
        self.owner.as_ref().map(drop).ok_or(TokenError::NoOwnerToken)
    }

    pub(super) fn random_text(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.ids.secret())
    }

    fn has_ended(&self, token: &LiveToken) -> bool {
        token.limits.expires_at.is_some_and(|end| end <= self.clock.now())
    }

    async fn drop_ended(&self) -> Result<(), StorageError> {
        let name_if_ended = |token: &LiveToken| self.has_ended(token).then(|| token.stored.name.clone());
        let ended: Vec<_> = lock(&self.named).iter().filter_map(name_if_ended).collect();
        for name in ended {
            self.store.remove(&name).await?;
            lock(&self.named).retain(|token| token.stored.name != name);
        }
        Ok(())
    }

    /// No record, no change.
    async fn audited(
        &self,
        TokenChange { actor, route, audit }: &TokenChange,
        operation: AuditOperation,
        token: AuditedToken,
        change: impl Future<Output = Result<(), StorageError>>,
    ) -> Result<(), StorageError> {
        let Some(audit) = audit.as_ref().or(self.audit.as_ref()) else { return change.await };
        let record = AuditRecord {
            time: self.clock.now(),
            route: route.as_deref().unwrap_or("acpd").to_owned(),
            operation,
            path: None,
            client_id: actor.client.clone(),
            token_name: actor.token.clone(),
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
    fn new((stored, limits): (StoredToken, TokenLimits)) -> Self {
        Self { stored, limits, validity: watch::Sender::new(()) }
    }
}

pub(crate) fn is_token_name(name: &str) -> bool {
    name.chars().count() <= MAX_NAME_LENGTH
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "._@-".contains(c))
}
