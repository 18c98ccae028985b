//! The one connection that listens for hints. It also tells whether the database is there.

use std::{
    error::Error,
    future::poll_fn,
    sync::{Arc, OnceLock},
    time::Duration,
};

use acpd_ports::hub::HintListener;
use deadpool_postgres::Pool;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_postgres::AsyncMessage;

use super::address::Address;

pub(super) const CHANNEL: &str = "acpd_hints";
/// Together they are under the 10 s within which a hub says that its database has gone.
const CHECK_PAUSE: Duration = Duration::from_secs(1);
const ANSWER_TIME_LIMIT: Duration = Duration::from_secs(7);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Listener {
    address: Address,
    pool: Pool,
    /// It starts each hint, so that a hub can pass over its own.
    sender: String,
    told: OnceLock<HintListener>,
    /// Why the database is away.
    loss: watch::Sender<Option<String>>,
}

impl Listener {
    pub(super) fn new(address: Address, pool: Pool) -> Self {
        let sender = uuid::Uuid::new_v4().to_string();
        Self { address, pool, sender, told: OnceLock::new(), loss: watch::Sender::new(None) }
    }

    pub(super) fn tell(&self, listener: HintListener) {
        self.told.get_or_init(|| listener);
    }

    pub(super) fn payload(&self, topics: &[String]) -> String {
        format!("{}\n{}", self.sender, topics.join("\n"))
    }

    pub(super) fn has_lost(&self) -> bool {
        self.loss.borrow().is_some()
    }

    /// Resolves, with the cause, while the database is away.
    pub(super) async fn lost(&self) -> String {
        let mut loss = self.loss.subscribe();
        loss.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone()).unwrap_or_default()
    }

    pub(super) async fn run(self: Arc<Self>) {
        loop {
            let Err(cause) = self.listen().await;
            if self.loss.send_replace(Some(cause.clone())).is_none() {
                tracing::warn!("the database {} is unavailable: {cause}", self.address);
            }
            self.pool.retain(|_, _| false);
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn listen(&self) -> Result<std::convert::Infallible, String> {
        let (client, mut connection) = in_time(self.address.config.connect(self.address.tls.clone())).await?;
        let hear = async {
            loop {
                match poll_fn(|context| connection.poll_message(context)).await {
                    Some(Ok(AsyncMessage::Notification(hint))) => self.pass_on(hint.payload()),
                    Some(Ok(_)) => {}
                    Some(Err(error)) => return Err(cause_of(&error)),
                    None => return Err("it has closed the connection".to_owned()),
                }
            }
        };
        let check = async {
            in_time(client.batch_execute(&format!("LISTEN {CHANNEL}"))).await?;
            if self.loss.send_replace(None).is_some() {
                tracing::info!("the database is back");
            }
            if let Some(told) = self.told.get() {
                told(None);
            }
            loop {
                sleep(CHECK_PAUSE).await;
                in_time(client.batch_execute("")).await?;
            }
        };
        tokio::select! { end = hear => end, end = check => end }
    }

    fn pass_on(&self, payload: &str) {
        let mut lines = payload.lines();
        if let Some(told) = self.told.get().filter(|_| lines.next() != Some(&self.sender)) {
            lines.for_each(|topic| told(Some(topic)));
        }
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, String> {
    let answer = timeout(ANSWER_TIME_LIMIT, call).await.map_err(|_| "it does not answer".to_owned())?;
    answer.map_err(|error| cause_of(&error))
}

/// The innermost cause, on one line.
pub(super) fn cause_of(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
