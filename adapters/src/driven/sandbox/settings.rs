//! What the user has chosen of the sandbox, and what an agent brings along.

use std::path::{Path, PathBuf};

/// Every path is absolute.
#[non_exhaustive]
pub struct SandboxSettings {
    pub(super) home: PathBuf,
    pub(super) state_root: PathBuf,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

/// Where an agent keeps its settings, its sign-in and its history. Every path is absolute.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct OwnPaths {
    /// Missing ones are made.
    pub folders: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
}

impl SandboxSettings {
    /// `state_root` is the real path of the folder that holds all state folders.
    pub fn new(home: PathBuf, state_root: PathBuf) -> Self {
        Self { home, state_root, readable: Vec::new(), writable: Vec::new() }
    }

    pub(super) fn real_home(&self) -> PathBuf {
        self.home.canonicalize().unwrap_or_else(|_| self.home.clone())
    }

    /// `real` is the path of `what`.
    pub(super) fn check_writable(&self, what: &str, real: &Path) -> Result<(), String> {
        for (name, guarded) in [("home folder", &self.real_home()), ("state folder", &self.state_root)] {
            if guarded.starts_with(real) {
                let real = real.display();
                return Err(format!("{what} {real} holds the {name}, so the sandbox would protect nothing"));
            }
        }
        Ok(())
    }
}
