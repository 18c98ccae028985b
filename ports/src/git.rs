use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Serialize;

use crate::WorkspacePath;

/// Reads the repository that holds the workspace. No call changes it, or runs a program that it configures.
#[async_trait]
pub trait GitRepository: Send + Sync {
    async fn status(&self) -> Result<GitStatus, GitError>;

    /// The files inside the workspace that differ from `HEAD`. Lines of untracked ones are not counted.
    async fn changes(&self) -> Result<Vec<ChangedFile>, GitError>;

    /// The difference of one tracked file from `HEAD`; `None` if git neither tracks nor ignores it.
    async fn hunks(&self, path: &WorkspacePath, old: Option<WorkspacePath>) -> Result<Option<Vec<Hunk>>, GitError>;

    /// As [`Self::changes`], with modes and conflicts. The default knows neither.
    async fn detailed_changes(&self) -> Result<Vec<FileChange>, GitError> {
        Ok(self.changes().await?.into_iter().map(FileChange::from).collect())
    }

    /// As [`Self::hunks`], but each line is the file's own bytes.
    async fn raw_hunks(
        &self,
        path: &WorkspacePath,
        old: Option<WorkspacePath>,
    ) -> Result<Option<Vec<RawHunk>>, GitError> {
        Ok(self.hunks(path, old).await?.map(|hunks| hunks.into_iter().map(RawHunk::from).collect()))
    }
}

/// Why there is nothing to show: no repository, no git, or git's own complaint.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct GitError(pub String);

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitStatus {
    /// The branch, or the short hash of a detached `HEAD`.
    pub branch: Option<String>,
    pub detached: bool,
    pub staged: usize,
    pub unstaged: usize,
    pub untracked: usize,
    pub conflicted: usize,
    pub has_upstream: bool,
    pub ahead: usize,
    pub behind: usize,
    pub stash_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<&'static str>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangedFile {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_path: Option<String>,
    pub added: usize,
    pub removed: usize,
    pub is_binary: bool,
    pub is_untracked: bool,
    pub is_deleted: bool,
    /// The file was read only in part, so `added` is a lower bound.
    pub truncated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hunk {
    pub old_start: usize,
    pub old_lines: usize,
    pub new_start: usize,
    pub new_lines: usize,
    /// Each starts with a space, `+` or `-`.
    pub lines: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FileChange {
    #[serde(flatten)]
    pub file: ChangedFile,
    /// In git's spelling, such as `100644`. Both modes are given only if they differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_mode: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(default)]
    pub is_conflicted: bool,
}

/// A hunk whose lines are not decoded yet.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RawHunk {
    /// The hunk, with no lines.
    pub place: Hunk,
    pub lines: Vec<Vec<u8>>,
}

impl From<ChangedFile> for FileChange {
    fn from(file: ChangedFile) -> Self {
        Self { file, ..Self::default() }
    }
}

impl From<Hunk> for RawHunk {
    fn from(mut hunk: Hunk) -> Self {
        let lines = hunk.lines.drain(..).map(String::into_bytes).collect();
        Self { place: hunk, lines }
    }
}

impl RawHunk {
    pub fn decoded(self, decode: impl Fn(&[u8]) -> String) -> Hunk {
        Hunk { lines: self.lines.iter().map(|line| decode(line)).collect(), ..self.place }
    }
}
