//! A workspace that is open: its bridge, and its service for each agent.

use std::{path::Path, sync::Arc};

use acpd_ports::{AuditLog, SessionId, WorkspaceAdapters, WorkspaceClaim, WorkspaceId};

use super::{
    Result,
    plan::{AgentProfile, Plan},
};
use crate::{
    Gate, GatePorts, Trust,
    digest::workspace_id,
    session::{AcpSessionBridge, FollowerPorts, Roots, SessionPorts, Surroundings},
    unshipped::NotedTrail,
    workspace::{AgentFileLayout, DaemonWorkspaceService, WorkspacePorts},
};

pub(super) struct Open {
    pub bridge: AcpSessionBridge,
    /// In the order of the bridge's agents.
    pub services: Vec<Arc<DaemonWorkspaceService>>,
}

/// The workspace and the agent that a request is for. The workspace stays open while this lives.
#[derive(Clone)]
#[non_exhaustive]
pub struct Site {
    pub id: WorkspaceId,
    /// A real path.
    pub root: Arc<Path>,
    pub bridge: AcpSessionBridge,
    pub workspace: Arc<DaemonWorkspaceService>,
    is_for_guest: bool,
    open: Arc<Open>,
}

impl Open {
    /// No agent is started.
    pub(super) fn build(
        plan: &Plan,
        root: &Arc<Path>,
        trust: Trust,
        claim: &dyn WorkspaceClaim,
        adapters: WorkspaceAdapters,
    ) -> Self {
        let Plan { ports, settings, neighbours, changes, unshipped } = plan;
        let WorkspaceAdapters {
            journal,
            audit,
            filesystems,
            git,
            worktrees,
            checkpoints,
            kept_agents,
            index,
            notices,
            ..
        } = adapters;
        let audit = match unshipped.clone() {
            Some(unshipped) => Arc::new(NotedTrail { trail: audit, workspace: workspace_id(root), unshipped }),
            None => audit,
        };
        let gate =
            Gate::new(GatePorts { filesystems, audit, clock: ports.clock.clone() }, trust, settings.new_file_mode);
        let surroundings = Surroundings {
            agents: settings.agents().map(|agent| (agent.name.clone(), claim.launcher(&agent.name))).collect(),
            default_modes: settings.agents().map(|agent| agent.mode.clone()).collect(),
            kept_agents,
            followers: FollowerPorts { index, notices: notices.map(|queue| (queue, settings.notices.clone())) },
            limits: settings.limits.clone(),
            rules: settings.rules.clone(),
            neighbours: neighbours.clone(),
            roots: Roots::new(root.clone(), worktrees, checkpoints),
            changes: changes.clone(),
            unshipped: unshipped.clone(),
        };
        let session_ports = SessionPorts {
            launcher: claim.launcher(&settings.default_agent.name),
            journal,
            clock: ports.clock.clone(),
            ids: ports.ids.clone(),
            telemetry: ports.telemetry.clone(),
        };
        let bridge = AcpSessionBridge::among(surroundings, session_ports, gate.clone(), root.clone());
        let parts_for = |AgentProfile { name, layout, .. }: &AgentProfile| {
            let sessions = Arc::new(bridge.for_agent(name.as_str()).expect("the bridge has every agent"));
            let workspace_ports = WorkspacePorts {
                events: sessions.clone(),
                clients: sessions.clone(),
                agent: sessions,
                git: git.clone(),
                host: ports.provider.host_of(name, root),
                ids: ports.ids.clone(),
            };
            let global_context_folder = root.join(&layout.global_context_folder);
            (workspace_ports, AgentFileLayout { global_context_folder, ..layout.clone() })
        };
        let (default_ports, layout) = parts_for(&settings.default_agent);
        let default =
            Arc::new(DaemonWorkspaceService::new(gate, default_ports, layout, settings.auth_providers.clone()));
        let others =
            settings.other_agents.iter().map(parts_for).map(|(ports, layout)| default.for_agent(ports, layout));
        let services = std::iter::once(default.clone()).chain(others.map(Arc::new)).collect();
        Self { bridge, services }
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.bridge.is_at_rest() && self.services[0].auth.is_idle()
    }

    fn service(&self, bridge: &AcpSessionBridge, is_for_guest: bool) -> Arc<DaemonWorkspaceService> {
        let service = &self.services[bridge.agent_index()];
        if is_for_guest { Arc::new(service.for_guest()) } else { service.clone() }
    }
}

impl Site {
    /// With the default agent. A guest is a caller who is limited to some workspaces.
    pub(super) fn new(id: WorkspaceId, root: Arc<Path>, open: Arc<Open>, is_for_guest: bool) -> Self {
        let workspace = open.service(&open.bridge, is_for_guest);
        Self { id, root, bridge: open.bridge.clone(), workspace, is_for_guest, open }
    }

    /// `None` keeps the agent.
    pub fn for_agent(self, name: Option<&str>) -> Result<Self> {
        let Some(name) = name else { return Ok(self) };
        let bridge = self.bridge.for_agent(name)?;
        Ok(Self { workspace: self.open.service(&bridge, self.is_for_guest), bridge, ..self })
    }

    /// The same, with the files of that session's worktree if it has one.
    pub async fn for_session(self, id: &SessionId) -> Result<Self> {
        let root = self.bridge.root_of(id).await?;
        if root == self.root {
            return Ok(self);
        }
        let workspace = Arc::new(self.workspace.with_git(self.bridge.repository_at(&root)?));
        Ok(Self { root, workspace, ..self })
    }

    pub fn audit_log(&self) -> Arc<dyn AuditLog> {
        self.workspace.gate().ports.audit.clone()
    }

    pub fn root_text(&self) -> String {
        self.root.display().to_string()
    }
}
