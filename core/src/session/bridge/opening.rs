//! Creating, joining and leaving sessions.

use std::sync::Arc;

use acpd_ports::{
    AgentError, ClientId, Epoch, RawJson, RawObject, SessionDetails, SessionId, SessionSource, StorageError, Timestamp,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AcpSessionBridge, Result, controls::SetMode};
use crate::{
    access::{Action, Caller},
    session::{
        AgentState, ContextLoss, Membership, SessionError,
        agent::{Opened, Recall},
        feed::Feed,
        machine::Session,
        mailbox::{AttachWish, Input},
        shared::Handle,
    },
};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreateSession {
    /// If given, it must lead to the workspace.
    pub cwd: Option<String>,
    pub session_scope: Option<Scope>,
    /// A UUID. It implies the scope `thread`.
    pub session_id: Option<String>,
    pub approval_mode: Option<String>,
    /// The id of a model to switch to.
    pub model_service_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// The workspace's one shared session, which is created if there is none.
    Single,
    /// Always a new session.
    Thread,
}

/// How a client joins.
#[derive(Debug)]
pub struct Joining {
    pub membership: Membership,
    /// Passed on when the agent opens the session: `mcpServers`, `_meta` and whatever else an editor sends.
    pub agent_params: RawObject,
}

/// Further wishes of a client that creates, loads or resumes a session.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// For a new session.
    pub source: Option<SessionSource>,
    /// For a load or a resume.
    pub context_loss: ContextLoss,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JoinedSession {
    pub session_id: SessionId,
    pub workspace_cwd: String,
    /// Whether the agent already held the session.
    pub attached: bool,
    pub client_id: ClientId,
    pub created_at: Timestamp,
    pub has_active_prompt: bool,
    pub state: AgentState,
    pub last_event_id: u64,
    pub event_epoch: Epoch,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_applied: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_id: Option<String>,
    /// The agent's answer to `session/new`, if this call created the session.
    #[serde(skip)]
    pub agent_result: Option<RawJson>,
}

/// What a session gets as it is made.
struct Newborn {
    is_shared: bool,
    source: Option<SessionSource>,
    joining: Joining,
}

impl Joining {
    pub fn registered() -> Self {
        Self { membership: Membership::Registered, agent_params: RawObject::default() }
    }
}

impl AcpSessionBridge {
    pub async fn create(&self, caller: &Caller, request: CreateSession, joining: Joining) -> Result<JoinedSession> {
        self.create_with(caller, request, joining, OpenOptions::default()).await
    }

    pub async fn create_with(
        &self,
        caller: &Caller,
        request: CreateSession,
        joining: Joining,
        options: OpenOptions,
    ) -> Result<JoinedSession> {
        let CreateSession { cwd, session_scope, session_id, approval_mode, model_service_id } = request;
        let wanted = session_id.map(|id| parse_uuid(&id)).transpose()?;
        if approval_mode.is_some() || model_service_id.is_some() {
            caller.may(Action::Configure)?;
        }
        let Joining { membership, agent_params } = self.admit(caller, cwd.as_deref(), joining).await?;
        let is_shared = wanted.is_none() && session_scope != Some(Scope::Thread);
        let _guard = if is_shared || wanted.is_some() { Some(self.0.opening.lock(wanted.clone()).await) } else { None };

        let joined = if is_shared { self.join_shared(caller, membership).await? } else { None };
        let mut joined = match joined {
            Some(joined) => joined,
            None => {
                let newborn =
                    Newborn { is_shared, source: options.source, joining: Joining { membership, agent_params } };
                self.create_new(caller, wanted, newborn).await?
            }
        };
        let mut member = caller.clone();
        member.context.actor.client = Some(joined.client_id.clone());
        let id = joined.session_id.clone();
        if let Some(mode) = approval_mode
            && let Err(error) = self.set_mode(&member, &id, SetMode { mode, persist: None, plan_mode: None }).await
        {
            self.detach(&id, joined.client_id).await?;
            return Err(error);
        }
        if let Some(model) = model_service_id {
            joined.model_applied = Some(self.set_model(&member, &id, model).await.is_ok());
        }
        Ok(joined)
    }

    /// Joins a session by its id. The agent takes it up again if it is parked or closed.
    pub async fn resume(
        &self,
        caller: &Caller,
        id: &SessionId,
        cwd: Option<&str>,
        joining: Joining,
    ) -> Result<JoinedSession> {
        self.resume_with(caller, id, cwd, joining, OpenOptions::default()).await
    }

    pub async fn resume_with(
        &self,
        caller: &Caller,
        id: &SessionId,
        cwd: Option<&str>,
        joining: Joining,
        options: OpenOptions,
    ) -> Result<JoinedSession> {
        self.restore(caller, id, Recall::Resume, self.admit(caller, cwd, joining).await?, options).await
    }

    /// As [`Self::resume`], but a session that only the agent knows brings its history along.
    pub async fn load(
        &self,
        caller: &Caller,
        id: &SessionId,
        cwd: Option<&str>,
        joining: Joining,
    ) -> Result<JoinedSession> {
        self.load_with(caller, id, cwd, joining, OpenOptions::default()).await
    }

    pub async fn load_with(
        &self,
        caller: &Caller,
        id: &SessionId,
        cwd: Option<&str>,
        joining: Joining,
        options: OpenOptions,
    ) -> Result<JoinedSession> {
        self.restore(caller, id, Recall::Load, self.admit(caller, cwd, joining).await?, options).await
    }

    /// An unknown session or client is no error.
    pub async fn detach(&self, id: &SessionId, client: ClientId) -> Result<()> {
        let detach = move |session: &mut Session| {
            session.unregister(&client);
            Ok(())
        };
        match self.run(id, detach).await {
            Err(SessionError::NotFound(_)) => Ok(()),
            other => other,
        }
    }

    /// Closes the session for every client. Its history stays.
    pub async fn close(&self, caller: &Caller, id: &SessionId) -> Result<()> {
        caller.may(Action::Converse)?;
        let by = caller.actor().clone();
        self.run(id, move |session| session.check_client(&by).map(|()| session.close(&by, "client_close"))).await
    }

    /// MCP servers are programs that the agent will start, and `_meta` can name such programs too.
    async fn admit(&self, caller: &Caller, cwd: Option<&str>, mut joining: Joining) -> Result<Joining> {
        caller.may(Action::Converse)?;
        if let Some(cwd) = cwd {
            self.check_workspace(cwd).await?;
        }
        if joining.agent_params.get::<Vec<RawJson>>("mcpServers").is_some_and(|servers| !servers.is_empty()) {
            caller.may(Action::Configure)?;
            self.0.gate.require_trust().map_err(SessionError::Untrusted)?;
        }
        if caller.may(Action::Configure).is_err() || self.0.gate.require_trust().is_err() {
            joining.agent_params = RawObject::default();
        }
        joining.agent_params.remove("sessionId");
        self.recover().await?;
        Ok(joining)
    }

    async fn join_shared(&self, caller: &Caller, membership: Membership) -> Result<Option<JoinedSession>> {
        let shared = self.ask_all(|session| session.record().shared.then(|| session.id().clone())).await?;
        let Some(id) = shared.first() else { return Ok(None) };
        match async { self.register(&self.live(id).await?, caller, membership, true).await }.await {
            Err(SessionError::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn create_new(&self, caller: &Caller, wanted: Option<SessionId>, newborn: Newborn) -> Result<JoinedSession> {
        let mut params = newborn.joining.agent_params.clone();
        if let Some(id) = &wanted {
            self.vacate(id).await?;
            params = self.0.host.ensure().await?.info().dialect().asking_for_id(params, id);
        }
        let opened = self.0.host.open_new(&params).await.map_err(|error| refusal_to_open(error, wanted.as_ref()))?;
        let agents_id = SessionId::from(opened.lease.held.id.as_str());
        // No waiting here: the agent's output may be held up until this session takes it.
        let guard = self.0.opening.try_lock(Some(agents_id.clone()));
        let id = match wanted {
            Some(id) => id,
            None if guard.is_some() && is_presentable(&agents_id) && !self.is_taken(&agents_id).await? => agents_id,
            None => self.0.ports.ids.uuid().into(),
        };
        let agent_result = Some(opened.opening.result.clone());
        Ok(JoinedSession { agent_result, ..self.adopt(caller, id, opened, newborn).await? })
    }

    /// Refuses an id that is in use. That of a session which was closed before any prompt is free.
    async fn vacate(&self, id: &SessionId) -> Result<()> {
        let is_live = self.find_live(id).await?.is_some();
        match self.0.ports.journal.session(id).await? {
            None if !is_live => Ok(()),
            Some(unused) if !is_live && !unused.record.is_listed() => {
                Ok(self.0.ports.journal.delete(id, &unused.record.agent_session).await?)
            }
            _ => Err(SessionError::IdTaken(id.clone())),
        }
    }

    async fn restore(
        &self,
        caller: &Caller,
        id: &SessionId,
        recall: Recall,
        joining: Joining,
        options: OpenOptions,
    ) -> Result<JoinedSession> {
        let _guard = self.0.opening.lock(Some(id.clone())).await;
        let params = Some(joining.agent_params.clone()).filter(|params| *params != RawObject::default());
        let wish = AttachWish { recall, params, context_loss: options.context_loss };
        if let Some(handle) = self.find_live(id).await? {
            match self.rejoin(&handle, caller, wish.clone(), joining.membership).await {
                // It was closed just now.
                Err(SessionError::NotFound(_)) => {}
                joined => return joined,
            }
        }
        let Some(handle) = self.park(id).await? else { return self.take_over(caller, id, recall, joining).await };
        let joined = self.rejoin(&handle, caller, wish, joining.membership).await;
        match &joined {
            Ok(_) => tracing::info!(session = %id, "session reopened"),
            Err(_) => handle.mailbox.stop(Input::Discard).await,
        }
        joined
    }

    async fn rejoin(
        &self,
        handle: &Handle,
        caller: &Caller,
        wish: AttachWish,
        membership: Membership,
    ) -> Result<JoinedSession> {
        let was_held = handle.run_with_agent(|_, held| Ok(held.is_some())).await?;
        handle.or_gone(handle.mailbox.attach(wish).await)?;
        self.register(handle, caller, membership, was_held).await
    }

    async fn take_over(
        &self,
        caller: &Caller,
        id: &SessionId,
        recall: Recall,
        joining: Joining,
    ) -> Result<JoinedSession> {
        let not_found = || SessionError::NotFound(id.clone());
        if !is_presentable(id) || self.is_known_to_journal(id).await? {
            return Err(not_found());
        }
        let opened = match self.0.host.take_over(id.as_str().into(), recall, &joining.agent_params).await {
            Err(SessionError::Agent(error)) if error.fault().is_some_and(|fault| fault.is_not_found()) => None,
            opened => opened?,
        };
        self.adopt(
            caller,
            id.clone(),
            opened.ok_or_else(not_found)?,
            Newborn { is_shared: false, source: None, joining },
        )
        .await
    }

    /// Makes a live session of one that the agent has just opened, with its first client.
    async fn adopt(&self, caller: &Caller, id: SessionId, opened: Opened, newborn: Newborn) -> Result<JoinedSession> {
        let Newborn { is_shared, source, joining } = newborn;
        let feed = Arc::new(Feed::new(0, self.0.limits.cached_events));
        let (epoch, agents_id) = (self.0.ports.ids.uuid().into(), opened.lease.held.id.clone());
        let mut details = SessionDetails::default();
        details.source = source;
        let mut session = Session::new(id, epoch, agents_id, details, self.0.limits.clone(), self.0.moment(&feed));
        if is_shared {
            session.share();
        }
        let handle = self.start(session, feed, joining.agent_params, Some(opened));
        let joined = self.register(&handle, caller, joining.membership, false).await;
        match &joined {
            Ok(_) => tracing::info!(session = %handle.id, "session opened"),
            Err(_) => handle.mailbox.stop(Input::Discard).await,
        }
        joined
    }

    async fn register(
        &self,
        handle: &Handle,
        caller: &Caller,
        membership: Membership,
        attached: bool,
    ) -> Result<JoinedSession> {
        let (claimed, workspace_cwd) = (caller.actor().client.clone(), self.workspace_text());
        let minted = format!("client_{}", self.0.ports.ids.uuid()).into();
        let register = move |session: &mut Session| {
            let source = session.details().source.clone();
            Ok(JoinedSession {
                source_id: source.as_ref().and_then(|source| source.id.clone()),
                source_type: source.map(|source| source.kind),
                client_id: session.register(claimed, minted, membership),
                session_id: session.id().clone(),
                workspace_cwd,
                attached,
                created_at: session.record().created_at,
                has_active_prompt: session.is_busy(),
                state: session.agent_state().for_clients(),
                last_event_id: session.last_event_id(),
                event_epoch: session.record().epoch.clone(),
                model_applied: None,
                agent_result: None,
            })
        };
        handle.run(register).await
    }

    async fn is_taken(&self, id: &SessionId) -> Result<bool> {
        match self.0.ports.journal.session(id).await {
            Err(StorageError::Damaged(_)) => Ok(true),
            stored => Ok(stored?.is_some() || self.find_live(id).await?.is_some()),
        }
    }
}

fn refusal_to_open(error: SessionError, wanted: Option<&SessionId>) -> SessionError {
    let SessionError::Agent(AgentError::Refused { fault, .. }) = &error else { return error };
    match wanted {
        Some(id) if fault.detail("errorKind").as_deref() == Some("session_id_conflict") => {
            SessionError::IdTaken(id.clone())
        }
        _ => {
            tracing::warn!("the agent refused to open a session: {error}");
            error
        }
    }
}

/// Whether an id can stand in a URL, a header and a file name as it is.
fn is_presentable(id: &SessionId) -> bool {
    ClientId::parse(id.as_str()).is_some() && !id.as_str().starts_with('.')
}

fn parse_uuid(text: &str) -> Result<SessionId> {
    let id = text.to_ascii_lowercase();
    let fits = |(at, byte): (usize, u8)| match at {
        8 | 13 | 18 | 23 => byte == b'-',
        14 => (b'1'..=b'5').contains(&byte),
        19 => b"89ab".contains(&byte),
        _ => byte.is_ascii_hexdigit(),
    };
    if id.len() == 36 && id.bytes().enumerate().all(fits) {
        return Ok(id.into());
    }
    Err(SessionError::Invalid { field: "sessionId", expected: "a UUID of version 1 to 5" })
}
