//! Pushes the list of sessions, or one session's events or conversation, as lines of JSON.
//!
//! It is a WebSocket because a browser allows only six HTTP/1.1 connections to a host, which a few tabs would use up.

use std::time::Duration;

use acpd_core::session::{Delivery, Signal, Subscriber, Subscription};
use acpd_ports::{RawJson, SessionId};
use futures_util::{SinkExt, StreamExt, stream, stream::BoxStream};
use serde::Deserialize;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::{Message, protocol::frame::coding::CloseCode};

use super::{conversation, lists};
use crate::driving::{
    api::{Area, Failure, Visitor, from_pairs},
    wire::{
        Peer, Problem, Request, Response, reply,
        websocket::{self, Socket},
    },
};

pub(crate) const LIVE: &str = "/console/live";
/// An empty message is sent after this much silence, so that the page notices a lost connection.
const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Topic {
    session: Option<String>,
    /// With it, the session's entries come in place of its events.
    conversation: Option<bool>,
    /// That of the session, for when two have its id.
    workspace: Option<String>,
    after: Option<u64>,
    epoch: Option<String>,
}

pub(crate) async fn live(request: Request, peer: Peer, visitor: Visitor) -> Response {
    let query: Vec<_> =
        form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
    match follow(visitor.clone(), &query).await {
        Err(failure) => reply::problem(Problem::of(failure, Area::Session)),
        Ok(messages) => websocket::accept(request, peer, async move |mut socket, peer| {
            let _in_use = peer.place.begin_use();
            tokio::select! { () = push(&mut socket, messages) => {}, () = visitor.principal.revoked() => {}, () = peer.dismissed() => {} }
            websocket::close(socket, CloseCode::Normal).await;
        }),
    }
}

async fn follow(mut visitor: Visitor, query: &[(String, String)]) -> Result<BoxStream<'static, String>, Failure> {
    let Topic { session, conversation, workspace, after, epoch } = from_pairs(query)?;
    if let Some(selector) = workspace {
        visitor.narrow(&selector).await?;
    }
    let Some(session) = session.map(SessionId::from) else { return Ok(lists::of(visitor)) };
    let source = visitor.source_of(&session).await?;
    if conversation == Some(true) {
        let tail =
            source.archive(&session).await?.item_tail(epoch.unwrap_or_default().into(), after.unwrap_or(0)).await?;
        return Ok(conversation::changes(source, session, tail));
    }
    let mut subscription = source.subscribe(&session, Subscriber::Stream).await?;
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

async fn push(socket: &mut Socket, mut messages: BoxStream<'static, String>) {
    let (mut writer, mut reader) = socket.split();
    let write = async {
        while let Some(text) = timeout(HEARTBEAT, messages.next()).await.unwrap_or(Some(String::new())) {
            let Ok(()) = writer.send(Message::text(text)).await else { break };
        }
    };
    tokio::select! { () = write => {}, () = async { while let Some(Ok(_)) = reader.next().await {} } => {} }
}
