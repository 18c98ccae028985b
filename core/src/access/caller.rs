//! Who is asking.

use std::{fmt, future::pending, sync::Arc};

use acpd_ports::{Actor, ClientId, Role, TokenName, WorkspaceId, WorkspaceRequestContext};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use super::action::Action;

/// An authenticated party.
#[derive(Clone, Debug)]
pub struct Principal {
    pub role: Role,
    pub name: Option<TokenName>,
    pub(super) validity: Option<watch::Receiver<()>>,
    /// It has shown the daemon's own token.
    pub(super) is_owner: bool,
    /// `None` for all.
    pub(crate) workspaces: Option<Arc<[WorkspaceId]>>,
    pub(super) expires_at: Option<Instant>,
    /// It is a client of the hub that this daemon has joined.
    pub(super) is_from_hub: bool,
}

/// A request's context together with what its sender may do.
#[derive(Clone, Debug)]
pub struct Caller {
    pub context: WorkspaceRequestContext,
    pub role: Role,
}

/// If `held` is enough, the token is limited to some workspaces, and that is the obstacle.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Forbidden {
    pub needed: Role,
    pub held: Role,
}

impl Principal {
    /// A party without a named token.
    pub fn anonymous(role: Role) -> Self {
        Self {
            role,
            name: None,
            validity: None,
            is_owner: false,
            workspaces: None,
            expires_at: None,
            is_from_hub: false,
        }
    }

    /// A client of the hub, on a host that lets such clients have `limit` at most.
    pub(crate) fn from_hub(
        name: Option<&TokenName>,
        role: Role,
        limit: Role,
        workspaces: Option<Vec<WorkspaceId>>,
    ) -> Self {
        let name = name.map_or_else(|| "(hub)".to_owned(), |name| format!("{name}@hub"));
        Self {
            name: Some(name.into()),
            workspaces: workspaces.map(Arc::from),
            is_from_hub: true,
            ..Self::anonymous(role.min(limit))
        }
    }

    /// Whom events and the audit trail name for what this party does as `client`.
    pub fn actor(&self, client: Option<ClientId>) -> Actor {
        Actor { client, token: self.name.clone().or_else(|| self.is_owner.then(TokenName::daemon)) }
    }

    pub fn may(&self, action: Action) -> Result<(), Forbidden> {
        require(self.role, action.role())?;
        // A token that a hub's client made here would outlast the link, and the limit that this daemon has set.
        let is_barred = self.is_from_hub && action == Action::ManageTokens;
        if is_barred || (action.is_daemon_wide() && self.workspaces.is_some()) {
            return Err(Forbidden { needed: action.role(), held: self.role });
        }
        Ok(())
    }

    pub fn is_revoked(&self) -> bool {
        self.validity.as_ref().is_some_and(|validity| validity.has_changed().is_err())
            || self.expires_at.is_some_and(|end| end <= Instant::now())
    }

    /// Resolves when the token is revoked or ends, and never for the daemon's own.
    pub fn revoked(&self) -> impl Future<Output = ()> + Send + use<> {
        let (validity, expires_at) = (self.validity.clone(), self.expires_at);
        async move {
            let Some(mut validity) = validity else { return pending().await };
            let revocation = async { while validity.changed().await.is_ok() {} };
            match expires_at {
                Some(end) => tokio::select! { () = revocation => {}, () = Box::pin(sleep_until(end)) => {} },
                None => revocation.await,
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

impl fmt::Display for Forbidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { needed, held } = self;
        if held >= needed {
            return f.write_str("this reaches beyond a workspace, and the token is limited to some workspaces");
        }
        write!(f, "this needs the role {needed}, and the token has the role {held}")
    }
}

fn require(held: Role, needed: Role) -> Result<(), Forbidden> {
    if held >= needed { Ok(()) } else { Err(Forbidden { needed, held }) }
}
