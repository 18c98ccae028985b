use std::{path::Path, sync::Arc};

use acpd_core::{
    access::{Access, Caller, Principal},
    session::AcpSessionBridge,
    workspace::DaemonWorkspaceService,
};
use acpd_ports::{ClientId, WorkspaceRequestContext};

use crate::driving::metrics::Metrics;

/// What the transports serve.
pub struct Services {
    pub bridge: AcpSessionBridge,
    pub workspace: DaemonWorkspaceService,
    pub access: Access,
    pub metrics: Arc<Metrics>,
    /// The real path of the workspace.
    pub root: Arc<Path>,
}

impl Services {
    pub(crate) fn caller(&self, principal: &Principal, client: Option<ClientId>, route: Arc<str>) -> Caller {
        let actor = principal.actor(client);
        Caller {
            context: WorkspaceRequestContext { actor, session: None, route, workspace_root: self.root.clone() },
            role: principal.role,
        }
    }

    pub(crate) fn root_text(&self) -> String {
        self.root.display().to_string()
    }
}
