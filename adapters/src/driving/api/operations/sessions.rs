//! Opening, listing and leaving sessions.

use acpd_core::session::{
    CreateSession, Deletions, Heartbeat, JoinedSession, Joining, ListRequest, Metadata, OpenOptions, SessionPage,
    SessionSummary, parse_source,
};
use acpd_ports::RawJson;

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = Operation::new;
    catalog.add(op("POST /session", "createSession", Converse, "Join the shared session, or create a session"), create);
    catalog.add(
        op("POST /session/{sessionId}/resume", "resumeSession", Converse, "Join a session, reopening it if need be"),
        resume,
    );
    catalog.add(
        op("POST /session/{sessionId}/load", "loadSession", Converse, "Resume a session and get its history"),
        load,
    );
    catalog.add(
        op("POST /session/{sessionId}/detach", "detachSession", Converse, "Leave a session").answers(&[204]),
        detach,
    );
    catalog.add(
        op("DELETE /session/{sessionId}", "closeSession", Converse, "Close a session; its history stays")
            .answers(&[204]),
        close,
    );
    catalog.add(
        op("POST /session/{sessionId}/heartbeat", "heartbeat", Converse, "Keep a session from going idle")
            .sdk("_qwen/session/heartbeat"),
        heartbeat,
    );
    catalog.add(
        op("PATCH /session/{sessionId}/metadata", "renameSession", Converse, "Rename a session")
            .sdk("_qwen/session/update_metadata"),
        rename,
    );
    catalog.add(
        op("GET /session/{sessionId}/status", "sessionStatus", Read, "What a live session is doing or waiting for"),
        status,
    );
    catalog.add(
        op("GET /workspace/{workspaceCwd}/sessions", "listSessions", Read, "Sessions, the most recently active first"),
        list,
    );
    catalog.add(
        op("POST /sessions/delete", "deleteSessions", DeleteSessions, "Delete sessions and their history for good"),
        delete,
    );
}

/// An application's own tag for its sessions.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Source {
    #[schemars(pattern("^[a-z][a-z0-9_-]{0,63}$"))]
    source_type: Option<String>,
    #[schemars(length(min = 1, max = 256))]
    source_id: Option<String>,
}

async fn create(call: Call, _: Nothing, body: Halves<CreateSession, Source>) -> Reply<JoinedSession> {
    let (request, Source { source_type, source_id }) = body.parse()?;
    let mut options = OpenOptions::default();
    options.source = parse_source(source_type, source_id)?;
    ok(call.app.bridge.create_with(&call.caller, request, Joining::registered(), options).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Restore {
    /// If given, it must lead to the workspace.
    cwd: Option<String>,
    /// Go on without the agent's memory, if the agent refuses to reload the session.
    allow_context_loss: Option<bool>,
}

impl Restore {
    fn options(&self) -> OpenOptions {
        let mut options = OpenOptions::default();
        options.context_loss = context_loss(self.allow_context_loss);
        options
    }
}

async fn resume(call: Call, InSession { session_id }: InSession, body: Restore) -> Reply<JoinedSession> {
    ok(call
        .app
        .bridge
        .resume_with(&call.caller, &session_id, body.cwd.as_deref(), Joining::registered(), body.options())
        .await?)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LoadedSession {
    #[serde(flatten)]
    joined: JoinedSession,
    /// The finished turns.
    compacted_replay: Vec<RawJson>,
    /// The running turn.
    live_journal: Vec<RawJson>,
}

async fn load(call: Call, InSession { session_id }: InSession, body: Restore) -> Reply<LoadedSession> {
    let joined = call
        .app
        .bridge
        .load_with(&call.caller, &session_id, body.cwd.as_deref(), Joining::registered(), body.options())
        .await?;
    let snapshot = call.app.bridge.snapshot(&session_id, Some(joined.last_event_id)).await?;
    ok_large(LoadedSession { joined, compacted_replay: snapshot.compacted_replay, live_journal: snapshot.live_journal })
        .await
}

async fn detach(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Nothing> {
    if let Some(client) = call.caller.actor().client.clone() {
        call.app.bridge.detach(&session_id, client).await?;
    }
    no_content()
}

async fn close(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Nothing> {
    call.app.bridge.close(&call.caller, &session_id).await?;
    no_content()
}

async fn heartbeat(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Heartbeat> {
    ok(call.app.bridge.heartbeat(&call.caller, &session_id).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Rename {
    display_name: Option<String>,
}

async fn rename(call: Call, InSession { session_id }: InSession, Rename { display_name }: Rename) -> Reply<Metadata> {
    ok(call.app.bridge.rename(&call.caller, &session_id, display_name).await?)
}

async fn status(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<SessionSummary> {
    ok(call.app.bridge.status(&session_id).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Page {
    /// The workspace's absolute path.
    workspace_cwd: String,
    /// 20 by default, and held to 1 to 100.
    #[schemars(with = "Option<i64>")]
    size: Option<String>,
    cursor: Option<String>,
    /// Only the sessions that were created with this tag. `default` also takes those with none.
    source_type: Option<String>,
    source_id: Option<String>,
}

async fn list(call: Call, page: Page, _: Nothing) -> Reply<SessionPage> {
    call.app.bridge.check_workspace(&page.workspace_cwd).await?;
    let mut request = ListRequest::default();
    request.size = page.size.and_then(|size| size.parse().ok());
    request.cursor = page.cursor.filter(|cursor| !cursor.is_empty());
    request.source = parse_source(page.source_type, page.source_id)?;
    ok(call.app.bridge.list_with(request).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Delete {
    #[schemars(length(min = 1, max = 1000))]
    session_ids: Vec<SessionId>,
}

async fn delete(call: Call, _: Nothing, Delete { session_ids }: Delete) -> Reply<Deletions> {
    ok(call.app.bridge.delete(session_ids).await?)
}
