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
pub struct Grant {
    role: Role,
    maker: Principal,
}

impl Access {
    /// The code ends after `seconds`, and with the token of its `maker`.
    pub async fn create_code(
        &self,
        maker: &Principal,
        role: Role,
        seconds: Option<u64>,
    ) -> Result<LoginCode, TokenError> {
        maker.may(Action::ManageTokens)?;
        let seconds = seconds.unwrap_or(DEFAULT_CODE_SECONDS);
        if !(1..=MAX_CODE_SECONDS).contains(&seconds) {
            return Err(TokenError::Invalid { field: "ttlSeconds", expected: "1 to 600" });
        }
        self.require_owner()?;
        let (code, life) = (self.random_text(), Duration::from_secs(seconds));
        let hash = sha256_label(code.as_bytes());
        match &self.shared_codes {
            Some(store) => {
                let life = maker.expires_at.map_or(life, |end| life.min(end - Instant::now()));
                store.put_code(&hash, role, life, maker.name.as_ref()).await?;
            }
            None => self.keep_code(OpenCode { hash, role, ends_at: Instant::now() + life, maker: maker.clone() }),
        }
        Ok(LoginCode { code, expires_at: self.clock.now().plus(life) })
    }

    /// Uses the code up.
    pub async fn redeem(&self, code: &str) -> Result<Grant, TokenError> {
        let hash = sha256_label(code.as_bytes());
        let grant = match &self.shared_codes {
            Some(store) => store.take_code(&hash).await?.map(|role| Grant { role, maker: Principal::anonymous(role) }),
            None => {
                let taken = lock(&self.codes).extract_if(.., |open| open.hash == hash).next();
                taken.filter(OpenCode::holds).map(|OpenCode { role, maker, .. }| Grant { role, maker })
            }
        };
        grant.ok_or(TokenError::InvalidCode)
    }

    fn keep_code(&self, code: OpenCode) {
        let mut codes = lock(&self.codes);
        codes.retain(OpenCode::holds);
        if codes.len() >= MAX_OPEN_CODES {
            codes.remove(0);
        }
        codes.push(code);
    }

    pub async fn log_in(&self, change: &TokenChange, Grant { role, .. }: Grant) -> Result<Login, TokenError> {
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
        &self.maker
    }
}

impl OpenCode {
    fn holds(&self) -> bool {
        self.ends_at > Instant::now() && !self.maker.is_revoked()
    }
}
