//! Turns a session's events into what search and usage need.

use std::{collections::HashSet, mem, sync::Arc, time::Duration};

use acpd_ports::{
    CursorStore, EventBatch, EventLine, HistoryIndex, IndexEntries, MAX_PHRASE_CHARS, PromptId, RawObject,
    StorageError, Timestamp,
};
use async_trait::async_trait;

use super::following::{Follower, Stretch};
use crate::{
    pool::on_pool,
    session::{
        fold::{Fold, Item, ItemBody, Speaker},
        history::{is_turn_end, is_user_chunk},
    },
};

/// A search catches up by itself, so there is no hurry, and turns have the machine to themselves.
const QUIET: Duration = Duration::from_secs(2);
/// Of the events that are folded and stored in one go.
const STEP_BYTES: usize = 1 << 20;
/// The smaller they are, the less text a search must read for each that the index names.
const PIECE_BYTES: usize = 4 << 10;

pub(super) struct Indexer(pub Arc<dyn HistoryIndex>);

#[derive(Default)]
struct Digest {
    fold: Fold,
    /// The end of the last message, since a very long one comes in parts.
    last_words: String,
    /// The prompts that have had a turn, and have not ended.
    begun: HashSet<PromptId>,
    entries: IndexEntries,
}

#[async_trait]
impl Follower for Indexer {
    fn store(&self) -> &dyn CursorStore {
        &*self.0
    }

    fn waits_for_quiet(&self) -> Duration {
        QUIET
    }

    fn takes_whole_turns(&self) -> bool {
        true
    }

    async fn take(&self, stretch: Stretch) -> Result<(), StorageError> {
        let (history, mut read, mut digest) = (&stretch.history, stretch.after, Digest::default());
        self.0.drop_unfinished(&history.session).await?;
        while read < history.until {
            let (mut batches, mut bytes, until) = (Vec::new(), 0, history.until);
            while read < until && bytes < STEP_BYTES {
                let batch = history.batch_after(read).await?;
                (read, bytes) = (batch.last_id(), bytes + batch.bytes().len());
                batches.push(batch);
                tokio::task::yield_now().await;
            }
            digest = on_pool(move || digest.with(&batches, until)).await;
            let mut entries = mem::take(&mut digest.entries);
            entries.finish = (read >= until).then(|| (stretch.end(), stretch.record.active_at()));
            self.0.add(&history.session, entries).await?;
        }
        Ok(())
    }
}

impl Digest {
    /// `until` is the last event of the stretch.
    fn with(mut self, batches: &[EventBatch], until: u64) -> Self {
        for line in batches.iter().flat_map(EventBatch::events).take_while(|line| line.id <= until) {
            self.fold.push(line.json);
            let items = if line.id == until { self.fold.take_rest() } else { self.fold.take_settled() };
            items.into_iter().for_each(|item| self.add_text(item));
            self.note_turn(line);
        }
        self
    }

    /// Only a turn that an agent ran counts.
    fn note_turn(&mut self, line: EventLine<'_>) {
        let is_end = is_turn_end(line);
        if !is_end && !is_user_chunk(line) {
            return;
        }
        let Some((envelope, prompt)) = line.envelope().ok().and_then(|own| own.prompt_id.clone().map(|id| (own, id)))
        else {
            return;
        };
        if !is_end {
            self.begun.insert(prompt);
            return;
        }
        let data: RawObject = serde_json::from_str(envelope.data.get()).unwrap_or_default();
        if self.begun.remove(&prompt) && data.get("started") != Some(false) {
            self.entries.turns.push((Timestamp(envelope.meta.server_timestamp), data.get("usage").unwrap_or_default()));
        }
    }

    /// Each piece repeats the end of the one before, so that no phrase lies between two.
    fn add_text(&mut self, item: Item) {
        let ItemBody::Text { speaker: Speaker::User | Speaker::Agent, text, continues_last } = item.body else {
            return;
        };
        if !continues_last {
            self.last_words.clear();
        }
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (next, later) = rest.split_at(rest.ceil_char_boundary(PIECE_BYTES));
            let piece = mem::take(&mut self.last_words) + next;
            let overlap = piece.char_indices().nth_back(MAX_PHRASE_CHARS).map_or(0, |(at, _)| at);
            piece[overlap..].clone_into(&mut self.last_words);
            self.entries.pieces.push(piece);
            rest = later;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_longest_phrase_lies_within_one_piece_wherever_it_stands_in_a_very_long_message() {
        let chunks = Vec::from_iter((0..3000).map(|number| format!("{number:é>100}")));
        let mut lines = Vec::new();
        for (text, id) in chunks.iter().zip(1..) {
            let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
            EventBatch::begin_line(&mut lines, id);
            lines.extend(format!("\"type\":\"session_update\",\"data\":{}}}\n", json!({ "update": update })).bytes());
        }
        let pieces = Digest::default().with(&[EventBatch::new(1, 3000, lines)], 3000).entries.pieces;
        assert!(pieces.iter().all(|piece| piece.len() < 2 * PIECE_BYTES));
        let mut rest = &pieces[..];
        for phrase in chunks.windows(2).map(<[String]>::concat) {
            rest = &rest[rest.iter().position(|piece| piece.contains(&phrase)).unwrap()..];
        }
    }
}
