use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentName, CostTally, PromptId, RawObject, RequestId, Worktree};

/// What is kept of a session beside its record. Its JSON is part of the storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionDetails {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SessionSource>,
    /// `None` if it is not known which agent has the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentName>,
    /// `None` if the session was stored without them.
    pub choices: Option<Choices>,
    /// The agent's titles do not replace a name that a person gave.
    pub is_named_by_person: bool,
    /// No prompt has reached the agent's session, so there is no memory to lose.
    pub is_agent_blank: bool,
    /// `None` if the history has turns that were not counted.
    pub turns_begun: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    /// What the agent is told with the next prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// ACP's `promptCapabilities` of the agent that last opened it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_capabilities: Option<RawObject>,
    /// The ids of the latest messages that were sent into a turn, so that a repeat has no effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub message_ids: Vec<PromptId>,
    /// By currency.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub costs: BTreeMap<String, CostTally>,
    /// The paths of each open request, for its entry in the audit trail after a crash.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub request_paths: BTreeMap<RequestId, Vec<String>>,
}

/// What clients have set. Agents forget it when they reload a session, so it is set again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Choices {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The params of `session/set_config_option`, by the option's id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, RawObject>,
}

/// The tag by which an application finds the sessions that it created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SessionSource {
    pub kind: String,
    pub id: Option<String>,
}

impl SessionDetails {
    pub fn has_worktree(&self) -> bool {
        self.worktree.as_ref().is_some_and(|worktree| !worktree.is_discarded)
    }
}

impl SessionSource {
    /// As a filter, this kind also takes the sessions that have no source.
    pub const DEFAULT_KIND: &str = "default";

    pub fn new(kind: String, id: Option<String>) -> Self {
        Self { kind, id }
    }

    /// Whether a session with `source` passes this filter.
    pub fn covers(&self, source: Option<&Self>) -> bool {
        match source {
            Some(source) => source.kind == self.kind && (self.id.is_none() || source.id == self.id),
            None => self.kind == Self::DEFAULT_KIND && self.id.is_none(),
        }
    }
}
