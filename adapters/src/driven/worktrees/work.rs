//! All that a worktree holds, committed or not, as one commit. Its own index and HEAD are left alone until it follows.

use std::{fs, io};

use acpd_ports::{ChangeErrorKind, Worktree};
use tempfile::TempDir;

use crate::driven::{
    fs::repository,
    porcelain::{Git, Result, failed, fields, shown},
};

/// The mode by which an index names a repository.
const GITLINK: &[u8] = b"160000 ";

pub(super) struct Work {
    pub commit: String,
    /// Repositories inside it, whose files no commit holds.
    pub nested: Vec<String>,
    /// For reading `commit`, which may be in no real store of objects.
    pub git: Git,
    /// It holds an index of `commit`.
    scratch: TempDir,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Nothing is written in `.git`.
    Look,
    Keep,
}

pub(super) fn has_folder(worktree: &Worktree) -> bool {
    worktree.path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// For the commits that only acpd's own branch has.
pub(super) fn as_acpd(git: &Git) -> Git {
    let author = git.with("GIT_AUTHOR_NAME", "acpd").with("GIT_AUTHOR_EMAIL", "acpd@localhost");
    author.with("GIT_COMMITTER_NAME", "acpd").with("GIT_COMMITTER_EMAIL", "acpd@localhost")
}

impl Work {
    /// `home` is git in the user's checkout. If the folder is gone, the work is that of the branch.
    pub(super) fn of(home: &Git, worktree: &Worktree, purpose: Purpose) -> Result<Self> {
        let scratch = tempfile::tempdir().map_err(failed)?;
        let own = || Git::at(&worktree.path).with("GIT_DIR", &worktree.git_dir).with("GIT_WORK_TREE", &worktree.path);
        let mut git = if has_folder(worktree) { own() } else { home.clone() };
        if purpose == Purpose::Look {
            let objects = home.text(&["rev-parse", "--path-format=absolute", "--git-path", "objects"])?;
            let alternate = format!("\"{}\"", objects.replace('\\', "\\\\").replace('"', "\\\""));
            git = git.with("GIT_OBJECT_DIRECTORY", scratch.path()).with("GIT_ALTERNATE_OBJECT_DIRECTORIES", alternate);
        }
        if !has_folder(worktree) {
            let gone =
                || ChangeErrorKind::WorktreeMissing.because("the worktree's folder and its branch are both gone");
            let commit = git.commit_of(&format!("refs/heads/{}", worktree.branch))?.ok_or_else(gone)?;
            return Ok(Self { commit, nested: Vec::new(), git, scratch });
        }
        copy_index(worktree, &scratch)
            .map_err(|error| failed(format!("git has no usable record of the worktree: {error}")))?;
        let git = git.with("GIT_INDEX_FILE", scratch.path().join("index"));
        let nested = stage_all(&git, worktree)?;
        Ok(Self { commit: commit_index(&git)?, nested, git, scratch })
    }

    /// Gives the worktree the files of `commit`. Its branch moves only if the worktree is on it.
    pub(super) fn follow(self, worktree: &Worktree, commit: &str) -> Result<()> {
        let git = &self.git;
        git.bytes(&["read-tree", "-m", "-u", &self.commit, commit])?;
        let is_on_branch =
            git.ask(&["symbolic-ref", "--quiet", "HEAD"])? == Some(format!("refs/heads/{}", worktree.branch));
        let moved = if is_on_branch { format!("refs/heads/{}", worktree.branch) } else { "HEAD".to_owned() };
        git.bytes(&["update-ref", "--no-deref", &moved, commit])?;
        let draft = worktree.git_dir.join("index.acpd");
        let install = || {
            fs::copy(self.scratch.path().join("index"), &draft)
                .and_then(|_| fs::rename(&draft, worktree.git_dir.join("index")))
        };
        install().map_err(failed)?;
        // A merge by hand that was still open is part of the commit now.
        git.bytes(&["merge", "--quit"]).map(drop)
    }
}

/// Git tells by the index's own time which of its entries it can trust.
fn copy_index(worktree: &Worktree, scratch: &TempDir) -> io::Result<()> {
    let (index, copy) = (worktree.git_dir.join("index"), scratch.path().join("index"));
    let modified = fs::metadata(&index)?.modified()?;
    fs::copy(index, &copy)?;
    fs::File::options().write(true).open(copy)?.set_modified(modified)
}

/// Gives the repositories that it had to leave out, and the submodules that have changes of their own.
fn stage_all(git: &Git, worktree: &Worktree) -> Result<Vec<String>> {
    let submodules = shown(&repository::read_small(&worktree.path.join(".gitmodules")).unwrap_or_default());
    let staged = git.bytes(&["ls-files", "-z", "--stage"])?;
    let links = fields(&staged).filter(|entry| entry.starts_with(GITLINK));
    let mut nested = Vec::new();
    for path in links.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1)).map(shown) {
        let is_submodule =
            submodules.lines().any(|line| line.split_once('=').is_some_and(|(_, value)| value.trim() == path));
        if !is_submodule
            && git.ask(&["rev-parse", "--verify", "--quiet", &format!("{}:{path}", worktree.start)])?.is_none()
        {
            git.bytes(&["update-index", "--force-remove", "--", &path])?;
        } else if fs::read_dir(worktree.path.join(&path)).is_ok_and(|mut entries| entries.next().is_some()) {
            let changes = Git::at(&worktree.path.join(&path)).bytes(&[
                "ls-files",
                "--modified",
                "--others",
                "--exclude-standard",
            ]);
            nested.extend((!changes.is_ok_and(|changes| changes.is_empty())).then_some(path));
        }
    }
    git.bytes(&["add", "--update"])?;
    let (untracked, mut files) = (git.bytes(&["ls-files", "-z", "--others", "--exclude-standard"])?, Vec::new());
    for path in fields(&untracked) {
        match path.strip_suffix(b"/") {
            Some(repository) => nested.push(shown(repository)),
            None => files.extend([path, b"\0"].concat()),
        }
    }
    git.fed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &files)?;
    Ok(nested)
}

/// HEAD itself, if nothing is uncommitted.
fn commit_index(git: &Git) -> Result<String> {
    let tree = git.text(&["write-tree"])?;
    let parents = Vec::from_iter([git.commit_of("HEAD")?, git.commit_of("MERGE_HEAD")?].into_iter().flatten());
    if let [head] = &parents[..]
        && git.text(&["rev-parse", &format!("{head}^{{tree}}")])? == tree
    {
        return Ok(head.clone());
    }
    let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", "Work in progress", &tree];
    args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
    as_acpd(git).text(&args)
}
