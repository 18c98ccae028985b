//! A session's events, as server-sent events.

use acpd_core::{
    hub::{HubError, HubView},
    session::{Delivery, Notice, Signal, Subscriber, Subscription},
};
use acpd_ports::{EventBatch, RawJson, RawObject};
use bytes::Bytes;
use futures_util::stream;
use hyper::Method;

use super::*;
use crate::{
    driving::{
        api::{Forwarder, Source},
        wire::{reply::WithHeader, sse},
    },
    this_process,
};

pub(super) fn declare(catalog: &mut Catalog) {
    let summary = "Follow a session; Last-Event-ID replays what came after that event";
    catalog.add(
        Operation::new("GET /session/{sessionId}/events", "events", Read, summary).media(&[sse::CONTENT_TYPE]),
        events,
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Follow {
    session_id: SessionId,
    /// Accepted for the reference's clients. acpd drops no slow reader.
    #[schemars(range(min = 16, max = 2048))]
    max_queued: Option<u64>,
    /// Starts with the current mode and model.
    snapshot: Option<bool>,
}

async fn events(
    ReadCall { source, call }: ReadCall,
    Follow { session_id, max_queued, snapshot }: Follow,
    _: Nothing,
) -> Reply<Nothing> {
    if max_queued.is_some_and(|max| !(16..=2048).contains(&max)) {
        return Err(Failure::input("maxQueued", "maxQueued: expected 16 to 2048"));
    }
    let mut subscription = source.subscribe(&session_id, Subscriber::Stream).await?;
    if let Some(position) = sse::Position::of(&call.headers) {
        position.apply(&mut subscription);
    }
    if snapshot == Some(true) {
        match (&source, &call.visitor.hub) {
            (Source::Here(site), _) => subscription.open_with(site.bridge.state_notice(&session_id).await?),
            (Source::Hub(view), Some(hub)) => {
                // An offline host cannot tell, and the stream goes on without it.
                if let Ok(notice) = state_on_host(view, &hub.forwarder, session_id).await {
                    subscription.open_with(notice);
                }
            }
            (Source::Hub(_), None) => {}
        }
    }
    let epoch = subscription.began.epoch.clone();
    let response = sse::response(stream::unfold(Some(subscription), next_frames), &call.visitor.principal);
    let stream_id = uuid::Uuid::new_v4().to_string();
    Ok(Answer::Media(response.with_header(sse::EPOCH, epoch.as_str()).with_header("x-qwen-sse-stream-id", &stream_id)))
}

async fn state_on_host(view: &HubView, forwarder: &Forwarder, session_id: SessionId) -> Result<Notice, HubError> {
    let to = view.to_session(&session_id, Read).await?;
    let overview = forwarder.ask(&to, Method::GET, &["session", session_id.as_str(), "overview"], None).await?.object();
    let (current_model_id, current_approval_mode) = (overview.text("model"), overview.text("mode"));
    Ok(Notice::SessionSnapshot { session_id, current_model_id, current_approval_mode, recording_degraded: false })
}

async fn next_frames(subscription: Option<Subscription>) -> Option<(Bytes, Option<Subscription>)> {
    let mut subscription = subscription?;
    loop {
        match subscription.next().await? {
            Delivery::Events(batch) => return Some((batch.framed(frames_of), Some(subscription))),
            Delivery::Signal(Signal::Notice(notice)) => {
                let is_last = notice.is_last();
                return Some((frame_of(&notice), (!is_last).then_some(subscription)));
            }
            Delivery::Signal(Signal::Extension { .. } | Signal::Question(_)) => {}
        }
    }
}

fn frames_of(batch: &EventBatch) -> Bytes {
    /// About what a frame adds to its event.
    const FRAMING_BYTES: usize = 48;
    let count = (batch.last_id() + 1 - batch.first_id()) as usize;
    let mut frames = Vec::with_capacity(batch.bytes().len() + count * FRAMING_BYTES);
    for event in batch.events() {
        for part in [
            b"id: ",
            itoa::Buffer::new().format(event.id).as_bytes(),
            b"\nevent: ",
            event.kind,
            b"\ndata: ",
            event.json,
            b"\n\n",
        ] {
            frames.extend_from_slice(part);
        }
    }
    frames.into()
}

fn frame_of(notice: &Notice) -> Bytes {
    let event: RawObject = RawJson::of(notice).parse().unwrap_or_default();
    let kind = event.text("type").unwrap_or_default();
    let meta = RawObject::default().with("serverTimestamp", &this_process::now().0);
    format!("event: {kind}\ndata: {}\n\n", RawJson::of(&event.with("v", &1).with("_meta", &meta)).as_str()).into()
}
