//! The repository that holds the workspace, as the `git` program describes it.

mod command;
mod parse;

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
    sync::Arc,
};

use acpd_ports::{ChangedFile, FileChange, GitError, GitRepository, GitStatus, Hunk, RawHunk, WorkspacePath};
use async_trait::async_trait;
use command::Git;
use parse::Row;

use crate::pool::on_pool;

/// A submodule has a configuration of its own, so only its commit is looked at.
const DIFF: [&str; 8] = [
    "diff",
    "--relative",
    "--find-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--ignore-submodules=dirty",
    "--submodule=short",
];
const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

pub struct GitProgram {
    pub workspace: Arc<Path>,
}

#[async_trait]
impl GitRepository for GitProgram {
    async fn status(&self) -> Result<GitStatus, GitError> {
        let git = Git::in_repository(&self.workspace).await?;
        let args = [
            "status",
            "--porcelain=v2",
            "--branch",
            "--show-stash",
            "--untracked-files=normal",
            "--ignore-submodules=dirty",
            "--",
            ".",
        ];
        let answer = git.run(&args).await?;
        let status = on_pool(move || parse::status(&answer)).await;
        let git_folder = git.run(&["rev-parse", "--absolute-git-dir"]).await?;
        let under_way = OPERATIONS.into_iter().find(|(mark, _)| Path::new(git_folder.trim_end()).join(mark).exists());
        Ok(GitStatus { operation: under_way.map(|(_, name)| name), ..status })
    }

    async fn changes(&self) -> Result<Vec<ChangedFile>, GitError> {
        Ok(self.detailed_changes().await?.into_iter().map(|change| change.file).collect())
    }

    async fn detailed_changes(&self) -> Result<Vec<FileChange>, GitError> {
        let git = Git::in_repository(&self.workspace).await?;
        let listing = diff(&git, &["--raw", "--no-abbrev", "--numstat", "-z"], &["."]).await?;
        let rows = on_pool(move || parse::rows(&String::from_utf8_lossy(&listing))).await;
        let tracked = without_unchanged(&git, rows).await?;
        let unmerged = git.run(&["ls-files", "--unmerged", "-z", "--", "."]).await?;
        let untracked = untracked(&git, ".").await?;
        Ok(on_pool(move || one_row_each(tracked, &unmerged, &untracked)).await)
    }

    async fn hunks(&self, path: &WorkspacePath, old: Option<WorkspacePath>) -> Result<Option<Vec<Hunk>>, GitError> {
        let decoded = |hunk: RawHunk| hunk.decoded(|line| String::from_utf8_lossy(line).into_owned());
        Ok(self.raw_hunks(path, old).await?.map(|hunks| hunks.into_iter().map(decoded).collect()))
    }

    async fn raw_hunks(
        &self,
        path: &WorkspacePath,
        old: Option<WorkspacePath>,
    ) -> Result<Option<Vec<RawHunk>>, GitError> {
        let git = Git::in_repository(&self.workspace).await?;
        let paths: Vec<&str> = old.iter().chain([path]).map(WorkspacePath::as_str).collect();
        let patch = diff(&git, &["--unified=3"], &paths).await?;
        if patch.is_empty() && !untracked(&git, path.as_str()).await?.is_empty() {
            return Ok(None);
        }
        Ok(Some(on_pool(move || parse::hunks(&patch)).await))
    }
}

/// Git would find out by itself that these have only been touched, but it would write the index to remember that.
async fn without_unchanged(git: &Git<'_>, rows: Vec<Row>) -> Result<Vec<FileChange>, GitError> {
    const PATHS_AT_ONCE: usize = 200;
    let doubtful =
        Vec::from_iter(rows.iter().filter(|row| row.unless_still.is_some()).map(|row| row.change.file.path.as_str()));
    let mut blobs = String::new();
    for paths in doubtful.chunks(PATHS_AT_ONCE) {
        blobs += &git.run(&[&["hash-object", "--"], paths].concat()).await?;
    }
    let mut blobs = blobs.lines();
    let has_changed = |row: &Row| row.unless_still.as_deref().is_none_or(|old| blobs.next() != Some(old));
    Ok(rows.into_iter().filter(has_changed).map(|row| row.change).collect())
}

/// A file that has left the index and stays on disk is both deleted and untracked, and is shown as deleted.
fn one_row_each(mut rows: Vec<FileChange>, unmerged: &str, untracked: &str) -> Vec<FileChange> {
    let mut conflicted: BTreeSet<&str> =
        unmerged.split('\0').filter_map(|record| Some(record.split_once('\t')?.1)).collect();
    for row in &mut rows {
        row.is_conflicted = conflicted.remove(row.file.path.as_str());
    }
    // The file of a conflict may be just as it is in HEAD.
    for path in conflicted {
        rows.push_mut(ChangedFile { path: path.to_owned(), ..Default::default() }.into()).is_conflicted = true;
    }
    let listed: HashSet<String> = rows.iter().map(|row| row.file.path.clone()).collect();
    for path in untracked.split_terminator('\0').filter(|path| !listed.contains(*path)) {
        rows.push(ChangedFile { path: path.to_owned(), is_untracked: true, ..Default::default() }.into());
    }
    rows
}

pub(crate) async fn version() -> Option<String> {
    let answer = Git::anywhere(Path::new("/")).run(&["version"]).await.ok()?;
    Some(answer.trim().trim_start_matches("git version ").to_owned())
}

/// Against `HEAD`, or before the first commit against the empty tree.
async fn diff(git: &Git<'_>, options: &[&str], paths: &[&str]) -> Result<Vec<u8>, GitError> {
    let base = match git.run(&["rev-parse", "--verify", "HEAD"]).await {
        Ok(head) => head,
        Err(_) => git.run(&["hash-object", "-t", "tree", "--stdin"]).await?,
    };
    git.bytes_of(&[&DIFF[..], options, &[base.trim(), "--"], paths].concat()).await
}

async fn untracked(git: &Git<'_>, path: &str) -> Result<String, GitError> {
    git.run(&["ls-files", "--others", "--exclude-standard", "-z", "--", path]).await
}
