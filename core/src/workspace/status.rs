//! What the agent says of its MCP servers, skills, providers and tools, and the checks before a first prompt.

use std::time::Duration;

use acpd_ports::{RawJson, RawObject};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Ctx, DaemonWorkspaceService, Result};
use crate::gate::Root;

const STATUS_LIMIT: Duration = Duration::from_secs(10);
const AGENT_CHECKS: [&str; 6] = ["auth", "mcp_discovery", "skills", "providers", "tool_registry", "egress"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusTopic {
    Mcp,
    Skills,
    Providers,
    Tools,
}

/// One finding.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Cell {
    pub kind: &'static str,
    pub status: CellStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'static str>,
    /// `daemon` or `acp`: who made the check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locality: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub present: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<RawObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CellStatus {
    #[default]
    Ok,
    Warning,
    Error,
    Disabled,
    NotStarted,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Preflight {
    /// The daemon's, then the agent's.
    #[schemars(with = "Vec<RawObject>")]
    pub cells: Vec<RawJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<RawJson>,
}

impl DaemonWorkspaceService {
    pub fn is_agent_running(&self) -> bool {
        self.workspace.ports.agent.is_running()
    }

    /// The agent's own report; `None` if none runs, or it gives no such report.
    pub async fn status(&self, _: &Ctx, topic: StatusTopic) -> Result<Option<RawObject>> {
        let method = match topic {
            StatusTopic::Mcp => "qwen/status/workspace/mcp",
            StatusTopic::Skills => "qwen/status/workspace/skills",
            StatusTopic::Providers => "qwen/status/workspace/providers",
            StatusTopic::Tools => "qwen/status/workspace/tools",
        };
        Ok(self.workspace.ports.agent.query_status(method, STATUS_LIMIT).await?)
    }

    pub async fn preflight(&self, ctx: &Ctx) -> Preflight {
        let (gate, ports) = (&self.workspace.gate, &self.workspace.ports);
        let folder = gate.filesystem(ctx, Root::Workspace).stat(&acpd_ports::WorkspacePath::new("")).await;
        let folder = folder.map(|_| ctx.workspace_root.display().to_string()).map_err(|error| error.to_string());
        let confinement = Some("openat2".to_owned()).filter(|_| ports.host.kernel_confines_paths());
        let confinement =
            confinement.ok_or_else(|| "this kernel lacks openat2, so paths are confined in user space".to_owned());
        let own = [
            check("workspace_dir", "path", folder, CellStatus::Error),
            check("cli_entry", "path", ports.host.agent_program(), CellStatus::Error),
            check(
                "git",
                "version",
                ports.host.git_version().await.ok_or_else(|| "git is not installed".to_owned()),
                CellStatus::Warning,
            ),
            check("confinement", "mode", confinement, CellStatus::Warning),
        ];
        let report = ports
            .agent
            .query_status("qwen/status/workspace/preflight", STATUS_LIMIT)
            .await
            .ok()
            .flatten()
            .unwrap_or_default();
        let idle = || {
            AGENT_CHECKS.map(|kind| RawJson::of(&Cell { locality: Some("acp"), ..Cell::not_started(kind) })).to_vec()
        };
        let failed_start = ports
            .agent
            .start_failure()
            .map(|error| check("agent_start", "", Err(error.to_string()), CellStatus::Error));
        let cells = own
            .iter()
            .chain(&failed_start)
            .map(RawJson::of)
            .chain(report.get::<Vec<RawJson>>("cells").unwrap_or_else(idle))
            .collect();
        Preflight { cells, errors: report.get("errors") }
    }
}

impl Cell {
    pub fn not_started(kind: &'static str) -> Self {
        Self { kind, status: CellStatus::NotStarted, hint: Some("no running agent reports this"), ..Default::default() }
    }
}

fn check(kind: &'static str, key: &str, found: std::result::Result<String, String>, failure: CellStatus) -> Cell {
    let cell = Cell { kind, locality: Some("daemon"), ..Default::default() };
    match found {
        Ok(value) => Cell { detail: Some(RawObject::default().with(key, &value)), ..cell },
        Err(error) => Cell { status: failure, error: Some(error), ..cell },
    }
}
