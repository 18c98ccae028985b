//! The WebSocket to a daemon's `/acp`.

use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::{Method, StatusCode, Upgraded, Version};
use tokio::time::timeout;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};

use crate::client::Client;

const HANDSHAKE_TIME_LIMIT: Duration = Duration::from_secs(15);

pub(super) type Socket = WebSocketStream<Upgraded>;

pub(super) async fn open(client: &Client, path: &str) -> anyhow::Result<Socket> {
    let request = client
        .request(Method::GET, path)
        .version(Version::HTTP_11)
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key());
    let answer = timeout(HANDSHAKE_TIME_LIMIT, client.send(request)).await;
    let response = answer.with_context(|| format!("the daemon at {} does not answer", client.url()))??;
    let status = response.status();
    ensure!(status == StatusCode::SWITCHING_PROTOCOLS, "{} is no acpd daemon (HTTP {})", client.url(), status.as_u16());
    let unlimited = WebSocketConfig::default().max_message_size(None).max_frame_size(None);
    Ok(WebSocketStream::from_raw_socket(response.upgrade().await?, Role::Client, Some(unlimited)).await)
}
