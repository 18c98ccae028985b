//! Following and inspecting live sessions. Nothing here starts the agent.

use acpd_ports::{RawJson, RawObject, SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AcpSessionBridge, Result};
use crate::session::{
    AgentState, Notice, SessionSummary, Standing, Subscriber, Subscription,
    agent::{Extra, Held},
    feed::FeedTail,
    machine::Session,
};

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SupportedCommands {
    pub available_commands: Vec<RawJson>,
    pub available_skills: Vec<RawJson>,
}

/// The daemon's load at one moment.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Activity {
    pub sessions: usize,
    pub active_prompts: usize,
    pub pending_permissions: usize,
    /// The sessions that have such a request.
    pub waiting_sessions: usize,
    pub clients: usize,
    /// For each subscriber, the events that it has yet to read.
    pub subscriber_lags: Vec<u64>,
    pub is_agent_running: bool,
}

impl Activity {
    pub(crate) fn add(&mut self, other: Self) {
        self.sessions += other.sessions;
        self.active_prompts += other.active_prompts;
        self.pending_permissions += other.pending_permissions;
        self.waiting_sessions += other.waiting_sessions;
        self.clients += other.clients;
        self.subscriber_lags.extend(other.subscriber_lags);
        self.is_agent_running |= other.is_agent_running;
    }
}

impl AcpSessionBridge {
    /// Follows a session from its last event on.
    pub async fn subscribe(&self, id: &SessionId, kind: Subscriber) -> Result<Subscription> {
        let handle = self.live(id).await?;
        let (epoch, last_event_id, waiting) = handle
            .run(|session| Ok((session.record().epoch.clone(), session.last_event_id(), session.waiting_requests())))
            .await?;
        // The session counts events that a full disk has yet to take.
        let last_event_id = last_event_id.min(handle.feed.head());
        let began = Standing { session: id.clone(), epoch, last_event_id, waiting };
        Ok(Subscription::of_feed(FeedTail::new(handle.feed, self.history(id, u64::MAX), kind, last_event_id)?, began))
    }

    pub async fn status(&self, id: &SessionId) -> Result<SessionSummary> {
        let workspace = self.workspace_text();
        Ok(self.0.labelled(self.run(id, move |session| Ok(session.summary(&workspace))).await?))
    }

    /// The current mode and model, as a notice for a new stream.
    pub async fn state_notice(&self, id: &SessionId) -> Result<Notice> {
        let handle = self.live(id).await?;
        let state = handle.run(|session| Ok(session.agent_state())).await?;
        Ok(Notice::SessionSnapshot {
            session_id: id.clone(),
            current_model_id: state.current_model(),
            current_approval_mode: state.current_mode(),
            recording_degraded: handle.feed.is_degraded(),
        })
    }

    pub async fn context(&self, id: &SessionId) -> Result<AgentState> {
        let (state, agent) = self.look(id, Extra::Context, |session| session.agent_state()).await?;
        let Some(agent) = agent else { return Ok(state.for_clients()) };
        let context: RawObject = agent.ask(Extra::Context).await?;
        Ok(context.get("state").unwrap_or_else(|| state.for_clients()))
    }

    /// ACP's `promptCapabilities`. `None` if no agent has opened the session since an earlier release stored it.
    pub async fn prompt_capabilities(&self, id: &SessionId) -> Result<Option<RawObject>> {
        self.run(id, |session| Ok(session.details().prompt_capabilities.clone())).await
    }

    pub async fn supported_commands(&self, id: &SessionId) -> Result<SupportedCommands> {
        match self.look(id, Extra::Commands, |session| session.record().commands_event).await? {
            (_, Some(agent)) => Ok(agent.ask(Extra::Commands).await?),
            (Some(event), None) => {
                let update = self.history(id, event).update_at(event).await?;
                let available_commands = update.and_then(|update| update.get("availableCommands")).unwrap_or_default();
                Ok(SupportedCommands { available_commands, available_skills: Vec::new() })
            }
            (None, None) => Ok(SupportedCommands::default()),
        }
    }

    pub async fn activity(&self) -> Result<Activity> {
        let summaries = self.ask_all(|session| Some(session.summary(""))).await?;
        Ok(Activity {
            sessions: summaries.len(),
            active_prompts: summaries.iter().filter(|summary| summary.has_active_prompt).count(),
            pending_permissions: summaries.iter().map(|summary| summary.pending_interaction_count).sum(),
            waiting_sessions: summaries.iter().filter(|summary| summary.pending_interaction_count > 0).count(),
            clients: summaries.iter().map(|summary| summary.client_count).sum(),
            subscriber_lags: self.handles().iter().flat_map(|handle| handle.feed.lags()).collect(),
            is_agent_running: self.0.agents.running().next().is_some(),
        })
    }

    /// What acpd knows, and the agent if that holds the session and can be asked for `extra`.
    async fn look<T: Send + 'static>(
        &self,
        id: &SessionId,
        extra: Extra,
        at: fn(&Session) -> T,
    ) -> Result<(T, Option<Held>)> {
        let knows_better = move |held: &&Held| held.dialect().method_for(extra).is_some();
        self.live(id)
            .await?
            .run_with_agent(move |session, held| Ok((at(session), held.filter(knows_better).cloned())))
            .await
    }
}
