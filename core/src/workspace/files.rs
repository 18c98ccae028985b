//! Reading and changing the workspace's files.

use std::sync::Arc;

use acpd_ports::{
    AuditOperation, DirEntry, FileError, FileErrorKind, FileMode, FileStat, IgnoreMatch, Ignored, LastLink,
    WorkspaceFileSystem, WorkspacePath, WriteOptions,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Ctx, LineEnding, Result, TextFormat, TextWindow,
    shared::{Workspace, require},
};
use crate::{
    digest::{is_sha256_label, sha256_label},
    files::{FormatChoice, MAX_READ_BYTES, MAX_WRITE_BYTES, TextFile, Window, WindowRequest, read_text, read_window},
    gate::{Permit, Root, Target},
};

const DEFAULT_BYTES: usize = 64 << 10;
const MAX_ENTRIES: usize = 2000;
const DEFAULT_MATCHES: usize = 5000;
const MAX_MATCHES: usize = 50_000;
/// As long as a path can be.
const MAX_PATTERN_BYTES: usize = 4096;

pub struct FileService(pub(super) Arc<Workspace>);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadFile {
    pub path: String,
    /// The first line to give, from 1.
    #[schemars(range(min = 1))]
    pub line: Option<usize>,
    #[schemars(range(min = 1, max = 2000))]
    pub limit: Option<usize>,
    #[schemars(range(min = 1, max = 262144))]
    pub max_bytes: Option<usize>,
    /// The `nextCursor` of an earlier read, in place of `line`.
    pub cursor: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileText {
    pub path: WorkspacePath,
    #[serde(flatten)]
    pub window: TextWindow,
    pub matched_ignore: Option<IgnoreMatch>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "FileText")]
#[non_exhaustive]
pub struct FileWindow {
    #[serde(flatten)]
    pub text: FileText,
    /// In place of `nextCursor` if `maxBytes` has cut a line. No newline lies between the two windows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mid_line_cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadBytes {
    pub path: String,
    pub offset: Option<u64>,
    #[schemars(range(min = 1, max = 262144))]
    pub max_bytes: Option<usize>,
}

#[derive(Debug)]
pub struct FileBytes {
    pub path: WorkspacePath,
    pub offset: u64,
    pub size: u64,
    pub bytes: Vec<u8>,
    /// Only the whole file has one.
    pub hash: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Listing {
    pub path: WorkspacePath,
    pub entries: Vec<DirEntry>,
    pub truncated: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Glob {
    pub pattern: String,
    /// The folder that the pattern starts from.
    pub cwd: Option<String>,
    pub include_ignored: Option<bool>,
    #[schemars(range(min = 1, max = 50000))]
    pub max_results: Option<usize>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Matches {
    /// Relative to the workspace.
    pub matches: Vec<String>,
    pub truncated: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WriteFile {
    pub path: String,
    pub content: String,
    pub mode: WriteMode,
    /// The hash of the file as it was read. `replace` needs it.
    pub expected_hash: Option<String>,
    pub encoding: Option<String>,
    pub bom: Option<bool>,
    pub line_ending: Option<LineEnding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    Create,
    Replace,
    /// Creates or replaces, and checks a hash only if there is one.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Overwrite,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EditFile {
    pub path: String,
    pub old_text: String,
    pub new_text: String,
    #[schemars(required)]
    pub expected_hash: Option<String>,
}

/// How sure an edit must be of what it changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditRule {
    /// It needs the file's hash, and exactly one occurrence.
    Exact,
    /// It takes the first occurrence, and checks a hash only if there is one.
    FirstMatch,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    pub path: WorkspacePath,
    pub created: bool,
    pub size_bytes: usize,
    pub hash: String,
    #[serde(flatten)]
    pub format: TextFormat,
    pub matched_ignore: Option<IgnoreMatch>,
}

impl FileService {
    pub async fn read(&self, ctx: &Ctx, request: ReadFile) -> Result<FileText> {
        Ok(self.read_on(ctx, request).await?.text)
    }

    /// As [`Self::read`], with a way on from a window that ends inside a line.
    pub async fn read_on(&self, ctx: &Ctx, request: ReadFile) -> Result<FileWindow> {
        let ReadFile { path, line, limit, max_bytes, cursor } = request;
        let (fs, path) = self.locate(ctx, &path).await?;
        let Window { text: window, mid_line_cursor } =
            read_window(&*fs, &path, &WindowRequest { line, limit, max_bytes, cursor }).await?;
        Ok(FileWindow {
            text: FileText { window, matched_ignore: fs.ignore_match(&path).await, path },
            mid_line_cursor,
        })
    }

    pub async fn read_bytes(&self, ctx: &Ctx, request: ReadBytes) -> Result<FileBytes> {
        let (offset, max) = (request.offset.unwrap_or(0), request.max_bytes.unwrap_or(DEFAULT_BYTES));
        require((1..=MAX_READ_BYTES).contains(&max), "maxBytes", "1 to 262144")?;
        let (fs, path) = self.locate(ctx, &request.path).await?;
        let slice = fs.read(&path, offset, max).await?;
        let hash = (offset == 0 && slice.bytes.len() as u64 == slice.size).then(|| sha256_label(&slice.bytes));
        Ok(FileBytes { path, offset, size: slice.size, bytes: slice.bytes, hash })
    }

    pub async fn stat(&self, ctx: &Ctx, path: &str) -> Result<(WorkspacePath, FileStat)> {
        let (fs, path) = self.locate(ctx, path).await?;
        Ok(fs.stat(&path).await.map(|stat| (path, stat))?)
    }

    pub async fn list(&self, ctx: &Ctx, path: &str, ignored: Ignored) -> Result<Listing> {
        let (fs, path) = self.locate(ctx, path).await?;
        let (entries, truncated) = capped(fs.list(&path, ignored, MAX_ENTRIES + 1).await?, MAX_ENTRIES);
        Ok(Listing { path, entries, truncated })
    }

    pub async fn glob(&self, ctx: &Ctx, request: &Glob) -> Result<Matches> {
        let Glob { pattern, cwd, include_ignored, max_results } = request;
        let max = max_results.unwrap_or(DEFAULT_MATCHES);
        require((1..=MAX_MATCHES).contains(&max), "maxResults", "1 to 50000")?;
        require((1..=MAX_PATTERN_BYTES).contains(&pattern.len()), "pattern", "a glob of 1 to 4096 bytes")?;
        require(
            !pattern.starts_with('/') && pattern.split('/').all(|part| part != ".."),
            "pattern",
            "a relative glob without ..",
        )?;
        let (fs, folder) = self.locate(ctx, cwd.as_deref().filter(|cwd| !cwd.is_empty()).unwrap_or(".")).await?;
        let ignored = if *include_ignored == Some(true) { Ignored::Include } else { Ignored::Hide };
        let (matches, truncated) = capped(fs.glob(&folder, pattern, ignored, max + 1).await?, max);
        Ok(Matches { matches, truncated })
    }

    pub async fn write(&self, ctx: &Ctx, request: WriteFile) -> Result<Written> {
        let WriteFile { path, content, mode, expected_hash, encoding, bom, line_ending } = request;
        check_change(&path, expected_hash.as_deref(), mode == WriteMode::Replace)?;
        let permit = self.0.gate.admit(ctx, AuditOperation::Write, Target::new(Root::Workspace, &path)).await?;
        let existing = match mode {
            WriteMode::Create if permit.fs.stat(&permit.path).await.is_ok() => {
                return Err(FileErrorKind::AlreadyExists.because(format!("{} already exists", permit.path)).into());
            }
            WriteMode::Create => None,
            WriteMode::Overwrite if expected_hash.is_none() => {
                read_text(&*permit.fs, &permit.path, MAX_WRITE_BYTES).await?
            }
            WriteMode::Replace | WriteMode::Overwrite => Some(unchanged(&permit, expected_hash.as_deref()).await?),
        };
        let created = existing.is_none();
        let format =
            existing.unwrap_or_else(TextFile::empty).format.with(&FormatChoice { encoding, bom, line_ending })?;
        self.save(&permit, format.encode(&content)?, format, created).await
    }

    pub async fn edit(&self, ctx: &Ctx, request: EditFile, rule: EditRule) -> Result<Written> {
        let EditFile { path, old_text, new_text, expected_hash } = request;
        check_change(&path, expected_hash.as_deref(), rule == EditRule::Exact)?;
        require(!old_text.is_empty(), "oldText", "the text to replace")?;
        let permit = self.0.gate.admit(ctx, AuditOperation::Edit, Target::new(Root::Workspace, &path)).await?;
        let file = unchanged(&permit, expected_hash.as_deref()).await?;
        let start = file
            .text
            .find(&old_text)
            .ok_or_else(|| FileErrorKind::TextNotFound.because(format!("oldText is not in {path}")))?;
        if rule == EditRule::Exact && file.text.rfind(&old_text) != Some(start) {
            return Err(FileErrorKind::AmbiguousText
                .because(format!("oldText is in {path} more than once; add some context"))
                .into());
        }
        let bytes = file.spliced(start..start + old_text.len(), &new_text)?;
        if bytes.len() > MAX_WRITE_BYTES {
            return Err(FileErrorKind::TooLarge
                .because(format!("the edited file would pass {MAX_WRITE_BYTES} bytes"))
                .into());
        }
        self.save(&permit, bytes, file.format, false).await
    }

    async fn locate(&self, ctx: &Ctx, path: &str) -> Result<(Arc<dyn WorkspaceFileSystem>, WorkspacePath)> {
        require(!path.is_empty(), "path", "a path")?;
        let fs = self.0.gate.filesystem(ctx, Root::Workspace);
        let path = fs.resolve(path, LastLink::Follow).await?;
        Ok((fs, path))
    }

    async fn save(&self, permit: &Permit<'_>, bytes: Vec<u8>, format: TextFormat, created: bool) -> Result<Written> {
        let (size_bytes, hash) = (bytes.len(), sha256_label(&bytes));
        let options =
            WriteOptions { overwrite: !created, make_folders: false, mode: FileMode::IfNew(self.0.gate.new_file_mode) };
        permit.write(bytes, options).await?;
        let matched_ignore = permit.fs.ignore_match(&permit.path).await;
        Ok(Written { path: permit.path.clone(), created, size_bytes, hash, format, matched_ignore })
    }
}

/// The file, if it is still the one that the writer read.
async fn unchanged(permit: &Permit<'_>, expected_hash: Option<&str>) -> std::result::Result<TextFile, FileError> {
    let path = &permit.path;
    let file = read_text(&*permit.fs, path, MAX_READ_BYTES).await?;
    let file = file.ok_or_else(|| FileErrorKind::NotFound.because(format!("{path} does not exist")))?;
    if expected_hash.is_some_and(|hash| hash != sha256_label(&file.bytes)) {
        return Err(FileErrorKind::HashMismatch.because(format!("{path} has changed since it was read; read it again")));
    }
    Ok(file)
}

fn check_change(path: &str, hash: Option<&str>, needs_hash: bool) -> Result<()> {
    require(!path.is_empty(), "path", "a path")?;
    require(
        hash.map_or(!needs_hash, is_sha256_label),
        "expectedHash",
        "sha256: and 64 lowercase hex digits, as a read gives it",
    )
}

fn capped<T>(mut items: Vec<T>, max: usize) -> (Vec<T>, bool) {
    let truncated = items.len() > max;
    items.truncate(max);
    (items, truncated)
}
