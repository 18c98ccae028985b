//! Qwen Code.

use acpd_ports::{RawJson, RawObject, SessionId};

use super::{AgentCall, Dialect, Extra};
use crate::session::machine::{AgentState, Hint};

pub(super) const NAME: &str = "qwen-code";
/// The `_meta` key by which Qwen Code takes the id for a new session.
pub const REQUESTED_ID_KEY: &str = "qwen-code/sessionId";

#[derive(Debug)]
pub(super) struct Qwen;

impl Dialect for Qwen {
    fn method_for(&self, extra: Extra) -> Option<&'static str> {
        Some(match extra {
            Extra::Recap => "qwen/control/session/recap",
            Extra::Context => "qwen/status/session/context",
            Extra::Commands => "qwen/status/session/supported_commands",
            Extra::Transcript => "qwen/status/session/transcript",
            Extra::Rename => "qwen/control/session/title",
            Extra::Close => "qwen/control/session/close",
        })
    }

    fn asking_for_id(&self, params: RawObject, id: &SessionId) -> RawObject {
        let meta: RawObject = params.get("_meta").unwrap_or_default();
        params.with("_meta", &meta.with(REQUESTED_ID_KEY, id))
    }

    fn set_mode(&self, _: &AgentState, mode: &str, plan_mode: Option<RawJson>) -> AgentCall {
        let params = RawObject::default().with("mode", mode).with_optional("planMode", plan_mode);
        AgentCall { method: "qwen/control/session/approval_mode", params }
    }

    fn set_model(&self, _: &AgentState, model: &str) -> Option<AgentCall> {
        Some(AgentCall::set_model(model))
    }

    fn has_own_switches(&self) -> bool {
        true
    }

    fn reads_qwen_settings(&self) -> bool {
        true
    }

    fn harmless_commands(&self) -> &'static [&'static str] {
        &["help", "compress", "context", "about", "tools"]
    }
}

/// Reads one of Qwen Code's notifications. Their names are unmistakable, so they are taken from any agent.
pub(in crate::session) fn hint_in(method: &str, params: &RawObject) -> Option<Hint> {
    Some(match method.strip_prefix("qwen/notify/session/")? {
        "mode-update" => Hint::Mode(params.text("currentModeId")?),
        "model-update" => Hint::Model(params.text("currentModelId")?),
        "title-update" => {
            Hint::Title { title: params.text("title")?, is_manual: params.get("titleSource") == Some("manual") }
        }
        "prompt-suggestion" => {
            Hint::Suggestion { suggestion: params.get("suggestion")?, prompt_id: params.get("promptId")? }
        }
        _ => return None,
    })
}
