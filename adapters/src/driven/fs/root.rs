//! The folder below which a file system is confined.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};

use super::matchers::Matchers;

pub(super) struct Root {
    pub dir: Dir,
    /// A real path.
    pub path: PathBuf,
    /// A folder below the root that no request may touch.
    private: Option<PathBuf>,
    /// The device and inode of `dir`.
    identity: (u64, u64),
    pub matchers: Matchers,
}

impl Root {
    pub(super) fn open(path: &Path, private: Option<PathBuf>) -> io::Result<Self> {
        let file = Dir::open_ambient_dir(path, ambient_authority())?.into_std_file();
        let identity = identity_of(&file.metadata()?);
        Ok(Self {
            dir: Dir::from_std_file(file),
            path: path.to_owned(),
            private,
            identity,
            matchers: Matchers::default(),
        })
    }

    pub(super) fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|metadata| identity_of(&metadata) == self.identity)
    }

    /// The folder that is now at what was a real path.
    pub(super) fn open_in_place(path: &Path, private: Option<PathBuf>) -> io::Result<Self> {
        if fs::canonicalize(path)? != path {
            return Err(io::Error::other("a link has taken its place"));
        }
        Self::open(path, private)
    }

    pub(super) fn is_private(&self, relative: &str) -> bool {
        self.private.as_ref().is_some_and(|private| Path::new(relative).starts_with(private))
    }
}

fn identity_of(metadata: &fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}
