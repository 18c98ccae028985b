//! Turns a session's events into notices, for those who were listening when they happened.

use std::{
    ops::ControlFlow,
    sync::{Arc, OnceLock},
    time::Duration,
};

use acpd_ports::{
    Clock, CursorStore, DecidedBy, EventLine, Listening, NoticeQueue, NoticeReceiver, QueuedNotice, RawJson, RawObject,
    RequestId, StorageError, Timestamp,
};
use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    couriers::Couriers,
    following::{Follower, Stretch},
};
use crate::{digest::sha256_label, session::history::Visitor, text::first_chars};

/// A notice is for a phone, and the console has the rest.
const MAX_TEXT_CHARS: usize = 4096;
const NOT_IN_LINK: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// Who is told when a session waits or a turn ends.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct NoticeSettings {
    pub receivers: Vec<Arc<dyn NoticeReceiver>>,
    /// Where people reach the console, without a slash at its end.
    pub console_url: String,
}

pub(super) struct Notifier {
    queue: Arc<dyn NoticeQueue>,
    settings: NoticeSettings,
    workspace: String,
    spans: OnceLock<Vec<Listening>>,
    couriers: Couriers,
}

/// An event that is worth a notice.
struct News {
    event: u64,
    kind: &'static str,
    time: Timestamp,
    data: RawObject,
}

#[derive(Default)]
struct Gatherer(Vec<News>);

impl Notifier {
    pub(super) fn new(
        queue: Arc<dyn NoticeQueue>,
        settings: NoticeSettings,
        workspace: String,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let couriers = Couriers::new(&queue, &settings.receivers, &clock);
        Self { queue, settings, workspace, spans: OnceLock::new(), couriers }
    }

    /// Records who listens from `now` on, and tells whether anybody does.
    pub(super) async fn start(&self, now: Timestamp) -> bool {
        let keys = Vec::from_iter(self.settings.receivers.iter().map(|receiver| receiver.key()));
        let spans = self.queue.enrol(keys.clone(), now).await.unwrap_or_else(|error| {
            tracing::warn!("notices of what happened before this start may be lost: {error}");
            keys.iter().map(|key| Listening::new(key.clone(), now, None)).collect()
        });
        if self.spans.set(spans).is_ok() {
            self.couriers.start();
        }
        !keys.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.couriers.are_idle()
    }

    pub(super) fn stop(&self) {
        self.couriers.stop();
    }

    fn notices_of(&self, news: News, Stretch { history, record, .. }: &Stretch) -> impl Iterator<Item = QueuedNotice> {
        let (News { event, kind, time, data }, session) = (news, &history.session);
        // A restored backup has another epoch, and must not give an old event a new id.
        let hash = sha256_label(RawJson::of(&(&self.workspace, session, event, time)).as_str().as_bytes());
        let id = format!("msg_{}", &hash[hash.len() - 32..]);
        let link =
            format!("{}/#/session/{}", self.settings.console_url, utf8_percent_encode(session.as_str(), NOT_IN_LINK));
        let data = data
            .with("sessionId", session)
            .with("workspaceCwd", &self.workspace)
            .with_optional("displayName", record.display_name.as_ref())
            .with("url", &link);
        let notice =
            RawObject::default().with("id", &id).with("type", kind).with("timestamp", &time).with("data", &data);
        let json = String::from(RawJson::of(&notice));
        let has_heard = move |span: &&Listening| span.since <= time && span.until.is_none_or(|until| time < until);
        let listeners = self.spans.get().into_iter().flatten().filter(has_heard);
        listeners.map(move |span| QueuedNotice::new(span.receiver.clone(), id.clone(), time, json.clone()))
    }
}

#[async_trait]
impl Follower for Notifier {
    fn store(&self) -> &dyn CursorStore {
        &*self.queue
    }

    fn waits_for_quiet(&self) -> Duration {
        Duration::ZERO
    }

    fn takes_whole_turns(&self) -> bool {
        false
    }

    async fn take(&self, stretch: Stretch) -> Result<(), StorageError> {
        let Stretch { history, after, record } = &stretch;
        let is_quiet = record.open_prompts.is_empty() && record.open_requests.is_empty();
        let is_old = is_quiet && self.spans.get().into_iter().flatten().all(|span| record.active_at() < span.since);
        let mut gathered = Gatherer::default();
        if !is_old {
            gathered = history.forward(after + 1, history.until, gathered).await?;
        }
        let notices = Vec::from_iter(gathered.0.into_iter().flat_map(|news| self.notices_of(news, &stretch)));
        let has_news = !notices.is_empty();
        self.queue.push(&history.session, notices, stretch.end()).await?;
        if has_news {
            self.couriers.wake();
        }
        Ok(())
    }
}

impl Visitor for Gatherer {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()> {
        if !line.is("session_update") {
            self.note(line);
        }
        ControlFlow::Continue(())
    }
}

impl Gatherer {
    fn note(&mut self, line: EventLine<'_>) -> Option<()> {
        let envelope = line.envelope().ok()?;
        let own: RawObject = serde_json::from_str(envelope.data.get()).ok()?;
        let text = |holder: &RawObject, key| holder.text(key).map(|text| first_chars(&text, MAX_TEXT_CHARS).to_owned());
        let data = RawObject::default().with_optional("promptId", envelope.prompt_id);
        let (kind, data) = match line.kind {
            b"turn_complete" => ("turn.completed", data.with("stopReason", &text(&own, "stopReason"))),
            b"turn_error" => {
                ("turn.failed", data.with("message", &text(&own, "message")).with_optional("code", text(&own, "code")))
            }
            b"permission_request" => {
                let call: RawObject = own.get("toolCall")?;
                let meta: RawObject = call.get("_meta").unwrap_or_default();
                let kind = if meta.get("qwenInteractionKind") == Some("user_question") {
                    "user_question"
                } else {
                    "permission"
                };
                let data = data.with("requestId", &own.text("requestId")).with("kind", kind);
                ("session.waiting", data.with("title", &text(&call, "title")))
            }
            b"permission_resolved" if own.get("decidedBy") == Some(DecidedBy::Rule) => {
                let request: Option<RequestId> = own.get("requestId");
                return self.0.pop_if(|news| news.data.get("requestId") == request).map(drop);
            }
            _ => return None,
        };
        self.0.push(News { event: line.id, kind, time: Timestamp(envelope.meta.server_timestamp), data });
        Some(())
    }
}
