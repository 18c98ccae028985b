//! Finding the workspace that a command means.

use std::path::Path;

use acpd_core::daemon::{AgentEntry, WorkspaceEntry};
use acpd_ports::WorkspaceId;
use anyhow::{bail, ensure};
use serde::Deserialize;

use super::{Client, encoded, target::unserved};
use crate::state;

/// Of the workspaces in one message.
const MAX_NAMED: usize = 20;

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
        if all.iter().any(|entry| entry.host.is_some()) {
            return Ok(self.on_hub(&folder, all).ok());
        }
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
        if let Some(found) = self.nearest_workspace().await? {
            return Ok(found);
        }
        let all = self.workspaces().await?;
        ensure!(all.iter().any(|entry| entry.host.is_some()), unserved(&folder));
        self.on_hub(&folder, all)
    }

    /// The only workspace, else the only one at or above `folder`. A hub has no primary one to stand in.
    fn on_hub(&self, folder: &Path, all: Vec<WorkspaceEntry>) -> anyhow::Result<WorkspaceEntry> {
        let is_any_fine = all.len() == 1 && self.target.workspace.is_empty();
        let around = Vec::from_iter(all.iter().filter(|entry| is_any_fine || folder.starts_with(&entry.cwd)));
        let named = Vec::from_iter(
            around.iter().filter(|entry| !self.target.workspace.is_empty() && Path::new(&entry.cwd) == folder),
        );
        if let (&[only], _) | (_, &[&only]) = (&around[..], &named[..]) {
            return Ok(only.clone());
        }
        let choices = if around.is_empty() { all.iter().collect() } else { around };
        let label = |entry: &&WorkspaceEntry| format!("{}:{}", entry.host.as_deref().unwrap_or_default(), entry.cwd);
        let more = if choices.len() > MAX_NAMED { ", …" } else { "" };
        let listed = Vec::from_iter(choices.iter().take(MAX_NAMED).map(label)).join(", ");
        bail!("choose one of the hub's workspaces with --host and --workspace: {listed}{more}")
    }

    /// `None` for the primary workspace.
    pub(crate) async fn agents(&self, workspace: Option<&WorkspaceId>) -> anyhow::Result<Vec<AgentEntry>> {
        let query = workspace.map(|id| format!("?workspace={}", encoded(id.as_str()))).unwrap_or_default();
        Ok(self.get::<Agents>(&format!("/agents{query}")).await?.agents)
    }
}
