//! A session's own worktree: making it, merging it, bringing it up to date and discarding it.

use std::{path::Path, sync::Arc};

use acpd_ports::{ChangeError, ChangeErrorKind, GitRepository, Merged, RawJson, RawObject, SessionId, Worktree};
use serde_json::json;

use super::{
    AcpSessionBridge, Result,
    subject::{Subject, note},
};
use crate::{
    access::Caller,
    session::{SessionError, machine::Session, roots::require_kept},
};

const MAX_SLUG_BYTES: usize = 64;

impl AcpSessionBridge {
    /// `message` is by default the session's name, or else the slug.
    pub async fn merge(&self, caller: &Caller, id: &SessionId, message: Option<String>) -> Result<Merged> {
        let (subject, mut exclusive) = self.admit_change(caller, id).await?;
        let (worktree, worktrees) = (worktree_of(&subject)?, self.0.roots.worktrees()?);
        self.require_idle(&mut exclusive, &subject.root).await?;
        if worktrees.base_checkout(worktree).await?.is_some_and(|top| self.0.workspace.starts_with(top)) {
            self.require_idle(&mut exclusive, &self.0.workspace).await?;
        }
        let message = message.filter(|message| !message.trim().is_empty()).or(subject.name.clone());
        let merge = worktrees.merge(worktree, message.as_deref().unwrap_or(&worktree.slug));
        let merged = self.audited(caller, id, "merge", merge).await?;

        let data = json!({ "sessionId": id, "commit": merged.commit, "branch": merged.branch });
        let event = RawObject::default().with("type", "worktree_merged").with("data", &data);
        let by = caller.actor().clone();
        self.record(id, move |session| session.publish(&RawJson::of(&event), &by)).await?;
        Ok(merged)
    }

    /// Merges the base branch into the worktree, and gives the files that have conflicts.
    pub async fn sync(&self, caller: &Caller, id: &SessionId) -> Result<Vec<String>> {
        let (subject, mut exclusive) = self.admit_change(caller, id).await?;
        let worktree = worktree_of(&subject)?;
        self.0.roots.require_present(&subject.details)?;
        self.require_idle(&mut exclusive, &subject.root).await?;
        let conflicts = self.audited(caller, id, "sync", self.0.roots.worktrees()?.sync(worktree)).await?;
        if !conflicts.is_empty() {
            let news = "The user has merged the base branch into your worktree. These files have conflicts, most of them \
                        between git's markers; editing them away is enough:";
            let note = note(news, &conflicts);
            self.record(id, move |session| session.add_note(note)).await?;
        }
        Ok(conflicts)
    }

    /// Removes the worktree and its branch, and closes the session. Unmerged work needs `force`.
    pub async fn discard(&self, caller: &Caller, id: &SessionId, force: bool) -> Result<()> {
        let (subject, mut exclusive) = self.admit_change(caller, id).await?;
        let worktree = worktree_of(&subject)?;
        self.require_idle(&mut exclusive, &subject.root).await?;
        if !force {
            self.require_merged(worktree).await?;
        }
        self.audited(caller, id, "discard", self.0.roots.worktrees()?.remove(worktree)).await?;
        let by = caller.actor().clone();
        let close = move |session: &mut Session| {
            session.mark_worktree_discarded();
            session.close(&by, "worktree_discarded");
        };
        self.record(id, close).await?;
        self.forget_checkpoints(id).await;
        Ok(())
    }

    pub(crate) fn repository_at(&self, root: &Path) -> Result<Arc<dyn GitRepository>> {
        Ok(self.0.roots.worktrees()?.repository_at(root))
    }

    pub(super) async fn make_worktree(&self, slug: Option<String>) -> Result<Worktree> {
        let slug =
            slug.unwrap_or_else(|| format!("task-{}", self.0.ports.ids.uuid().split('-').next().unwrap_or_default()));
        check_slug(&slug)?;
        self.0.gate.require_trust().map_err(SessionError::Untrusted)?;
        let _exclusive = self.exclusive().await;
        Ok(self.0.roots.worktrees()?.create(&slug).await?)
    }

    /// For one that no session has got.
    pub(super) async fn unmake_worktree(&self, worktree: &Worktree) {
        let _exclusive = self.exclusive().await;
        if let Err(error) = async { self.0.roots.worktrees()?.remove(worktree).await }.await {
            tracing::warn!("the unused worktree {} stays: {error}", worktree.path.display());
        }
    }

    pub(super) async fn require_merged(&self, worktree: &Worktree) -> Result<()> {
        let files = self.0.roots.worktrees()?.unmerged(worktree).await?;
        if files.is_empty() {
            return Ok(());
        }
        let message = format!(
            "the worktree {} has work that is not merged; merge it, or lose it with `force` (--force)",
            worktree.slug
        );
        Err(ChangeErrorKind::UnmergedWork.about(files, message).into())
    }

    pub(super) async fn forget_checkpoints(&self, id: &SessionId) {
        if let Some(store) = &self.0.roots.checkpoints
            && let Err(error) = store.forget(id).await
        {
            tracing::warn!(session = %id, "its checkpoints stay until they are the oldest: {error}");
        }
    }
}

fn worktree_of(subject: &Subject) -> std::result::Result<&Worktree, ChangeError> {
    let worktree = subject.details.worktree.as_ref();
    let worktree =
        worktree.ok_or_else(|| ChangeErrorKind::NoWorktree.because("the session has no worktree of its own"))?;
    require_kept(worktree).map(|()| worktree)
}

/// It becomes the name of a branch and of a folder.
fn check_slug(slug: &str) -> std::result::Result<(), ChangeError> {
    let is_valid = (1..=MAX_SLUG_BYTES).contains(&slug.len())
        && slug.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && !slug.contains("..")
        && !slug.starts_with(['.', '-'])
        && !slug.ends_with('.')
        && !slug.ends_with(".lock");
    let expected =
        "slug: expected 1 to 64 letters, digits or . _ -, with no .., no . or - first, and no . or .lock last";
    if is_valid { Ok(()) } else { Err(ChangeErrorKind::InvalidSlug.because(expected)) }
}
