//! What the agent says of itself in the handshake.

use acpd_ports::{AgentError, RawJson, RawObject};

use super::dialect::{self, Dialect, Extra};

pub(super) const PROTOCOL_VERSION: u64 = 1;

/// What the agent said of itself in the handshake.
#[derive(Clone, Debug, Default)]
pub struct AgentInfo {
    pub agent_info: Option<RawObject>,
    pub auth_methods: Vec<RawJson>,
    pub capabilities: RawObject,
    name: Option<String>,
    session_capabilities: RawObject,
    /// All of the result, for a daemon that takes the process up.
    pub(in crate::session) handshake: RawObject,
}

/// A way to take a session up again. An agent replays the history for a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum Recall {
    Load,
    Resume,
}

impl AgentInfo {
    /// From the result of `initialize`.
    pub(super) fn parse(result: &RawJson) -> Result<Self, AgentError> {
        let result: RawObject = result.parse().map_err(|_| AgentError::Malformed("initialize".to_owned()))?;
        if let Some(version) = result.get::<RawJson>("protocolVersion")
            && version.parse().ok() != Some(PROTOCOL_VERSION)
        {
            return Err(AgentError::CannotStart(format!(
                "it speaks ACP version {version:?}, and acpd speaks version 1"
            )));
        }
        let agent_info: Option<RawObject> = result.get("agentInfo");
        let capabilities: RawObject = result.get("agentCapabilities").unwrap_or_default();
        Ok(Self {
            name: agent_info.as_ref().and_then(|info| info.text("name")),
            session_capabilities: capabilities.get("sessionCapabilities").unwrap_or_default(),
            auth_methods: result.get("authMethods").unwrap_or_default(),
            agent_info,
            capabilities,
            handshake: result,
        })
    }

    /// Whether the agent has Qwen Code's extensions.
    pub fn is_qwen(&self) -> bool {
        dialect::is_qwen(self.name.as_deref())
    }

    pub(in crate::session) fn dialect(&self) -> &'static dyn Dialect {
        dialect::of_agent(self.name.as_deref())
    }

    /// The `preferred` way if the agent offers it, else the other.
    pub(super) fn recall(&self, preferred: Recall) -> Result<Recall, AgentError> {
        let load = (self.capabilities.get("loadSession") == Some(true)).then_some(Recall::Load);
        let resume = self.offers("resume").then_some(Recall::Resume);
        let offered = if preferred == Recall::Load { load.or(resume) } else { resume.or(load) };
        offered.ok_or_else(|| AgentError::Unsupported("loading or resuming a session".to_owned()))
    }

    /// Whether it can be sent messages in the middle of a turn.
    pub(in crate::session) fn takes_messages(&self) -> bool {
        let steering = self.handshake.get::<RawObject>("_meta").and_then(|meta| meta.get::<RawObject>("steering"));
        steering.is_some_and(|steering| steering.get("supported") == Some(true))
    }

    pub(super) fn close_method(&self) -> Option<&'static str> {
        self.dialect().method_for(Extra::Close).or(self.offers("close").then_some("session/close"))
    }

    pub(super) fn offers(&self, capability: &str) -> bool {
        self.session_capabilities.get::<RawObject>(capability).is_some()
    }
}
