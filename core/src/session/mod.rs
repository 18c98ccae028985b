//! Sessions: one agent conversation each, shared by many clients and recorded before anyone sees it.
//!
//! - `bridge` has the use-cases and the table of live sessions.
//! - `machine` is the state of one session, as a synchronous state machine.
//! - `driver` is the task that owns a machine, commits what it records and runs its effects.
//! - `feed` has what was committed last, and a `subscription` follows it.
//! - `agent` speaks ACP to the agent's process.
//! - `rules` judges permission requests.
//! - `history` reads the journal back for an `archive`, and `fold` makes a conversation of events.

mod agent;
mod archive;
mod bridge;
mod driver;
mod error;
mod feed;
mod fold;
mod followers;
mod form;
mod history;
mod limits;
mod machine;
mod mailbox;
mod neighbours;
mod oversize;
mod roots;
mod rules;
mod shared;
mod signal;
mod subscription;
mod tool_call;

pub use agent::{AgentInfo, REQUESTED_ID_KEY};
pub use archive::Archive;
pub(crate) use archive::Description;
pub use bridge::*;
pub use error::SessionError;
pub use feed::Delivery;
pub use fold::{Change, Fold, Item, ItemBody, Speaker, block_text};
pub(crate) use followers::FollowerPorts;
pub use followers::NoticeSettings;
pub(crate) use history::LARGE_READERS;
pub use history::{
    Conversation, ConversationHeading, Direction, ItemPage, ItemReader, ItemTail, Message, MessageBody, Snapshot,
    TextMessage, TextPart, TranscriptEvent, TranscriptPage, TranscriptRequest, TurnState, TurnStatus,
};
pub use limits::SessionLimits;
pub use machine::{
    AcceptedPrompt, AgentState, ContextLoss, Membership, Outcome, PendingInteraction, PendingPrompt, PermissionOption,
    SessionSummary, TurnOutcome, Vote, WaitingRequest, WorktreeInfo,
};
pub(crate) use neighbours::{Neighbours, SessionDirectory, Sought};
pub(crate) use roots::Roots;
pub use rules::{PermissionRules, RulesError};
pub(crate) use shared::Farewell;
pub use shared::SessionPorts;
pub use signal::{AgentQuestion, Notice, Signal, Subscriber};
pub(crate) use subscription::{Advance, Tail};
pub use subscription::{Standing, Subscription};
