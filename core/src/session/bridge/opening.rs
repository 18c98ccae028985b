//! Creating, joining and leaving sessions.

use std::sync::Arc;

use acpd_ports::{AgentError, ClientId, RawJson, RawObject, SessionDetails, SessionId, SessionSource, Worktree};

use super::{
    AcpSessionBridge, Result,
    controls::SetMode,
    joining::{CreateSession, JoinedSession, Joining, OpenOptions, Scope},
};
use crate::{
    access::{Action, Caller},
    session::{
        Membership, SessionError, WorktreeInfo,
        agent::{Opened, Recall},
        feed::Feed,
        machine::Session,
        mailbox::{AttachWish, Input},
        neighbours::Sought,
        shared::Handle,
    },
};

/// What a session gets as it is made.
struct Newborn {
    is_shared: bool,
    source: Option<SessionSource>,
    worktree: Option<Worktree>,
    joining: Joining,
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
        let is_shared = wanted.is_none() && options.worktree.is_none() && session_scope != Some(Scope::Thread);
        let _guards = match &wanted {
            Some(id) => vec![self.0.neighbours.naming.lock(id.clone()).await, self.0.opening.lock(id.clone()).await],
            None if is_shared => vec![self.0.sharing.lock(self.host().name.clone()).await],
            None => Vec::new(),
        };

        let joined = if is_shared { self.join_shared(caller, membership).await? } else { None };
        let default_mode = self.0.default_modes[self.1].clone().filter(|_| joined.is_none() && approval_mode.is_none());
        let mut joined = match joined {
            Some(joined) => joined,
            None => {
                let worktree = match options.worktree {
                    Some(slug) => Some(self.make_worktree(slug).await?),
                    None => None,
                };
                let joining = Joining { membership, agent_params };
                let newborn = Newborn { is_shared, source: options.source, worktree: worktree.clone(), joining };
                let created = self.create_new(caller, wanted, newborn).await;
                if let Some(unused) = worktree.filter(|_| created.is_err()) {
                    self.unmake_worktree(&unused).await;
                }
                created?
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
        if let Some(mode) = default_mode
            && let Err(error) = self.set_default_mode(&member, &mut joined, mode).await
        {
            self.close(&member, &id).await?;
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
        let if_shared = |session: &mut Session| {
            session.record().shared.then(|| (session.id().clone(), session.details().agent.clone()))
        };
        let mut shared = self.ask_all(if_shared).await?;
        shared.retain(|(_, agent)| {
            self.0.agents.place(agent.as_ref()).is_ok_and(|own| own.host.name == self.host().name)
        });
        // The agent's own session comes before one that it stands in for.
        let Some((id, _)) = shared.iter().max_by_key(|(_, agent)| self.0.agents.shown_name(agent.as_ref())) else {
            return Ok(None);
        };
        match async { self.register(&self.live(id).await?, caller, membership, true).await }.await {
            Err(SessionError::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn create_new(&self, caller: &Caller, wanted: Option<SessionId>, newborn: Newborn) -> Result<JoinedSession> {
        let root = newborn.worktree.as_ref().map_or(&*self.0.workspace, |worktree| &worktree.root);
        let mut params = newborn.joining.agent_params.clone().with("cwd", &root.to_string_lossy());
        if let Some(id) = &wanted {
            self.vacate(id).await?;
            params = self.host().ensure().await?.info().dialect().asking_for_id(params, id);
        }
        let opened = self.host().open_new(&params).await.map_err(|error| refusal_to_open(error, wanted.as_ref()))?;
        let agents_id = SessionId::from(opened.lease.held.id.as_str());
        // On a hub, an id must differ from those that the agents of other machines hand out.
        let is_usable =
            is_presentable(&agents_id) && (self.0.unshipped.is_none() || parse_uuid(agents_id.as_str()).is_ok());
        // No waiting here: the agent's output may be held up until this session takes it.
        let guard =
            self.0.neighbours.naming.try_lock(agents_id.clone()).zip(self.0.opening.try_lock(agents_id.clone()));
        let id = match wanted {
            Some(id) => id,
            None if guard.is_some() && is_usable && !self.is_taken(&agents_id).await? => agents_id,
            None => self.0.ports.ids.uuid().into(),
        };
        let agent_result = Some(opened.opening.result.clone());
        Ok(JoinedSession { agent_result, ..self.adopt(caller, id, opened, newborn).await? })
    }

    /// Refuses an id that is in use. That of a session which was closed before any prompt is free.
    async fn vacate(&self, id: &SessionId) -> Result<()> {
        if self.is_elsewhere(id, Sought::Session).await {
            return Err(SessionError::IdTaken(id.clone()));
        }
        let has_worktree = self.0.ports.journal.details(id).await?.is_some_and(|details| details.has_worktree());
        let is_in_use = has_worktree || self.find_live(id).await?.is_some();
        match self.0.ports.journal.session(id).await? {
            None if !is_in_use => Ok(()),
            Some(unused) if !is_in_use && !unused.record.is_listed() => {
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
        let _guard = self.0.opening.lock(id.clone()).await;
        let params = Some(joining.agent_params.clone()).filter(|params| *params != RawObject::default());
        let chosen = options.agent.as_ref().map(|agent| self.for_agent(agent.as_str())).transpose()?;
        let wish = AttachWish { recall, params, context_loss: options.context_loss, agent: options.agent };
        if let Some(handle) = self.find_live(id).await? {
            match self.rejoin(&handle, caller, wish.clone(), joining.membership).await {
                // It was closed just now.
                Err(SessionError::NotFound(_)) => {}
                joined => return joined,
            }
        }
        if let Some(details) = self.0.ports.journal.details(id).await? {
            self.0.roots.require_present(&details)?;
        }
        let Some(handle) = self.park(id).await? else {
            let keeper = if is_presentable(id) { self.keeper_of(id).await? } else { None };
            let keeper = keeper.ok_or_else(|| SessionError::NotFound(id.clone()))?;
            return chosen.unwrap_or(keeper).take_over(caller, id, recall, joining).await;
        };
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
        // Another workspace may be taking it over at this moment.
        let _guard = self.0.neighbours.naming.try_lock(id.clone()).ok_or_else(not_found)?;
        let params = joining.agent_params.clone().with("cwd", &self.workspace_text());
        let opened = match self.host().take_over(id.as_str().into(), recall, &params).await {
            Err(SessionError::Agent(error)) if error.fault().is_some_and(|fault| fault.is_not_found()) => None,
            opened => opened?,
        };
        self.adopt(
            caller,
            id.clone(),
            opened.ok_or_else(not_found)?,
            Newborn { is_shared: false, source: None, worktree: None, joining },
        )
        .await
    }

    /// Makes a live session of one that the agent has just opened, with its first client.
    async fn adopt(&self, caller: &Caller, id: SessionId, opened: Opened, newborn: Newborn) -> Result<JoinedSession> {
        let Newborn { is_shared, source, worktree, joining } = newborn;
        let feed = Arc::new(Feed::new(0, self.0.limits.cached_events));
        let (epoch, agents_id) = (self.0.ports.ids.uuid().into(), opened.lease.held.id.clone());
        let mut details = SessionDetails::default();
        (details.source, details.agent) = (source, Some(self.host().name.clone()));
        details.worktree = worktree;
        let mut session = Session::new(id, epoch, agents_id, details, self.0.limits.clone(), self.0.moment(&feed));
        if is_shared {
            session.share();
        }
        let handle = self.start(session, feed, joining.agent_params, |driver| driver.take_lease(opened));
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
        let shared = self.0.clone();
        let register = move |session: &mut Session| {
            let SessionDetails { source, worktree, .. } = session.details().clone();
            Ok(JoinedSession {
                worktree: worktree.as_ref().map(WorktreeInfo::of),
                worktree_state: worktree.as_ref().map(|_| "persisted-v1"),
                current_cwd: worktree.map(|worktree| worktree.root.display().to_string()),
                source_id: source.as_ref().and_then(|source| source.id.clone()),
                source_type: source.map(|source| source.kind),
                client_id: session.register(claimed, minted, membership),
                session_id: session.id().clone(),
                workspace_cwd,
                workspace_id: shared.workspace_id.clone(),
                agent: shared.agents.shown_name(session.details().agent.as_ref()),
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
        Ok(self.has_session(id).await? || self.is_elsewhere(id, Sought::Session).await)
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
