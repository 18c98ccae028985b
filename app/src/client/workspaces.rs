//! Finding the workspace that a command means.

use std::path::Path;

use acpd_core::daemon::{AgentEntry, WorkspaceEntry};
use acpd_ports::WorkspaceId;
use anyhow::Context;
use serde::Deserialize;

use super::{Client, encoded, target::unserved};
use crate::state;

#[derive(Deserialize)]
struct Capabilities {
    workspaces: Vec<WorkspaceEntry>,
}

#[derive(Deserialize)]
struct Agents {
    agents: Vec<AgentEntry>,
}

impl Client {
    pub(crate) async fn workspaces(&self) -> anyhow::Result<Vec<WorkspaceEntry>> {
        Ok(self.get::<Capabilities>("/capabilities").await?.workspaces)
    }

    /// The nearest at or above the command's folder. With a URL alone, the primary one stands in.
    pub(crate) async fn nearest_workspace(&self) -> anyhow::Result<Option<WorkspaceEntry>> {
        let (folder, all) = (self.target.folder()?, self.workspaces().await?);
        let nearest =
            all.iter().filter(|entry| folder.starts_with(Path::new(&entry.cwd))).max_by_key(|entry| entry.cwd.len());
        let of_worktree = self.target.worktree()?.and_then(|(state_folder, _)| {
            let root = state_folder.with_file_name("");
            all.iter().find(|entry| state::folder_of(&root, Path::new(&entry.cwd)) == state_folder)
        });
        let may_stand_in = self.target.url.is_some() && self.target.workspace.is_empty();
        Ok(of_worktree.or(nearest).or_else(|| all.iter().find(|entry| entry.primary && may_stand_in)).cloned())
    }

    pub(crate) async fn workspace(&self) -> anyhow::Result<WorkspaceEntry> {
        let folder = self.target.folder()?;
        self.nearest_workspace().await?.with_context(|| unserved(&folder))
    }

    /// `None` for the primary workspace.
    pub(crate) async fn agents(&self, workspace: Option<&WorkspaceId>) -> anyhow::Result<Vec<AgentEntry>> {
        let query = workspace.map(|id| format!("?workspace={}", encoded(id.as_str()))).unwrap_or_default();
        Ok(self.get::<Agents>(&format!("/agents{query}")).await?.agents)
    }
}
