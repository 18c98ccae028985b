//! Files below one root, confined by the kernel.
//!
//! `resolve` only names a path. Every operation then opens it through the root's handle, with
//! `openat2(RESOLVE_BENEATH)`, so a link that is swapped in meanwhile cannot lead out.

mod folder;
mod glob;
mod ignore;
pub(super) mod matchers;
pub(super) mod repository;
mod resolve;
mod root;
mod write;

use std::{
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use acpd_ports::{
    DirEntry, EntryKind, FileError, FileErrorKind, FileSlice, FileStat, FileSystemFactory, IgnoreMatch, Ignored,
    LastLink, WorkspaceFileSystem, WorkspacePath, WorkspaceRequestContext, WriteOptions,
};
use async_trait::async_trait;
use cap_fs_ext::OpenOptionsSyncExt;
use cap_std::fs::{Dir, FileType, MetadataExt, OpenOptions};
use root::Root;
use rustix::io::Errno;

use crate::{pool::on_pool, sync::lock};

/// A read of this size takes less time than handing it to another thread.
const INLINE_READ_BYTES: usize = 512 << 10;

const MAX_IGNORE_FILE_BYTES: usize = 1 << 20;

pub struct ConfinedFileSystems {
    workspace: Arc<Confined>,
    host: Arc<Confined>,
    /// The folder that holds the worktrees of its sessions.
    worktrees: Option<PathBuf>,
}

struct Confined {
    path: PathBuf,
    private: Option<PathBuf>,
    /// The folder that was at `path` when it was last looked at.
    root: Mutex<Option<Arc<Root>>>,
}

impl ConfinedFileSystems {
    /// Both are real paths. The state folder holds the daemon's token, so it is out of reach even inside the workspace.
    pub fn new(workspace: &Path, state_folder: Option<&Path>) -> io::Result<Self> {
        let filesystems = Self::deferred(workspace, state_folder);
        let Confined { path, private, root } = &*filesystems.workspace;
        *lock(root) = Some(Arc::new(Root::open(path, private.clone())?));
        Ok(filesystems)
    }

    /// As [`Self::new`], but the workspace's folder need not exist until it is used.
    pub fn deferred(workspace: &Path, state_folder: Option<&Path>) -> Self {
        let private = state_folder.and_then(|folder| folder.strip_prefix(workspace).ok()).map(Path::to_owned);
        Self { workspace: Confined::at(workspace, private), host: Confined::at(Path::new("/"), None), worktrees: None }
    }

    /// A request whose root lies in `folder` is confined to that root, and not to the workspace.
    pub fn with_worktrees(self, folder: PathBuf) -> Self {
        Self { worktrees: Some(folder), ..self }
    }
}

impl FileSystemFactory for ConfinedFileSystems {
    fn for_request(&self, ctx: &WorkspaceRequestContext) -> Arc<dyn WorkspaceFileSystem> {
        let root = &*ctx.workspace_root;
        let is_worktree =
            root != self.workspace.path && self.worktrees.as_ref().is_some_and(|folder| root.starts_with(folder));
        if is_worktree { Confined::at(root, None) } else { self.workspace.clone() }
    }

    fn host(&self) -> Arc<dyn WorkspaceFileSystem> {
        self.host.clone()
    }

    fn home(&self) -> Option<PathBuf> {
        std::env::home_dir().filter(|home| home.is_absolute())
    }
}

#[async_trait]
impl WorkspaceFileSystem for Confined {
    fn root(&self) -> &Path {
        &self.path
    }

    async fn resolve(&self, path: &str, last: LastLink) -> Result<WorkspacePath, FileError> {
        self.last_root()?.resolve(path, last)
    }

    async fn stat(&self, path: &WorkspacePath) -> Result<FileStat, FileError> {
        let metadata =
            self.current_root()?.dir.symlink_metadata(path.as_str()).map_err(|error| describe(path, &error))?;
        let modified_ms = metadata.mtime() as f64 * 1e3 + metadata.mtime_nsec() as f64 / 1e6;
        Ok(FileStat { kind: kind_of(metadata.file_type()), size: metadata.len(), modified_ms })
    }

    async fn read(&self, path: &WorkspacePath, offset: u64, max: usize) -> Result<FileSlice, FileError> {
        let is_small = async || self.stat(path).await.is_ok_and(|stat| stat.size <= INLINE_READ_BYTES as u64);
        if max <= INLINE_READ_BYTES || is_small().await {
            return read(&self.current_root()?.dir, path.as_str(), offset, max).map_err(|error| describe(path, &error));
        }
        self.blocking(path, move |root, path| read(&root.dir, path.as_str(), offset, max)).await
    }

    async fn list(&self, path: &WorkspacePath, ignored: Ignored, max: usize) -> Result<Vec<DirEntry>, FileError> {
        self.blocking(path, move |root, path| folder::list(root, path, ignored, max)).await
    }

    async fn glob(
        &self,
        folder: &WorkspacePath,
        pattern: &str,
        ignored: Ignored,
        max: usize,
    ) -> Result<Vec<String>, FileError> {
        let pattern = glob::Pattern::parse(pattern)?;
        self.blocking(folder, move |root, folder| glob::search(root, folder, &pattern, ignored, max)).await
    }

    async fn ignore_match(&self, path: &WorkspacePath) -> Option<IgnoreMatch> {
        ignore::Rules::of_file(&*self.last_root().ok()?, path.as_str())
    }

    async fn write(&self, path: &WorkspacePath, bytes: Vec<u8>, options: WriteOptions) -> Result<(), FileError> {
        let write = move |root: &Root, path: &WorkspacePath| {
            write::write(&root.dir, Path::new(path.as_str()), &bytes, options)?;
            if root.is_in_place() { Ok(()) } else { Err(io::Error::other("the workspace was moved during the write")) }
        };
        self.blocking(path, write).await
    }

    async fn remove(&self, path: &WorkspacePath) -> Result<(), FileError> {
        self.blocking(path, |root, path| root.dir.remove_file(path.as_str())).await
    }

    async fn link_target(&self, path: &WorkspacePath) -> Option<String> {
        Some(self.current_root().ok()?.dir.read_link_contents(path.as_str()).ok()?.to_string_lossy().into_owned())
    }
}

impl Confined {
    fn at(path: &Path, private: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self { path: path.to_owned(), private, root: Mutex::default() })
    }

    fn last_root(&self) -> Result<Arc<Root>, FileError> {
        let last = lock(&self.root).clone();
        last.map_or_else(|| self.current_root(), Ok)
    }

    /// The handle follows its folder wherever that is moved, so it is opened anew if the path now leads to another.
    fn current_root(&self) -> Result<Arc<Root>, FileError> {
        let last = lock(&self.root).clone();
        if let Some(last) = last.filter(|last| last.is_in_place()) {
            return Ok(last);
        }
        let gone = |error| FileErrorKind::Io.because(format!("the workspace {} is gone: {error}", self.path.display()));
        let current = Arc::new(Root::open_in_place(&self.path, self.private.clone()).map_err(gone)?);
        *lock(&self.root) = Some(current.clone());
        Ok(current)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        path: &WorkspacePath,
        work: impl FnOnce(&Root, &WorkspacePath) -> io::Result<T> + Send + 'static,
    ) -> Result<T, FileError> {
        let (root, owned) = (self.current_root()?, path.clone());
        on_pool(move || work(&root, &owned)).await.map_err(|error| describe(path, &error))
    }
}

fn read(dir: &Dir, path: &str, offset: u64, max: usize) -> io::Result<FileSlice> {
    // Opening a pipe would wait for its writer.
    let mut file = dir.open_with(path, OpenOptions::new().read(true).nonblock(true))?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(not_a_file());
    }
    let wanted = metadata.len().saturating_sub(offset).min(max as u64);
    if offset > 0 && wanted > 0 {
        file.seek(SeekFrom::Start(offset))?;
    }
    let mut bytes = Vec::with_capacity(wanted as usize);
    file.into_std().take(wanted).read_to_end(&mut bytes)?;
    Ok(FileSlice { bytes, size: metadata.len(), inode: metadata.ino() })
}

fn not_a_file() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")
}

fn kind_of(file_type: FileType) -> EntryKind {
    match file_type {
        _ if file_type.is_file() => EntryKind::File,
        _ if file_type.is_dir() => EntryKind::Directory,
        _ if file_type.is_symlink() => EntryKind::Symlink,
        _ => EntryKind::Other,
    }
}

fn describe(path: impl std::fmt::Display, error: &io::Error) -> FileError {
    let kind = match (Errno::from_io_error(error), error.kind()) {
        // cap-std reports an escape with no error number.
        (Some(Errno::LOOP), _) | (None, io::ErrorKind::PermissionDenied) => FileErrorKind::SymlinkEscape,
        (Some(Errno::NOTDIR | Errno::ISDIR | Errno::NXIO), _) | (_, io::ErrorKind::InvalidInput) => {
            FileErrorKind::Invalid
        }
        (_, io::ErrorKind::NotFound) => FileErrorKind::NotFound,
        (_, io::ErrorKind::PermissionDenied) => FileErrorKind::PermissionDenied,
        (_, io::ErrorKind::AlreadyExists) => FileErrorKind::AlreadyExists,
        _ => FileErrorKind::Io,
    };
    kind.because(format!("{path}: {error}"))
}
