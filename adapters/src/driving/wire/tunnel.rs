//! Carries a stream of bytes over a WebSocket, which passes any reverse proxy.

use std::time::Duration;

use bytes::BytesMut;
use futures_util::{SinkExt, StreamExt};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream},
    time::timeout,
};
use tokio_tungstenite::{WebSocketStream, tungstenite::Message};

/// Of a message. It is small, so that even a slow link shows signs of life.
const PIECE_BYTES: usize = 16 << 10;

/// One end is for [`carry`], and the other for whoever speaks through the tunnel.
pub(crate) fn pipe() -> (DuplexStream, DuplexStream) {
    tokio::io::duplex(4 * PIECE_BYTES)
}

/// Ends with either side, or when the peer has been silent for `silence`. A dead link often looks open, and a write to
/// it may never end, so only the reader has the timer.
pub(crate) async fn carry(
    socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    pipe: DuplexStream,
    silence: Duration,
) {
    let ((mut to_peer, mut from_peer), (mut from_pipe, mut to_pipe)) = (socket.split(), tokio::io::split(pipe));
    let send = async {
        let mut buffer = BytesMut::new();
        loop {
            buffer.reserve(PIECE_BYTES);
            let mut piece = (&mut from_pipe).take(PIECE_BYTES as u64);
            let message = match timeout(silence / 4, piece.read_buf(&mut buffer)).await {
                Ok(Ok(1..)) => Message::Binary(buffer.split().freeze()),
                Ok(_) => return,
                Err(_) => Message::Ping(Default::default()),
            };
            let Ok(()) = to_peer.send(message).await else { return };
        }
    };
    let receive = async {
        while let Ok(Some(Ok(message))) = timeout(silence, from_peer.next()).await {
            if let Message::Binary(bytes) = message {
                let Ok(()) = to_pipe.write_all(&bytes).await else { return };
            }
        }
    };
    tokio::select! { () = send => {}, () = receive => {} }
}
