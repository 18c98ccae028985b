//! The state of one turn, for clients that poll.

use std::ops::ControlFlow;

use acpd_ports::{EventLine, PromptId, RawJson, RawObject, SessionId, StorageError, TurnError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::walk::{History, Visitor, is_turn_end, is_user_chunk, prompt_of, update_of};
use crate::{
    session::{
        fold::{Change, Fold, Item, ItemBody, Speaker},
        machine::{OpenTurn, listed_text},
    },
    text::first_chars,
};

const MAX_TEXT_CHARS: usize = 32_768;

/// Times are milliseconds since 1970.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TurnStatus {
    pub session_id: SessionId,
    pub state: TurnState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_id: Option<PromptId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_text: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prompt_text_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<TurnError>,
    /// What the agent said after its last tool call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_text: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub result_truncated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TurnState {
    /// The session has had no prompt.
    Idle,
    Queued,
    Running,
    Completed,
    Cancelled,
    Error,
}

/// Walks back to the last event of a prompt, and on to its first.
struct Locator {
    /// `None` until the end of any prompt is found.
    prompt: Option<PromptId>,
    events: Option<(u64, u64)>,
    /// The earliest of its events so far is the user's own.
    is_at_start: bool,
}

struct Reader {
    status: TurnStatus,
    fold: Fold,
    result: String,
}

impl TurnStatus {
    pub(in crate::session) fn idle(session_id: SessionId) -> Self {
        Self {
            session_id,
            state: TurnState::Idle,
            prompt_id: None,
            prompt_text: None,
            prompt_text_truncated: false,
            queued_at: None,
            started_at: None,
            ended_at: None,
            stop_reason: None,
            error: None,
            result_text: None,
            result_truncated: false,
        }
    }

    pub(in crate::session) fn open(session_id: SessionId, turn: OpenTurn) -> Self {
        let mut status = Self {
            state: if turn.started_at.is_some() { TurnState::Running } else { TurnState::Queued },
            prompt_id: Some(turn.id),
            queued_at: Some(turn.queued_at.0),
            started_at: turn.started_at.map(|time| time.0),
            ..Self::idle(session_id)
        };
        (status.prompt_text, status.prompt_text_truncated) = cut(&turn.text);
        status
    }
}

impl History {
    /// Of the ended prompt with this id, or without one of the last that ended.
    pub(in crate::session) async fn ended_turn(
        &self,
        prompt: Option<PromptId>,
    ) -> Result<Option<TurnStatus>, StorageError> {
        let Locator { prompt, events, .. } =
            self.backward(self.until, Locator { prompt, events: None, is_at_start: false }).await?;
        let Some((first, last)) = events else { return Ok(None) };
        let status = TurnStatus { prompt_id: prompt, ..TurnStatus::idle(self.session.clone()) };
        let reader = Reader { status, fold: Fold::default(), result: String::new() };
        let Reader { mut status, result, .. } = self.forward(first, last, reader).await?;
        if !result.is_empty() {
            (status.result_text, status.result_truncated) = cut(&result);
        }
        Ok(Some(status))
    }
}

impl Visitor for Locator {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()> {
        let Some((first, _)) = &mut self.events else {
            if is_turn_end(line) && (self.prompt.is_none() || prompt_of(line) == self.prompt) {
                (self.prompt, self.events) = (prompt_of(line), Some((line.id, line.id)));
            }
            return ControlFlow::Continue(());
        };
        let is_its_own = prompt_of(line) == self.prompt;
        if is_its_own {
            (*first, self.is_at_start) = (line.id, is_user_chunk(line));
        }
        let is_done = if is_its_own { line.is("pending_prompt_added") } else { self.is_at_start };
        if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Visitor for Reader {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()> {
        if let Some(envelope) = line.envelope().ok().filter(|envelope| envelope.prompt_id == self.status.prompt_id) {
            self.note_prompt(line, envelope.data.get(), envelope.meta.server_timestamp);
            self.note_answer(line);
        }
        ControlFlow::Continue(())
    }
}

impl Reader {
    fn note_prompt(&mut self, line: EventLine<'_>, data: &str, time: i64) {
        let status = &mut self.status;
        status.queued_at.get_or_insert(time);
        let text = if line.is("pending_prompt_added") {
            serde_json::from_str::<RawObject>(data).ok().and_then(|data| data.text("text"))
        } else if is_user_chunk(line) {
            status.started_at.get_or_insert(time);
            let block = update_of(line).and_then(|update| update.parse::<RawObject>().ok()?.get::<RawJson>("content"));
            Some(listed_text(block.as_slice()))
        } else {
            None
        };
        // A prompt is known by its first text, which an image may precede.
        if let Some(text) = text.filter(|_| status.prompt_text.as_ref().is_none_or(|text| *text == listed_text(&[]))) {
            (status.prompt_text, status.prompt_text_truncated) = cut(&text);
        }
    }

    fn note_answer(&mut self, line: EventLine<'_>) {
        /// Enough for one character more than is given.
        const MAX_BYTES: usize = 4 * (MAX_TEXT_CHARS + 1);
        let status = &mut self.status;
        let said = match self.fold.push(line.json) {
            Some(Change::Extended {
                item: Item { body: ItemBody::Text { speaker: Speaker::Agent, .. }, .. },
                text,
            }) => text,
            Some(Change::Added(Item { body, time, .. })) => match body {
                ItemBody::Text { speaker: Speaker::Agent, text, .. } => text,
                ItemBody::ToolCall(_) => {
                    self.result.clear();
                    ""
                }
                ItemBody::PromptDropped { error: None, .. } => {
                    (status.state, status.ended_at) = (TurnState::Cancelled, Some(time.0));
                    status.stop_reason = Some("cancelled".to_owned());
                    ""
                }
                ItemBody::TurnEnded { stop_reason, .. } => {
                    status.state = if stop_reason == "cancelled" { TurnState::Cancelled } else { TurnState::Completed };
                    (status.stop_reason, status.ended_at) = (Some(stop_reason.clone()), Some(time.0));
                    ""
                }
                ItemBody::TurnFailed { error, .. } | ItemBody::PromptDropped { error: Some(error), .. } => {
                    (status.state, status.error, status.ended_at) =
                        (TurnState::Error, Some(error.clone()), Some(time.0));
                    ""
                }
                _ => "",
            },
            _ => "",
        };
        if self.result.len() < MAX_BYTES {
            self.result.push_str(first_chars(said, MAX_TEXT_CHARS + 1));
        }
        self.fold.take_settled();
    }
}

/// The text as it is given, and whether that is only its start.
fn cut(text: &str) -> (Option<String>, bool) {
    let start = first_chars(text, MAX_TEXT_CHARS);
    (Some(start.to_owned()), start.len() < text.len())
}
