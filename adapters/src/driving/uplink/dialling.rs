//! Dials any hub that answers, and again whenever the link ends.

use std::{collections::HashSet, path::PathBuf, sync::Arc, time::Duration};

use acpd_core::shipping::{Hello, PROTOCOL};
use acpd_ports::RawObject;
use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::{StatusCode, Upgraded, Version};
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};

use super::answering;
use crate::driving::{
    api::DaemonServices,
    wire::{HttpOptions, header, link, tunnel},
};

const ATTEMPT_TIME_LIMIT: Duration = Duration::from_secs(10);
/// The jitter makes each wait up to twice as long.
const SHORTEST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_millis(2500);

pub struct Uplink {
    /// Each URL, without a slash at its end, with the client to reach it.
    pub hubs: Vec<(String, reqwest::Client)>,
    pub key: String,
    pub hello: Hello,
    /// It holds the identity, and is named when a hub refuses that.
    pub identity_file: PathBuf,
}

/// Why an attempt has failed. `kind` tells a new cause from a repeated one.
struct Failure {
    kind: String,
    text: String,
}

impl Uplink {
    /// It never ends.
    pub(crate) async fn run(mut self, daemon: Arc<DaemonServices>, options: &HttpOptions) {
        let options = Arc::new(HttpOptions { base_path: String::new(), ..options.clone() });
        let backoff = ExponentialBuilder::new().with_min_delay(SHORTEST_WAIT).with_max_delay(LONGEST_WAIT);
        let backoff = backoff.with_jitter().without_max_times();
        let (mut waits, mut told) = (backoff.build(), HashSet::new());
        // So that hosts spread over the hubs.
        let first = uuid::Uuid::new_v4().as_u128() as usize % self.hubs.len().max(1);
        self.hubs.rotate_left(first);
        daemon.is_linked.send_replace(Some(false));
        loop {
            for (url, client) in &self.hubs {
                match self.dial(url, client).await {
                    Ok((socket, silence)) => {
                        tracing::info!("joined the hub {url} as {}", self.hello.name);
                        let (began, (near, far)) = (Instant::now(), tunnel::pipe());
                        let answer = answering::serve(near, daemon.clone(), options.clone(), self.hello.role);
                        daemon.is_linked.send_replace(Some(true));
                        tokio::select! { () = tunnel::carry(socket, far, silence) => {}, () = answer => {} }
                        daemon.is_linked.send_replace(Some(false));
                        tracing::info!("the link to the hub {url} has ended");
                        told.retain(|(other, _)| *other != url);
                        if began.elapsed() > LONGEST_WAIT {
                            waits = backoff.build();
                        }
                    }
                    Err(Failure { kind, text }) => {
                        if told.insert((url, kind)) {
                            tracing::warn!("cannot join the hub {url}: {text}; this daemon keeps trying");
                        }
                    }
                }
            }
            sleep(waits.next().unwrap_or(LONGEST_WAIT)).await;
        }
    }

    /// Also gives the silence after which the link is given up.
    async fn dial(
        &self,
        url: &str,
        client: &reqwest::Client,
    ) -> Result<(WebSocketStream<Upgraded>, Duration), Failure> {
        let request = client
            .get(format!("{url}{}", link::DOOR))
            .version(Version::HTTP_11)
            .bearer_auth(&self.key)
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key())
            .header(link::PROTOCOL_HEADER, PROTOCOL)
            .header(link::HELLO_HEADER, link::to_header(&self.hello));
        let attempt = async {
            let response = request.send().await.map_err(unreachable)?;
            let silence = header(response.headers(), link::TIMEOUT_HEADER).and_then(|ms| ms.parse().ok());
            let (StatusCode::SWITCHING_PROTOCOLS, Some(silence)) = (response.status(), silence) else {
                return Err(self.refusal(response).await);
            };
            let (stream, config) = (response.upgrade().await.map_err(unreachable)?, WebSocketConfig::default());
            let socket =
                WebSocketStream::from_raw_socket(stream, Role::Client, Some(config.read_buffer_size(32 << 10)));
            Ok((socket.await, Duration::from_millis(silence)))
        };
        timeout(ATTEMPT_TIME_LIMIT, attempt).await.unwrap_or_else(|_| Err(no_answer("10 s have passed")))
    }

    async fn refusal(&self, mut response: reqwest::Response) -> Failure {
        let (status, is_hub) = (response.status(), response.headers().contains_key(link::PROTOCOL_HEADER));
        // A refusal of acpd is one small piece, and anything else need not be read.
        let body = response.chunk().await.ok().flatten().and_then(|body| serde_json::from_slice(&body).ok());
        let body: RawObject = body.unwrap_or_default();
        let (code, cause) = (body.text("code").unwrap_or_default(), body.text("error").unwrap_or_default());
        let text = match code.as_str() {
            "same_identity" => format!(
                "another daemon with the same identity is online; if this disk is a clone, delete {} and restart",
                self.identity_file.display()
            ),
            "host_not_allowed" => format!("{cause:?}"),
            _ if is_hub => cause.escape_debug().to_string(),
            _ if status.is_server_error() => return no_answer(format!("HTTP {status}")),
            _ => return Failure { kind: "not a hub".to_owned(), text: format!("it is not a hub (HTTP {status})") },
        };
        Failure { kind: code, text }
    }
}

fn unreachable(error: reqwest::Error) -> Failure {
    let cause = anyhow::Error::from(error).root_cause().to_string();
    if cause.contains("certificate") {
        return Failure { kind: "certificate".to_owned(), text: format!("{cause}; pass --ca-cert with its authority") };
    }
    no_answer(cause)
}

fn no_answer(cause: impl std::fmt::Display) -> Failure {
    Failure { kind: "no answer".to_owned(), text: format!("no answer ({cause})") }
}
