//! Starts the workspace's context file. No model is called.

use std::path::Path;

use acpd_ports::{AuditOperation, EntryKind, FileErrorKind, FileMode};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Ctx, DaemonWorkspaceService, Result, WorkspaceError, memory::QWEN_CONTEXT_FILES};
use crate::{
    GateError,
    files::{MAX_READ_BYTES, read_text},
    gate::{Root, Target},
    settings::{self, Settings, WORKSPACE_SETTINGS},
};

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Initialized {
    pub path: String,
    pub action: InitAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InitAction {
    Created,
    Overwrote,
    Noop,
}

/// What to do with a context file that has content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    Keep,
    Empty,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Event<'a> {
    WorkspaceInitialized(&'a Initialized),
}

impl DaemonWorkspaceService {
    pub async fn init(&self, ctx: &Ctx, existing: Existing) -> Result<Initialized> {
        let gate = &self.workspace.gate;
        let name = self.context_file(ctx).await?;
        let permit =
            gate.admit(ctx, AuditOperation::Write, Target::entry(Root::Workspace, &name)).await.map_err(|error| {
                match error {
                    GateError::File(error) if error.kind == FileErrorKind::OutsideWorkspace => {
                        WorkspaceError::InitOutside(name.clone())
                    }
                    GateError::File(error) if error.kind == FileErrorKind::SymlinkEscape => {
                        WorkspaceError::InitThroughLink(name.clone())
                    }
                    other => other.into(),
                }
            })?;
        let path = ctx.workspace_root.join(permit.path.as_str()).display().to_string();
        let is_blank = async || {
            read_text(&*permit.fs, &permit.path, MAX_READ_BYTES)
                .await
                .is_ok_and(|file| file.is_none_or(|file| file.text.trim().is_empty()))
        };
        let action = match permit.fs.stat(&permit.path).await {
            Err(error) if error.kind == FileErrorKind::NotFound => InitAction::Created,
            Err(error) => return Err(error.into()),
            Ok(stat) if stat.kind != EntryKind::File => {
                return Err(match permit.refuse(FileErrorKind::SymlinkEscape.because(&path)).await {
                    GateError::Storage(error) => error.into(),
                    _ => WorkspaceError::InitThroughLink(path),
                });
            }
            Ok(_) if is_blank().await => InitAction::Noop,
            Ok(_) if existing == Existing::Empty => InitAction::Overwrote,
            Ok(stat) => return Err(WorkspaceError::InitConflict { path, existing_size: stat.size }),
        };
        if action != InitAction::Noop {
            permit.save(Vec::new(), FileMode::IfNew(0o644)).await?;
        }
        let initialized = Initialized { path, action };
        self.workspace.publish(Event::WorkspaceInitialized(&initialized), &ctx.actor).await;
        Ok(initialized)
    }

    /// The chosen agent's; else the one that the workspace's settings name, or the user's.
    pub(crate) async fn context_file(&self, ctx: &Ctx) -> Result<String> {
        let (gate, layout) = (&self.workspace.gate, &self.workspace.layout);
        let mut name = layout.context_file.clone();
        for (root, file) in
            [(Root::Workspace, Path::new(WORKSPACE_SETTINGS)), (Root::Host, &layout.user_folder.join("settings.json"))]
        {
            // The settings of an untrusted workspace have no say, even in how a refusal reads.
            if name.is_none() && gate.require_trust().is_ok() {
                name = settings::load::<Settings>(&*gate.filesystem(ctx, root), file).await?.context_file();
            }
        }
        Ok(name.unwrap_or_else(|| QWEN_CONTEXT_FILES[0].to_owned()))
    }
}
