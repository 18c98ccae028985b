//! Merging a worktree into its base branch, and the other way. Git works the result out before any file is touched.

use std::fs;

use acpd_ports::{ChangeErrorKind, Merged, Worktree};

use super::{
    checkout::{self, Difference},
    work::{Purpose, Work, as_acpd, has_folder},
};
use crate::driven::porcelain::{Git, Output, Result, failed, fields, shown};

/// In git's record of the worktree: the files in which a sync has left conflicts.
const CONFLICTS_FILE: &str = "acpd-conflicts";

/// What merging two commits gives.
struct Union {
    tree: String,
    /// They are in the tree too, between markers.
    conflicts: Vec<Vec<u8>>,
}

pub(super) fn tip_of(git: &Git, worktree: &Worktree) -> Result<Option<String>> {
    worktree.base_branch.as_ref().map_or(Ok(None), |base| git.commit_of(&format!("refs/heads/{base}")))
}

pub(super) fn merge(home: &Git, worktree: &Worktree, message: &str) -> Result<Merged> {
    let (base, tip) = require_base(home, worktree)?;
    for key in ["user.name", "user.email"] {
        if home.ask(&["config", "--get", key])?.is_none_or(|value| value.trim().is_empty()) {
            return Err(
                ChangeErrorKind::NoIdentity.because(format!("git has no {key} for the commit; set it with git config"))
            );
        }
    }
    let work = Work::of(home, worktree, Purpose::Keep)?;
    let Union { tree, mut conflicts } = union(home, &tip, &work.commit)?;
    let advice = if conflicts.is_empty() { "edit the markers out of" } else { "sync it, and resolve the conflicts in" };
    conflicts.extend(still_marked(home, worktree, &work.commit)?);
    if !conflicts.is_empty() {
        let message = format!("the worktree conflicts with {base}; {advice} its files");
        return Err(ChangeErrorKind::MergeConflict.about(conflicts.iter().map(|path| shown(path)).collect(), message));
    }
    let difference = Difference::of(home, &tip, &tree)?;
    if difference.names().is_empty() {
        return Err(ChangeErrorKind::NothingToMerge.because(format!("{base} has all of the worktree's changes")));
    }
    let checkout = checkout::holding(home, base)?.filter(|top| top.is_dir());
    checkout.as_deref().map(|top| difference.require_clean(top)).transpose()?;
    if has_folder(worktree) {
        Difference::of(home, &work.commit, &tree)?.require_room(&worktree.path, Vec::new())?;
    }

    let commit =
        home.fed(&["commit-tree", "--no-gpg-sign", "-p", &tip, &tree], format!("{}\n", message.trim()).as_bytes())?;
    let commit = shown(commit.trim_ascii());
    match checkout {
        // Both refuse if the branch has moved since.
        Some(top) => {
            let no_options = format!("branch.{base}.mergeOptions=");
            Git::at(&top).bytes(&[
                "-c",
                &no_options,
                "merge",
                "--quiet",
                "--ff-only",
                "--no-overwrite-ignore",
                "--no-autostash",
                &commit,
            ])?
        }
        None => home.bytes(&["update-ref", &format!("refs/heads/{base}"), &commit, &tip])?,
    };
    if has_folder(worktree)
        && let Err(error) = note_conflicts(worktree, &[]).and_then(|()| work.follow(worktree, &commit))
    {
        tracing::warn!(
            "the worktree {} is merged, but lacks the base branch's work until a sync: {error}",
            worktree.slug
        );
    }
    Ok(Merged::new(commit, base.to_owned(), difference.names()))
}

pub(super) fn sync(home: &Git, worktree: &Worktree) -> Result<Vec<String>> {
    let (base, tip) = require_base(home, worktree)?;
    let work = Work::of(home, worktree, Purpose::Keep)?;
    let mut conflicts = still_marked(home, worktree, &work.commit)?;
    if home.ask(&["merge-base", "--is-ancestor", &tip, &work.commit])?.is_none() {
        let Union { tree, conflicts: new } = union(home, &work.commit, &tip)?;
        Difference::of(home, &work.commit, &tree)?.require_room(&worktree.path, Vec::new())?;
        let message = format!("Merge {base} into the worktree");
        let commit = as_acpd(home).text(&[
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            &message,
            "-p",
            &work.commit,
            "-p",
            &tip,
            &tree,
        ])?;
        conflicts.extend(new);
        // First, so that no crash leaves markers which a merge would take for content.
        note_conflicts(worktree, &conflicts)?;
        work.follow(worktree, &commit)?;
    }
    conflicts.sort();
    conflicts.dedup();
    Ok(conflicts.iter().map(|path| shown(path)).collect())
}

pub(super) fn unmerged(home: &Git, worktree: &Worktree) -> Result<Vec<String>> {
    let branch = home.commit_of(&format!("refs/heads/{}", worktree.branch))?;
    if branch.is_none() && !has_folder(worktree) {
        return Ok(Vec::new());
    }
    let (tip, work) = (tip_of(home, worktree)?, Work::of(home, worktree, Purpose::Look)?);
    let mut files = work.nested.clone();
    for commit in branch.iter().chain([&work.commit]) {
        let Some(tip) = &tip else {
            files.extend(Difference::of(&work.git, &worktree.start, commit)?.names());
            continue;
        };
        let Union { tree, conflicts } = union(&work.git, tip, commit)?;
        files.extend(conflicts.iter().map(|path| shown(path)));
        files.extend(Difference::of(&work.git, tip, &tree)?.names());
    }
    Ok(files)
}

fn require_base<'a>(git: &Git, worktree: &'a Worktree) -> Result<(&'a str, String)> {
    let missing = match &worktree.base_branch {
        Some(base) => format!("the base branch {base} is gone"),
        None => "the worktree began at a detached HEAD, so it has no base branch".to_owned(),
    };
    worktree
        .base_branch
        .as_deref()
        .zip(tip_of(git, worktree)?)
        .ok_or_else(|| ChangeErrorKind::BaseBranchMissing.because(missing))
}

fn union(git: &Git, ours: &str, theirs: &str) -> Result<Union> {
    let args = [
        "merge-tree",
        "--write-tree",
        "-z",
        "--name-only",
        "--no-messages",
        "--allow-unrelated-histories",
        ours,
        theirs,
    ];
    match git.output(&args, b"", u64::MAX)? {
        Output { code: Some(0 | 1), bytes, .. } if !bytes.is_empty() => {
            let mut fields = fields(&bytes);
            Ok(Union {
                tree: fields.next().map(shown).unwrap_or_default(),
                conflicts: fields.map(<[u8]>::to_vec).collect(),
            })
        }
        Output { complaint, .. } if complaint.contains("usage:") => {
            Err(failed("this git is too old to merge; it takes 2.38 or later"))
        }
        failure => Err(failure.into_error()),
    }
}

fn note_conflicts(worktree: &Worktree, files: &[Vec<u8>]) -> Result<()> {
    fs::write(worktree.git_dir.join(CONFLICTS_FILE), files.join(&0)).map_err(failed)
}

/// The files that a sync has named, and that still hold a marker in `commit`.
fn still_marked(git: &Git, worktree: &Worktree, commit: &str) -> Result<Vec<Vec<u8>>> {
    let named = fs::read(worktree.git_dir.join(CONFLICTS_FILE)).unwrap_or_default();
    let is_marker = |line: &[u8]| line.starts_with(b"<<<<<<<") || line.starts_with(b">>>>>>>");
    let mut marked = Vec::new();
    for path in fields(&named) {
        let content = git.fed(&["cat-file", "--batch", "-z"], &[commit.as_bytes(), b":", path, b"\0"].concat())?;
        if content.split(|byte| *byte == b'\n').skip(1).any(is_marker) {
            marked.push(path.to_vec());
        }
    }
    Ok(marked)
}
