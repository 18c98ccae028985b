//! What all event streams have in common: headers, heartbeats, resumption, and an end when the token is revoked.

use std::{task::Poll, time::Duration};

use acpd_core::{access::Principal, session::Subscription};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{HeaderMap, body::Frame};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::{Response, header, reply::WithHeader};

pub(crate) const CONTENT_TYPE: &str = "text/event-stream";
pub(crate) const EPOCH: &str = "x-qwen-event-epoch";
/// Below the time after which proxies drop a silent connection.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// The last event that a client saw.
pub(crate) struct Position {
    pub event: u64,
    pub epoch: Option<String>,
}

impl Position {
    pub(crate) fn of(headers: &HeaderMap) -> Option<Self> {
        let digits = header(headers, "last-event-id")
            .filter(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit()))?;
        let epoch = header(headers, EPOCH).filter(|epoch| !epoch.is_empty()).map(str::to_owned);
        Some(Self { event: digits.parse().unwrap_or(u64::MAX), epoch })
    }

    pub(crate) fn apply(&self, subscription: &mut Subscription) {
        subscription.resume(self.event, self.epoch.as_deref());
    }
}

/// `frames` is polled only when the socket can take more, which is what keeps a slow reader cheap.
pub(crate) fn response(frames: impl Stream<Item = Bytes> + Send + 'static, principal: &Principal) -> Response {
    let mut frames = Box::pin(frames);
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let with_heartbeats = stream::poll_fn(move |context| match frames.poll_next_unpin(context) {
        Poll::Pending => heartbeat.poll_tick(context).map(|_| Some(Bytes::from_static(b": heartbeat\n\n"))),
        ready => ready,
    });
    let body =
        stream::iter([Bytes::from_static(b"retry: 3000\n\n")]).chain(with_heartbeats).take_until(principal.revoked());
    Response::new(StreamBody::new(body.map(|bytes| Ok(Frame::data(bytes)))).boxed_unsync())
        .with_header("content-type", CONTENT_TYPE)
        .with_header("cache-control", "no-cache, no-transform")
        .with_header("x-accel-buffering", "no")
}
