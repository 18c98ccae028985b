use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Serialize;

use crate::WorkspaceRequestContext;

pub trait FileSystemFactory: Send + Sync {
    /// A file system that cannot leave the workspace.
    fn for_request(&self, ctx: &WorkspaceRequestContext) -> Arc<dyn WorkspaceFileSystem>;

    /// A file system rooted at `/`, for paths that no client chose: the user's own agent files,
    /// and a write that the agent's permission step has allowed.
    fn host(&self) -> Arc<dyn WorkspaceFileSystem>;

    /// What the agent takes `~` for. The default does not know.
    fn home(&self) -> Option<PathBuf> {
        None
    }
}

/// Files below one root. No call reaches outside it, even if a link is swapped in after `resolve`.
#[async_trait]
pub trait WorkspaceFileSystem: Send + Sync {
    fn root(&self) -> &Path;

    /// Folds `.` and `..` in a relative or absolute path, then follows its links. The file need not exist.
    async fn resolve(&self, path: &str, last: LastLink) -> Result<WorkspacePath, FileError>;

    /// Describes the entry itself, and so a link as a link.
    async fn stat(&self, path: &WorkspacePath) -> Result<FileStat, FileError>;

    /// Up to `max` bytes of a regular file, from `offset`. Anything else is refused without blocking.
    async fn read(&self, path: &WorkspacePath, offset: u64, max: usize) -> Result<FileSlice, FileError>;

    /// The first `max` entries of a folder, by name.
    async fn list(&self, path: &WorkspacePath, ignored: Ignored, max: usize) -> Result<Vec<DirEntry>, FileError>;

    /// Up to `max` resolved paths that match `pattern` below `folder`, each once.
    async fn glob(
        &self,
        folder: &WorkspacePath,
        pattern: &str,
        ignored: Ignored,
        max: usize,
    ) -> Result<Vec<String>, FileError>;

    /// How the ignore files, as they are now, cover the file at `path`.
    async fn ignore_match(&self, path: &WorkspacePath) -> Option<IgnoreMatch>;

    /// Atomic: after a failure the file is as it was, and no temporary file is left. A file keeps its mode.
    async fn write(&self, path: &WorkspacePath, bytes: Vec<u8>, options: WriteOptions) -> Result<(), FileError>;

    async fn remove(&self, path: &WorkspacePath) -> Result<(), FileError>;

    /// What the link at `path` holds, unresolved. `None` if it is no link, and by default.
    async fn link_target(&self, _path: &WorkspacePath) -> Option<String> {
        None
    }
}

/// A path relative to a root, with no `.` or `..` in it. The root itself is `.`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct WorkspacePath(String);

impl WorkspacePath {
    /// For adapters: `relative` is already folded, and empty for the root.
    pub fn new(relative: impl Into<String>) -> Self {
        let relative = relative.into();
        Self(if relative.is_empty() { ".".to_owned() } else { relative })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0 == "."
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What to do when the last component of a path is a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastLink {
    Follow,
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ignored {
    Hide,
    Include,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IgnoreMatch {
    File,
    Directory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    File,
    Directory,
    Symlink,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileStat {
    pub kind: EntryKind,
    pub size: u64,
    pub modified_ms: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileSlice {
    pub bytes: Vec<u8>,
    /// The size of the whole file.
    pub size: u64,
    pub inode: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct DirEntry {
    pub name: String,
    pub kind: EntryKind,
    pub ignored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriteOptions {
    /// If false, an existing file is [`FileErrorKind::AlreadyExists`].
    pub overwrite: bool,
    pub make_folders: bool,
    pub mode: FileMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileMode {
    /// An existing file keeps its mode; a new one gets this, less the umask.
    IfNew(u32),
    /// 0600, whatever it was.
    Secret,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct FileError {
    pub kind: FileErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileErrorKind {
    Invalid,
    OutsideWorkspace,
    SymlinkEscape,
    Untrusted,
    PermissionDenied,
    NotFound,
    AlreadyExists,
    HashMismatch,
    TooLarge,
    Binary,
    TextNotFound,
    AmbiguousText,
    Io,
}

impl FileErrorKind {
    pub fn because(self, message: impl Into<String>) -> FileError {
        FileError { kind: self, message: message.into() }
    }

    /// The name under which replies and the audit trail give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid => "parse_error",
            Self::OutsideWorkspace => "path_outside_workspace",
            Self::SymlinkEscape => "symlink_escape",
            Self::Untrusted => "untrusted_workspace",
            Self::PermissionDenied => "permission_denied",
            Self::NotFound => "path_not_found",
            Self::AlreadyExists => "file_already_exists",
            Self::HashMismatch => "hash_mismatch",
            Self::TooLarge => "file_too_large",
            Self::Binary => "binary_file",
            Self::TextNotFound => "text_not_found",
            Self::AmbiguousText => "ambiguous_text_match",
            Self::Io => "io_error",
        }
    }
}
