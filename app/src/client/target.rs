//! Finding the daemon that a command means.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;

use crate::state::{self, Address};

/// How a command reaches the daemon.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Connection", about = None, long_about = None)]
pub(crate) struct Target {
    /// The daemon [default: that of the current workspace]
    #[arg(long, env = "ACPD_URL", global = true)]
    pub url: Option<String>,
    /// Act as if in this folder; for `token create`, each limits the token [default: the current one]
    #[arg(long, value_name = "DIR", global = true)]
    pub workspace: Vec<PathBuf>,
    /// On a hub, the name or id of a host
    #[arg(long, value_name = "HOST", global = true)]
    pub host: Option<String>,
    /// Its token [env: ACPD_TOKEN]
    #[arg(long, global = true)]
    pub token: Option<String>,
    /// Trust this PEM certificate, and not the system's authorities
    #[arg(long, value_name = "FILE", env = "ACPD_CA_CERT", global = true)]
    pub ca_cert: Option<PathBuf>,
    /// Where to look for the daemon, if it was started with this flag
    #[arg(long, value_name = "DIR", env = "ACPD_STATE_DIR", global = true)]
    pub state_dir: Option<PathBuf>,
}

/// Which daemon will do if there is no URL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Search {
    OfFolder,
    /// For a command that needs no workspace.
    OfFolderOrBackground,
    Background,
}

impl Target {
    /// The real path from which the nearest workspace is sought.
    pub(crate) fn folder(&self) -> anyhow::Result<PathBuf> {
        ensure!(self.workspace.len() <= 1, "--workspace: this command takes one");
        Ok(state::real_path(self.workspace.first().map_or(Path::new("."), PathBuf::as_path))?)
    }

    /// If that folder is in one of acpd's worktrees: its workspace's state folder, and the top of the worktree.
    pub(crate) fn worktree(&self) -> anyhow::Result<Option<(PathBuf, PathBuf)>> {
        let (root, folder) = (state::root(self.state_dir.as_deref())?, self.folder()?);
        Ok(state::worktree_around(&root, &folder).map(|(state, top)| (state, top.to_owned())))
    }

    pub(super) fn find_daemon(&self, search: Search) -> anyhow::Result<Address> {
        let root = state::root(self.state_dir.as_deref())?;
        let background = || state::holder_of(&state::background_folder(&root));
        if search == Search::Background {
            return background().context("no daemon runs in the background; start it with `acpd up`");
        }
        let folder = self.folder()?;
        let instead = || background().filter(|_| search == Search::OfFolderOrBackground);
        state::find_daemon(&root, &folder).or_else(instead).with_context(|| unserved(&folder))
    }
}

pub(super) fn unserved(folder: &Path) -> String {
    format!("no daemon serves {}; run `acpd up` or `acpd serve` there, or pass --url", folder.display())
}
