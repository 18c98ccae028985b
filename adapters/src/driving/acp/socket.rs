//! `/acp` on a WebSocket: one message a text frame.

use std::{sync::Arc, time::Duration};

use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, MissedTickBehavior, interval_at, timeout},
};
use tokio_tungstenite::tungstenite::{Error, Message as Wire, Utf8Bytes, protocol::frame::coding::CloseCode};

use super::{
    Acp, CONNECTION_ID,
    connection::{Connection, Outlet},
    dispatch::{self, Origin},
    handshake,
    lane::{Frame, Response as RpcResponse},
};
use crate::driving::api::Visitor;
use crate::{
    driving::wire::{
        Peer, Request, Response,
        places::Place,
        reply::WithHeader,
        websocket::{self, Socket},
    },
    jsonrpc::{self, Flaw, Message},
};

const HANDSHAKE_TIME_LIMIT: Duration = Duration::from_secs(30);
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// A ping, and the time until the next one for its answer.
const SILENCE_LIMIT: Duration = Duration::from_secs(31);

pub(super) fn accept(acp: Arc<Acp>, request: Request, peer: Peer, visitor: Visitor) -> Response {
    let id = uuid::Uuid::new_v4().to_string();
    let own_id = id.clone();
    let response = websocket::accept(request, peer, async move |mut socket, peer| {
        let revoked = visitor.principal.revoked();
        let code = tokio::select! {
            Err(code) = talk(&acp, &mut socket, own_id, visitor, peer.place.clone()) => code,
            () = revoked => CloseCode::Policy,
            () = peer.dismissed() => CloseCode::Away,
        };
        websocket::close(socket, code).await;
    });
    response.with_header(CONNECTION_ID, &id)
}

struct EndOnDrop(Arc<Connection>);

/// The request `initialize`.
struct Greeting {
    call: acpd_ports::RawJson,
    params: acpd_ports::RawJson,
}

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.end();
    }
}

/// Gives the code to close with.
async fn talk(
    acp: &Acp,
    socket: &mut Socket,
    id: String,
    visitor: Visitor,
    place: Arc<Place>,
) -> Result<(), CloseCode> {
    let (mut writer, mut reader) = socket.split();
    let (sink, frames) = mpsc::channel(2);
    let connect = || Connection::new(&acp.places, id, visitor, Outlet::Socket(sink), Some(place));
    let greeting = timeout(HANDSHAKE_TIME_LIMIT, greet(&mut reader, &mut writer, connect)).await;
    let (connection, Greeting { call, params }) = greeting.map_err(|_| CloseCode::Protocol)??;
    let in_use = connection.0.begin_use();
    send(&mut writer, jsonrpc::success(&call, &handshake::result(&connection.0, &params).await)).await?;
    drop(in_use);
    let heard = Notify::new();
    let silence = async { while timeout(SILENCE_LIMIT, heard.notified()).await.is_ok() {} };
    tokio::select! {
        outcome = read(&connection.0, &mut reader, &heard) => outcome,
        outcome = write(&mut writer, frames) => outcome,
        () = silence => Err(CloseCode::Away),
        () = connection.0.ended() => Err(CloseCode::Away),
    }
}

type Reader<'a> = SplitStream<&'a mut Socket>;
type Writer<'a> = SplitSink<&'a mut Socket, Wire>;

/// Waits for `initialize`, and gives the connection with that call's id.
async fn greet(
    reader: &mut Reader<'_>,
    writer: &mut Writer<'_>,
    connect: impl FnOnce() -> Result<Arc<Connection>, acpd_ports::RpcFault>,
) -> Result<(EndOnDrop, Greeting), CloseCode> {
    let (call, fault, code) = loop {
        let Some(text) = next_text(reader).await? else { continue };
        match Message::parse(&text) {
            Err(Flaw::Unanswerable) => {}
            Err(flaw) => send(writer, flaw.response()).await?,
            Ok(Message::Call { id: Some(call), method, params }) if method == handshake::METHOD => match connect() {
                Ok(connection) => return Ok((EndOnDrop(connection), Greeting { call, params })),
                Err(fault) => break (Some(call), fault, CloseCode::Again),
            },
            Ok(other) => {
                let call = if let Message::Call { id, .. } = other { id } else { None };
                break (
                    call,
                    jsonrpc::fault(jsonrpc::INVALID_REQUEST, "the first message must be initialize", None),
                    CloseCode::Protocol,
                );
            }
        }
    };
    send(writer, jsonrpc::failure(call.as_ref(), &fault)).await?;
    Err(code)
}

async fn read(connection: &Arc<Connection>, reader: &mut Reader<'_>, heard: &Notify) -> Result<(), CloseCode> {
    loop {
        let text = next_text(reader).await?;
        heard.notify_one();
        match text.as_deref().map(Message::parse) {
            Some(Ok(message)) => dispatch::receive(connection, message, Origin::default()).await,
            None | Some(Err(Flaw::Unanswerable)) => {}
            Some(Err(flaw)) => connection.respond(RpcResponse::now(flaw.response())).await,
        }
    }
}

async fn write(writer: &mut Writer<'_>, mut frames: mpsc::Receiver<Vec<Frame>>) -> Result<(), CloseCode> {
    let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let messages = tokio::select! {
            Some(frames) = frames.recv() => frames.into_iter().map(|frame| Wire::text(frame.json)).collect(),
            _ = pings.tick() => vec![Wire::Ping(Default::default())],
        };
        writer.send_all(&mut futures_util::stream::iter(messages).map(Ok)).await.map_err(|_| CloseCode::Away)?;
    }
}

/// `None` for a frame that is no text.
async fn next_text(reader: &mut Reader<'_>) -> Result<Option<Utf8Bytes>, CloseCode> {
    match reader.next().await {
        Some(Ok(Wire::Text(text))) => Ok(Some(text)),
        Some(Ok(Wire::Close(_))) | None => Err(CloseCode::Normal),
        Some(Ok(_)) => Ok(None),
        Some(Err(Error::Capacity(_))) => Err(CloseCode::Size),
        Some(Err(Error::Utf8(_))) => Err(CloseCode::Invalid),
        Some(Err(_)) => Err(CloseCode::Protocol),
    }
}

async fn send(writer: &mut Writer<'_>, json: String) -> Result<(), CloseCode> {
    writer.send(Wire::text(json)).await.map_err(|_| CloseCode::Away)
}
