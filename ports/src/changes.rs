//! What worktrees and checkpoints have in common: a report of changed files, and the refusal of a change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ChangeReport {
    /// Sorted by path.
    pub files: Vec<ReportedFile>,
    /// As `git diff` prints it, up to the last whole file within 4 MiB.
    pub patch: String,
    /// The patch lacks some of the files.
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReportedFile {
    /// From the top of the repository.
    pub path: String,
    pub status: ReportedStatus,
    pub added: u64,
    pub removed: u64,
    pub is_binary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReportedStatus {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ChangeError {
    pub kind: ChangeErrorKind,
    pub message: String,
    /// Those that stand in the way, sorted.
    pub files: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeErrorKind {
    InvalidSlug,
    NoRepository,
    NoCommit,
    WorktreeExists,
    NoWorktree,
    WorktreeMissing,
    BaseBranchMissing,
    MergeConflict,
    CheckoutDirty,
    NothingToMerge,
    NoIdentity,
    UnmergedWork,
    Busy,
    NoCheckpoints,
    InvalidTarget,
    NothingToRedo,
    /// Git, the disk or the store has failed.
    Failed,
}

impl ChangeReport {
    pub const MAX_PATCH_BYTES: usize = 4 << 20;
}

impl ReportedFile {
    /// `lines` are those added and removed, and `None` for a binary file.
    pub fn new(path: String, status: ReportedStatus, lines: Option<(u64, u64)>) -> Self {
        let (added, removed) = lines.unwrap_or_default();
        Self { path, status, added, removed, is_binary: lines.is_none() }
    }
}

impl ChangeErrorKind {
    pub fn because(self, message: impl Into<String>) -> ChangeError {
        ChangeError { kind: self, message: message.into(), files: Vec::new() }
    }

    pub fn about(self, mut files: Vec<String>, message: impl Into<String>) -> ChangeError {
        files.sort();
        files.dedup();
        ChangeError { files, ..self.because(message) }
    }
}
