use std::{path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{ClientId, SessionId, TokenName};

/// Who caused something, as far as acpd knows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<TokenName>,
}

/// What the transport knows of a request, and the audit trail records.
#[derive(Clone, Debug)]
pub struct WorkspaceRequestContext {
    pub actor: Actor,
    pub session: Option<SessionId>,
    /// The operation as it was called, such as `POST /file/write`.
    pub route: Arc<str>,
    /// The real path of the workspace.
    pub workspace_root: Arc<Path>,
}

impl Actor {
    /// The token's name, unless it is the daemon's own.
    pub fn named_token(&self) -> Option<&TokenName> {
        self.token.as_ref().filter(|name| !name.is_daemon())
    }
}
