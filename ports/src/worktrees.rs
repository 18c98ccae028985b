use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{ChangeError, ChangeReport, GitRepository};

/// The git worktrees of a workspace's sessions. No call runs a hook, a monitor or a diff program, and a refusal changes
/// nothing. The caller makes the calls that write take turns.
#[cfg_attr(feature = "mocks", mockall::automock)]
#[async_trait]
pub trait Worktrees: Send + Sync {
    /// On a new branch from HEAD. A failure leaves neither branch nor folder.
    async fn create(&self, slug: &str) -> Result<Worktree, ChangeError>;

    /// Whether its folder is there. It is quick enough for every prompt.
    fn exists(&self, worktree: &Worktree) -> bool;

    /// All that it holds beyond the last commit that it shares with its base branch. It writes nothing in `.git`.
    async fn changes(&self, worktree: &Worktree, only: Option<String>) -> Result<ChangeReport, ChangeError>;

    /// The top of the checkout whose files a merge would change, if there is one.
    async fn base_checkout(&self, worktree: &Worktree) -> Result<Option<PathBuf>, ChangeError>;

    /// Adds its changes to the base branch as one commit. It then holds the files of that commit.
    async fn merge(&self, worktree: &Worktree, message: &str) -> Result<Merged, ChangeError>;

    /// Merges the base branch into it, and gives the files that have conflicts.
    async fn sync(&self, worktree: &Worktree) -> Result<Vec<String>, ChangeError>;

    /// The files that its removal would lose.
    async fn unmerged(&self, worktree: &Worktree) -> Result<Vec<String>, ChangeError>;

    /// With its branch. It can be repeated.
    async fn remove(&self, worktree: &Worktree) -> Result<(), ChangeError>;

    /// For showing what is uncommitted at `root`.
    fn repository_at(&self, root: &Path) -> Arc<dyn GitRepository>;
}

/// Its JSON is part of the storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Worktree {
    pub slug: String,
    /// Its top, as a real path.
    pub path: PathBuf,
    /// The folder in it that stands for the workspace.
    pub root: PathBuf,
    /// Its record in the user's repository. Its own `.git` is not trusted to lead there.
    pub git_dir: PathBuf,
    pub branch: String,
    /// `None` if HEAD was detached.
    pub base_branch: Option<String>,
    /// The commit that it began with.
    pub start: String,
    pub is_discarded: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Merged {
    pub commit: String,
    pub branch: String,
    /// Sorted, and from the top of the repository.
    pub files: Vec<String>,
}

impl Merged {
    pub fn new(commit: String, branch: String, files: Vec<String>) -> Self {
        Self { commit, branch, files }
    }
}
