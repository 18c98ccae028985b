//! An agent's habits. Plain ACP is the default, and an agent that departs from it is known by its name.

mod demo;
mod qwen;

use acpd_ports::{RawJson, RawObject, SessionId};
pub use qwen::REQUESTED_ID_KEY;
pub(in crate::session) use qwen::hint_in;

use crate::session::machine::{AgentState, MODE, MODEL};

/// A request about one session, still without its `sessionId`.
pub(in crate::session) struct AgentCall {
    pub method: &'static str,
    pub params: RawObject,
}

/// What ACP has no method for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum Extra {
    Recap,
    /// The modes, models and options as they are now.
    Context,
    Commands,
    /// The history of a session that only the agent knows.
    Transcript,
    Rename,
    Close,
}

pub(in crate::session) trait Dialect: Send + Sync + std::fmt::Debug {
    /// The agent's own method for `extra`, if it has one.
    fn method_for(&self, _extra: Extra) -> Option<&'static str> {
        None
    }

    /// The params of `session/new`, made to ask for this id if the agent can be asked.
    fn asking_for_id(&self, params: RawObject, _id: &SessionId) -> RawObject {
        params
    }

    fn set_mode(&self, state: &AgentState, mode: &str, _plan_mode: Option<RawJson>) -> AgentCall {
        match state.option_id(MODE).filter(|_| state.modes.is_none()) {
            Some(option) => AgentCall::set_option(&option, mode),
            None => AgentCall { method: "session/set_mode", params: RawObject::default().with("modeId", mode) },
        }
    }

    /// `None` if the agent cannot switch.
    fn set_model(&self, state: &AgentState, model: &str) -> Option<AgentCall> {
        match state.option_id(MODEL) {
            Some(option) => Some(AgentCall::set_option(&option, model)),
            None => state.models.is_some().then(|| AgentCall::set_model(model)),
        }
    }

    /// Whether the options for the mode and the model are set through [`Self::set_mode`] and [`Self::set_model`].
    fn has_own_switches(&self) -> bool {
        false
    }

    /// Whether it takes its default mode from the workspace's `.qwen/settings.json`.
    fn reads_qwen_settings(&self) -> bool {
        false
    }

    /// The slash commands that change no setting and start no program, so that any prompter may use them.
    fn harmless_commands(&self) -> &'static [&'static str] {
        &["help", "compact", "context", "cost"]
    }
}

#[derive(Debug)]
struct Plain;

impl Dialect for Plain {}

/// By `agentInfo.name` in the agent's answer to `initialize`.
pub(super) fn of_agent(name: Option<&str>) -> &'static dyn Dialect {
    match name {
        Some(qwen::NAME) => &qwen::Qwen,
        Some(demo::NAME) => &demo::Demo,
        _ => &Plain,
    }
}

pub(super) fn is_qwen(name: Option<&str>) -> bool {
    name == Some(qwen::NAME)
}

impl AgentCall {
    fn set_option(option: &str, value: &str) -> Self {
        Self {
            method: "session/set_config_option",
            params: RawObject::default().with("configId", option).with("value", value),
        }
    }

    fn set_model(model: &str) -> Self {
        Self { method: "session/set_model", params: RawObject::default().with("modelId", model) }
    }
}
