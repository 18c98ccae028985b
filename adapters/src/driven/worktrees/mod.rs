//! The port `Worktrees`, on the git program.

mod checkout;
mod creation;
mod merging;
mod report;
mod work;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use acpd_ports::{ChangeError, ChangeReport, GitRepository, Merged, Worktree, Worktrees};
use async_trait::async_trait;

use super::{git::GitProgram, porcelain::Git};
use crate::pool::on_pool;

type Result<T> = std::result::Result<T, ChangeError>;

pub struct GitWorktrees {
    workspace: PathBuf,
    folder: PathBuf,
}

impl GitWorktrees {
    /// Both are real paths. Each worktree gets a folder in `folder`.
    pub fn new(workspace: PathBuf, folder: PathBuf) -> Self {
        Self { workspace, folder }
    }

    /// `work` is given git in the user's own checkout.
    async fn run<T: Send + 'static>(
        &self,
        worktree: &Worktree,
        work: impl FnOnce(&Git, &Worktree) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (workspace, worktree) = (self.workspace.clone(), worktree.clone());
        on_pool(move || work(&Git::at(&creation::top_of(&workspace)?), &worktree)).await
    }
}

#[async_trait]
impl Worktrees for GitWorktrees {
    async fn create(&self, slug: &str) -> Result<Worktree> {
        let (workspace, path, slug) = (self.workspace.clone(), self.folder.join(slug), slug.to_owned());
        on_pool(move || creation::create(&workspace, path, slug)).await
    }

    fn exists(&self, worktree: &Worktree) -> bool {
        worktree.root.is_dir() && worktree.root.canonicalize().is_ok_and(|real| real == worktree.root)
    }

    async fn changes(&self, worktree: &Worktree, only: Option<String>) -> Result<ChangeReport> {
        self.run(worktree, move |git, worktree| report::changes(git, worktree, only.as_deref())).await
    }

    async fn base_checkout(&self, worktree: &Worktree) -> Result<Option<PathBuf>> {
        let of_base = |git: &Git, worktree: &Worktree| match &worktree.base_branch {
            Some(base) => checkout::holding(git, base),
            None => Ok(None),
        };
        self.run(worktree, of_base).await
    }

    async fn merge(&self, worktree: &Worktree, message: &str) -> Result<Merged> {
        let message = message.to_owned();
        self.run(worktree, move |git, worktree| merging::merge(git, worktree, &message)).await
    }

    async fn sync(&self, worktree: &Worktree) -> Result<Vec<String>> {
        self.run(worktree, merging::sync).await
    }

    async fn unmerged(&self, worktree: &Worktree) -> Result<Vec<String>> {
        self.run(worktree, merging::unmerged).await
    }

    async fn remove(&self, worktree: &Worktree) -> Result<()> {
        let (workspace, worktree) = (self.workspace.clone(), worktree.clone());
        on_pool(move || creation::remove(&workspace, &worktree)).await
    }

    fn repository_at(&self, root: &Path) -> Arc<dyn GitRepository> {
        Arc::new(GitProgram { workspace: root.into() })
    }
}
