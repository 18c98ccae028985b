//! Posts a notice as Standard Webhooks describes it. The URL may hold a secret, so no message has more than its host.

use acpd_ports::{Clock, NoticeReceiver};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Client, Url, redirect::Policy};
use ring::hmac;
use tokio::sync::OnceCell;

use crate::{
    driven::{oauth::http_client, system::SystemClock},
    pool::on_pool,
};

pub struct Webhook {
    url: Url,
    secret: Option<WebhookSecret>,
    /// It reads the machine's certificates, so it is built when it is first needed.
    client: OnceCell<Client>,
}

#[derive(Clone)]
pub struct WebhookSecret(hmac::Key);

impl WebhookSecret {
    /// `None` unless `text` is `whsec_` and base64.
    pub fn parse(text: &str) -> Option<Self> {
        let key = BASE64_STANDARD.decode(text.trim().strip_prefix("whsec_")?).ok().filter(|key| !key.is_empty())?;
        Some(Self(hmac::Key::new(hmac::HMAC_SHA256, &key)))
    }

    fn sign(&self, id: &str, seconds: i64, body: &str) -> String {
        format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(&self.0, format!("{id}.{seconds}.{body}").as_bytes())))
    }
}

impl Webhook {
    pub fn new(url: Url, secret: Option<WebhookSecret>) -> Self {
        Self { url, secret, client: OnceCell::new() }
    }

    async fn post(&self, id: &str, json: &str) -> reqwest::Result<reqwest::StatusCode> {
        let url = self.url.clone();
        let build = || on_pool(move || http_client(&url).redirect(Policy::none()).build());
        let seconds = SystemClock.now().0 / 1000;
        let mut request = (self.client.get_or_try_init(build).await?.post(self.url.clone()))
            .header("content-type", "application/json")
            .header("user-agent", concat!("acpd/", env!("CARGO_PKG_VERSION")))
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds);
        if let Some(secret) = &self.secret {
            request = request.header("webhook-signature", secret.sign(id, seconds, json));
        }
        Ok(request.body(json.to_owned()).send().await?.status())
    }
}

#[async_trait]
impl NoticeReceiver for Webhook {
    fn key(&self) -> String {
        format!("webhook {}", blake3::hash(self.url.as_str().as_bytes()))
    }

    fn name(&self) -> String {
        format!("{}:{}", self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or_default())
    }

    async fn deliver(&self, id: &str, json: &str) -> Result<(), String> {
        match self.post(id, json).await {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(format!("it answered {status}")),
            Err(error) => Err(anyhow::Error::from(error.without_url()).root_cause().to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_whsec_and_base64() {
        let accepted = ["whsec_a2V5", " whsec_a2V5\n", "a2V5", "whsec_", "whsec_!"].map(WebhookSecret::parse);
        assert_eq!(accepted.map(|secret| secret.is_some()), [true, true, false, false, false]);
    }
}
