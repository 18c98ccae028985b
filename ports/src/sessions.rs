//! All that the workspace service may know of sessions and their agent.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Actor, AgentError, ClientId, RawJson, RawObject};

#[cfg_attr(feature = "mocks", mockall::automock)]
#[async_trait]
pub trait EventPublisher: Send + Sync {
    /// Resolves once every live session has recorded `event`, an object `{"type":…,"data":…}`.
    async fn publish(&self, event: RawJson, by: &Actor);
}

#[cfg_attr(feature = "mocks", mockall::automock)]
#[async_trait]
pub trait ClientRegistry: Send + Sync {
    /// Whether some live session has registered `client`.
    async fn is_known(&self, client: &ClientId) -> bool;
}

#[async_trait]
pub trait AgentControl: Send + Sync {
    fn is_running(&self) -> bool;

    /// `None` is the idle answer: no agent runs, or it lacks `method`. Never starts the agent.
    async fn query_status(&self, method: &str, limit: Duration) -> Result<Option<RawObject>, AgentError>;

    /// Starts the agent if need be.
    async fn invoke_command(&self, method: &str, params: RawJson, limit: Duration) -> Result<RawJson, AgentError>;

    /// Why the agent's last start failed, if it did.
    fn start_failure(&self) -> Option<AgentError> {
        None
    }
}
