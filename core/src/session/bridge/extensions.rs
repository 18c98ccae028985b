//! Calls that pass through to the agent.

use std::sync::Arc;

use acpd_ports::{AgentError, RawJson, RawObject};

use super::{AcpSessionBridge, Result};
use crate::{
    access::{Action, Caller},
    session::{
        AgentInfo, SessionError,
        agent::{Agent, Held},
        machine::addressed_to,
    },
};

impl AcpSessionBridge {
    /// What the agent says of itself. It is started for this only in a trusted workspace.
    pub async fn introduce_agent(&self) -> Option<AgentInfo> {
        if self.0.gate.require_trust().is_ok() {
            // The failure is logged, and the first session reports it.
            drop(self.host().ensure().await);
        }
        self.running_agent()
    }

    pub fn running_agent(&self) -> Option<AgentInfo> {
        self.host().running().map(|agent| agent.info().clone())
    }

    /// Accepted without a call if the agent lists no way to sign in.
    pub async fn authenticate(&self, params: RawJson) -> Result<RawJson> {
        match self.introduce_agent().await {
            Some(agent) if !agent.auth_methods.is_empty() => {
                Ok(self.host().ensure().await?.request("authenticate", params, None).await?)
            }
            _ => Ok(RawJson::of(&RawObject::default())),
        }
    }

    /// Forwards a request that acpd does not know, for the caller's session if it has one. Gives the agent's answer.
    pub async fn call_extension(&self, caller: &Caller, method: &str, params: RawJson) -> Result<RawJson> {
        let (agent, params) = self.address(caller, method, params).await?;
        Ok(agent.request(method, params, None).await?)
    }

    pub async fn notify_extension(&self, caller: &Caller, method: &str, params: RawJson) -> Result<()> {
        self.address(caller, method, params).await.map(|(agent, params)| agent.notify(method, &params, None))
    }

    async fn address(&self, caller: &Caller, method: &str, params: RawJson) -> Result<(Arc<Agent>, RawJson)> {
        // Qwen Code takes `qwen/control/…` from its parent as privileged, so only ACP's form of an extension goes on.
        if !method.starts_with('_') {
            return Err(AgentError::Unsupported("this method".to_owned()).into());
        }
        caller.may(Action::Configure)?;
        if let Some(id) = &caller.context.session {
            let Held { agent, id } = self.live(id).await?.held().await?;
            return Ok((agent, addressed_to(params, &id)));
        }
        if self.host().running().is_none() {
            self.0.gate.require_trust().map_err(SessionError::Untrusted)?;
        }
        Ok((self.host().ensure().await?, params))
    }
}
