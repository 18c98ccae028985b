//! Loading and resuming a session that exists already.

use acpd_ports::{RawObject, SessionId};

use super::{
    AcpSessionBridge, Result,
    creating::is_presentable,
    joining::{JoinedSession, Joining, OpenOptions},
    opening::Newborn,
};
use crate::{
    access::Caller,
    session::{
        Membership, SessionError,
        agent::Recall,
        mailbox::{AttachWish, Mail},
        shared::Handle,
    },
};

impl AcpSessionBridge {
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
            Err(_) => handle.mailbox.stop(Mail::Discard).await,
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
}
