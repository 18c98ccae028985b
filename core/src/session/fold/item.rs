//! The parts of a conversation.

use acpd_ports::{DecidedBy, PromptId, RawObject, RequestId, Timestamp, TokenName, TurnError, Usage};

use crate::session::tool_call;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Item {
    /// Counts from 0 in one fold.
    pub number: u64,
    /// The id of the event that began it, or 0 if that has none.
    pub event: u64,
    pub time: Timestamp,
    pub prompt: Option<PromptId>,
    /// The named token that caused it.
    pub by: Option<TokenName>,
    pub body: ItemBody,
    /// The events that hold the images of a text.
    pub images: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ItemBody {
    /// Files and images stand in the text by their names. A very long text comes as several items.
    Text {
        speaker: Speaker,
        text: String,
        continues_last: bool,
    },
    /// With all its updates merged.
    ToolCall(RawObject),
    /// ACP's entries.
    Plan(Vec<RawObject>),
    /// `call` has what the request left to the updates of its tool call.
    Request {
        id: RequestId,
        call: RawObject,
    },
    /// `choice` is the label of the chosen option, and `None` if the request was cancelled.
    Decision {
        title: String,
        choice: Option<String>,
        /// ACP's kind of that option, such as `allow_once`.
        choice_kind: Option<String>,
        decided_by: DecidedBy,
        rule: Option<usize>,
    },
    /// A prompt waits behind the running turn.
    Queued,
    ContextLost {
        reason: String,
    },
    TurnEnded {
        stop_reason: String,
        usage: Usage,
    },
    TurnFailed {
        error: TurnError,
        usage: Usage,
    },
    /// A queued prompt has ended with no turn: with an error, or because it was removed.
    PromptDropped {
        /// `None` if it was queued before the first event of this fold.
        text: Option<String>,
        error: Option<TurnError>,
    },
    /// Something that was done to the session or its files, as a sentence.
    Note(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Speaker {
    User,
    Agent,
    /// The agent, to itself.
    Thought,
}

/// What one event does to the conversation.
#[derive(Debug)]
#[non_exhaustive]
pub enum Change<'a> {
    Added(&'a Item),
    /// `text` was appended to the item's.
    Extended {
        item: &'a Item,
        text: &'a str,
    },
    /// A tool call was updated.
    Revised {
        item: &'a Item,
        former_title: Option<String>,
        former_status: Option<String>,
    },
}

impl Change<'_> {
    pub fn item(&self) -> &Item {
        let (Self::Added(item) | Self::Extended { item, .. } | Self::Revised { item, .. }) = self;
        item
    }
}

impl Item {
    /// About the memory that it holds.
    pub(in crate::session) fn size(&self) -> usize {
        let content = match &self.body {
            ItemBody::Text { text, .. } => text.len(),
            ItemBody::ToolCall(call) | ItemBody::Request { call, .. } => tool_call::size(call),
            ItemBody::Plan(entries) => entries.iter().map(tool_call::size).sum(),
            ItemBody::TurnFailed { error, .. } => error.message.len(),
            ItemBody::Note(text) | ItemBody::PromptDropped { text: Some(text), .. } => text.len(),
            _ => 0,
        };
        size_of::<Self>() + content
    }

    pub(super) fn is_unfinished_call(&self) -> bool {
        matches!(&self.body, ItemBody::ToolCall(call) if !tool_call::is_finished(call))
    }
}
