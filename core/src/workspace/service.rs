use std::sync::Arc;

use acpd_ports::{AuditDetails, AuditEntry, AuditView, GitRepository, HostInfo};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    AgentsService, AuthProvider, AuthService, Ctx, FileService, GitService, MemoryService, Result, WorkspaceError,
    shared::{AgentFileLayout, Workspace, WorkspacePorts, checked_name},
};
use crate::{Gate, settings};

/// Every use-case that concerns the workspace and no one session.
pub struct DaemonWorkspaceService {
    pub files: FileService,
    pub auth: AuthService,
    pub agents: AgentsService,
    pub memory: MemoryService,
    pub git: GitService,
    pub(super) workspace: Arc<Workspace>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolSwitched {
    pub tool_name: String,
    pub enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Event<'a> {
    ToolToggled { tool_name: &'a str, enabled: bool },
}

impl DaemonWorkspaceService {
    pub fn new(gate: Gate, ports: WorkspacePorts, layout: AgentFileLayout, providers: Vec<AuthProvider>) -> Self {
        let workspace = Arc::new(Workspace { gate: gate.checking(ports.clients.clone()), ports, layout });
        Self::of(AuthService::new(workspace.clone(), providers), AgentsService::new(workspace.clone()), workspace)
    }

    /// The same workspace, as another agent reads it.
    pub(crate) fn for_agent(&self, ports: WorkspacePorts, layout: AgentFileLayout) -> Self {
        self.sibling(Workspace { gate: self.workspace.gate.clone(), ports, layout })
    }

    /// The same, for a caller who is limited to some workspaces.
    pub(crate) fn for_guest(&self) -> Self {
        let Workspace { gate, ports, layout } = &*self.workspace;
        self.sibling(Workspace { gate: gate.clone().for_guest(), ports: ports.clone(), layout: layout.clone() })
    }

    /// The same, for requests whose root is in a worktree.
    pub(crate) fn with_git(&self, git: Arc<dyn GitRepository>) -> Self {
        let Workspace { gate, ports, layout } = &*self.workspace;
        self.sibling(Workspace {
            gate: gate.clone(),
            ports: WorkspacePorts { git, ..ports.clone() },
            layout: layout.clone(),
        })
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.workspace.gate
    }

    pub(crate) fn host(&self) -> &Arc<dyn HostInfo> {
        &self.workspace.ports.host
    }

    fn sibling(&self, workspace: Workspace) -> Self {
        let workspace = Arc::new(workspace);
        Self::of(self.auth.clone(), self.agents.sibling(workspace.clone()), workspace)
    }

    fn of(auth: AuthService, agents: AgentsService, workspace: Arc<Workspace>) -> Self {
        Self {
            files: FileService(workspace.clone()),
            auth,
            agents,
            memory: MemoryService(workspace.clone()),
            git: GitService(workspace.clone()),
            workspace,
        }
    }

    pub fn require_trust(&self) -> Result<()> {
        Ok(self.workspace.gate.require_trust()?)
    }

    /// Edits `tools.disabled` in the workspace's settings. The agent sees that in its next session.
    pub async fn set_tool_enabled(&self, ctx: &Ctx, name: &str, enabled: bool) -> Result<ToolSwitched> {
        let tool_name = checked_name("toolName", name)?;
        let change =
            if enabled { settings::Change::EnableTool(tool_name) } else { settings::Change::DisableTool(tool_name) };
        settings::change(&self.workspace.gate, ctx, change).await?;
        self.workspace.publish(Event::ToolToggled { tool_name, enabled }, &ctx.actor).await;
        Ok(ToolSwitched { tool_name: tool_name.to_owned(), enabled, warning: self.workspace.unread_warning() })
    }

    pub async fn audit(
        &self,
        ctx: &Ctx,
        view: AuditView,
        after: Option<u64>,
        limit: Option<usize>,
    ) -> Result<Vec<AuditEntry>> {
        Ok(self.detailed_audit(ctx, view, after, limit).await?.into_iter().map(|(entry, _)| entry).collect())
    }

    pub async fn detailed_audit(
        &self,
        _: &Ctx,
        view: AuditView,
        after: Option<u64>,
        limit: Option<usize>,
    ) -> Result<Vec<(AuditEntry, AuditDetails)>> {
        let limit =
            crate::trail::page_size(limit).map_err(|expected| WorkspaceError::Invalid { field: "limit", expected })?;
        Ok(self.workspace.gate.ports.audit.read_detailed(view, after.unwrap_or(0), limit).await?)
    }
}
