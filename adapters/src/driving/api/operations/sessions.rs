//! Opening, listing and leaving sessions.

use acpd_core::daemon::SessionFilter;
use acpd_core::session::{
    CreateSession, Fate, Heartbeat, JoinedSession, Joining, ListRequest, Metadata, OpenOptions, SessionPage,
    SessionSummary, parse_source,
};
use acpd_ports::{AgentName, RawJson, RawObject};

use super::*;
use crate::driving::wire::Problem;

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
        op("GET /workspaces/{workspaceId}/sessions", "listSessionsInWorkspace", Read, "The same, by a workspace's id"),
        list_in_workspace,
    );
    catalog.add(
        op("GET /sessions", "listAllSessions", Read, "The sessions of all workspaces, the latest first"),
        list_all,
    );
    catalog.add(
        op("POST /sessions/delete", "deleteSessions", DeleteSessions, "Delete sessions and their history for good"),
        delete,
    );
}

/// `sourceType` and `sourceId` are an application's own tag for its sessions.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Wishes {
    /// By default the first of `GET /agents`.
    agent: Option<String>,
    /// The session is always a new one then, and works in a git worktree of its own.
    #[schemars(with = "Option<NewWorktree>")]
    worktree: Option<RawJson>,
    #[schemars(pattern("^[a-z][a-z0-9_-]{0,63}$"))]
    source_type: Option<String>,
    #[schemars(length(min = 1, max = 256))]
    source_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct NewWorktree {
    /// Names its folder, and its branch `worktree-SLUG`. By default acpd makes one.
    slug: Option<String>,
}

/// Parsed apart, since serde would take a list for the object.
fn slug_of(worktree: &RawJson) -> Result<Option<String>, Failure> {
    let parsed = worktree.parse::<NewWorktree>().ok().filter(|_| worktree.as_str().starts_with('{'));
    Ok(parsed
        .ok_or_else(|| Failure::input("worktree", "worktree: expected an object, with a string as its slug"))?
        .slug)
}

async fn create(call: DaemonCall, _: Nothing, body: Halves<CreateSession, Wishes>) -> Reply<JoinedSession> {
    let (mut request, Wishes { agent, worktree, source_type, source_id }): (CreateSession, _) = body.parse()?;
    let view = match request.cwd.take() {
        Some(cwd) => call.view().only(&call.view().id_at(&cwd).await?),
        None => call.view().clone(),
    };
    let site = view.site(Need::Folder).await?.for_agent(agent.as_deref().or(call.visitor.agent.as_deref()))?;
    let call = call.at(site);
    let mut options = OpenOptions::default();
    options.source = parse_source(source_type, source_id)?;
    options.worktree = worktree.as_ref().map(slug_of).transpose()?;
    ok(call.site.bridge.create_with(&call.caller, request, Joining::registered(), options).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Restore {
    /// If given, it must lead to the session's workspace.
    cwd: Option<String>,
    /// Go on without the agent's memory, if the agent refuses to reload the session.
    allow_context_loss: Option<bool>,
    /// Gives a session whose agent is null to this one, for good.
    agent: Option<AgentName>,
}

impl Restore {
    async fn find(self, call: DaemonCall, session: &SessionId) -> Result<(Call, OpenOptions), Failure> {
        let expected = match &self.cwd {
            Some(cwd) if !call.view().is_root_of(session, cwd).await => Some(call.view().id_at(cwd).await?),
            _ => None,
        };
        let site = call.view().site_of(session, expected.as_ref(), Need::Folder).await?;
        let mut options = OpenOptions::default();
        (options.context_loss, options.agent) = (context_loss(self.allow_context_loss), self.agent);
        Ok((call.at(site), options))
    }
}

async fn resume(call: DaemonCall, InSession { session_id }: InSession, body: Restore) -> Reply<JoinedSession> {
    let (call, options) = body.find(call, &session_id).await?;
    ok(call.site.bridge.resume_with(&call.caller, &session_id, None, Joining::registered(), options).await?)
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

async fn load(call: DaemonCall, InSession { session_id }: InSession, body: Restore) -> Reply<LoadedSession> {
    let (call, options) = body.find(call, &session_id).await?;
    let joined = call.site.bridge.load_with(&call.caller, &session_id, None, Joining::registered(), options).await?;
    let snapshot = call.site.bridge.snapshot(&session_id, Some(joined.last_event_id)).await?;
    ok_large(LoadedSession { joined, compacted_replay: snapshot.compacted_replay, live_journal: snapshot.live_journal })
        .await
}

async fn detach(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Nothing> {
    if let Some(client) = call.caller.actor().client.clone() {
        call.site.bridge.detach(&session_id, client).await?;
    }
    no_content()
}

async fn close(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Nothing> {
    call.site.bridge.close(&call.caller, &session_id).await?;
    no_content()
}

async fn heartbeat(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Heartbeat> {
    ok(call.site.bridge.heartbeat(&call.caller, &session_id).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Rename {
    display_name: Option<String>,
}

async fn rename(call: Call, InSession { session_id }: InSession, Rename { display_name }: Rename) -> Reply<Metadata> {
    ok(call.site.bridge.rename(&call.caller, &session_id, display_name).await?)
}

async fn status(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<SessionSummary> {
    ok(call.site.bridge.status(&session_id).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Page {
    /// 20 by default, and held to 1 to 100.
    #[schemars(with = "Option<i64>")]
    size: Option<String>,
    cursor: Option<String>,
    /// Only the sessions that were created with this tag. `default` also takes those with none.
    source_type: Option<String>,
    source_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PageByPath {
    /// The workspace's absolute path, or its id.
    workspace_cwd: String,
    #[serde(flatten)]
    page: Page,
}

#[derive(Deserialize, JsonSchema)]
struct PageById {
    #[serde(rename = "workspaceId")]
    _workspace_id: String,
    #[serde(flatten)]
    page: Page,
}

async fn list(call: DaemonCall, PageByPath { workspace_cwd, page }: PageByPath, _: Nothing) -> Reply<SessionPage> {
    let site = narrowed(&call, Some(&workspace_cwd)).await?.site(Need::Journal).await?;
    list_page(call.at(site), page).await
}

async fn list_in_workspace(call: Call, PageById { page, .. }: PageById, _: Nothing) -> Reply<SessionPage> {
    list_page(call, page).await
}

async fn list_page(call: Call, page: Page) -> Reply<SessionPage> {
    let mut request = ListRequest::default();
    request.size = page.size.and_then(|size| size.parse().ok());
    request.cursor = page.cursor.filter(|cursor| !cursor.is_empty());
    request.source = parse_source(page.source_type, page.source_id)?;
    ok(call.site.bridge.list_with(request).await?)
}

#[derive(Deserialize, JsonSchema)]
struct Everywhere {
    /// Only those that wait for a person.
    waiting: Option<bool>,
    /// Only those of the workspace with this id or path.
    workspace: Option<String>,
    /// 100 by default.
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<usize>,
    cursor: Option<String>,
}

async fn list_all(call: DaemonCall, query: Everywhere, _: Nothing) -> Reply<SessionPage> {
    let mut filter = SessionFilter::default();
    filter.is_waiting = query.waiting == Some(true);
    filter.limit = query.limit;
    filter.cursor = query.cursor.filter(|cursor| !cursor.is_empty());
    ok_large(narrowed(&call, query.workspace.as_deref()).await?.sessions(filter).await?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Delete {
    #[schemars(length(min = 1, max = 1000))]
    session_ids: Vec<SessionId>,
    /// Also those whose worktrees have unmerged work.
    force: Option<bool>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Deletions {
    removed: Vec<SessionId>,
    not_found: Vec<SessionId>,
    /// Each is an error's body, with `sessionId`.
    errors: Vec<RawObject>,
}

async fn delete(call: DaemonCall, _: Nothing, Delete { session_ids, force }: Delete) -> Reply<Deletions> {
    let mut deletions = Deletions::default();
    for (id, fate) in call.view().delete_sessions(session_ids, force == Some(true)).await? {
        match fate {
            Fate::Kept(error) => {
                deletions.errors.push(Problem::of(error.into(), Area::Session).body.with("sessionId", &id))
            }
            Fate::NotFound => deletions.not_found.push(id),
            _ => deletions.removed.push(id),
        }
    }
    ok(deletions)
}
