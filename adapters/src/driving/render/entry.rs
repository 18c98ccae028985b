//! The items of a conversation, as a page shows them.

use acpd_core::session::{Item, ItemBody, Speaker};
use acpd_ports::{DecidedBy, PromptId, RawObject, Timestamp, TokenName, TurnError, Usage};
use schemars::JsonSchema;
use serde::Serialize;

use super::{MAX_RENDERED_BYTES, markdown, one_at_a_time};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ConversationEntry")]
pub(crate) struct Entry {
    /// The id of the event that began it. A later entry with the same key replaces this one.
    key: u64,
    time: Timestamp,
    prompt_id: Option<PromptId>,
    /// The named token that caused it.
    by: Option<TokenName>,
    /// `user`, `agent`, `thought`, `tool`, `plan`, `request`, `decision`, `queued`, `dropped`, `lost`, `note` or `end`.
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(flatten)]
    parts: Parts,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Parts {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// Sanitised, in place of `text`.
    #[serde(skip_serializing_if = "Option::is_none")]
    html: Option<String>,
    /// The events whose updates hold its images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    images: Vec<u64>,
    /// ACP's tool call, with all its updates.
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<RawObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<RawObject>>,
    /// The kind of the chosen option, or a turn's stop reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decided_by: Option<DecidedBy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<TurnError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

pub(crate) async fn entries(items: Vec<Item>) -> Vec<Entry> {
    one_at_a_time(move || items.into_iter().map(Entry::of).collect()).await
}

impl Entry {
    fn of(Item { event, time, prompt, by, body, images, .. }: Item) -> Self {
        let none = Parts::default();
        let (kind, parts) = match body {
            ItemBody::Text { speaker: Speaker::User, text, .. } => ("user", Parts { text: Some(text), images, ..none }),
            ItemBody::Text { speaker, text, continues_last } => {
                let html = (!continues_last && text.len() <= MAX_RENDERED_BYTES).then(|| markdown(&text));
                let parts = Parts { text: html.is_none().then_some(text), html, images, ..none };
                (if speaker == Speaker::Thought { "thought" } else { "agent" }, parts)
            }
            ItemBody::ToolCall(mut call) => {
                // Agents repeat the output there, and whole files.
                call.remove("_meta");
                ("tool", Parts { call: Some(call), ..none })
            }
            ItemBody::Plan(steps) => ("plan", Parts { steps: Some(steps), ..none }),
            ItemBody::Request { call, .. } => ("request", Parts { text: call.text("title"), ..none }),
            ItemBody::Decision { title, choice_kind, decided_by, rule, .. } => (
                "decision",
                Parts { text: Some(title), outcome: choice_kind, decided_by: Some(decided_by), rule, ..none },
            ),
            ItemBody::Queued => ("queued", none),
            ItemBody::PromptDropped { text, error } => ("dropped", Parts { text, error, ..none }),
            ItemBody::ContextLost { reason } => ("lost", Parts { text: Some(reason), ..none }),
            ItemBody::TurnEnded { stop_reason, usage } => {
                ("end", Parts { outcome: Some(stop_reason), usage: Some(usage), ..none })
            }
            ItemBody::TurnFailed { error, usage } => ("end", Parts { error: Some(error), usage: Some(usage), ..none }),
            ItemBody::Note(text) => ("note", Parts { text: Some(text), ..none }),
            _ => ("note", none),
        };
        Self { key: event, time, prompt_id: prompt, by, kind, parts }
    }
}
