//! The options of a permission request, and the answer to it.

use acpd_ports::{LossyText, RawObject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "outcome", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Outcome {
    Selected { option_id: String },
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Vote {
    pub outcome: Outcome,
    /// The answers to an agent's questions, by `answerKey`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<RawObject>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    pub option_id: String,
    #[serde(default, alias = "name")]
    pub label: LossyText,
    #[serde(default)]
    pub kind: String,
}

impl Vote {
    pub const CANCELLED: Self = Self { outcome: Outcome::Cancelled, answers: None };
}
