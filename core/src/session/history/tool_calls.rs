//! What the agent has said of its tool calls in the running turn.

use std::ops::ControlFlow;

use acpd_ports::{EventLine, RawObject, StorageError};

use super::walk::{History, Visitor, is_turn_end, update_of};

/// An agent asks about a call soon after it announces it.
const MAX_BYTES_READ: usize = 16 << 20;

#[derive(Default)]
struct Latest {
    updates: Vec<RawObject>,
    bytes_read: usize,
}

impl History {
    /// The oldest first.
    pub(in crate::session) async fn latest_tool_calls(&self) -> Result<Vec<RawObject>, StorageError> {
        let mut updates = self.backward(self.until, Latest::default()).await?.updates;
        updates.reverse();
        Ok(updates)
    }
}

impl Visitor for Latest {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()> {
        if is_turn_end(line) || self.bytes_read > MAX_BYTES_READ {
            return ControlFlow::Break(());
        }
        self.bytes_read += line.json.len();
        // The search costs far less than parsing.
        if memchr::memmem::find(line.json, b"toolCallId").is_some() {
            self.updates.extend(update_of(line).and_then(|update| update.parse().ok()));
        }
        ControlFlow::Continue(())
    }
}
