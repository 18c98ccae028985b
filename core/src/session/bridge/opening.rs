//! How a client comes into a session and leaves it, whichever way that was opened.

use std::sync::Arc;

use acpd_ports::{ClientId, RawJson, RawObject, SessionDetails, SessionId, SessionSource, Worktree};

use super::{
    AcpSessionBridge, Result,
    joining::{JoinedSession, Joining},
};
use crate::{
    access::{Action, Caller},
    session::{
        Membership, SessionError, WorktreeInfo, agent::Opened, feed::Feed, machine::Session, mailbox::Mail,
        shared::Handle,
    },
};

/// What a session gets as it is made.
pub(super) struct Newborn {
    pub is_shared: bool,
    pub source: Option<SessionSource>,
    pub worktree: Option<Worktree>,
    pub joining: Joining,
}

impl AcpSessionBridge {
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
    pub(super) async fn admit(&self, caller: &Caller, cwd: Option<&str>, mut joining: Joining) -> Result<Joining> {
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

    /// Makes a live session of one that the agent has just opened, with its first client.
    pub(super) async fn adopt(
        &self,
        caller: &Caller,
        id: SessionId,
        opened: Opened,
        newborn: Newborn,
    ) -> Result<JoinedSession> {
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
            Err(_) => handle.mailbox.stop(Mail::Discard).await,
        }
        joined
    }

    pub(super) async fn register(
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
}
