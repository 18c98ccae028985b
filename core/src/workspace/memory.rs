//! The context files in which users keep what the agent should always know.

use std::{path::Path, sync::Arc};

use acpd_ports::{AuditOperation, EntryKind, FileMode, LastLink};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ctx, Result, Scope, WorkspaceError, shared::Workspace};
use crate::{
    files::{TextFile, read_text},
    gate::Target,
};

/// Qwen Code reads both, and memories go to the first.
pub(super) const QWEN_CONTEXT_FILES: [&str; 2] = ["QWEN.md", "AGENTS.md"];
const HEADING: &str = "## Qwen Added Memories";
const MAX_CONTENT_BYTES: usize = 1 << 20;
const MAX_FILE_BYTES: usize = 16 << 20;

pub struct MemoryService(pub(super) Arc<Workspace>);

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct MemoryFile {
    pub path: String,
    pub scope: Scope,
    pub bytes: u64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub key: Scope,
    pub scope: Scope,
    pub file_path: String,
    pub content: String,
    pub bytes: usize,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct WriteMemory {
    pub scope: Scope,
    pub content: String,
    pub mode: Option<MemoryMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MemoryMode {
    /// Adds to the section of memories. The default.
    Append,
    Replace,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemoryWritten {
    pub file_path: String,
    /// The new size of the file.
    pub bytes_written: usize,
    pub mode: MemoryMode,
    pub changed: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Event<'a> {
    MemoryChanged {
        scope: Scope,
        file_path: &'a str,
        mode: MemoryMode,
        bytes_written: usize,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        deleted: bool,
    },
}

impl MemoryService {
    pub async fn list(&self, ctx: &Ctx) -> Result<Vec<MemoryFile>> {
        self.0.gate.require_trust()?;
        let names = self.0.layout.context_file.as_deref().map_or(QWEN_CONTEXT_FILES.to_vec(), |name| vec![name]);
        let mut files = Vec::new();
        for scope in [Scope::Workspace, Scope::Global] {
            let fs = self.0.gate.filesystem(ctx, scope.root());
            for path in names.iter().map(|name| self.path_of(ctx, scope, name)) {
                let stat = async { fs.stat(&fs.resolve(&path, LastLink::Follow).await?).await }.await;
                files.extend(stat.ok().filter(|stat| stat.kind == EntryKind::File).map(|stat| MemoryFile {
                    path,
                    scope,
                    bytes: stat.size,
                }));
            }
        }
        Ok(files)
    }

    pub async fn read(&self, ctx: &Ctx, scope: Scope) -> Result<Memory> {
        self.0.gate.require_trust()?;
        let (fs, file_path) = (self.0.gate.filesystem(ctx, scope.root()), self.target(ctx, scope));
        match read_text(&*fs, &fs.resolve(&file_path, LastLink::Follow).await?, MAX_FILE_BYTES).await? {
            Some(file) => Ok(Memory { key: scope, scope, file_path, bytes: file.bytes.len(), content: file.text }),
            None => Err(WorkspaceError::MemoryNotFound(file_path)),
        }
    }

    pub async fn write(&self, ctx: &Ctx, WriteMemory { scope, content, mode }: WriteMemory) -> Result<MemoryWritten> {
        let (file_path, mode) = (self.target(ctx, scope), mode.unwrap_or(MemoryMode::Append));
        let permit = self.0.gate.admit(ctx, AuditOperation::Write, Target::new(scope.root(), &file_path)).await?;
        if content.len() > MAX_CONTENT_BYTES {
            return Err(WorkspaceError::MemoryContentTooLarge { limit: MAX_CONTENT_BYTES });
        }
        let bytes = match mode {
            MemoryMode::Replace => content.into_bytes(),
            MemoryMode::Append if content.trim().is_empty() => {
                return Ok(MemoryWritten { file_path, bytes_written: 0, mode, changed: false });
            }
            MemoryMode::Append => {
                let file = read_text(&*permit.fs, &permit.path, MAX_FILE_BYTES).await?.unwrap_or_else(TextFile::empty);
                let (at, addition) = addition(&file.text, content.trim_matches('\n'));
                file.spliced(at..at, &addition)?
            }
        };
        let bytes_written = bytes.len();
        permit.save(bytes, FileMode::IfNew(0o644)).await?;
        self.0
            .publish(
                Event::MemoryChanged { scope, file_path: &file_path, mode, bytes_written, deleted: false },
                &ctx.actor,
            )
            .await;
        Ok(MemoryWritten { file_path, bytes_written, mode, changed: true })
    }

    /// Of a link, this removes the link and not what it points to.
    pub async fn delete(&self, ctx: &Ctx, scope: Scope) -> Result<()> {
        let file_path = &self.target(ctx, scope);
        let permit = self.0.gate.admit(ctx, AuditOperation::Delete, Target::entry(scope.root(), file_path)).await?;
        if permit.fs.stat(&permit.path).await.is_err() {
            return Err(WorkspaceError::MemoryNotFound(file_path.clone()));
        }
        permit.remove().await?;
        self.0
            .publish(
                Event::MemoryChanged { scope, file_path, mode: MemoryMode::Replace, bytes_written: 0, deleted: true },
                &ctx.actor,
            )
            .await;
        Ok(())
    }

    /// The file that a write goes to.
    fn target(&self, ctx: &Ctx, scope: Scope) -> String {
        self.path_of(ctx, scope, self.0.layout.context_file.as_deref().unwrap_or(QWEN_CONTEXT_FILES[0]))
    }

    fn path_of(&self, ctx: &Ctx, scope: Scope, name: &str) -> String {
        let path = match scope {
            Scope::Workspace => ctx.workspace_root.join(name),
            Scope::Global => self.0.layout.global_context_folder.join(Path::new(name).file_name().unwrap_or_default()),
        };
        path.display().to_string()
    }
}

/// What to insert, and where, for `note` to end the section of memories.
fn addition(text: &str, note: &str) -> (usize, String) {
    let newline_before = |at: usize| if text[..at].ends_with('\n') { "" } else { "\n" };
    let (mut in_section, mut fence, mut start) = (false, None, 0);
    for line in text.split_inclusive('\n') {
        let mark = ["```", "~~~"].into_iter().find(|mark| line.trim_start().starts_with(mark));
        match fence {
            Some(open) if mark == Some(open) => fence = None,
            Some(_) => {}
            None if in_section && line.starts_with("## ") => {
                let before = &text[..start - 1];
                let cut = before.strip_suffix('\r').unwrap_or(before).len();
                return (cut, format!("{}{note}\n", newline_before(cut)));
            }
            None => (fence, in_section) = (mark, in_section || line.trim_end() == HEADING),
        }
        start += line.len();
    }
    match (text.len(), in_section) {
        (0, _) => (0, format!("{HEADING}\n{note}\n")),
        (end, true) => (end, format!("{}{note}\n", newline_before(end))),
        (end, false) => (end, format!("{}\n{HEADING}\n{note}\n", newline_before(end))),
    }
}
