//! The state folder of a workspace or of the background daemon: its lock, its journal, and the file by which commands
//! find the daemon that holds it.

use std::{
    env,
    fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError},
    io,
    net::SocketAddr,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use acpd_ports::ClaimError;
use anyhow::Context;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

const ADDRESS_FILE: &str = "daemon.json";
const NAME_CHARS: usize = 32;

/// Held by one daemon at a time. The kernel drops both locks when that daemon dies.
pub(crate) struct StateFolder {
    pub path: PathBuf,
    _lock: File,
    address: Option<File>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Address {
    /// For this machine.
    pub url: String,
    pub token: Option<String>,
    pub pid: u32,
    #[serde(default)]
    pub is_background: bool,
    pub bound: Option<SocketAddr>,
    /// The first name under which a proxy reaches it.
    pub public_host: Option<String>,
}

/// The folder that holds all state folders.
pub(crate) fn root(flag: Option<&Path>) -> anyhow::Result<PathBuf> {
    let by_convention = || {
        let state_home = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Some(state_home.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("acpd"))
    };
    let root = flag.map(Path::to_owned).or_else(by_convention);
    Ok(real_path(&root.context("there is no home folder for the state; pass --state-dir")?)?)
}

/// The folder that holds a folder of worktrees for each workspace, named as its state folder is.
pub(crate) fn worktrees_root() -> io::Result<PathBuf> {
    let data_home = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    real_path(
        &data_home.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".local/share")).join("acpd/worktrees"),
    )
}

/// For a folder in one of acpd's worktrees: the state folder of its workspace, and the top of that worktree.
pub(crate) fn worktree_around<'a>(root: &Path, folder: &'a Path) -> Option<(PathBuf, &'a Path)> {
    folder.ancestors().find_map(|top| {
        let of_workspace =
            top.parent().filter(|parent| parent.parent().is_some_and(|all| all.ends_with("worktrees")))?;
        Some((root.join(of_workspace.file_name()?), top)).filter(|(state, _)| state.is_dir())
    })
}

/// As far as it exists, its links are resolved.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolved =
        path.ancestors().find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    Ok(resolved.unwrap_or(path).components().collect())
}

/// The workspace's own name, for people, and a hash of its real path.
pub(crate) fn folder_of(root: &Path, workspace: &Path) -> PathBuf {
    let name = workspace.file_name().unwrap_or_default().to_string_lossy();
    let name: String =
        name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(NAME_CHARS).collect();
    let hash: String = digest(&SHA256, workspace.as_os_str().as_bytes()).as_ref()[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    root.join(format!("{}-{hash}", if name.is_empty() { "workspace" } else { &name }))
}

pub(crate) fn background_folder(root: &Path) -> PathBuf {
    root.join("background")
}

/// The daemon that serves `folder`, or the nearest folder above it.
pub(crate) fn find_daemon(root: &Path, folder: &Path) -> Option<Address> {
    let of_worktree = worktree_around(root, folder).and_then(|(state, _)| holder_of(&state));
    of_worktree.or_else(|| folder.ancestors().find_map(|workspace| holder_of(&folder_of(root, workspace))))
}

pub(crate) fn holder_of(state_folder: &Path) -> Option<Address> {
    let file = File::open(state_folder.join(ADDRESS_FILE)).ok()?;
    // A killed daemon leaves its file, and another program may have its port by now.
    let is_served = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    is_served.then(|| serde_json::from_reader(io::BufReader::new(file)).ok())?
}

pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(crate) fn owner_only() -> OpenOptions {
    OpenOptions::new().write(true).create(true).mode(0o600).clone()
}

impl StateFolder {
    /// `purpose` completes "another acpd …".
    pub(crate) fn lock(path: &Path, purpose: &str) -> Result<Self, ClaimError> {
        let unusable = |error| ClaimError::Unusable(format!("cannot use the state folder {}: {error}", path.display()));
        create_folder(path).map_err(unusable)?;
        let lock = owner_only().open(path.join("lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
            Err(TryLockError::WouldBlock) => {
                let at = holder_of(path).map(|other| format!(" at {}", other.url)).unwrap_or_default();
                let cause =
                    format!("the state folder {} is already in use: another acpd {purpose}{at}", path.display());
                return Err(ClaimError::InUse(cause));
            }
        }
        // A restored backup may have come with a wider mode.
        fs::set_permissions(path, Permissions::from_mode(0o700)).map_err(unusable)?;
        Ok(Self { path: path.canonicalize().map_err(unusable)?, _lock: lock, address: None })
    }

    pub(crate) fn lock_workspace(root: &Path, workspace: &Path) -> Result<Self, ClaimError> {
        Self::lock(&folder_of(root, workspace), &format!("serves {}", workspace.display()))
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.path.join("journal.sqlite")
    }

    pub(crate) fn announce(&mut self, address: &Address) -> io::Result<()> {
        let mut file = owner_only().truncate(true).open(self.path.join(ADDRESS_FILE))?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        io::Write::write_all(&mut file, &serde_json::to_vec(address)?)?;
        file.lock()?;
        self.address = Some(file);
        Ok(())
    }
}

impl Drop for StateFolder {
    fn drop(&mut self) {
        if self.address.is_some() {
            // A file that stays is ignored, as it is not locked.
            drop(fs::remove_file(self.path.join(ADDRESS_FILE)));
        }
    }
}
