//! What the services of the workspace have in common.

use std::{path::PathBuf, sync::Arc};

use acpd_ports::{Actor, AgentControl, ClientRegistry, EventPublisher, GitRepository, HostInfo, IdSource, RawJson};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Result, WorkspaceError};
use crate::{Gate, gate::Root};

/// Of a tool or an MCP server.
const MAX_NAME_CHARS: usize = 256;

#[derive(Clone)]
pub struct WorkspacePorts {
    pub events: Arc<dyn EventPublisher>,
    pub clients: Arc<dyn ClientRegistry>,
    pub agent: Arc<dyn AgentControl>,
    pub git: Arc<dyn GitRepository>,
    pub host: Arc<dyn HostInfo>,
    pub ids: Arc<dyn IdSource>,
}

/// Where the chosen agent looks for what users tell it.
#[derive(Clone, Debug)]
pub struct AgentFileLayout {
    /// Qwen Code's folder of user settings and subagents.
    pub user_folder: PathBuf,
    /// The context file, if it is not Qwen Code's.
    pub context_file: Option<String>,
    /// The folder of the user's own context file.
    pub global_context_folder: PathBuf,
    /// The agent's name, if it is known not to read `.qwen/`.
    pub ignores_qwen_folder: Option<String>,
}

/// Whose file is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "FileScope")]
pub enum Scope {
    Workspace,
    Global,
}

pub(super) struct Workspace {
    pub gate: Gate,
    pub ports: WorkspacePorts,
    pub layout: AgentFileLayout,
}

impl Workspace {
    /// Tells every live session. `event` is an object `{"type":…,"data":…}`.
    pub(super) async fn publish(&self, event: impl Serialize, by: &Actor) {
        self.ports.events.publish(RawJson::of(&event), by).await;
    }

    /// For a change under `.qwen/`.
    pub(super) fn unread_warning(&self) -> Option<String> {
        let agent = self.layout.ignores_qwen_folder.as_ref()?;
        Some(format!("the agent {agent} does not read .qwen/, so this change has no effect on it"))
    }
}

impl Scope {
    pub(super) fn root(self) -> Root {
        if self == Self::Workspace { Root::Workspace } else { Root::Host }
    }
}

pub(super) fn checked_name<'a>(field: &'static str, name: &'a str) -> Result<&'a str> {
    let name = Some(name.trim()).filter(|name| (1..=MAX_NAME_CHARS).contains(&name.chars().count()));
    name.ok_or(WorkspaceError::Invalid { field, expected: "a name of 1 to 256 characters" })
}

pub(super) fn require(holds: bool, field: &'static str, expected: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(WorkspaceError::Invalid { field, expected }) }
}
