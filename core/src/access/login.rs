//! Signing in with a code that works once, so that no link holds a token.

use std::time::Duration;

use acpd_ports::{Role, Timestamp, TokenLimits, TokenName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    action::Action,
    caller::Principal,
    tokens::{Access, NewToken, OpenCode, TokenChange, TokenError},
};
use crate::{digest::sha256_label, locks::lock};

const DEFAULT_CODE_SECONDS: u64 = 120;
const MAX_CODE_SECONDS: u64 = 600;
/// Beyond them, a new code ends the oldest.
const MAX_OPEN_CODES: usize = 1000;
const TOKEN_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LoginCode {
    pub code: String,
    pub expires_at: Timestamp,
}

/// The named token that a code was exchanged for.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Login {
    pub token: String,
    pub name: TokenName,
    pub role: Role,
    pub expires_at: Timestamp,
}

/// The right to one sign-in.
pub struct Grant(OpenCode);

impl Access {
    /// The code ends after `seconds`, and with the token of its `maker`.
    pub fn create_code(&self, maker: &Principal, role: Role, seconds: Option<u64>) -> Result<LoginCode, TokenError> {
        maker.may(Action::ManageTokens)?;
        let seconds = seconds.unwrap_or(DEFAULT_CODE_SECONDS);
        if !(1..=MAX_CODE_SECONDS).contains(&seconds) {
            return Err(TokenError::Invalid { field: "ttlSeconds", expected: "1 to 600" });
        }
        self.require_owner()?;
        let (code, life) = (self.random_text(), Duration::from_secs(seconds));
        let mut codes = lock(&self.codes);
        codes.retain(OpenCode::holds);
        if codes.len() >= MAX_OPEN_CODES {
            codes.remove(0);
        }
        let hash = sha256_label(code.as_bytes());
        codes.push(OpenCode { hash, role, ends_at: Instant::now() + life, maker: maker.clone() });
        Ok(LoginCode { code, expires_at: self.clock.now().plus(life) })
    }

    /// Uses the code up.
    pub fn redeem(&self, code: &str) -> Result<Grant, TokenError> {
        let (hash, mut codes) = (sha256_label(code.as_bytes()), lock(&self.codes));
        let taken = codes.iter().position(|open| open.hash == hash).map(|index| codes.remove(index));
        taken.filter(OpenCode::holds).map(Grant).ok_or(TokenError::InvalidCode)
    }

    pub async fn log_in(&self, change: &TokenChange, Grant(OpenCode { role, .. }): Grant) -> Result<Login, TokenError> {
        let name = TokenName::from(format!("login-{}", self.ids.uuid().split('-').next().unwrap_or_default()));
        let expires_at = self.clock.now().plus(TOKEN_LIFE);
        let mut limits = TokenLimits::default();
        limits.expires_at = Some(expires_at);
        let token = self.create_with(change, NewToken { name: name.clone(), role }, limits).await?;
        Ok(Login { token, name, role, expires_at })
    }

    /// Revokes the caller's token if a code was exchanged for it. Any other is its maker's to revoke.
    pub async fn log_out(&self, change: &TokenChange, principal: &Principal) -> Result<(), TokenError> {
        match principal.name.clone().filter(|_| principal.expires_at.is_some()) {
            Some(name) => self.revoke_with(change, name).await,
            None => Ok(()),
        }
    }
}

impl Grant {
    pub fn maker(&self) -> &Principal {
        &self.0.maker
    }
}

impl OpenCode {
    fn holds(&self) -> bool {
        self.ends_at > Instant::now() && !self.maker.is_revoked()
    }
}
