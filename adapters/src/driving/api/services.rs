use std::{path::Path, sync::Arc};

use acpd_core::{
    access::Access, daemon::Workspaces, hub::Hub, session::AcpSessionBridge, workspace::DaemonWorkspaceService,
};
use tokio::sync::watch;

use crate::driving::{links::Links, metrics::Metrics};

/// What the transports serve.
#[non_exhaustive]
pub struct DaemonServices {
    pub workspaces: Workspaces,
    pub access: Access,
    pub metrics: Arc<Metrics>,
    /// It was started by `acpd up`.
    pub is_in_background: bool,
    /// Its agents are confined.
    pub has_sandbox: bool,
    /// With it, this is a hub, and `workspaces` has none.
    #[doc(hidden)]
    pub hub: Option<HubServices>,
    /// Whether its link to a hub is up. `None` if it joins no hub.
    pub(crate) is_linked: watch::Sender<Option<bool>>,
}

pub struct HubServices {
    pub hub: Hub,
    pub links: Arc<Links>,
}

/// The same, for a daemon with one workspace.
pub struct Services {
    pub bridge: AcpSessionBridge,
    pub workspace: DaemonWorkspaceService,
    pub access: Access,
    pub metrics: Arc<Metrics>,
    /// The real path of the workspace.
    pub root: Arc<Path>,
}

impl DaemonServices {
    pub fn new(workspaces: Workspaces, access: Access, metrics: Arc<Metrics>) -> Self {
        let is_linked = watch::Sender::new(None);
        Self { workspaces, access, metrics, is_in_background: false, has_sandbox: false, hub: None, is_linked }
    }
}

impl From<Services> for DaemonServices {
    fn from(Services { bridge, workspace, access, metrics, root }: Services) -> Self {
        Self::new(Workspaces::single(bridge, workspace, root), access, metrics)
    }
}
