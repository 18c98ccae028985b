//! The agent's own `fs/*` requests. They meet the same gate and limits as a client's.

use std::{path::Path, sync::Arc};

use acpd_ports::{
    Actor, AgentLauncher, AuditOperation, EntryKind, FileError, FileErrorKind, FileMode, LastLink, LossyText, RawJson,
    RawObject, Refusal, SessionId, WorkspaceRequestContext,
};
use serde::Deserialize;

use super::{FormatChoice, MAX_WRITE_BYTES, TextFile, WindowRequest, read_text, read_window};
use crate::{
    Gate, GateError,
    gate::{Root, Target},
};

/// The tools of Qwen Code whose writes have passed its own permission step.
const APPROVING_TOOLS: [&str; 4] = ["write_file", "edit", "notebook_edit", "shell_sed_edit"];

/// File access on behalf of the agent in one session.
pub(crate) struct AgentFiles {
    gate: Gate,
    /// It knows where the agent itself may write.
    launcher: Arc<dyn AgentLauncher>,
    ctx: WorkspaceRequestContext,
}

#[derive(Deserialize)]
struct ReadTextFile {
    path: String,
    line: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct WriteTextFile {
    path: String,
    content: LossyText,
    #[serde(rename = "_meta")]
    meta: Option<RawJson>,
}

#[derive(Deserialize)]
struct MarkedMeta {
    #[serde(rename = "qwen-code/tool-write-origin")]
    origin: WriteOrigin,
}

#[derive(Deserialize)]
struct WriteOrigin {
    version: u32,
    source: String,
}

impl AgentFiles {
    /// `actor` is the sender of the running prompt.
    pub(crate) fn new(
        gate: Gate,
        launcher: Arc<dyn AgentLauncher>,
        workspace_root: Arc<Path>,
        session: SessionId,
        actor: Actor,
    ) -> Self {
        let ctx = WorkspaceRequestContext {
            actor,
            session: Some(session),
            route: "ACP writeTextFile".into(),
            workspace_root,
        };
        Self { gate, launcher, ctx }
    }

    pub(crate) async fn read(&self, params: &RawJson) -> Result<RawJson, Refusal> {
        let ReadTextFile { path, line, limit } =
            params.parse().map_err(|error| Refusal::BadParams(error.to_string()))?;
        let fs = self.gate.filesystem(&self.ctx, Root::Workspace);
        let path = fs.resolve(&path, LastLink::Follow).await.map_err(Refusal::Read)?;
        let window = read_window(&*fs, &path, &WindowRequest { line, limit, ..Default::default() }).await;
        Ok(RawJson::of(&RawObject::default().with("content", &window.map_err(Refusal::Read)?.text.content)))
    }

    pub(crate) async fn write(&self, params: &RawJson) -> Result<RawJson, Refusal> {
        let request = params.parse().map_err(|error| Refusal::BadParams(error.to_string()))?;
        match self.write_file(request).await {
            Ok(()) => Ok(RawJson::of(&RawObject::default())),
            Err(GateError::File(error)) => Err(Refusal::Write(error)),
            Err(error) => Err(Refusal::Write(FileErrorKind::Io.because(error.to_string()))),
        }
    }

    async fn write_file(&self, request: WriteTextFile) -> Result<(), GateError> {
        let (target, choice) = match self.approved_outside(&request).await {
            Some(choice) => (Target::entry(Root::Host, &request.path), choice),
            None => (Target::new(Root::Workspace, &request.path), FormatChoice::default()),
        };
        let permit = self.gate.admit(&self.ctx, AuditOperation::Write, target).await?;
        if !self.launcher.may_write(&permit.fs.root().join(permit.path.as_str())).await {
            let refusal =
                FileErrorKind::PermissionDenied.because(format!("the sandbox forbids writing {}", request.path));
            return Err(permit.refuse(refusal).await);
        }
        if permit.fs.stat(&permit.path).await.is_ok_and(|stat| stat.kind == EntryKind::Symlink) {
            let refusal = FileErrorKind::SymlinkEscape.because(format!("{} is a link", request.path));
            return Err(permit.refuse(refusal).await);
        }
        let existing = match read_text(&*permit.fs, &permit.path, MAX_WRITE_BYTES).await {
            Err(FileError { kind: FileErrorKind::Binary | FileErrorKind::TooLarge, .. }) => None,
            other => other?,
        };
        let bytes = existing.unwrap_or_else(TextFile::empty).format.with(&choice)?.encode(&request.content.0)?;
        permit.save(bytes, FileMode::IfNew(self.gate.new_file_mode)).await
    }

    /// The format of a write that lies outside the workspace and bears the mark of an approval.
    /// Where the agent could write by itself, honouring the mark opens nothing, and the write gets audited.
    async fn approved_outside(&self, request: &WriteTextFile) -> Option<FormatChoice> {
        let meta = request.meta.as_ref()?;
        let MarkedMeta { origin } = meta.parse().ok()?;
        let refusal =
            self.gate.filesystem(&self.ctx, Root::Workspace).resolve(&request.path, LastLink::Follow).await.err()?;
        let approved = origin.version == 1 && APPROVING_TOOLS.contains(&origin.source.as_str());
        let outside = refusal.kind == FileErrorKind::OutsideWorkspace && request.path.starts_with('/');
        (approved && outside).then(|| meta.parse().unwrap_or_default())
    }
}
