//! The two requests of the OAuth device flow (RFC 8628), to a provider that a file describes.

use std::{collections::BTreeMap, fmt, net::IpAddr, path::Path, time::Duration};

use acpd_ports::{DeviceAuthorization, DeviceFlowProvider, PollAnswer, RawJson, RawObject, UpstreamError};
use async_trait::async_trait;
use reqwest::{StatusCode, Url, header::ACCEPT, redirect::Policy};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, IgnoredAny},
};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OAuthProvider {
    pub id: String,
    #[serde(default)]
    pub pkce: bool,
    /// Absolute, or starting with `~/`.
    pub credentials_path: String,
    client_id: String,
    #[serde(deserialize_with = "secure_url")]
    device_authorization_url: Url,
    #[serde(deserialize_with = "secure_url")]
    token_url: Url,
    scope: Option<String>,
    client_secret: Option<Secret>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Secret(String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

struct Answer {
    status: StatusCode,
    body: Vec<u8>,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

impl OAuthProvider {
    /// The error names the cause, but not the file.
    pub fn read(file: &Path) -> Result<Self, String> {
        let bytes = std::fs::read(file).map_err(|error| error.to_string())?;
        let provider: Self =
            serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| error.to_string())?;
        if provider.id.is_empty() || provider.client_id.is_empty() {
            return Err("id and clientId must not be empty".to_owned());
        }
        if !provider.credentials_path.starts_with('/') && !provider.credentials_path.starts_with("~/") {
            return Err("credentialsPath: expected an absolute path, or one that starts with ~/".to_owned());
        }
        Ok(provider)
    }

    /// The keys of the file that mean nothing, and so are probably misspelt.
    pub fn unknown_keys(&self) -> impl Iterator<Item = &str> {
        self.unknown.keys().map(String::as_str)
    }

    async fn post(&self, url: &Url, fields: &[(&str, Option<&str>)]) -> Result<Answer, UpstreamError> {
        let client = [
            ("client_id", Some(self.client_id.as_str())),
            ("client_secret", self.client_secret.as_ref().map(|secret| &*secret.0)),
        ];
        let form: Vec<_> = client.iter().chain(fields).filter_map(|(name, value)| Some((*name, (*value)?))).collect();
        let exchange = async {
            // A redirect would carry the device code to a host that the file does not name.
            let client = http_client(url).redirect(Policy::none()).timeout(TIME_LIMIT).build()?;
            let mut response = client.post(url.clone()).header(ACCEPT, "application/json").form(&form).send().await?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < MAX_ANSWER_BYTES) {
                body.extend(chunk);
            }
            Ok(Answer { status: response.status(), body })
        };
        exchange.await.map_err(|error: reqwest::Error| {
            UpstreamError(format!("the provider cannot be reached: {}", error.without_url()))
        })
    }
}

#[async_trait]
impl DeviceFlowProvider for OAuthProvider {
    async fn authorize(&self, pkce_challenge: Option<String>) -> Result<DeviceAuthorization, UpstreamError> {
        let challenge = pkce_challenge.as_deref();
        let fields = [
            ("scope", self.scope.as_deref()),
            ("code_challenge", challenge),
            ("code_challenge_method", challenge.map(|_| "S256")),
        ];
        parse(&self.post(&self.device_authorization_url, &fields).await?.body)
    }

    async fn poll(&self, device_code: &str, pkce_verifier: Option<String>) -> Result<PollAnswer, UpstreamError> {
        let fields = [
            ("grant_type", Some("urn:ietf:params:oauth:grant-type:device_code")),
            ("device_code", Some(device_code)),
            ("code_verifier", pkce_verifier.as_deref()),
        ];
        // A poll that is lost, or meets a server in trouble, says nothing of the sign-in. The next one may.
        let Ok(Answer { status, body }) = self.post(&self.token_url, &fields).await else {
            return Ok(PollAnswer::Pending);
        };
        match error_in(&body).as_deref() {
            None if status.is_server_error() => Ok(PollAnswer::Pending),
            None if status == StatusCode::TOO_MANY_REQUESTS => Ok(PollAnswer::SlowDown),
            Some("authorization_pending") => Ok(PollAnswer::Pending),
            Some("slow_down") => Ok(PollAnswer::SlowDown),
            Some("access_denied") => Ok(PollAnswer::AccessDenied),
            Some("expired_token") => Ok(PollAnswer::ExpiredToken),
            Some("invalid_grant") => Ok(PollAnswer::InvalidGrant),
            _ => parse(&body).map(PollAnswer::Granted),
        }
    }
}

/// A client for `url`. What goes to this machine never goes through a proxy, and needs no certificates unless it is TLS.
pub fn http_client(url: &Url) -> reqwest::ClientBuilder {
    // An embedder may have chosen a provider already.
    drop(crate::this_process::crypto_provider().install_default());
    let builder = reqwest::Client::builder();
    match (is_loopback(url), url.scheme()) {
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => builder.no_proxy(),
        (false, _) => builder,
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Providers send numbers as strings, and the link under its old name as well as its new one.
fn parse<T: DeserializeOwned>(answer: &[u8]) -> Result<T, UpstreamError> {
    let mut members: RawObject = serde_json::from_slice(answer).map_err(|_| unexpected(answer))?;
    for key in ["expires_in", "interval"] {
        if let Some(text) = members.text(key) {
            members.set(key, &text.trim().parse::<f64>().ok());
        }
    }
    if members.text("verification_uri").is_some() {
        members.remove("verification_url");
    }
    RawJson::of(&members).parse().map_err(|_| unexpected(answer))
}

fn error_in(answer: &[u8]) -> Option<String> {
    serde_json::from_slice(answer).ok().map(|Refusal { error }| error)
}

/// Only an error code of the standard is repeated, since anything else could hold a secret.
fn unexpected(answer: &[u8]) -> UpstreamError {
    const KNOWN: [&str; 5] =
        ["invalid_request", "invalid_client", "invalid_scope", "unauthorized_client", "unsupported_grant_type"];
    UpstreamError(match error_in(answer).filter(|code| KNOWN.contains(&code.as_str())) {
        Some(code) => format!("the provider answered {code}"),
        None => "the provider's answer is not one of the device flow".to_owned(),
    })
}

fn secure_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    let url = Url::parse(&String::deserialize(deserializer)?).ok();
    let url = url.filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)));
    url.ok_or_else(|| D::Error::custom("expected an https URL, or an http URL on loopback"))
}
