//! The requests that acpd makes of an agent, in its dialect.

use std::time::Duration;

use acpd_ports::{AgentError, AgentSessionId, RawJson, RawObject, Timestamp};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    connection::Agent,
    dialect::{AgentCall, Dialect, Extra},
    lease::Held,
};
use crate::session::machine::{AgentState, Setting};

/// A list of sessions is still worth giving without the agent's part.
const LIST_PATIENCE: Duration = Duration::from_secs(5);
const MAX_LIST_PAGES: usize = 50;

/// A session that the agent has stored.
pub(in crate::session) struct AgentsSession {
    pub id: AgentSessionId,
    pub title: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Option<Timestamp>,
}

/// What an agent may say in its answer to a change of mode.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::session) struct ModeChange {
    pub previous: Option<String>,
    pub current: Option<String>,
    pub plan_execution_mode: Option<RawJson>,
}

impl Agent {
    /// The sessions that the agent has stored for this workspace, as far as it tells.
    /// Agents list the latest first, so no page is asked for once one has reached back beyond `since`.
    pub(in crate::session) async fn list_sessions(&self, since: Option<Timestamp>) -> Vec<AgentsSession> {
        let mut listed: Vec<AgentsSession> = Vec::new();
        let cwd = self.workspace.to_string_lossy();
        let mut params = Some(RawObject::default().with("cwd", &cwd)).filter(|_| self.info().offers("list"));
        for _ in 0..MAX_LIST_PAGES {
            let Some(asked) = params.take() else { break };
            let Ok(page) = self.request("session/list", RawJson::of(&asked), Some(LIST_PATIENCE)).await else { break };
            let page: RawObject = page.parse().unwrap_or_default();
            let sessions: Vec<RawObject> = page.get("sessions").unwrap_or_default();
            let here = sessions.iter().filter(|session| session.text("cwd").is_none_or(|other| other == cwd));
            listed.extend(here.filter_map(AgentsSession::parse));
            let is_latest_first = listed.is_sorted_by(|later, earlier| later.updated_at >= earlier.updated_at);
            if is_latest_first && listed.last().is_some_and(|last| last.updated_at.is_some() && last.updated_at < since)
            {
                break;
            }
            params = page.text("nextCursor").map(|cursor| asked.with("cursor", &cursor));
        }
        listed
    }

    /// Asks the agent to drop its own copy of a session, if it offers that.
    pub(in crate::session) async fn delete_session(&self, id: &AgentSessionId) {
        if self.info().offers("delete")
            && let Err(error) = self.call("session/delete", RawObject::default().with("sessionId", id)).await
        {
            tracing::warn!(session = %id, %error, "the agent keeps its own copy of a deleted session");
        }
    }

    /// A page of a session that only the agent knows.
    pub(in crate::session) async fn transcript(
        &self,
        id: &AgentSessionId,
        page: RawObject,
    ) -> Result<RawJson, AgentError> {
        let params = page.with("sessionId", id).with("cwd", &self.workspace.to_string_lossy());
        self.call(self.method_for(Extra::Transcript)?, params).await
    }

    fn method_for(&self, extra: Extra) -> Result<&'static str, AgentError> {
        let unsupported = || AgentError::Unsupported(format!("the {extra:?} request").to_lowercase());
        self.info().dialect().method_for(extra).ok_or_else(unsupported)
    }
}

impl Held {
    pub(in crate::session) fn dialect(&self) -> &'static dyn Dialect {
        self.agent.info().dialect()
    }

    pub(in crate::session) async fn set_title(&self, name: &str) {
        if let Some(method) = self.dialect().method_for(Extra::Rename) {
            // acpd's own record of the name is the one that counts.
            drop(self.agent.call(method, self.params().with("displayName", name).with("titleSource", "manual")).await);
        }
    }

    /// Gives the agent's result.
    pub(in crate::session) async fn set(&self, state: &AgentState, setting: &Setting) -> Result<RawJson, AgentError> {
        match setting {
            Setting::Mode(mode) => self.set_mode(state, mode, None).await,
            Setting::Model(model) => {
                let call = self.dialect().set_model(state, model);
                self.make(call.ok_or_else(|| AgentError::Unsupported("switching models".to_owned()))?).await
            }
            Setting::Option { params, .. } => {
                self.make(AgentCall { method: "session/set_config_option", params: params.clone() }).await
            }
        }
    }

    pub(in crate::session) async fn set_mode(
        &self,
        state: &AgentState,
        mode: &str,
        plan_mode: Option<RawJson>,
    ) -> Result<RawJson, AgentError> {
        self.make(self.dialect().set_mode(state, mode, plan_mode)).await
    }

    /// For an extra that takes nothing but the session.
    pub(in crate::session) async fn ask<T: DeserializeOwned>(&self, extra: Extra) -> Result<T, AgentError> {
        let method = self.agent.method_for(extra)?;
        self.agent.call(method, self.params()).await?.parse().map_err(|_| AgentError::Malformed(method.to_owned()))
    }

    async fn make(&self, AgentCall { method, params }: AgentCall) -> Result<RawJson, AgentError> {
        self.agent.call(method, params.with("sessionId", &self.id)).await
    }
}

impl AgentsSession {
    fn parse(session: &RawObject) -> Option<Self> {
        let updated_at = session.get("updatedAt");
        let created_at = session.get::<RawObject>("_meta").and_then(|meta| meta.get("createdAt")).or(updated_at);
        Some(Self {
            id: session.get("sessionId")?,
            title: session.text("title"),
            created_at: created_at.unwrap_or_default(),
            updated_at,
        })
    }
}
