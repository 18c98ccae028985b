//! The daemon itself: health, capabilities, metrics and the description of this API.

use acpd_core::{
    daemon::{AgentEntry, WorkspaceEntry},
    session::{AgentInfo, SessionError, SessionLimits},
    workspace::MAX_UPLOAD_BYTES,
};
use acpd_ports::{RawObject, Role, TokenName};
use serde_json::json;

use super::*;
use crate::driving::{api::openapi, metrics::Metrics};

const FEATURES: &str = "health capabilities session_create session_scope_override session_id_override client_identity \
    session_load session_resume unstable_session_resume session_list session_status session_close session_metadata \
    client_heartbeat session_prompt non_blocking_prompt session_cancel session_events typed_event_schema slow_client_warning \
    session_permission_vote permission_vote session_context session_supported_commands session_set_model \
    session_approval_mode_control session_transcript session_export session_source_metadata session_turn_status \
    workspace_file_read workspace_file_bytes \
    workspace_file_read_cursor workspace_file_write workspace_agents workspace_memory workspace_init workspace_tool_toggle \
    workspace_mcp workspace_mcp_restart workspace_skills workspace_providers workspace_env workspace_preflight auth_device_flow \
    workspace_qualified_rest_core workspace_qualified_acp workspace_persisted_transcript workspace_session_export \
    workspace_session_metadata workspace_file_upload";
/// A daemon that was built around one given workspace lacks these.
const WORKSPACE_FEATURES: &str = "multi_workspace_sessions dynamic_workspace_registration \
    persistent_workspace_registration workspace_display_name workspace_runtime_removal \
    session_worktree_persistence_v1 session_rewind";

pub(super) fn declare(catalog: &mut Catalog) {
    let get = |route, id, summary| Operation::new(route, id, Read, summary).of_server();
    catalog.add(get("GET /health", "health", "Whether the daemon is up"), health);
    catalog.on_hub(hub_health);
    catalog.add(get("GET /capabilities", "capabilities", "The features and limits of this daemon"), capabilities);
    catalog.on_hub(hub_capabilities);
    catalog.add(get("GET /daemon", "about", "The version, the workspaces' load and the caller's role"), about);
    catalog.on_hub(about_hub);
    catalog.add(get("GET /agents", "listAcpAgents", "The agents that sessions can have").about(Subject::Named), agents);
    let figures = Operation::new("GET /metrics", "metrics", Monitor, "Figures for Prometheus").of_server();
    catalog.add(figures.media(&[Metrics::CONTENT_TYPE]), metrics);
    catalog.add(get("GET /openapi.json", "openApi", "This document"), open_api);
}

/// A reply about the whole daemon.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Workspace{T}")]
struct Overall<T> {
    v: u8,
    /// That of the primary workspace. A hub has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    workspace_cwd: Option<String>,
    #[serde(flatten)]
    value: T,
}

#[derive(Deserialize, JsonSchema)]
struct Depth {
    deep: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
    #[serde(flatten)]
    load: Option<Load>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Load {
    workspace_count: usize,
    sessions: usize,
    pending_permissions: usize,
    active_prompts: usize,
    connected_clients: usize,
    channel_alive: bool,
}

async fn health(call: DaemonCall, Depth { deep }: Depth, _: Nothing) -> Reply<Health> {
    let activity = if deep == Some(true) { Some(call.view().activity().await) } else { None };
    let load = activity.map(|now| Load {
        workspace_count: call.view().workspaces().len(),
        sessions: now.sessions,
        pending_permissions: now.pending_permissions,
        active_prompts: now.active_prompts,
        connected_clients: now.subscriber_lags.len(),
        channel_alive: now.is_agent_running,
    });
    ok(Health { status: "ok", load })
}

async fn hub_health(call: HubCall, _: Nothing, _: Nothing) -> Reply<Health> {
    call.view.hub().check_store().await.map_err(SessionError::from)?;
    ok(Health { status: "ok", load: None })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Capabilities {
    protocol_versions: serde_json::Value,
    mode: &'static str,
    features: Vec<&'static str>,
    model_services: [String; 0],
    /// `/acp` is left out, as the Qwen SDK would choose it and then miss some of its own methods.
    transports: [&'static str; 1],
    policy: serde_json::Value,
    limits: Limits,
    workspaces: Vec<WorkspaceEntry>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Limits {
    max_sessions_per_workspace: Option<usize>,
    max_pending_prompts_per_session: Option<usize>,
    session_restore_timeout_ms: u64,
    max_workspace_file_upload_bytes: usize,
}

async fn capabilities(call: DaemonCall, _: Nothing, _: Nothing) -> Reply<Overall<Capabilities>> {
    of_primary(&call, own_capabilities(&call).await)
}

/// Each host has limits of its own on sessions and prompts.
async fn hub_capabilities(HubCall { view, call, .. }: HubCall, _: Nothing, _: Nothing) -> Reply<Overall<Capabilities>> {
    let mut value = Capabilities { workspaces: view.workspaces().await?, ..own_capabilities(&call).await };
    value.features.extend(WORKSPACE_FEATURES.split_whitespace().chain(["hub"]));
    (value.limits.max_sessions_per_workspace, value.limits.max_pending_prompts_per_session) = (None, None);
    ok_large(Overall { v: 1, workspace_cwd: None, value }).await
}

async fn own_capabilities(call: &DaemonCall) -> Capabilities {
    let (workspaces, options) = (&call.visitor.daemon.workspaces, &call.visitor.options);
    let limits = workspaces.limits();
    let optional = [
        ("session_recap", running_agent(call).await.is_some_and(|agent| agent.is_qwen())),
        ("require_auth", options.require_auth),
        ("allow_origin", !options.allowed_origins.is_empty()),
        ("prompt_absolute_deadline", limits.prompt_deadline.is_some()),
    ];
    Capabilities {
        protocol_versions: json!({ "current": "v1", "supported": ["v1"] }),
        mode: "http-bridge",
        features: FEATURES
            .split_whitespace()
            .chain(WORKSPACE_FEATURES.split_whitespace().filter(|_| workspaces.can_change()))
            .chain(optional.into_iter().filter_map(|(tag, is_on)| is_on.then_some(tag)))
            .collect(),
        model_services: [],
        transports: ["rest"],
        policy: json!({ "permission": "first-responder" }),
        limits: Limits {
            max_sessions_per_workspace: limits.max_sessions,
            max_pending_prompts_per_session: limits.max_pending_prompts,
            session_restore_timeout_ms: SessionLimits::RESTORE_TIMEOUT.as_millis() as u64,
            max_workspace_file_upload_bytes: MAX_UPLOAD_BYTES,
        },
        workspaces: call.view().workspaces(),
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct About {
    version: &'static str,
    role: Role,
    token_name: Option<TokenName>,
    /// ACP's `agentInfo` of the default agent in the primary workspace; null while that does not run.
    agent: Option<RawObject>,
    pid: u32,
    /// It was started by `acpd up`.
    background: bool,
    /// Its agents are confined.
    sandbox: bool,
    hub: bool,
    /// Whether its link to a hub is up; absent if it joins no hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    linked: Option<bool>,
    workspaces: Vec<WorkspaceLoad>,
}

#[derive(Serialize, JsonSchema)]
struct WorkspaceLoad {
    #[serde(flatten)]
    entry: WorkspaceEntry,
    /// The live ones.
    sessions: usize,
    /// Those that wait for a person.
    waiting: usize,
}

async fn about(call: DaemonCall, _: Nothing, _: Nothing) -> Reply<Overall<About>> {
    let activities = call.view().activities().await;
    let with_load = |entry: WorkspaceEntry| {
        let activity = activities.iter().find(|(id, _)| *id == entry.id);
        let (sessions, waiting) = activity.map_or((0, 0), |(_, now)| (now.sessions, now.waiting_sessions));
        WorkspaceLoad { entry, sessions, waiting }
    };
    of_primary(&call, About::of(&call, call.view().workspaces().into_iter().map(with_load).collect()).await)
}

async fn about_hub(HubCall { view, call, .. }: HubCall, _: Nothing, _: Nothing) -> Reply<Overall<About>> {
    let loads =
        view.loads().await?.into_iter().map(|(entry, sessions, waiting)| WorkspaceLoad { entry, sessions, waiting });
    ok_large(Overall { v: 1, workspace_cwd: None, value: About::of(&call, loads.collect()).await }).await
}

impl About {
    async fn of(call: &DaemonCall, workspaces: Vec<WorkspaceLoad>) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            role: call.visitor.principal.role,
            token_name: call.visitor.principal.name.clone(),
            agent: running_agent(call).await.map(|agent| agent.agent_info.unwrap_or_default()),
            pid: std::process::id(),
            background: call.visitor.daemon.is_in_background,
            sandbox: call.visitor.daemon.has_sandbox,
            hub: call.visitor.hub.is_some(),
            linked: *call.visitor.daemon.is_linked.borrow(),
            workspaces,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct AboutWorkspace {
    /// An id or a path; by default the primary workspace.
    workspace: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct AcpAgents {
    agents: Vec<AgentEntry>,
}

async fn agents(call: DaemonCall, AboutWorkspace { workspace }: AboutWorkspace, _: Nothing) -> Reply<AcpAgents> {
    ok(AcpAgents { agents: narrowed(&call, workspace.as_deref()).await?.agents().await? })
}

async fn metrics(call: DaemonCall, _: Nothing, _: Nothing) -> Reply<Nothing> {
    let page = call.visitor.daemon.metrics.render(&call.view().activity().await);
    Ok(Answer::Media(reply::content(Metrics::CONTENT_TYPE, page)))
}

async fn open_api(call: DaemonCall, _: Nothing, _: Nothing) -> Reply<serde_json::Value> {
    let entries = catalog().served(call.visitor.hub.is_some());
    ok_large(on_pool(move || openapi::document(entries, &call.visitor.options.base_path)).await).await
}

async fn running_agent(call: &DaemonCall) -> Option<AgentInfo> {
    call.view().site(Need::Journal).await.ok()?.bridge.running_agent()
}

/// The path is empty for a token whose primary workspace has been removed.
fn of_primary<T>(call: &DaemonCall, value: T) -> Reply<Overall<T>> {
    let workspace_cwd = call.view().primary_root().map(|root| root.display().to_string()).unwrap_or_default();
    ok(Overall { v: 1, workspace_cwd: Some(workspace_cwd), value })
}
