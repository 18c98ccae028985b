//! Upgrading a request to a WebSocket, and closing one.

use hyper::{Method, StatusCode, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use tokio::{io::AsyncWriteExt, time::timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::derive_accept_key,
        protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode},
    },
};

use super::{
    Peer, Problem, Request, Response, body, header,
    reply::{self, WithHeader},
};

pub(crate) type Socket = WebSocketStream<TokioIo<Upgraded>>;

pub(crate) const TOKEN_PREFIX: &str = "qwen-bearer.";
const BUFFER_BYTES: usize = 8 << 10;

pub(crate) fn is_upgrade(request: &Request) -> bool {
    request.method() == Method::GET
        && header(request.headers(), "upgrade").is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

pub(crate) fn subprotocols(request: &Request) -> impl Iterator<Item = &str> {
    let offers = request.headers().get_all("sec-websocket-protocol").iter().filter(|_| is_upgrade(request));
    offers.filter_map(|offer| offer.to_str().ok()).flat_map(|offer| offer.split(',')).map(str::trim)
}

/// Gives the response that accepts the upgrade. `talk` then runs in a task of its own.
pub(crate) fn accept<F>(request: Request, peer: Peer, talk: impl FnOnce(Socket, Peer) -> F + Send + 'static) -> Response
where
    F: Future<Output = ()> + Send,
{
    let (true, Some(key), Some("13")) = (
        is_upgrade(&request),
        request.headers().get("sec-websocket-key"),
        header(request.headers(), "sec-websocket-version"),
    ) else {
        let refusal =
            reply::problem(Problem::new(400, "invalid_request", "expected a WebSocket upgrade of version 13"));
        return refusal.with_header("sec-websocket-version", "13");
    };
    let mut response = reply::empty(StatusCode::SWITCHING_PROTOCOLS)
        .with_header("connection", "Upgrade")
        .with_header("upgrade", "websocket")
        .with_header("sec-websocket-accept", &derive_accept_key(key.as_bytes()));
    if let Some(chosen) = subprotocols(&request).find(|offer| !offer.starts_with(TOKEN_PREFIX)) {
        response = response.with_header("sec-websocket-protocol", chosen);
    }
    tokio::spawn(async move {
        let Ok(upgraded) = hyper::upgrade::on(request).await else { return };
        let config = WebSocketConfig::default()
            .read_buffer_size(BUFFER_BYTES)
            .max_message_size(Some(body::MAX_BYTES))
            .max_frame_size(Some(body::MAX_BYTES));
        talk(Socket::from_raw_socket(TokioIo::new(upgraded), Role::Server, Some(config)).await, peer).await;
    });
    response
}

/// Reads on for a while, as closing with unread data would reset the connection before the peer has seen the code.
pub(crate) async fn close(mut socket: Socket, code: CloseCode) {
    let say_goodbye = async {
        // A peer that closed first has its answer already.
        drop(socket.close(Some(CloseFrame { code, reason: Default::default() })).await);
        drop(futures_util::SinkExt::flush(&mut socket).await);
        socket.get_mut().shutdown().await?;
        tokio::io::copy(socket.get_mut(), &mut tokio::io::sink()).await
    };
    // The socket is dropped either way.
    drop(timeout(body::LINGER, say_goodbye).await);
}
