//! The values that a subagent's fields can have.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_time_minutes: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Color {
    Auto,
    Red,
    Blue,
    Green,
    Yellow,
    Purple,
    Orange,
    Pink,
    Cyan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalMode {
    Plan,
    Default,
    AutoEdit,
    Auto,
    Yolo,
    Bubble,
}

/// Claude's names for the approval modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    AcceptEdits,
    Auto,
    BypassPermissions,
    Default,
    DontAsk,
    Plan,
}

impl From<PermissionMode> for ApprovalMode {
    fn from(mode: PermissionMode) -> Self {
        match mode {
            PermissionMode::AcceptEdits | PermissionMode::Auto => Self::AutoEdit,
            PermissionMode::BypassPermissions => Self::Yolo,
            PermissionMode::Default | PermissionMode::DontAsk => Self::Default,
            PermissionMode::Plan => Self::Plan,
        }
    }
}
