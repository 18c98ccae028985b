//! Creating a session, or joining the shared one.

use acpd_ports::{AgentError, ClientId, SessionId};

use super::{
    AcpSessionBridge, Result,
    controls::SetMode,
    joining::{CreateSession, JoinedSession, Joining, OpenOptions, Scope},
    opening::Newborn,
};
use crate::{
    access::{Action, Caller},
    session::{Membership, SessionError, machine::Session, neighbours::Sought},
};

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
pub(super) fn is_presentable(id: &SessionId) -> bool {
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
