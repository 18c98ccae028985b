//! A conversation for a screen: pages of items from the end, and then each item as it changes.
//!
//! Both fold from the start of a turn, so an item is the same whichever way it comes, and its event names it.

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    ops::ControlFlow,
};

use acpd_ports::{Epoch, EventLine, StorageError};

use super::walk::{History, Visitor};
use crate::session::fold::{Fold, Item, ItemBody};

const PAGE_ITEMS: usize = 100;
/// One item may be larger.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Debug)]
#[non_exhaustive]
pub struct ItemPage {
    /// The oldest first.
    pub items: Vec<Item>,
    pub has_earlier: bool,
    /// The items are as they stood after this event.
    pub last_event_id: u64,
    pub epoch: Epoch,
}

/// Follows the end of a conversation.
pub struct ItemTail {
    history: History,
    epoch: Epoch,
    changes: Changes,
}

/// The latest items that began before an event.
#[derive(Default)]
struct Latest {
    fold: Fold,
    before: u64,
    items: VecDeque<Item>,
    bytes: usize,
    has_dropped: bool,
}

/// The items that the events after `seen` have added or changed.
#[derive(Default)]
struct Changes {
    fold: Fold,
    seen: u64,
    /// The last event that is folded.
    read: u64,
    /// By their events.
    unsettled: BTreeSet<u64>,
    settled: Vec<Item>,
    bytes: usize,
}

impl History {
    /// The last items that began before the event `before`.
    pub(in crate::session) async fn item_page(&self, epoch: Epoch, before: u64) -> Result<ItemPage, StorageError> {
        let (mut before, mut latest) = (before.clamp(1, self.until + 1), Latest::default());
        while before > 1 && !latest.is_full() {
            let first = self.turn_start_before(before - 1).await?;
            let mut turn = self.forward(first, self.until, Latest { before, ..Latest::default() }).await?;
            turn.fold.take_rest().into_iter().for_each(|item| turn.keep(item));
            turn.items.append(&mut latest.items);
            turn.bytes += latest.bytes;
            turn.trim();
            (before, latest) = (first, turn);
        }
        let items = self.with_dropped_prompts_named(latest.items.into()).await?;
        Ok(ItemPage { items, has_earlier: latest.has_dropped || before > 1, last_event_id: self.until, epoch })
    }

    /// For a reader that has the items as they stood after the event `seen`.
    pub(in crate::session) async fn item_tail(self, epoch: Epoch, seen: u64) -> Result<ItemTail, StorageError> {
        let read = if (1..=self.until).contains(&seen) { self.turn_start_before(seen).await? - 1 } else { seen };
        Ok(ItemTail { history: self, epoch, changes: Changes { seen, read, ..Changes::default() } })
    }

    async fn with_dropped_prompts_named(&self, mut items: Vec<Item>) -> Result<Vec<Item>, StorageError> {
        for item in &mut items {
            if let ItemBody::PromptDropped { text: text @ None, .. } = &mut item.body {
                let earlier = Self { until: item.event, ..self.clone() };
                *text = earlier.ended_turn(item.prompt.clone()).await?.and_then(|turn| turn.prompt_text);
            }
        }
        Ok(items)
    }
}

impl ItemTail {
    /// The next changed items, of which there may be none, and the event that they reach.
    /// `None` if the session is gone, or its history is no longer the one that the reader has.
    pub async fn next(&mut self) -> Result<Option<(Vec<Item>, u64)>, StorageError> {
        let stored = self.history.journal.session(&self.history.session).await?;
        let seen = self.changes.seen;
        let Some(stored) = stored.filter(|now| now.record.epoch == self.epoch && now.last_event_id >= seen) else {
            return Ok(None);
        };
        self.history.until = stored.last_event_id;
        let changes = mem::take(&mut self.changes);
        self.changes = self.history.forward(changes.read + 1, self.history.until, changes).await?;
        Ok(Some((self.history.with_dropped_prompts_named(self.changes.take()).await?, self.changes.seen)))
    }

    /// Whether [`Self::next`] has given all that it found.
    pub fn is_at_end(&self) -> bool {
        self.changes.read >= self.history.until
    }
}

impl Latest {
    fn keep(&mut self, item: Item) {
        if item.event < self.before {
            self.bytes += item.size();
            self.items.push_back(item);
            self.trim();
        }
    }

    fn trim(&mut self) {
        while self.items.len() > PAGE_ITEMS || (self.bytes > PAGE_BYTES && self.items.len() > 1) {
            self.bytes -= self.items.pop_front().map_or(0, |item| item.size());
            self.has_dropped = true;
        }
    }

    fn is_full(&self) -> bool {
        self.has_dropped || self.items.len() == PAGE_ITEMS
    }
}

impl Visitor for Latest {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()> {
        self.fold.push(line.json);
        self.fold.take_settled().into_iter().for_each(|item| self.keep(item));
        let is_done =
            line.id >= self.before && self.fold.unsettled().next().is_none_or(|item| item.event >= self.before);
        if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Changes {
    fn take(&mut self) -> Vec<Item> {
        let (mut items, changed) = (mem::take(&mut self.settled), mem::take(&mut self.unsettled));
        items.extend(self.fold.unsettled().filter(|item| changed.contains(&item.event)).cloned());
        (self.seen, self.bytes) = (self.seen.max(self.read), 0);
        items
    }
}

impl Visitor for Changes {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()> {
        self.read = line.id;
        if let Some(change) = self.fold.push(line.json).filter(|_| line.id > self.seen) {
            self.unsettled.insert(change.item().event);
            self.bytes += line.json.len();
        }
        for item in self.fold.take_settled() {
            if self.unsettled.remove(&item.event) {
                self.settled.push(item);
            }
        }
        if self.bytes > PAGE_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
