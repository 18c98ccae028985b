//! What the agent has said of its unfinished tool calls, since a permission request may leave all of that out.

use std::collections::VecDeque;

use acpd_ports::RawObject;

use crate::session::{
    machine::{Update, UpdateKind},
    tool_call,
};

/// An agent asks about a call soon after it announces it, and runs only a few at once.
const MAX_CALLS: usize = 256;
const MAX_BYTES: usize = 16 << 20;

/// The call that was last spoken of comes first.
#[derive(Default)]
pub(super) struct KnownCalls(VecDeque<(String, RawObject)>);

impl KnownCalls {
    pub(super) fn observe(&mut self, updates: &[Update]) {
        for update in updates.iter().filter(|update| update.kind == UpdateKind::ToolCall) {
            self.merge(&update.body());
        }
    }

    /// The `toolCall` of a request, with what it leaves out filled in.
    pub(super) fn complete(&self, own: &RawObject) -> RawObject {
        let id = own.text("toolCallId");
        match self.0.iter().find(|(known, _)| Some(known) == id.as_ref()) {
            Some((_, known)) => tool_call::completed(own, known),
            None => own.clone(),
        }
    }

    pub(super) fn merge(&mut self, update: &RawObject) {
        let Some(id) = update.text("toolCallId") else { return };
        let known = self.0.iter().position(|(known, _)| *known == id).and_then(|at| self.0.remove(at));
        if tool_call::is_finished(update) {
            return;
        }
        let mut call = known.map(|(_, call)| call).unwrap_or_default();
        tool_call::merge(&mut call, update);
        self.0.truncate(MAX_CALLS - 1);
        let mut bytes = tool_call::size(&call);
        self.0.retain(|(_, other)| {
            bytes += tool_call::size(other);
            bytes <= MAX_BYTES
        });
        self.0.push_front((id, call));
    }
}
