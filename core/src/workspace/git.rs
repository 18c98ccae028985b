//! The uncommitted changes, for a person who approves an agent's work.

use std::sync::Arc;

use acpd_ports::{
    ChangedFile, FileChange, FileError, GitError, GitStatus, Hunk, LastLink, RawHunk, WorkspaceFileSystem,
    WorkspacePath,
};
use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Ctx, Result,
    shared::{Workspace, require},
};
use crate::{
    files::{MAX_READ_BYTES, unmarked_encoding},
    gate::Root,
    pool::on_pool_if_large,
};

const MAX_FILES: usize = 500;
/// Of a new file's diff, and of each piece in which its lines are counted.
const PIECE_BYTES: usize = 1 << 20;
/// Git takes a file for binary if it has a NUL this early.
const SNIFFED_BYTES: usize = 8000;
const MAX_DIFF_LINES: usize = 10_000;

pub struct GitService(pub(super) Arc<Workspace>);

/// An answer that may have nothing to show, and then says why.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Git{T}")]
pub struct GitAnswer<T> {
    pub available: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(flatten)]
    pub value: T,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    pub files_count: usize,
    pub lines_added: usize,
    pub lines_removed: usize,
    pub files: Vec<ChangedFile>,
    /// Files beyond the 500 that are listed.
    pub hidden_count: usize,
}

/// [`Changes`], with modes and conflicts.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Changes")]
#[non_exhaustive]
pub struct DetailedChanges {
    pub files_count: usize,
    pub lines_added: usize,
    pub lines_removed: usize,
    pub files: Vec<FileChange>,
    /// Files beyond the 500 that are listed.
    pub hidden_count: usize,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct FileDiff {
    pub hunks: Vec<Hunk>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(default)]
    pub truncated: bool,
}

impl GitService {
    pub async fn status(&self, _: &Ctx) -> GitAnswer<GitStatus> {
        self.0.ports.git.status().await.into()
    }

    pub async fn changes(&self, ctx: &Ctx) -> GitAnswer<Changes> {
        let GitAnswer { available, reason, value } = self.detailed_changes(ctx).await;
        let DetailedChanges { files_count, lines_added, lines_removed, files, hidden_count } = value;
        let files = files.into_iter().map(|change| change.file).collect();
        GitAnswer { available, reason, value: Changes { files_count, lines_added, lines_removed, files, hidden_count } }
    }

    pub async fn detailed_changes(&self, ctx: &Ctx) -> GitAnswer<DetailedChanges> {
        let mut files = match self.0.ports.git.detailed_changes().await {
            Ok(files) => files,
            Err(error) => return Err(error).into(),
        };
        let fs = self.0.gate.filesystem(ctx, Root::Workspace);
        for FileChange { file, .. } in files.iter_mut().filter(|change| change.file.is_untracked) {
            // A nested repository, or a file that has gone since, has no lines to count.
            if let Ok(lines) = count_lines(&*fs, &WorkspacePath::new(&file.path)).await {
                (file.added, file.is_binary) = (lines.unwrap_or(0), lines.is_none());
            }
        }
        let (files_count, lines_added) = (files.len(), files.iter().map(|change| change.file.added).sum());
        let lines_removed = files.iter().map(|change| change.file.removed).sum();
        files.truncate(MAX_FILES);
        Ok(DetailedChanges { files_count, lines_added, lines_removed, hidden_count: files_count - files.len(), files })
            .into()
    }

    pub async fn file_diff(&self, ctx: &Ctx, path: &str, old_path: Option<&str>) -> Result<GitAnswer<FileDiff>> {
        require(!path.is_empty(), "path", "a path")?;
        let fs = self.0.gate.filesystem(ctx, Root::Workspace);
        let path = fs.resolve(path, LastLink::Keep).await?;
        require(!path.is_root(), "path", "a file")?;
        let old = match old_path.filter(|old| !old.is_empty()) {
            Some(old) => Some(fs.resolve(old, LastLink::Keep).await?),
            None => None,
        };
        let (mut hunks, mut truncated) = match self.0.ports.git.raw_hunks(&path, old).await {
            Ok(Some(hunks)) => (hunks, false),
            Ok(None) => all_added(&*fs, &path).await.unwrap_or_default(),
            Err(error) => return Ok(Err(error).into()),
        };
        if hunks.is_empty() {
            return Ok(Err(GitError(format!("{path} has no changed lines"))).into());
        }
        truncated |= cap(&mut hunks);
        let encoding = encoding_of(&*fs, &path, &hunks).await;
        let size = hunks.iter().flat_map(|hunk| &hunk.lines).map(Vec::len).sum();
        let decode = move |line: &[u8]| encoding.decode_without_bom_handling(line).0.into_owned();
        let decode_all = move || Vec::from_iter(hunks.into_iter().map(|hunk| hunk.decoded(decode)));
        Ok(Ok(FileDiff { hunks: on_pool_if_large(size, decode_all).await, truncated }).into())
    }
}

impl<T: Default> From<std::result::Result<T, GitError>> for GitAnswer<T> {
    fn from(answer: std::result::Result<T, GitError>) -> Self {
        match answer {
            Ok(value) => Self { available: true, reason: None, value },
            Err(GitError(reason)) => Self { available: false, reason: Some(reason), value: T::default() },
        }
    }
}

/// As git would, once the file is added. `None` if it is binary.
async fn count_lines(
    fs: &dyn WorkspaceFileSystem,
    path: &WorkspacePath,
) -> std::result::Result<Option<usize>, FileError> {
    if fs.link_target(path).await.is_some() {
        return Ok(Some(1));
    }
    let (mut offset, mut newlines) = (0, 0);
    loop {
        let piece = fs.read(path, offset, PIECE_BYTES).await?;
        if offset == 0 && is_binary(&piece.bytes) {
            return Ok(None);
        }
        newlines += memchr::memchr_iter(b'\n', &piece.bytes).count();
        offset += piece.bytes.len() as u64;
        if offset >= piece.size || piece.bytes.is_empty() {
            return Ok(Some(newlines + usize::from(piece.bytes.last().is_some_and(|last| *last != b'\n'))));
        }
    }
}

/// The diff of a file that git does not track, and whether that is only its start.
async fn all_added(fs: &dyn WorkspaceFileSystem, path: &WorkspacePath) -> Option<(Vec<RawHunk>, bool)> {
    let (bytes, is_cut) = match fs.link_target(path).await {
        Some(target) => (target.into_bytes(), false),
        None => {
            let start = fs.read(path, 0, PIECE_BYTES).await.ok()?;
            (start.bytes, start.size > PIECE_BYTES as u64)
        }
    };
    if bytes.is_empty() || is_binary(&bytes) {
        return None;
    }
    let lines = || bytes.strip_suffix(b"\n").unwrap_or(&bytes).split(|byte| *byte == b'\n');
    let mut hunk = RawHunk::default();
    hunk.place = Hunk { new_start: 1, new_lines: lines().count(), ..Hunk::default() };
    hunk.lines = lines().take(MAX_DIFF_LINES + 1).map(|line| [b"+", line].concat()).collect();
    Some((vec![hunk], is_cut))
}

fn is_binary(start: &[u8]) -> bool {
    start[..start.len().min(SNIFFED_BYTES)].contains(&0)
}

/// That by which the file routes read the file. Of a deleted file only the diff is left to tell.
async fn encoding_of(fs: &dyn WorkspaceFileSystem, path: &WorkspacePath, hunks: &[RawHunk]) -> &'static Encoding {
    let bytes = match fs.read(path, 0, MAX_READ_BYTES + 1).await {
        Ok(file) => file.bytes,
        Err(_) => hunks.iter().flat_map(|hunk| &hunk.lines).flatten().copied().take(MAX_READ_BYTES + 1).collect(),
    };
    if bytes.len() > MAX_READ_BYTES { UTF_8 } else { unmarked_encoding(&bytes) }
}

/// True if some lines had to go.
fn cap(hunks: &mut Vec<RawHunk>) -> bool {
    let (mut room, mut is_cut) = (MAX_DIFF_LINES, false);
    for hunk in hunks.iter_mut() {
        is_cut |= hunk.lines.len() > room;
        hunk.lines.truncate(room);
        room -= hunk.lines.len();
    }
    hunks.retain(|hunk| !hunk.lines.is_empty());
    is_cut
}
