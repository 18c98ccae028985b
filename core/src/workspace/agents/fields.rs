//! What a client may set in a subagent, and the rule of each field.

use std::num::NonZeroU64;

use acpd_ports::RawJson;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{
    definition::{self, Hooks, MIN_PROMPT_CHARS, McpServers},
    document::Document,
    values::{ApprovalMode, Color, PermissionMode, RunConfig},
};
use crate::workspace::{Result, Scope, shared::require};

const MAX_TEXT_BYTES: usize = 256 << 10;
/// Of the tools in a list, and of the characters in each.
const MAX_TOOLS: usize = 256;

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewSubagent {
    pub scope: Scope,
    pub name: String,
}

/// An absent field stays as it is. Where a field can be `Some(None)`, a null clears it.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SubagentFields {
    pub description: Option<String>,
    pub system_prompt: Option<String>,
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Option<Vec<String>>,
    #[serde(deserialize_with = "given")]
    pub model: Option<Option<String>>,
    #[serde(deserialize_with = "given")]
    pub color: Option<Option<Color>>,
    #[serde(deserialize_with = "given")]
    pub approval_mode: Option<Option<ApprovalMode>>,
    #[serde(deserialize_with = "given")]
    pub permission_mode: Option<Option<PermissionMode>>,
    #[serde(deserialize_with = "given")]
    pub max_turns: Option<Option<NonZeroU64>>,
    pub background: Option<bool>,
    /// Merged by key.
    pub run_config: Option<RunConfig>,
    pub mcp_servers: Option<McpServers>,
    pub hooks: Option<Hooks>,
    /// Refused: it would run the subagent as another program.
    #[schemars(skip)]
    pub execution_backend: Option<RawJson>,
}

impl SubagentFields {
    pub(super) fn apply(self, document: &mut Document) -> Result<()> {
        require(self.execution_backend.is_none(), "executionBackend", "no value, since acpd does not write it")?;
        if let Some(description) = self.description {
            require(
                !description.trim().is_empty() && description.len() <= MAX_TEXT_BYTES,
                "description",
                "some text, up to 256 KiB",
            )?;
            document.set("description", Some(description));
        }
        if let Some(prompt) = self.system_prompt {
            let fits = prompt.trim().chars().count() >= MIN_PROMPT_CHARS && prompt.len() <= MAX_TEXT_BYTES;
            require(fits, "systemPrompt", "at least 10 characters, up to 256 KiB")?;
            document.body = prompt.trim().replace("\r\n", "\n");
        }
        for (key, names) in [("tools", self.tools), ("disallowedTools", self.disallowed_tools)] {
            let Some(names) = names else { continue };
            let is_name = |name: &String| !name.trim().is_empty() && name.chars().count() <= MAX_TOOLS;
            require(
                names.len() <= MAX_TOOLS && names.iter().all(is_name),
                key,
                "up to 256 names of up to 256 characters",
            )?;
            document.set(key, Some(names).filter(|names| !names.is_empty()));
        }
        if let Some(model) = self.model {
            require(model.as_ref().is_none_or(|model| !model.trim().is_empty()), "model", "the name of a model")?;
            document.set("model", model.filter(|model| model != "inherit"));
        }
        set_given(document, "color", self.color.map(|color| color.filter(|color| *color != Color::Auto)));
        set_given(document, "approvalMode", self.approval_mode);
        set_given(document, "permissionMode", self.permission_mode);
        set_given(document, "maxTurns", self.max_turns);
        set_given(document, "background", self.background.map(|background| background.then_some(true)));
        if let Some(RunConfig { max_time_minutes, max_turns }) = self.run_config {
            let is_positive = max_time_minutes.as_ref().is_none_or(|minutes| minutes.as_f64() > Some(0.0));
            require(is_positive, "runConfig", "a max_time_minutes above 0")?;
            let old: RunConfig = document.get("runConfig").unwrap_or_default();
            let merged = RunConfig {
                max_time_minutes: max_time_minutes.or(old.max_time_minutes),
                max_turns: max_turns.or(old.max_turns),
            };
            document.set("runConfig", Some(merged).filter(|config| *config != RunConfig::default()));
        }
        if let Some(mut servers) = self.mcp_servers {
            let is_whole = definition::unmask(&mut servers, document.get("mcpServers").unwrap_or_default());
            require(is_whole, "mcpServers", "real values where no secret is stored yet")?;
            document.set("mcpServers", Some(servers).filter(|servers| !servers.is_empty()));
        }
        set_given(document, "hooks", self.hooks.map(|hooks| Some(hooks).filter(|hooks| !hooks.is_empty())));
        Ok(())
    }
}

fn set_given(document: &mut Document, key: &str, given: Option<Option<impl Serialize>>) {
    if let Some(value) = given {
        document.set(key, value);
    }
}

fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
