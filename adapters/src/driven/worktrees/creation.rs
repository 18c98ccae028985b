//! Making a worktree, and removing it.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, symlink},
    },
    path::{Path, PathBuf},
};

use acpd_ports::{ChangeErrorKind, Worktree};

use crate::driven::{
    fs::repository,
    porcelain::{Git, Result, failed, fields},
};

const INCLUDE_FILE: &str = ".worktreeinclude";

pub(super) fn top_of(workspace: &Path) -> Result<PathBuf> {
    let outside = || ChangeErrorKind::NoRepository.because(format!("{} is in no git repository", workspace.display()));
    repository::top_of(workspace).map(Path::to_owned).ok_or_else(outside)
}

pub(super) fn create(workspace: &Path, path: PathBuf, slug: String) -> Result<Worktree> {
    let top = top_of(workspace)?;
    let git = Git::at(&top);
    let no_commit =
        || ChangeErrorKind::NoCommit.because("the repository has no commit yet for a worktree to start from");
    let mut worktree = Worktree::default();
    worktree.start = git.commit_of("HEAD")?.ok_or_else(no_commit)?;
    let head = git.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
    worktree.base_branch = head.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned));
    worktree.branch = format!("worktree-{slug}");
    worktree.root = path.join(workspace.strip_prefix(&top).map_err(failed)?).components().collect();
    (worktree.slug, worktree.path) = (slug, path);

    let Worktree { branch, path, start, .. } = worktree.clone();
    let taken = |what| ChangeErrorKind::WorktreeExists.because(format!("{what} exists already; choose another slug"));
    if git.commit_of(&format!("refs/heads/{branch}"))?.is_some() {
        return Err(taken(format!("the branch {branch}")));
    }
    if path.symlink_metadata().is_ok() {
        return Err(taken(path.display().to_string()));
    }
    let path_text = path.to_str().ok_or_else(|| failed(format!("the path {} is not UTF-8", path.display())))?;
    DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name("")).map_err(failed)?;
    // It fails if the branch has just appeared, which is then not ours to remove.
    git.bytes(&["update-ref", &format!("refs/heads/{branch}"), &start, ""])?;
    let added = git.bytes(&["worktree", "add", "--quiet", path_text, &branch]);
    worktree.git_dir = repository::own_folder(&path);
    let filled = added
        .and_then(|_| fs::create_dir_all(&worktree.root).map_err(failed))
        .and_then(|()| copy_included(&git, &top, &path));
    if filled.is_err() {
        // The first failure is the one to report.
        drop(remove(workspace, &worktree));
    }
    filled.map(|()| worktree)
}

/// Only its own record goes: `git worktree prune` would also forget the user's worktrees on absent disks.
pub(super) fn remove(workspace: &Path, worktree: &Worktree) -> Result<()> {
    let (git, name) = (Git::at(workspace), format!("refs/heads/{}", worktree.branch));
    // Git may have given the name of a pruned record to another worktree.
    let named = repository::read_small(&worktree.git_dir.join("gitdir")).unwrap_or_default();
    let named = worktree.git_dir.join(OsStr::from_bytes(named.trim_ascii_end()));
    let is_own_record =
        named.parent().and_then(|folder| folder.canonicalize().ok()).is_none_or(|folder| folder == worktree.path)
            && named.ends_with(Path::new(&worktree.slug).join(".git"));
    for folder in [&worktree.path].into_iter().chain(is_own_record.then_some(&worktree.git_dir)) {
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(failed(format!("{} cannot be removed: {error}", folder.display())));
            }
            _ => {}
        }
    }
    if repository::top_of(workspace).is_some() && git.commit_of(&name)?.is_some() {
        // It refuses a branch that the user has checked out, which then stays.
        let deletion = git.bytes(&["branch", "--delete", "--force", "--quiet", &worktree.branch]);
        drop(deletion.inspect_err(|error| tracing::warn!("the branch {} stays: {error}", worktree.branch)));
    }
    Ok(())
}

/// The files that git ignores and that the include file names.
fn copy_included(git: &Git, top: &Path, worktree: &Path) -> Result<()> {
    if !top.join(INCLUDE_FILE).is_file() {
        return Ok(());
    }
    let named = git.bytes(&["ls-files", "-z", "--others", "--ignored", &format!("--exclude-from={INCLUDE_FILE}")])?;
    let ignored = git.output(&["check-ignore", "-z", "--stdin"], &named, u64::MAX)?;
    if !matches!(ignored.code, Some(0 | 1)) {
        return Err(ignored.into_error());
    }
    for file in fields(&ignored.bytes).map(|name| Path::new(OsStr::from_bytes(name))) {
        copy(top, worktree, file).map_err(|error| failed(format!("{} cannot be copied: {error}", file.display())))?;
    }
    Ok(())
}

fn copy(top: &Path, worktree: &Path, file: &Path) -> io::Result<()> {
    let (from, to) = (top.join(file), worktree.join(file));
    // The commit may have a link where the checkout now has a folder.
    if to.ancestors().take_while(|path| *path != worktree).any(Path::is_symlink) || to.exists() {
        return Ok(());
    }
    fs::create_dir_all(to.with_file_name(""))?;
    match from.symlink_metadata()?.file_type() {
        kind if kind.is_symlink() => symlink(fs::read_link(from)?, to),
        kind if kind.is_file() => fs::copy(from, to).map(drop),
        _ => Ok(()),
    }
}
