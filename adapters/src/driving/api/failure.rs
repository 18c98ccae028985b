//! Every failure as clients of the reference expect it: a status, a code and a few more keys.

use acpd_core::{
    access::{Forbidden, TokenError},
    daemon::DaemonError,
    hub::HubError,
    session::{SessionError, TranscriptRequest},
    workspace::WorkspaceError,
};
use acpd_ports::{AgentError, ChangeError, ChangeErrorKind, FileError, FileErrorKind, RawObject, StorageError};

use crate::{
    driving::{export::Format, wire::Problem},
    status::file_status,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// `field` is empty if the input as a whole is at fault.
    #[error("{message}")]
    Input { field: String, message: String },
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    Daemon(#[from] DaemonError),
    #[error(transparent)]
    Hub(#[from] HubError),
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    NotImplemented(&'static str),
}

/// A group of routes that spell their errors alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    Session,
    Transcript,
    /// Worktrees and rewinds.
    Changes,
    Files,
    Subagents,
    Memory,
    /// Init, the tool switch and the MCP restart.
    Setup,
    Status,
    Daemon,
}

impl Failure {
    pub(crate) fn input(field: &str, message: impl Into<String>) -> Self {
        Self::Input { field: field.to_owned(), message: message.into() }
    }

    pub(super) fn is_bad_input(&self) -> bool {
        matches!(self, Self::Input { .. } | Self::Workspace(WorkspaceError::Invalid { .. }))
    }
}

impl Area {
    /// Whether its routes are about a workspace's folder, as one agent reads it.
    pub(crate) fn is_of_folder(self) -> bool {
        !matches!(self, Self::Session | Self::Transcript | Self::Changes | Self::Daemon)
    }

    pub(super) fn needs_trust(self) -> bool {
        matches!(self, Self::Subagents | Self::Memory | Self::Setup)
    }
}

impl Problem {
    pub(crate) fn of(failure: Failure, area: Area) -> Self {
        let message = failure.to_string();
        let problem = match failure {
            Failure::Input { field, .. } => bad_field(&field, area),
            Failure::Session(error) => of_session(error, area),
            Failure::Workspace(error) => of_workspace(error, area),
            Failure::Daemon(error) => of_daemon(error, area),
            Failure::Hub(error) => of_hub(error, area),
            Failure::Token(error) => of_token(error),
            Failure::Forbidden(refusal) => forbidden(&refusal),
            Failure::TooLarge(_) => coded(413, "too_large"),
            Failure::NotImplemented(_) => coded(501, "not_implemented"),
        };
        problem.with("error", &message)
    }
}

fn coded(status: u16, code: &str) -> Problem {
    Problem::new(status, code, "")
}

fn bad_field(field: &str, area: Area) -> Problem {
    let code = match (area, field) {
        (Area::Files, _) => return of_file(&FileErrorKind::Invalid.because(""), area),
        (Area::Transcript, "limit") => {
            return coded(400, "invalid_transcript_limit").with("maxLimit", &TranscriptRequest::MAX_LIMIT);
        }
        (Area::Transcript, "format") => {
            return coded(400, "invalid_export_format").with("allowedFormats", &Format::EXTENSIONS);
        }
        (Area::Transcript, "cursor") => "invalid_transcript_cursor",
        (Area::Daemon, "cwd") => "invalid_path",
        (Area::Daemon, "displayName") => "invalid_display_name",
        (Area::Daemon, "force") => "invalid_force_flag",
        (Area::Session | Area::Daemon, "cursor") => "invalid_cursor",
        (Area::Session, "sessionScope") => "invalid_session_scope",
        (Area::Session, "sessionId") => "invalid_session_id",
        (Area::Session, "approvalMode" | "mode") => "invalid_approval_mode",
        (Area::Session, "displayName") => "invalid_metadata",
        (Area::Session, "deadlineMs") => "invalid_deadline_ms",
        (Area::Session | Area::Daemon, "persist") => "invalid_persist_flag",
        (Area::Session, "sourceType" | "sourceId") => "invalid_session_source",
        (Area::Session, "worktree") => "invalid_worktree",
        (Area::Changes, "promptId") => "missing_prompt_id",
        (Area::Changes, "rewindFiles") => "invalid_rewind_files_flag",
        (Area::Session, "q") => "invalid_search_query",
        (Area::Session, "maxResults") => "invalid_search_max_results",
        (Area::Session, "maxQueued") => "invalid_max_queued",
        (Area::Subagents | Area::Memory, "scope" | "key") => "invalid_scope",
        (Area::Subagents, "agentType") => "invalid_agent_type",
        (Area::Subagents, field) if !field.is_empty() => return coded(422, "invalid_config").with("field", field),
        (Area::Memory, "mode") => "invalid_mode",
        (Area::Memory, "content") => "invalid_content",
        (Area::Setup, "force") => "invalid_force_flag",
        (Area::Setup, "toolName") => "invalid_tool_name",
        (Area::Setup, "enabled") => "invalid_enabled_flag",
        (Area::Setup, "entryIndex") => "invalid_entry_index",
        (Area::Setup, "serverName") => "invalid_server_name",
        _ => "invalid_request",
    };
    if field.is_empty() { coded(400, code) } else { coded(400, code).with("field", field) }
}

fn of_daemon(error: DaemonError, area: Area) -> Problem {
    match error {
        DaemonError::Mismatch { bound, requested } => {
            of_session(SessionError::WorkspaceMismatch { bound, requested }, area)
        }
        DaemonError::Unavailable(_) => coded(503, "workspace_unavailable"),
        DaemonError::AmbiguousSession(id) | DaemonError::SessionElsewhere(id) => {
            coded(409, "session_workspace_conflict").with("sessionId", &id)
        }
        DaemonError::InvalidPath(_) => coded(400, "invalid_path"),
        DaemonError::InvalidDisplayName => coded(400, "invalid_display_name"),
        DaemonError::Exists(_) => coded(409, "workspace_exists"),
        DaemonError::Nested { .. } => coded(409, "workspace_nested"),
        DaemonError::TooMany(limit) => coded(409, "workspace_limit_reached").with("limit", &limit),
        DaemonError::InUse(_) => coded(409, "workspace_in_use"),
        DaemonError::Primary(_) => coded(409, "primary_workspace_removal_forbidden"),
        DaemonError::Static(_) => coded(409, "static_workspace_removal_forbidden"),
        DaemonError::Busy { sessions, active_prompts } => {
            let activity = RawObject::default().with("sessions", &sessions).with("activePrompts", &active_prompts);
            coded(409, "workspace_busy").with("activity", &activity)
        }
        DaemonError::Fixed => coded(501, "not_implemented"),
        DaemonError::Session(error) => of_session(error, area),
        _ => coded(500, "internal_error"),
    }
}

fn of_hub(error: HubError, area: Area) -> Problem {
    match error {
        HubError::WorkspaceRequired => coded(400, "workspace_required"),
        HubError::UnknownWorkspace(requested) => {
            coded(400, "workspace_mismatch").with("requestedWorkspace", &requested)
        }
        HubError::AmbiguousWorkspace { ids, .. } => coded(409, "ambiguous_workspace").with("workspaceIds", &ids),
        HubError::AmbiguousSession { session, ids } => {
            coded(409, "session_workspace_conflict").with("sessionId", &session).with("workspaceIds", &ids)
        }
        HubError::HostRequired => coded(400, "host_required"),
        HubError::UnknownHost(_) => coded(404, "host_not_found"),
        HubError::AmbiguousHost(_) => coded(409, "ambiguous_host"),
        HubError::HostOffline { id, maybe_delivered, .. } => {
            coded(503, "host_offline").with("hostId", &id).with("maybeDelivered", &maybe_delivered)
        }
        HubError::HostOnline(_) => coded(409, "host_online"),
        HubError::KeyExists(_) => coded(409, "join_key_exists"),
        HubError::UnknownKey(_) => coded(404, "join_key_not_found"),
        HubError::Session(error) => of_session(error, area),
        HubError::KeyRefused | HubError::SameIdentity | HubError::LinkLingers | HubError::Malformed(_) => {
            coded(502, "bad_host")
        }
    }
}

fn of_session(error: SessionError, area: Area) -> Problem {
    match error {
        SessionError::Invalid { field, .. } => bad_field(field, area),
        SessionError::NotFound(id) => coded(404, "session_not_found").with("sessionId", &id),
        SessionError::UnknownClient { session, client } => {
            coded(400, "invalid_client_id").with("sessionId", &session).with("clientId", &client)
        }
        SessionError::WorkspaceMismatch { bound, requested } => {
            coded(400, "workspace_mismatch").with("boundWorkspace", &bound).with("requestedWorkspace", &requested)
        }
        SessionError::IdTaken(id) => coded(409, "session_id_conflict").with("sessionId", &id),
        SessionError::TooManySessions { limit } => {
            coded(503, "session_limit_exceeded").with("limit", &limit).with("scope", "workspace")
        }
        SessionError::QueueFull { session, limit } => coded(503, "prompt_queue_full")
            .with("sessionId", &session)
            .with("limit", &limit)
            .with("pendingCount", &limit),
        SessionError::TooManySubscribers { limit } => coded(429, "subscriber_limit_exceeded").with("limit", &limit),
        SessionError::UnknownMode { allowed } => coded(400, "invalid_approval_mode").with("allowed", &allowed),
        SessionError::NotPending(id) => coded(404, "permission_not_pending").with("requestId", &id),
        SessionError::UnknownOption { request, option } => {
            coded(400, "invalid_option_id").with("requestId", &request).with("optionId", &option)
        }
        SessionError::InvalidAnswer(_) => coded(400, "invalid_answer"),
        SessionError::NoIndex => coded(501, "not_implemented"),
        SessionError::ReloadRefused(_) => coded(500, "reload_failed"),
        SessionError::PromptNotFound(id) => coded(404, "prompt_not_found").with("promptId", &id),
        SessionError::CommandForbidden { command, refusal } => forbidden(&refusal).with("command", &command),
        SessionError::UnknownAgent { allowed, .. } => coded(400, "unknown_agent").with("allowed", &allowed),
        SessionError::AgentUnavailable(name) => coded(409, "agent_unavailable").with("agent", &name),
        SessionError::AgentMismatch(_) => coded(409, "agent_mismatch"),
        SessionError::Change(error) => of_change(error),
        SessionError::Interrupted(_) => coded(500, "interrupted"),
        SessionError::ShuttingDown => coded(503, "daemon_shutdown"),
        SessionError::Agent(error) => of_agent(error),
        SessionError::Storage(error) => of_storage(&error),
        SessionError::Forbidden(refusal) => forbidden(&refusal),
        SessionError::Untrusted(error) => of_file(&error, area),
        SessionError::Settings(error) => of_workspace(error.into(), area),
        _ => coded(500, "internal_error"),
    }
}

fn of_workspace(error: WorkspaceError, area: Area) -> Problem {
    match error {
        WorkspaceError::Invalid { field, .. } => bad_field(field, area),
        WorkspaceError::UnknownClient(client) => coded(400, "invalid_client_id").with("clientId", &client),
        WorkspaceError::File(error) => of_file(&error, area),
        WorkspaceError::Storage(error) => of_storage(&error),
        WorkspaceError::Agent(error) => of_agent(error),
        WorkspaceError::InvalidSettings { .. } => coded(422, "invalid_settings"),
        WorkspaceError::EmptyUpdate => coded(400, "invalid_config"),
        WorkspaceError::BuiltInSubagent(name) => coded(403, "agent_readonly").with("name", &name),
        WorkspaceError::SubagentNotFound(name) => coded(404, "agent_not_found").with("name", &name),
        WorkspaceError::SubagentExists(name) => coded(409, "agent_already_exists").with("name", &name),
        WorkspaceError::MemoryContentTooLarge { .. } => coded(400, "content_too_large"),
        WorkspaceError::MemoryNotFound(_) => coded(404, "memory_not_found"),
        WorkspaceError::InitConflict { path, existing_size } => {
            coded(409, "workspace_init_conflict").with("path", &path).with("existingSize", &existing_size)
        }
        WorkspaceError::InitThroughLink(_) => coded(400, "workspace_init_symlink"),
        WorkspaceError::InitOutside(_) => coded(400, "workspace_init_path_escape"),
        WorkspaceError::McpServerNotFound(name) => coded(404, "mcp_server_not_found").with("serverName", &name),
        WorkspaceError::McpRestartFailed { server, status, .. } => coded(502, "mcp_server_restart_failed")
            .with("errorKind", "protocol_error")
            .with("serverName", &server)
            .with("mcpStatus", &status),
        WorkspaceError::UnsupportedProvider { supported } => {
            coded(400, "unsupported_provider").with("supportedProviders", &supported)
        }
        WorkspaceError::TooManyFlows => coded(409, "too_many_active_flows"),
        WorkspaceError::FlowNotFound(_) => coded(404, "device_flow_not_found"),
        WorkspaceError::Forbidden(refusal) => forbidden(&refusal),
        WorkspaceError::Upstream(_) => coded(502, "upstream_error"),
        _ => coded(500, "internal_error"),
    }
}

fn of_file(error: &FileError, area: Area) -> Problem {
    let (status, kind) = (file_status(error.kind), error.kind.name());
    match (area, error.kind) {
        (Area::Files, _) => {
            let body = RawObject::default().with("errorKind", kind).with("status", &status.as_u16());
            Problem { status, body, fault: None }
        }
        (Area::Memory, FileErrorKind::TooLarge) => coded(413, "memory_file_too_large"),
        _ => coded(status.as_u16(), kind),
    }
}

fn of_change(ChangeError { kind, files, .. }: ChangeError) -> Problem {
    let with_files = |code| coded(409, code).with("files", &files);
    match kind {
        ChangeErrorKind::InvalidSlug => coded(400, "worktree_invalid_slug"),
        ChangeErrorKind::NoRepository => coded(400, "worktree_not_git_repo"),
        ChangeErrorKind::NoCommit => coded(400, "worktree_no_commit"),
        ChangeErrorKind::InvalidTarget => coded(400, "invalid_rewind_target"),
        ChangeErrorKind::WorktreeExists => coded(409, "worktree_exists"),
        ChangeErrorKind::NoWorktree => coded(409, "no_worktree"),
        ChangeErrorKind::WorktreeMissing => coded(409, "worktree_missing"),
        ChangeErrorKind::BaseBranchMissing => coded(409, "base_branch_missing"),
        ChangeErrorKind::MergeConflict => with_files("merge_conflict"),
        ChangeErrorKind::CheckoutDirty => with_files("checkout_dirty"),
        ChangeErrorKind::UnmergedWork => with_files("unmerged_work"),
        ChangeErrorKind::NothingToMerge => coded(409, "nothing_to_merge"),
        ChangeErrorKind::NoIdentity => coded(409, "no_git_identity"),
        ChangeErrorKind::Busy => coded(409, "session_busy"),
        ChangeErrorKind::NoCheckpoints => coded(409, "checkpoints_unavailable"),
        ChangeErrorKind::NothingToRedo => coded(409, "nothing_to_redo"),
        _ => coded(500, "change_failed"),
    }
}

fn of_agent(error: AgentError) -> Problem {
    match error {
        AgentError::Refused { fault, .. } => {
            let Problem { status, body, .. } = coded(500, "").with("code", &fault.code);
            Problem { status, body: body.with_optional("data", fault.data.as_ref()), fault: Some(fault) }
        }
        AgentError::Timeout { method, limit, .. } => {
            let code = if matches!(&*method, "initialize" | "session/new") { "init_timeout" } else { "agent_timeout" };
            coded(504, code).with("retryable", &true).with("timeoutMs", &limit.as_millis())
        }
        AgentError::Unsupported(_) => coded(501, "not_implemented"),
        AgentError::Exited(_) => coded(500, "agent_exited"),
        _ => coded(500, "agent_unavailable"),
    }
}

fn of_token(error: TokenError) -> Problem {
    match error {
        TokenError::NoOwnerToken => coded(409, "token_required"),
        TokenError::InvalidName => coded(400, "invalid_token_name"),
        TokenError::Taken(_) => coded(409, "token_exists"),
        TokenError::NotFound(_) => coded(404, "token_not_found"),
        TokenError::Invalid { field, .. } => bad_field(field, Area::Daemon),
        TokenError::InvalidCode => coded(401, "invalid_login_code"),
        TokenError::Storage(error) => of_storage(&error),
        TokenError::Forbidden(refusal) => forbidden(&refusal),
        _ => coded(500, "internal_error"),
    }
}

fn of_storage(error: &StorageError) -> Problem {
    match error {
        StorageError::Damaged(_) => coded(500, "session_damaged"),
        StorageError::DatabaseUnavailable(_) => coded(503, "database_unavailable"),
        _ => coded(507, "state_unavailable"),
    }
}

fn forbidden(refusal: &Forbidden) -> Problem {
    coded(403, "forbidden").with("requiredRole", &refusal.needed)
}
