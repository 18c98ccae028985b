//! What every workspace of a daemon is built from.

use std::{path::PathBuf, sync::Arc};

use acpd_ports::{AgentName, Clock, IdSource, Telemetry, WorkspaceProvider, WorkspaceRegistry};
use tokio::sync::watch;

use crate::{
    session::{Neighbours, NoticeSettings, PermissionRules, SessionLimits},
    unshipped::{Changed, Unshipped},
    workspace::{AgentFileLayout, AuthProvider},
};

#[non_exhaustive]
pub struct DaemonPorts {
    pub provider: Arc<dyn WorkspaceProvider>,
    pub registry: Arc<dyn WorkspaceRegistry>,
    pub clock: Arc<dyn Clock>,
    pub ids: Arc<dyn IdSource>,
    pub telemetry: Arc<dyn Telemetry>,
}

/// They hold for all workspaces.
#[non_exhaustive]
pub struct WorkspaceSettings {
    pub default_agent: AgentProfile,
    pub other_agents: Vec<AgentProfile>,
    pub limits: Arc<SessionLimits>,
    pub rules: Arc<PermissionRules>,
    pub auth_providers: Vec<AuthProvider>,
    /// Of files that clients and agents create, before the umask.
    pub new_file_mode: u32,
    /// A real path. No workspace may be added in it.
    pub state_folder: Option<PathBuf>,
    pub notices: NoticeSettings,
    pub joins_hub: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AgentProfile {
    pub name: AgentName,
    /// A relative `global_context_folder` starts at the workspace, as the agent does.
    pub layout: AgentFileLayout,
    /// Of each new session that is given none.
    pub mode: Option<String>,
}

pub(super) struct Plan {
    pub ports: DaemonPorts,
    pub settings: WorkspaceSettings,
    pub neighbours: Neighbours,
    pub changes: watch::Sender<()>,
    /// `None` unless the daemon joins a hub.
    pub unshipped: Option<Arc<Unshipped>>,
}

impl Plan {
    pub(super) fn announce_list_change(&self) {
        self.changes.send_replace(());
        if let Some(unshipped) = &self.unshipped {
            unshipped.note(Changed::Workspaces);
        }
    }
}

impl DaemonPorts {
    pub fn new(
        provider: Arc<dyn WorkspaceProvider>,
        registry: Arc<dyn WorkspaceRegistry>,
        clock: Arc<dyn Clock>,
        ids: Arc<dyn IdSource>,
        telemetry: Arc<dyn Telemetry>,
    ) -> Self {
        Self { provider, registry, clock, ids, telemetry }
    }
}

impl WorkspaceSettings {
    /// The defaults, with one agent.
    pub fn new(default_agent: AgentProfile) -> Self {
        Self {
            default_agent,
            other_agents: Vec::new(),
            limits: Arc::default(),
            rules: Arc::default(),
            auth_providers: Vec::new(),
            new_file_mode: 0o666,
            state_folder: None,
            notices: NoticeSettings::default(),
            joins_hub: false,
        }
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = &AgentProfile> {
        std::iter::once(&self.default_agent).chain(&self.other_agents)
    }
}

impl AgentProfile {
    pub fn new(name: AgentName, layout: AgentFileLayout) -> Self {
        Self { name, layout, mode: None }
    }
}
