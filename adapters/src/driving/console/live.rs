//! Pushes the list of sessions, or one session's events, as lines of JSON.
//!
//! It is a WebSocket because a browser allows only six HTTP/1.1 connections to a host, which a few tabs would use up.

use std::{sync::Arc, time::Duration};

use acpd_core::{
    access::Principal,
    session::{Delivery, Signal, Subscriber, Subscription},
};
use acpd_ports::{RawJson, RawObject, SessionId};
use futures_util::{SinkExt, StreamExt, stream, stream::BoxStream};
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::{Message, protocol::frame::coding::CloseCode};

use crate::driving::{
    api::{Area, Failure, Services, from_pairs},
    wire::{
        Peer, Problem, Request, Response, reply,
        websocket::{self, Socket},
    },
};

pub(crate) const LIVE: &str = "/console/live";
/// An empty message is sent after this much silence, so that the page notices a lost connection.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// Between two lists, however often the sessions change.
const LIST_PAUSE: Duration = Duration::from_millis(100);
const MAX_CLOSED_SESSIONS: usize = 200;

#[derive(Deserialize)]
struct Topic {
    session: Option<String>,
    after: Option<u64>,
    epoch: Option<String>,
}

pub(crate) async fn live(request: Request, peer: Peer, app: Arc<Services>, principal: Principal) -> Response {
    let query: Vec<_> =
        form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
    match follow(app, &query).await {
        Err(failure) => reply::problem(Problem::of(failure, Area::Session)),
        Ok(messages) => websocket::accept(request, peer, async move |mut socket, peer| {
            let _in_use = peer.place.begin_use();
            tokio::select! { () = push(&mut socket, messages) => {}, () = principal.revoked() => {}, () = peer.dismissed() => {} }
            websocket::close(socket, CloseCode::Normal).await;
        }),
    }
}

async fn follow(app: Arc<Services>, query: &[(String, String)]) -> Result<BoxStream<'static, String>, Failure> {
    let Topic { session: Some(session), after, epoch } = from_pairs(query)? else { return Ok(lists(app)) };
    let mut subscription = app.bridge.subscribe(&SessionId::from(session), Subscriber::Stream).await?;
    subscription.resume(after.unwrap_or(0), epoch.as_deref());
    let next = async |mut subscription: Subscription| {
        let lines = match subscription.next().await? {
            Delivery::Events(batch) => String::from_utf8_lossy(batch.bytes()).into_owned(),
            Delivery::Signal(Signal::Notice(notice)) => RawJson::of(&notice).into(),
            Delivery::Signal(_) => String::new(),
        };
        Some((lines, subscription))
    };
    Ok(stream::unfold(subscription, next).boxed())
}

fn lists(app: Arc<Services>) -> BoxStream<'static, String> {
    let mut changes = app.bridge.changes();
    changes.mark_changed();
    let next = |(app, mut changes, pause): (Arc<Services>, tokio::sync::watch::Receiver<()>, Duration)| async move {
        sleep(pause).await;
        changes.changed().await.ok()?;
        let sessions = app.bridge.recent_sessions(MAX_CLOSED_SESSIONS).await.ok()?;
        Some((RawJson::of(&RawObject::default().with("sessions", &sessions)).into(), (app, changes, LIST_PAUSE)))
    };
    stream::unfold((app, changes, Duration::ZERO), next).boxed()
}

async fn push(socket: &mut Socket, mut messages: BoxStream<'static, String>) {
    let (mut writer, mut reader) = socket.split();
    let write = async {
        while let Some(text) = timeout(HEARTBEAT, messages.next()).await.unwrap_or(Some(String::new())) {
            let Ok(()) = writer.send(Message::text(text)).await else { break };
        }
    };
    tokio::select! { () = write => {}, () = async { while let Some(Ok(_)) = reader.next().await {} } => {} }
}
