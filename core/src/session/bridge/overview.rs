//! One session at a glance, whether it is live or closed. No agent is started for it.

use acpd_ports::{RawJson, RawObject, SessionDetails, SessionId};
use schemars::JsonSchema;
use serde::Serialize;

use super::{AcpSessionBridge, Result};
use crate::session::{AgentState, SessionError, SessionSummary, machine::Session};

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionOverview {
    pub session: SessionSummary,
    /// What the agent offered when it last had the session.
    pub state: AgentState,
    /// The mode of the next turn. Null if no agent holds the session and nobody has chosen one, since the agent will.
    pub mode: Option<String>,
    /// Likewise.
    pub model: Option<String>,
    pub prompt_capabilities: Option<RawObject>,
}

impl AcpSessionBridge {
    pub async fn overview(&self, id: &SessionId) -> Result<SessionOverview> {
        let workspace = self.workspace_text();
        let of_live = move |session: &mut Session| {
            let (summary, state) = (session.summary(&workspace), session.agent_state());
            Ok(SessionOverview::new(summary, &state, session.details(), !session.is_parked()))
        };
        let overview = match self.run(id, of_live).await {
            Err(SessionError::NotFound(_)) => self.overview_of_closed(id).await,
            live => live,
        }?;
        Ok(SessionOverview { session: self.0.labelled(overview.session), ..overview })
    }

    async fn overview_of_closed(&self, id: &SessionId) -> Result<SessionOverview> {
        let journal = &self.0.ports.journal;
        let stored = journal.session(id).await?.ok_or_else(|| SessionError::NotFound(id.clone()))?;
        let details = journal.details(id).await?.unwrap_or_default();
        let summary = SessionSummary::recorded(id.clone(), &self.workspace_text(), &stored.record, &details);
        let state = stored.agent_state.as_ref().map(RawJson::parse).and_then(std::result::Result::ok);
        Ok(SessionOverview::new(summary, &state.unwrap_or_default(), &details, false))
    }
}

impl SessionOverview {
    /// `is_held` says that an agent has the session, so that `state` is in force.
    fn new(summary: SessionSummary, state: &AgentState, details: &SessionDetails, is_held: bool) -> Self {
        let choices = details.choices.clone().unwrap_or_default();
        let (mode, model) =
            if is_held { (state.current_mode(), state.current_model()) } else { (choices.mode, choices.model) };
        let prompt_capabilities = details.prompt_capabilities.clone();
        Self { session: summary.for_list(), state: state.for_clients(), mode, model, prompt_capabilities }
    }
}
