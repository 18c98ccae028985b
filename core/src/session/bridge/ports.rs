//! The bridge as the workspace service sees it.

use std::time::Duration;

use acpd_ports::{Actor, AgentControl, AgentError, ClientId, ClientRegistry, EventPublisher, RawJson, RawObject};
use async_trait::async_trait;

use super::AcpSessionBridge;
use crate::session::machine::Session;

#[async_trait]
impl EventPublisher for AcpSessionBridge {
    async fn publish(&self, event: RawJson, by: &Actor) {
        let by = by.clone();
        let record = move |session: &mut Session| {
            session.publish(&event, &by);
            None::<()>
        };
        if let Err(error) = self.ask_all(record).await {
            tracing::warn!(%error, "a workspace event was not published");
        }
    }
}

#[async_trait]
impl ClientRegistry for AcpSessionBridge {
    async fn is_known(&self, client: &ClientId) -> bool {
        let client = client.clone();
        self.ask_all(move |session| session.has_client(&client).then_some(()))
            .await
            .is_ok_and(|found| !found.is_empty())
    }
}

#[async_trait]
impl AgentControl for AcpSessionBridge {
    fn is_running(&self) -> bool {
        self.host().running().is_some()
    }

    fn start_failure(&self) -> Option<AgentError> {
        self.host().start_failure()
    }

    async fn query_status(&self, method: &str, limit: Duration) -> Result<Option<RawObject>, AgentError> {
        let Some(agent) = self.host().running() else { return Ok(None) };
        let params = RawJson::of(&RawObject::default().with("cwd", &self.workspace_text()));
        match agent.request(method, params, Some(limit)).await {
            Ok(result) => result.parse().map(Some).map_err(|_| AgentError::Malformed(method.to_owned())),
            Err(error) if error.fault().is_some_and(|fault| fault.is_unknown_method()) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn invoke_command(&self, method: &str, params: RawJson, limit: Duration) -> Result<RawJson, AgentError> {
        self.host().ensure().await?.request(method, params, Some(limit)).await
    }
}
