//! Reads a whole conversation as items, a few at a time.

use std::{mem, sync::Arc, vec};

use acpd_ports::{SessionId, StorageError, Timestamp};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{transcript::TranscriptEvent, walk::History};
use crate::{
    pool::on_pool_if_large,
    session::fold::{Fold, Item, ItemBody, Occasion, Speaker},
};

/// So many readers may hold more than [`LARGE_BYTES`] at once. That bounds the memory of all exports together.
pub(crate) const LARGE_READERS: usize = 2;
const LARGE_BYTES: usize = 1 << 20;
/// What one call reads, unless no item is settled by then.
const SLICE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConversationHeading {
    pub session_id: SessionId,
    pub title: Option<String>,
    pub cwd: String,
    pub start_time: Timestamp,
    pub export_time: Timestamp,
}

pub struct ItemReader {
    pub heading: ConversationHeading,
    source: ItemSource,
    fold: Fold,
    large_readers: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
}

pub(in crate::session) enum ItemSource {
    /// `turns` is the number of prompts, if it is known.
    Journal { history: History, read: u64, turns: Option<u64> },
    /// A session that only the agent knows.
    Agent { items: vec::IntoIter<Item>, turns: u64 },
}

impl ItemSource {
    pub(in crate::session) fn of_transcript(events: Vec<TranscriptEvent>, time: Timestamp) -> Self {
        let mut fold = Fold::default();
        for update in events.into_iter().filter_map(|event| event.data.parse().ok()) {
            fold.push_update(update, Occasion { event: 0, time, prompt: None, by: None });
        }
        let items = fold.take_rest();
        let turns =
            items.iter().filter(|item| matches!(item.body, ItemBody::Text { speaker: Speaker::User, .. })).count();
        Self::Agent { items: items.into_iter(), turns: turns as u64 }
    }
}

impl ItemReader {
    pub(in crate::session) fn new(
        heading: ConversationHeading,
        source: ItemSource,
        large_readers: Arc<Semaphore>,
    ) -> Self {
        Self { heading, source, fold: Fold::default(), large_readers, permit: None }
    }

    pub async fn prompt_count(&self) -> Result<u64, StorageError> {
        match &self.source {
            ItemSource::Journal { turns: Some(turns), .. } | ItemSource::Agent { turns, .. } => Ok(*turns),
            ItemSource::Journal { history, .. } => history.count_turns(history.until).await,
        }
    }

    /// The next items; none at the end. Be done with the last ones by then, as their memory counts until this call.
    pub async fn next(&mut self) -> Result<Vec<Item>, StorageError> {
        let (history, read) = match &mut self.source {
            ItemSource::Journal { history, read, .. } => (history, read),
            ItemSource::Agent { items, .. } => return Ok(items.collect()),
        };
        let (mut items, mut sliced) = (Vec::new(), 0);
        while *read < history.until && (items.is_empty() || sliced < SLICE_BYTES) {
            if items.is_empty() && self.fold.kept_bytes() <= LARGE_BYTES {
                self.permit = None;
            }
            let mut batch = history.batch_after(*read).await?;
            let size = batch.bytes().len();
            if self.permit.is_none() && self.fold.kept_bytes() + size > LARGE_BYTES {
                // It is not held during the wait.
                drop(batch);
                self.permit = self.large_readers.clone().acquire_owned().await.ok();
                batch = history.batch_after(*read).await?;
            }
            (*read, sliced) = (batch.last_id(), sliced + size);
            let (mut fold, until) = (mem::take(&mut self.fold), history.until);
            let fold_batch = move || {
                batch.events().take_while(|line| line.id <= until).for_each(|line| drop(fold.push(line.json)));
                fold
            };
            self.fold = on_pool_if_large(size, fold_batch).await;
            items.extend(self.fold.take_settled());
            tokio::task::yield_now().await;
        }
        if *read >= history.until {
            items.extend(self.fold.take_rest());
        }
        Ok(items)
    }
}
