//! A session's latest turns, compacted so that a client can open it in one reply. They are read from the end.

use std::{collections::HashSet, ops::ControlFlow};

use acpd_ports::{Epoch, EventLine, PromptId, RawJson, StorageError};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{
    compactor::{Calls, CompactTurn, Compactor, Fit},
    walk::{History, Visitor, is_turn_end, is_user_chunk, prompt_of},
};

/// The running turn may take this much, however low the limit of the finished ones is.
const LIVE_BYTES: usize = 8 << 20;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// The finished turns.
    pub compacted_replay: Vec<RawJson>,
    /// The running turn.
    pub live_journal: Vec<RawJson>,
    pub last_event_id: u64,
    pub event_epoch: Epoch,
}

/// A turn with the events that follow it before the next, or the events before the first turn.
struct Span {
    first: u64,
    last: u64,
    is_turn: bool,
    is_running: bool,
}

/// Walks back to the first event of a turn.
#[derive(Default)]
struct TurnStart {
    ended: HashSet<PromptId>,
    /// The earliest user's chunk so far, with its prompt, unless an earlier event has shown that to be the agent's.
    found: Option<(u64, Option<PromptId>)>,
}

impl History {
    /// `turns_begun` is the number of turns in the whole history, if that is known.
    pub(in crate::session) async fn snapshot(
        &self,
        event_epoch: Epoch,
        max_bytes: usize,
        turns_begun: Option<u64>,
    ) -> Result<Snapshot, StorageError> {
        let (mut finished, mut live) = (Vec::<CompactTurn>::new(), None);
        let (mut unread, mut room, mut kept_turns) = (self.until, max_bytes, 0);
        while unread > 0 {
            let span = self.span_ending_at(unread).await?;
            if span.is_running && span.last == self.until {
                live = self.fitted(&span, Calls::AsTheyCame, Fit::Tail, max_bytes.max(LIVE_BYTES)).await?;
            } else {
                // However large the latest turn is, some of it is shown.
                let last_resort = if finished.is_empty() { Fit::Tail } else { Fit::Shortened };
                let turn = self.fitted(&span, Calls::Folded, last_resort, max_bytes).await?;
                let Some(turn) = turn.filter(|turn| turn.bytes <= room) else { break };
                room -= turn.bytes;
                finished.push(turn);
            }
            (unread, kept_turns) = (span.first - 1, kept_turns + u64::from(span.is_turn));
        }

        let is_whole = unread == 0 && finished.iter().chain(&live).all(|turn| turn.is_whole);
        let dropped_events = unread + finished.iter().chain(&live).map(|turn| turn.dropped_events as u64).sum::<u64>();
        let mut compacted_replay: Vec<RawJson> = finished.into_iter().rev().flat_map(|turn| turn.events).collect();
        if !is_whole {
            let dropped_turns = match turns_begun {
                Some(all) if unread > 0 => all.saturating_sub(kept_turns),
                _ => self.count_turns(unread).await?,
            };
            let notice = json!({ "v": 1, "type": "history_truncated", "data": {
                "reason": "replay_window_exceeded",
                "truncatedEvents": dropped_events,
                "retainedEvents": compacted_replay.len(),
                "truncatedTurns": dropped_turns,
                "maxBytes": max_bytes,
                "fullTranscriptAvailable": true,
            }});
            compacted_replay.insert(0, RawJson::of(&notice));
        }
        let live_journal = live.map(|turn| turn.events).unwrap_or_default();
        Ok(Snapshot { compacted_replay, live_journal, last_event_id: self.until, event_epoch })
    }

    /// The turns that began up to the event `last`. This reads them all.
    pub(in crate::session) async fn count_turns(&self, mut last: u64) -> Result<u64, StorageError> {
        let mut count = 0;
        while last > 0 {
            let span = self.span_ending_at(last).await?;
            (last, count) = (span.first - 1, count + u64::from(span.is_turn));
        }
        Ok(count)
    }

    /// The first event of the turn that `event` is in or follows.
    pub(super) async fn turn_start_before(&self, event: u64) -> Result<u64, StorageError> {
        Ok(self.span_ending_at(event).await?.first)
    }

    async fn span_ending_at(&self, last: u64) -> Result<Span, StorageError> {
        let TurnStart { ended, found } = self.backward(last, TurnStart::default()).await?;
        Ok(match found {
            Some((first, prompt)) => {
                Span { first, last, is_turn: true, is_running: prompt.is_some_and(|prompt| !ended.contains(&prompt)) }
            }
            None => Span { first: 1, last, is_turn: false, is_running: false },
        })
    }

    async fn fitted(
        &self,
        span: &Span,
        calls: Calls,
        last_resort: Fit,
        max_bytes: usize,
    ) -> Result<Option<CompactTurn>, StorageError> {
        for fit in [Fit::Whole, last_resort] {
            if let Some(turn) =
                self.forward(span.first, span.last, Compactor::new(fit, calls, max_bytes)).await?.finish()
            {
                return Ok(Some(turn));
            }
        }
        Ok(None)
    }
}

impl Visitor for TurnStart {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()> {
        let Some((first, prompt)) = &mut self.found else {
            if is_turn_end(line) {
                self.ended.extend(prompt_of(line));
            } else if is_user_chunk(line) {
                self.found = Some((line.id, prompt_of(line)));
            }
            return ControlFlow::Continue(());
        };
        if prompt_of(line) != *prompt || line.is("pending_prompt_added") {
            return ControlFlow::Break(());
        }
        if is_user_chunk(line) || line.is("pending_prompt_started") {
            *first = line.id;
        } else if prompt.is_some() {
            self.found = None;
        } else {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}
