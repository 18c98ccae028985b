//! Restarting one of the agent's MCP servers.

use std::time::Duration;

use acpd_ports::{AgentError, AuditOperation, RawJson, RawObject};
use serde::{Deserialize, Serialize};

use super::{Ctx, DaemonWorkspaceService, Result, WorkspaceError, shared::checked_name};

const METHOD: &str = "qwen/control/workspace/mcp/restart";
/// A server may have to be downloaded first.
const RESTART_LIMIT: Duration = Duration::from_secs(300);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Restart<'a> {
    server_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    entry_index: Option<u64>,
}

/// The agent's report on a server, or on one of its running instances.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Report {
    entries: Option<Vec<Report>>,
    entry_index: Option<u64>,
    restarted: bool,
    duration_ms: Option<RawJson>,
    reason: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Event<'a> {
    McpServerRestarted {
        server_name: &'a str,
        duration_ms: RawJson,
        #[serde(skip_serializing_if = "Option::is_none")]
        entry_index: Option<u64>,
    },
    McpServerRestartRefused {
        server_name: &'a str,
        reason: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        entry_index: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        details: Option<&'a str>,
    },
}

impl DaemonWorkspaceService {
    /// Restarts one instance of a server, or all of them. Gives the agent's report as it is.
    pub async fn restart_mcp_server(&self, ctx: &Ctx, name: &str, entry_index: Option<u64>) -> Result<RawObject> {
        let workspace = &self.workspace;
        workspace.gate.admit_caller(ctx, AuditOperation::Write, None).await?;
        let server_name = checked_name("serverName", name)?;
        let params = RawJson::of(&Restart { server_name, entry_index });
        let result = workspace
            .ports
            .agent
            .invoke_command(METHOD, params, RESTART_LIMIT)
            .await
            .map_err(|error| refusal(server_name, error))?;
        let mut report: Report = result.parse().unwrap_or_default();
        for Report { entry_index, restarted, duration_ms, reason, .. } in
            report.entries.take().unwrap_or_else(|| vec![report])
        {
            let event = match (restarted, entry_index, reason.as_deref()) {
                (true, ..) => Event::McpServerRestarted {
                    server_name,
                    duration_ms: duration_ms.unwrap_or_else(|| RawJson::of(&0)),
                    entry_index,
                },
                (false, None, Some(reason)) => {
                    Event::McpServerRestartRefused { server_name, reason, entry_index, details: None }
                }
                (false, _, details) => {
                    Event::McpServerRestartRefused { server_name, reason: "restart_failed", entry_index, details }
                }
            };
            workspace.publish(event, &ctx.actor).await;
        }
        Ok(result.parse().map_err(|_| AgentError::Malformed(METHOD.to_owned()))?)
    }
}

fn refusal(server: &str, error: AgentError) -> WorkspaceError {
    let Some(fault) = error.fault() else { return error.into() };
    match fault.detail("errorKind").as_deref() {
        Some("mcp_server_not_found") => WorkspaceError::McpServerNotFound(server.to_owned()),
        Some("mcp_restart_failed") => WorkspaceError::McpRestartFailed {
            server: server.to_owned(),
            status: fault.detail("mcpStatus"),
            cause: fault.to_string(),
        },
        _ if fault.is_unknown_method() => AgentError::Unsupported("restarting MCP servers".to_owned()).into(),
        _ => error.into(),
    }
}
