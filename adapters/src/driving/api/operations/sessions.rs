//! Opening and leaving sessions.

use acpd_core::session::{
    CreateSession, Heartbeat, JoinedSession, Joining, Metadata, OpenOptions, SessionSummary, parse_source,
};
use acpd_ports::{AgentName, RawJson};

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = Operation::new;
    catalog.add(
        op("POST /session", "createSession", Converse, "Join the shared session, or create a session")
            .about(Subject::Opening),
        create,
    );
    catalog.add(
        op("POST /session/{sessionId}/resume", "resumeSession", Converse, "Join a session, reopening it if need be")
            .about(Subject::Opening),
        resume,
    );
    catalog.add(
        op("POST /session/{sessionId}/load", "loadSession", Converse, "Resume a session and get its history")
            .about(Subject::Replay),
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

async fn status(call: ReadCall, InSession { session_id }: InSession, _: Nothing) -> Reply<SessionSummary> {
    ok(call.source.status(&session_id).await?)
}
