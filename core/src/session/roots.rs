//! The folders that sessions work in: the workspace, or the same folder in a worktree.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use acpd_ports::{
    ChangeError, ChangeErrorKind, CheckpointStore, PromptId, SessionDetails, SessionId, TurnMark, Worktree, Worktrees,
};

use crate::locks::{KeyGuard, KeyedLock};

pub(crate) struct Roots {
    workspace: Arc<Path>,
    worktrees: Option<Arc<dyn Worktrees>>,
    pub(super) checkpoints: Option<Arc<dyn CheckpointStore>>,
    /// Merges, rewinds and the like take turns.
    changing: Arc<tokio::sync::Mutex<()>>,
    /// The roots whose files one of them is changing. A prompt waits for its own.
    held: KeyedLock<PathBuf>,
}

impl Roots {
    pub(crate) fn new(
        workspace: Arc<Path>,
        worktrees: Option<Arc<dyn Worktrees>>,
        checkpoints: Option<Arc<dyn CheckpointStore>>,
    ) -> Self {
        Self { workspace, worktrees, checkpoints, changing: Arc::default(), held: KeyedLock::new() }
    }

    pub(super) fn of(&self, details: &SessionDetails) -> Arc<Path> {
        details.worktree.as_ref().map_or_else(|| self.workspace.clone(), |worktree| worktree.root.as_path().into())
    }

    pub(super) fn worktrees(&self) -> Result<&Arc<dyn Worktrees>, ChangeError> {
        self.worktrees.as_ref().ok_or_else(|| ChangeErrorKind::NoRepository.because("this daemon makes no worktrees"))
    }

    /// A session whose worktree is gone never works anywhere else.
    pub(super) fn require_present(&self, details: &SessionDetails) -> Result<(), ChangeError> {
        let Some(worktree) = &details.worktree else { return Ok(()) };
        require_kept(worktree)?;
        if self.worktrees()?.exists(worktree) {
            return Ok(());
        }
        let gone =
            format!("the worktree {} is gone; its branch can still be merged or discarded", worktree.path.display());
        Err(ChangeErrorKind::WorktreeMissing.because(gone))
    }

    /// Whether a prompt at `root` must pass [`Self::begin_turn`]. One behind others may find a repository made by them.
    pub(super) fn guards(&self, root: &Path, is_queued: bool) -> bool {
        self.changing.try_lock().is_err()
            || self.checkpoints.as_ref().is_some_and(|store| is_queued || store.applies_to(root))
    }

    /// Waits until nothing changes the files, and tells whether it has made a checkpoint of them.
    pub(super) async fn begin_turn(
        &self,
        session: &SessionId,
        root: &Path,
        turn: TurnMark,
    ) -> Result<bool, ChangeError> {
        drop(self.held.lock(root.to_owned()).await);
        let Some(store) = self.checkpoints.as_ref().filter(|store| store.applies_to(root)) else { return Ok(false) };
        store.begin_turn(session, root, turn).await.map(|()| true)
    }

    /// Gives the failure, if there is one.
    pub(super) async fn end_turn(&self, session: &SessionId, prompt: &PromptId) -> Option<ChangeError> {
        self.checkpoints.as_ref()?.end_turn(session, prompt).await.err()
    }

    pub(super) async fn lock_changes(&self) -> KeyGuard {
        self.changing.clone().lock_owned().await
    }

    /// Only for whoever has the turn.
    pub(super) async fn block_prompts(&self, root: &Path) -> KeyGuard {
        self.held.lock(root.to_owned()).await
    }
}

pub(super) fn require_kept(worktree: &Worktree) -> Result<(), ChangeError> {
    if worktree.is_discarded {
        return Err(ChangeErrorKind::WorktreeMissing.because(format!("the worktree {} was discarded", worktree.slug)));
    }
    Ok(())
}
