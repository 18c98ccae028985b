//! Whether the files of a checkout can follow a commit without the loss of anything in it.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use acpd_ports::ChangeErrorKind;

use crate::driven::{
    fs::repository,
    porcelain::{Git, Result, fields},
};

/// Git keeps these while an operation waits for its user.
const OPEN_OPERATIONS: [&str; 5] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

/// The files in which two commits differ.
pub(super) struct Difference(Vec<(u8, PathBuf)>);

impl Difference {
    pub(super) fn of(git: &Git, from: &str, to: &str) -> Result<Self> {
        let listing = git.bytes(&["diff-tree", "-r", "-z", "--no-renames", "--name-status", from, to])?;
        let fields = Vec::from_iter(fields(&listing));
        Ok(Self(fields.chunks_exact(2).map(|pair| (pair[0][0], OsStr::from_bytes(pair[1]).into())).collect()))
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.0.iter().map(|(_, path)| path.display().to_string()).collect()
    }

    /// Refuses if a file at `top` that git does not track lies where a new one would go.
    pub(super) fn require_room(&self, top: &Path, mut obstacles: Vec<PathBuf>) -> Result<()> {
        let with_status =
            |wanted| self.0.iter().filter(move |(status, _)| *status == wanted).map(|(_, path)| path.as_path());
        let deleted: HashSet<&Path> = with_status(b'D').collect();
        for added in with_status(b'A') {
            let is_no_folder =
                |path: &&Path| top.join(path).symlink_metadata().is_ok_and(|metadata| !metadata.is_dir());
            match added.ancestors().skip(1).filter(is_no_folder).last() {
                Some(in_place_of_folder) if deleted.contains(in_place_of_folder) => {}
                Some(in_place_of_folder) => obstacles.push(in_place_of_folder.to_owned()),
                None => obstacles.extend(files_at(top, added).into_iter().filter(|file| !deleted.contains(&**file))),
            }
        }
        if obstacles.is_empty() {
            return Ok(());
        }
        let message = format!("files in {} would be overwritten; commit them, or move them aside", top.display());
        Err(ChangeErrorKind::CheckoutDirty
            .about(obstacles.iter().map(|path| path.display().to_string()).collect(), message))
    }

    /// As [`Self::require_room`], and no file that differs may have local changes.
    pub(super) fn require_clean(&self, top: &Path) -> Result<()> {
        let own = repository::own_folder(top);
        if OPEN_OPERATIONS.iter().any(|name| own.join(name).exists()) {
            let message = format!("{} is in the middle of a merge or rebase; finish that first", top.display());
            return Err(ChangeErrorKind::CheckoutDirty.because(message));
        }
        let status = Git::at(top).bytes(&[
            "status",
            "--porcelain",
            "-z",
            "--untracked-files=no",
            "--no-renames",
            "--ignore-submodules=dirty",
        ])?;
        let changed: HashSet<&Path> =
            fields(&status).filter_map(|entry| entry.get(3..)).map(|path| Path::new(OsStr::from_bytes(path))).collect();
        self.require_room(
            top,
            self.0.iter().map(|(_, path)| path).filter(|path| changed.contains(path.as_path())).cloned().collect(),
        )
    }
}

/// The top of the checkout that is on `branch`, or is rebasing it.
pub(super) fn holding(git: &Git, branch: &str) -> Result<Option<PathBuf>> {
    let (listing, name) = (git.bytes(&["worktree", "list", "--porcelain", "-z"])?, format!("refs/heads/{branch}"));
    let mut top = None;
    for field in fields(&listing) {
        if let Some(path) = field.strip_prefix(b"worktree ") {
            top = Some(PathBuf::from(OsStr::from_bytes(path)));
        }
        let is_rebasing = |top: &PathBuf| {
            let head_of =
                |folder: &str| repository::read_small(&repository::own_folder(top).join(folder).join("head-name"));
            ["rebase-merge", "rebase-apply"]
                .into_iter()
                .filter_map(head_of)
                .any(|head| head.trim_ascii() == name.as_bytes())
        };
        if field.strip_prefix(b"branch ") == Some(name.as_bytes())
            || (field == b"detached" && top.as_ref().is_some_and(is_rebasing))
        {
            return Ok(top);
        }
    }
    Ok(None)
}

/// The file at `path`, or all that lie below it.
fn files_at(top: &Path, path: &Path) -> Vec<PathBuf> {
    match top.join(path).symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            let entries = fs::read_dir(top.join(path)).into_iter().flatten().flatten();
            entries.flat_map(|entry| files_at(top, &path.join(entry.file_name()))).collect()
        }
        Ok(_) => vec![path.to_owned()],
        Err(_) => Vec::new(),
    }
}
