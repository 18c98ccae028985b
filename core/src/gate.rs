//! The one way to change a file: client check, trust, confinement and audit, for clients and the agent alike.

use std::{path::PathBuf, sync::Arc};

use acpd_ports::{
    AuditDetails, AuditKey, AuditLog, AuditOperation, AuditRecord, ChangeError, ChangeErrorKind, ClientId,
    ClientRegistry, Clock, FileError, FileErrorKind, FileMode, FileSystemFactory, LastLink, Role, StorageError,
    WorkspaceFileSystem, WorkspacePath, WorkspaceRequestContext, WriteOptions,
};

use crate::{
    access::Forbidden,
    locks::{KeyGuard, KeyedLock},
    trail::{UNKNOWN, finish_entry},
};

#[derive(Clone)]
pub struct Gate {
    pub(crate) ports: GatePorts,
    trust: Trust,
    /// The mode of files that clients and the agent create, before the umask.
    pub(crate) new_file_mode: u32,
    /// Absent for the agent, whose writes carry the id of a client that may have left since.
    clients: Option<Arc<dyn ClientRegistry>>,
    writers: Arc<KeyedLock<PathBuf>>,
    /// The user's own files are shared by all workspaces, so a caller who is limited to some cannot change them.
    is_for_guest: bool,
}

/// Whether the user trusts the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    Trusted,
    Untrusted,
}

#[derive(Clone)]
pub struct GatePorts {
    pub filesystems: Arc<dyn FileSystemFactory>,
    pub audit: Arc<dyn AuditLog>,
    pub clock: Arc<dyn Clock>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum GateError {
    #[error("no live session has registered the client id {0}")]
    UnknownClient(ClientId),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
}

/// A file to change.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub path: &'a str,
    pub root: Root,
    pub last_link: LastLink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Root {
    Workspace,
    Host,
}

/// The right to change one resolved path. While it lives, no other change of that path is admitted.
pub(crate) struct Permit<'a> {
    gate: &'a Gate,
    ctx: &'a WorkspaceRequestContext,
    operation: AuditOperation,
    pub fs: Arc<dyn WorkspaceFileSystem>,
    pub path: WorkspacePath,
    _guard: KeyGuard,
}

impl Gate {
    pub fn new(ports: GatePorts, trust: Trust, new_file_mode: u32) -> Self {
        Self { ports, trust, new_file_mode, clients: None, writers: Arc::new(KeyedLock::new()), is_for_guest: false }
    }

    /// The same gate, for callers who are limited to some workspaces.
    pub(crate) fn for_guest(self) -> Self {
        Self { is_for_guest: true, ..self }
    }

    pub(crate) fn trust(&self) -> Trust {
        self.trust
    }

    /// The same gate, for callers whose client id must be registered.
    pub(crate) fn checking(self, clients: Arc<dyn ClientRegistry>) -> Self {
        Self { clients: Some(clients), ..self }
    }

    pub(crate) fn filesystem(&self, ctx: &WorkspaceRequestContext, root: Root) -> Arc<dyn WorkspaceFileSystem> {
        match root {
            Root::Workspace => self.ports.filesystems.for_request(ctx),
            Root::Host => self.ports.filesystems.host(),
        }
    }

    pub(crate) fn require_trust(&self) -> Result<(), FileError> {
        match self.trust {
            Trust::Trusted => Ok(()),
            Trust::Untrusted => Err(FileErrorKind::Untrusted
                .because("this workspace is not trusted; add it to trustedFolders.json and restart the daemon")),
        }
    }

    /// Checks the client and the trust for a change. `path` is what the trail shows of a refusal.
    pub(crate) async fn admit_caller(
        &self,
        ctx: &WorkspaceRequestContext,
        operation: AuditOperation,
        path: Option<&str>,
    ) -> Result<(), GateError> {
        if let (Some(clients), Some(client)) = (&self.clients, &ctx.actor.client)
            && !clients.is_known(client).await
        {
            return Err(GateError::UnknownClient(client.clone()));
        }
        match self.require_trust() {
            Ok(()) => Ok(()),
            Err(refusal) => Err(self.refuse(ctx, operation, path, refusal).await),
        }
    }

    pub(crate) async fn admit<'a>(
        &'a self,
        ctx: &'a WorkspaceRequestContext,
        operation: AuditOperation,
        target: Target<'_>,
    ) -> Result<Permit<'a>, GateError> {
        if self.is_for_guest && target.root == Root::Host {
            self.record(ctx, operation, Some(target.path), "forbidden").await?;
            return Err(Forbidden { needed: Role::Admin, held: Role::Admin }.into());
        }
        self.admit_caller(ctx, operation, Some(target.path)).await?;
        let fs = self.filesystem(ctx, target.root);
        let path = match fs.resolve(target.path, target.last_link).await {
            Ok(path) => path,
            Err(refusal) => return Err(self.refuse(ctx, operation, Some(target.path), refusal).await),
        };
        let guard = self.writers.lock(fs.root().join(path.as_str())).await;
        Ok(Permit { gate: self, ctx, operation, fs, path, _guard: guard })
    }

    /// Records a refusal, and gives the error to answer with.
    async fn refuse(
        &self,
        ctx: &WorkspaceRequestContext,
        operation: AuditOperation,
        path: Option<&str>,
        refusal: FileError,
    ) -> GateError {
        match self.record(ctx, operation, path, refusal.kind.name()).await {
            Ok(_) => refusal.into(),
            Err(error) => error.into(),
        }
    }

    async fn record(
        &self,
        ctx: &WorkspaceRequestContext,
        operation: AuditOperation,
        path: Option<&str>,
        outcome: &str,
    ) -> Result<AuditKey, StorageError> {
        self.record_with(ctx, operation, path, outcome, AuditDetails::default()).await
    }

    /// A change to many files at once, as one entry. No record, no change.
    pub(crate) async fn audited_as<T>(
        &self,
        ctx: &WorkspaceRequestContext,
        action: &str,
        change: impl Future<Output = Result<T, ChangeError>>,
    ) -> Result<Result<T, ChangeError>, StorageError> {
        let mut details = AuditDetails::default();
        details.action = Some(action.to_owned());
        let key = self.record_with(ctx, AuditOperation::Write, None, UNKNOWN, details).await?;
        let outcome = change.await;
        let name = match &outcome {
            Ok(_) => "ok",
            Err(error) if error.kind == ChangeErrorKind::Failed => "failed",
            Err(_) => "refused",
        };
        finish_entry(&*self.ports.audit, key, name).await;
        Ok(outcome)
    }

    async fn record_with(
        &self,
        ctx: &WorkspaceRequestContext,
        operation: AuditOperation,
        path: Option<&str>,
        outcome: &str,
        mut details: AuditDetails,
    ) -> Result<AuditKey, StorageError> {
        details.session_id = ctx.session.clone();
        let record = AuditRecord {
            time: self.ports.clock.now(),
            route: ctx.route.to_string(),
            operation,
            path: path.map(|path| as_audited(ctx, path)),
            client_id: ctx.actor.client.clone(),
            token_name: ctx.actor.token.clone(),
            outcome: outcome.to_owned(),
            permission: None,
        };
        self.ports.audit.append_detailed(record, details).await
    }
}

impl<'a> Target<'a> {
    pub(crate) fn new(root: Root, path: &'a str) -> Self {
        Self { path, root, last_link: LastLink::Follow }
    }

    /// The entry itself, even if it is a link.
    pub(crate) fn entry(root: Root, path: &'a str) -> Self {
        Self { path, root, last_link: LastLink::Keep }
    }
}

impl Permit<'_> {
    pub(crate) async fn write(&self, bytes: Vec<u8>, options: WriteOptions) -> Result<(), GateError> {
        self.audited(async { self.fs.write(&self.path, bytes, options).await }).await
    }

    /// Creates or overwrites the file, and makes its folders.
    pub(crate) async fn save(&self, bytes: Vec<u8>, mode: FileMode) -> Result<(), GateError> {
        self.write(bytes, WriteOptions { overwrite: true, make_folders: true, mode }).await
    }

    pub(crate) async fn remove(&self) -> Result<(), GateError> {
        self.audited(async { self.fs.remove(&self.path).await }).await
    }

    /// Records that the use-case will not touch this path.
    pub(crate) async fn refuse(&self, refusal: FileError) -> GateError {
        self.gate.refuse(self.ctx, self.operation, Some(&self.absolute_path()), refusal).await
    }

    /// No record, no change.
    async fn audited(&self, change: impl Future<Output = Result<(), FileError>>) -> Result<(), GateError> {
        let key = self.gate.record(self.ctx, self.operation, Some(&self.absolute_path()), UNKNOWN).await?;
        let outcome = change.await;
        let name = outcome.as_ref().map_or_else(|error| error.kind.name(), |()| "ok");
        finish_entry(&*self.gate.ports.audit, key, name).await;
        Ok(outcome?)
    }

    fn absolute_path(&self) -> String {
        self.fs.root().join(self.path.as_str()).display().to_string()
    }
}

/// Relative inside the workspace, as given outside it, and never longer than a path can be.
fn as_audited(ctx: &WorkspaceRequestContext, path: &str) -> String {
    const PATH_MAX: usize = 4096;
    let inside = std::path::Path::new(path).strip_prefix(&ctx.workspace_root).ok().and_then(|rest| rest.to_str());
    let path = inside.unwrap_or(path);
    path[..path.floor_char_boundary(PATH_MAX)].to_owned()
}
