//! Pushes the entries of a conversation as they change, whether its session is live or closed.

use std::time::Duration;

use acpd_core::session::{Delivery, ItemTail, Notice, Signal, Subscriber, Subscription};
use acpd_ports::{RawJson, RawObject, SessionId};
use futures_util::{FutureExt, StreamExt, stream, stream::BoxStream};
use tokio::time::sleep;

use crate::driving::{api::Source, render};

/// Between two messages. A changed entry is sent whole, so a large one is sent less often.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_FOR_A_BYTE: Duration = Duration::from_micros(5);

struct Pusher {
    source: Source,
    session: SessionId,
    tail: ItemTail,
    /// It tells when to look again, and keeps the session from going idle.
    subscription: Option<Subscription>,
    /// `None` before the first message.
    pause: Option<Duration>,
}

/// Each message is `{entries, lastEventId}`, `{notice}`, or as the last one `{restart}` or `{error}`.
pub(super) fn changes(source: Source, session: SessionId, tail: ItemTail) -> BoxStream<'static, String> {
    let next = async |pusher: Option<Pusher>| {
        let mut pusher = pusher?;
        Some(match pusher.next().await {
            Ok(message) => (message, Some(pusher)),
            Err(last) => (RawJson::of(&last).into(), None),
        })
    };
    stream::unfold(Some(Pusher { source, session, tail, subscription: None, pause: None }), next).boxed()
}

impl Pusher {
    async fn next(&mut self) -> Result<String, RawObject> {
        loop {
            if let Some(notice) = self.wait().await {
                return Ok(RawJson::of(&RawObject::default().with("notice", &notice)).into());
            }
            let changed =
                self.tail.next().await.map_err(|error| RawObject::default().with("error", &error.to_string()))?;
            let (items, last_event_id) = changed.ok_or_else(|| RawObject::default().with("restart", &true))?;
            self.pause = Some(SHORTEST_PAUSE);
            if !items.is_empty() {
                let entries = render::entries(items).await;
                let message = RawObject::default().with("entries", &entries).with("lastEventId", &last_event_id);
                let message = String::from(RawJson::of(&message));
                self.pause = Some((PAUSE_FOR_A_BYTE * message.len() as u32).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
                return Ok(message);
            }
        }
    }

    /// Until there may be more. It gives a notice that a person should see.
    async fn wait(&mut self) -> Option<Notice> {
        if !self.tail.is_at_end() {
            return None;
        }
        let Some(subscription) = &mut self.subscription else {
            self.subscription = self.source.subscribe(&self.session, Subscriber::Stream).await.ok();
            if self.subscription.is_none() && self.pause.is_some() {
                sleep(LONGEST_PAUSE).await;
            }
            return None;
        };
        sleep(self.pause.unwrap_or_default()).await;
        let mut delivery = Some(subscription.next().await);
        while let Some(Some(next)) = delivery {
            if let Delivery::Signal(Signal::Notice(notice @ Notice::SessionRecordingDegraded { .. })) = next {
                return Some(notice);
            }
            delivery = subscription.next().now_or_never();
        }
        if delivery.is_some() {
            self.subscription = None;
        }
        None
    }
}
