//! Following a session's events, across lost connections and restarts of the daemon.

use std::time::Duration;

use acpd_core::session::{PendingInteraction, SessionSummary};
use acpd_ports::{Epoch, PromptId, RawObject, RequestId};
use anyhow::bail;
use eventsource_stream::Eventsource;
use futures_util::{StreamExt, future::ready, stream::BoxStream};
use reqwest::Method;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use super::{Client, Refused, is_not_found, sessions::SessionRef};
use crate::terminal::{self, DIM};

const RETRY_PAUSE: Duration = Duration::from_millis(300);
/// Three of the daemon's heartbeats.
const SILENCE_LIMIT: Duration = Duration::from_secs(45);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Event {
    pub id: Option<u64>,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub data: RawObject,
    pub prompt_id: Option<PromptId>,
    #[serde(skip)]
    pub json: String,
}

pub(crate) struct Follower {
    pub client: Client,
    session: SessionRef,
    last_seen: u64,
    epoch: Epoch,
    /// How long the daemon may be away. `None` is for ever.
    patience: Option<Duration>,
    lost_at: Option<Instant>,
    stream: Option<BoxStream<'static, String>>,
}

impl Event {
    pub(crate) fn parse(json: String) -> Option<Self> {
        serde_json::from_str(&json).ok().map(|event| Self { json, ..event })
    }
}

impl Follower {
    pub(crate) fn new(
        client: Client,
        session: SessionRef,
        (last_seen, epoch): (u64, Epoch),
        patience: Option<Duration>,
    ) -> Self {
        Self { client, session, last_seen, epoch, patience, lost_at: None, stream: None }
    }

    /// `None` once the session is not live. Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> anyhow::Result<Option<Event>> {
        loop {
            let Some(stream) = &mut self.stream else {
                match self.connect().await {
                    Ok(()) => continue,
                    Err(error) if is_not_found(&error) => return Ok(None),
                    Err(error) => self.wait_after(error).await?,
                }
                continue;
            };
            match stream.next().await.map(Event::parse) {
                Some(Some(event)) if event.kind == "stream_error" => {
                    bail!("the session cannot be followed: {}", event.data.text("error").unwrap_or_default());
                }
                Some(Some(event)) => {
                    self.last_seen = event.id.unwrap_or(self.last_seen);
                    return Ok(Some(event));
                }
                Some(None) => {}
                None => {
                    self.stream = None;
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    /// The request that `event` announces, unless a rule or another client has settled it already.
    pub(crate) async fn open_request(&self, event: &Event) -> anyhow::Result<Option<PendingInteraction>> {
        let Some(id) = event.data.get::<RequestId>("requestId").filter(|_| event.kind == "permission_request") else {
            return Ok(None);
        };
        let status: SessionSummary = self.client.get(&self.session.route("status")).await?;
        Ok(status.pending_interactions.into_iter().find(|request| request.request_id == id))
    }

    async fn connect(&mut self) -> anyhow::Result<()> {
        let request = self.client.request(Method::GET, &self.session.route("events"));
        let response = self
            .client
            .send(request.header("last-event-id", self.last_seen).header("x-qwen-event-epoch", self.epoch.as_str()))
            .await?;
        if let Some(epoch) = response.headers().get("x-qwen-event-epoch").and_then(|epoch| epoch.to_str().ok()) {
            self.epoch = epoch.into();
        }
        if self.lost_at.take().is_some() {
            terminal::note(DIM, "Reconnected.");
        }
        let next_piece = async |mut response: reqwest::Response| {
            let piece = timeout(SILENCE_LIMIT, response.chunk()).await.ok()?.ok()??;
            Some((Ok::<_, std::convert::Infallible>(piece), response))
        };
        let frames = futures_util::stream::unfold(response, next_piece).eventsource();
        self.stream = Some(frames.scan((), |(), frame| ready(frame.ok().map(|frame| frame.data))).boxed());
        Ok(())
    }

    async fn wait_after(&mut self, error: anyhow::Error) -> anyhow::Result<()> {
        let is_final = Refused::is_final(&error);
        if is_final || self.lost_at.zip(self.patience).is_some_and(|(lost_at, patience)| lost_at.elapsed() > patience) {
            return Err(error);
        }
        if self.lost_at.is_none() {
            self.lost_at = Some(Instant::now());
            terminal::note(DIM, "The connection was lost. Reconnecting…");
        }
        sleep(RETRY_PAUSE).await;
        if let Ok(client) = self.client.renewed() {
            self.client = client;
        }
        Ok(())
    }
}
