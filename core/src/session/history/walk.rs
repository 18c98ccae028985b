//! Walks over events in either direction, one batch at a time, so that other sessions go on in between.

use std::{ops::ControlFlow, sync::Arc};

use acpd_ports::{EventBatch, EventJournal, EventLine, PromptId, RawJson, RawObject, SessionId, StorageError};
use serde::Deserialize;

use crate::pool::on_pool_if_large;

/// The events of one session up to `until`.
#[derive(Clone)]
pub(in crate::session) struct History {
    pub journal: Arc<dyn EventJournal>,
    pub session: SessionId,
    pub until: u64,
}

pub(in crate::session) trait Visitor: Send + 'static {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()>;
}

impl History {
    /// The events that follow `after`. It is an error if the next one is missing, so no part passes for the whole.
    pub(in crate::session) async fn batch_after(&self, after: u64) -> Result<EventBatch, StorageError> {
        let batch = self.journal.read_after(&self.session, after).await?;
        batch.filter(|batch| batch.first_id() == after + 1).ok_or_else(|| missing(after + 1))
    }

    /// The `update` of one `session_update` event.
    pub(in crate::session) async fn update_at(&self, id: u64) -> Result<Option<RawObject>, StorageError> {
        let batch = self.batch_after(id - 1).await?;
        Ok(batch.events().next().and_then(update_of).and_then(|update| update.parse().ok()))
    }

    /// Visits the events `first..=last`.
    pub(in crate::session) async fn forward<V: Visitor>(
        &self,
        first: u64,
        last: u64,
        mut visitor: V,
    ) -> Result<V, StorageError> {
        let (mut next, mut flow) = (first, ControlFlow::Continue(()));
        while next <= last && flow.is_continue() {
            let batch = self.batch_after(next - 1).await?;
            next = batch.last_id() + 1;
            let size = batch.bytes().len();
            let visit_all = move || {
                (batch.events().take_while(|line| line.id <= last).try_for_each(|line| visitor.visit(line)), visitor)
            };
            (flow, visitor) = on_pool_if_large(size, visit_all).await;
            tokio::task::yield_now().await;
        }
        Ok(visitor)
    }

    /// Visits the events from `last` back to the first.
    pub(super) async fn backward<V: Visitor>(&self, last: u64, mut visitor: V) -> Result<V, StorageError> {
        let (mut next, mut flow) = (last, ControlFlow::Continue(()));
        while next > 0 && flow.is_continue() {
            let batch = self.journal.read_around(&self.session, next).await?;
            let batch = batch.filter(|batch| batch.first_id() <= next).ok_or_else(|| missing(next))?;
            let (from, size) = (next, batch.bytes().len());
            next = batch.first_id() - 1;
            let visit_all = move || {
                let lines = Vec::from_iter(batch.events().take_while(|line| line.id <= from));
                (lines.into_iter().rev().try_for_each(|line| visitor.visit(line)), visitor)
            };
            (flow, visitor) = on_pool_if_large(size, visit_all).await;
            tokio::task::yield_now().await;
        }
        Ok(visitor)
    }
}

fn missing(event: u64) -> StorageError {
    StorageError::Damaged(format!("event {event} is missing"))
}

pub(super) fn update_of(line: EventLine<'_>) -> Option<RawJson> {
    update_as(line)
}

pub(super) fn prompt_of(line: EventLine<'_>) -> Option<PromptId> {
    line.envelope().ok()?.prompt_id
}

pub(in crate::session) fn is_turn_end(line: EventLine<'_>) -> bool {
    line.is("turn_complete") || line.is("turn_error")
}

pub(in crate::session) fn is_user_chunk(line: EventLine<'_>) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Kind {
        session_update: String,
    }
    const KIND: &str = "user_message_chunk";
    // The search costs far less than parsing, and rules out nearly every event.
    memchr::memmem::find(line.json, KIND.as_bytes()).is_some()
        && update_as(line).is_some_and(|Kind { session_update }| session_update == KIND)
}

fn update_as<'a, T: Deserialize<'a>>(line: EventLine<'a>) -> Option<T> {
    #[derive(Deserialize)]
    struct Event<T> {
        data: Data<T>,
    }
    #[derive(Deserialize)]
    struct Data<T> {
        update: T,
    }
    if !line.is("session_update") {
        return None;
    }
    serde_json::from_slice::<Event<T>>(line.json).ok().map(|event| event.data.update)
}
