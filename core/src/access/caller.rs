//! Who is asking.

use acpd_ports::{Actor, ClientId, Role, TokenName, WorkspaceRequestContext};
use tokio::sync::watch;

use super::action::Action;

/// An authenticated party.
#[derive(Clone, Debug)]
pub struct Principal {
    pub role: Role,
    pub name: Option<TokenName>,
    pub(super) validity: Option<watch::Receiver<()>>,
    /// It has shown the daemon's own token.
    pub(super) is_owner: bool,
}

/// A request's context together with what its sender may do.
#[derive(Clone, Debug)]
pub struct Caller {
    pub context: WorkspaceRequestContext,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("this needs the role {needed}, and the token has the role {held}")]
pub struct Forbidden {
    pub needed: Role,
    pub held: Role,
}

impl Principal {
    /// A party without a named token.
    pub fn anonymous(role: Role) -> Self {
        Self { role, name: None, validity: None, is_owner: false }
    }

    /// Whom events and the audit trail name for what this party does as `client`.
    pub fn actor(&self, client: Option<ClientId>) -> Actor {
        Actor { client, token: self.name.clone().or_else(|| self.is_owner.then(TokenName::daemon)) }
    }

    pub fn may(&self, action: Action) -> Result<(), Forbidden> {
        require(self.role, action.role())
    }

    pub fn is_revoked(&self) -> bool {
        self.validity.as_ref().is_some_and(|validity| validity.has_changed().is_err())
    }

    /// Resolves when the token is revoked, and never for the daemon's own.
    pub fn revoked(&self) -> impl Future<Output = ()> + Send + use<> {
        let validity = self.validity.clone();
        async move {
            match validity {
                Some(mut validity) => while validity.changed().await.is_ok() {},
                None => std::future::pending().await,
            }
        }
    }
}

impl Caller {
    pub fn actor(&self) -> &Actor {
        &self.context.actor
    }

    pub fn require(&self, needed: Role) -> Result<(), Forbidden> {
        require(self.role, needed)
    }

    pub fn may(&self, action: Action) -> Result<(), Forbidden> {
        self.require(action.role())
    }
}

fn require(held: Role, needed: Role) -> Result<(), Forbidden> {
    if held >= needed { Ok(()) } else { Err(Forbidden { needed, held }) }
}
