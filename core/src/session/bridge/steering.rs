//! Messages for a running turn.

use acpd_ports::{PromptId, RawJson, RawObject, SessionId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{AcpSessionBridge, Result};
use crate::{
    access::Caller,
    session::{SessionError, machine::Session},
};

const MAX_MESSAGE_CHARS: usize = 16_384;
const MAX_ID_CHARS: usize = 128;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MidTurnMessage {
    #[schemars(length(min = 1, max = 16_384))]
    pub message: String,
    /// A message with one of the session's last 100 ids has no effect. By default acpd makes one.
    #[schemars(length(min = 1, max = 128))]
    pub message_id: Option<PromptId>,
    /// ACP image blocks.
    pub content: Option<Vec<RawObject>>,
}

impl AcpSessionBridge {
    /// Gives the message's id, or `None` if no prompt is pending. A message that the turn does not take runs next.
    pub async fn steer(&self, caller: &Caller, id: &SessionId, request: MidTurnMessage) -> Result<Option<PromptId>> {
        let MidTurnMessage { message, message_id, content } = request;
        let (text, images) = (message.trim(), content.unwrap_or_default());
        let invalid = |field, expected| Err(SessionError::Invalid { field, expected });
        if !(1..=MAX_MESSAGE_CHARS).contains(&text.chars().count()) {
            return invalid("message", "1 to 16,384 characters");
        }
        if message_id.as_ref().is_some_and(|id| !(1..=MAX_ID_CHARS).contains(&id.as_str().chars().count())) {
            return invalid("messageId", "1 to 128 characters");
        }
        if images.iter().any(|block| block.get("type") != Some("image")) {
            return invalid("content", "a list of image blocks");
        }
        let text = RawJson::of(&json!({ "type": "text", "text": text }));
        let blocks = [text].into_iter().chain(images.iter().map(RawJson::of)).collect();
        self.steer_with_blocks(caller, id, blocks, message_id).await
    }

    /// As [`Self::steer`], with any content.
    pub async fn steer_with_blocks(
        &self,
        caller: &Caller,
        id: &SessionId,
        blocks: Vec<RawJson>,
        message_id: Option<PromptId>,
    ) -> Result<Option<PromptId>> {
        let mut message = self.new_prompt(caller, blocks, RawObject::default())?;
        message.id = message_id.unwrap_or(message.id);
        let message_id = message.id.clone();
        Ok(self.admit_prompt(caller, id, message, Session::steer).await?.then_some(message_id))
    }
}
