//! A client of the daemon's REST API, for the commands.

mod follow;
mod sessions;
mod target;
mod workspaces;

use std::{path::Path, time::Duration};

use acpd_ports::RawObject;
use anyhow::{Context, anyhow};
pub(crate) use follow::{Event, Follower};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::{Serialize, de::DeserializeOwned};
pub(crate) use sessions::{SessionRef, choose, short_id, short_ids, works_in};
pub(crate) use target::{Search, Target};

use crate::{authority::trusting, state::Address, token::token_from};

const CONNECT_TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    /// Without a slash at its end.
    url: String,
    token: Option<String>,
    pub target: Target,
    search: Search,
    /// What the daemon has saved of itself, if it was found by that.
    pub address: Option<Address>,
}

/// The daemon answered, and said no.
#[derive(Debug)]
pub(crate) struct Refused {
    pub status: StatusCode,
    pub body: RawObject,
    message: String,
}

impl Client {
    /// For the daemon at `--url`, else for that of the current workspace.
    pub(crate) fn new(target: &Target) -> anyhow::Result<Self> {
        Self::find(target, Search::OfFolder)
    }

    pub(crate) fn of_background(state_root: &Path) -> anyhow::Result<Self> {
        Self::find(&Target { state_dir: Some(state_root.to_owned()), ..Target::default() }, Search::Background)
    }

    pub(crate) fn find(target: &Target, search: Search) -> anyhow::Result<Self> {
        let given = token_from(target.token.as_deref());
        let (url, token, address) = match &target.url {
            Some(url) => (url.clone(), given, None),
            None => {
                let found = target.find_daemon(search)?;
                // A variable may hold the token that the daemon is about to get.
                let token = given.filter(|_| search != Search::Background).or_else(|| found.token.clone());
                (found.url.clone(), token, Some(found))
            }
        };
        let url = parse_url(&url)?;
        let builder = acpd_adapters::http_client(&url).connect_timeout(CONNECT_TIME_LIMIT);
        let mut builder = trusting(builder, &url, target.ca_cert.as_deref())?;
        if target.ca_cert.is_none() && address.as_ref().is_some_and(|address| address.is_background) {
            // Its certificate is for other machines. Here, the lock on its address file proves who listens.
            builder = builder.tls_danger_accept_invalid_certs(true);
        }
        let url = url.as_str().trim_end_matches('/').trim_end_matches("/acp").to_owned();
        Ok(Self { http: builder.build()?, url, token, target: target.clone(), search, address })
    }

    /// For the daemon inside this process.
    pub(crate) fn on_socket(socket: &Path, token: String, target: &Target) -> anyhow::Result<Self> {
        const URL: &str = "http://localhost";
        let http = acpd_adapters::http_client(&URL.parse()?).unix_socket(socket).build()?;
        let (url, target) = (URL.to_owned(), target.clone());
        Ok(Self { http, url, token: Some(token), target, search: Search::OfFolder, address: None })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        json(self.send(self.request(Method::GET, path)).await?).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> anyhow::Result<T> {
        json(self.send(self.request(Method::POST, path).json(body)).await?).await
    }

    /// For a request with no body, whose reply is not JSON or not needed.
    pub(crate) async fn call(&self, method: Method, path: &str) -> anyhow::Result<Response> {
        self.send(self.request(method, path)).await
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let separator = if path.contains('?') { '&' } else { '?' };
        let host =
            self.target.host.as_ref().map(|host| format!("{separator}host={}", encoded(host))).unwrap_or_default();
        let request = self.http.request(method, format!("{}{path}{host}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = request.send().await.map_err(|error| {
            let cause = anyhow!(error).root_cause().to_string();
            let advice = if cause.contains("certificate") {
                "pass --ca-cert with its authority, and --url with a name in its certificate, which must have CA:FALSE"
            } else if cause.contains("HTTP version") {
                "if it speaks TLS, its address starts with https://"
            } else {
                "start one with `acpd up` or `acpd serve`"
            };
            anyhow!("cannot reach a daemon at {}: {cause}; {advice}", self.url)
        })?;
        let status = response.status();
        if status.is_success() || status.is_informational() {
            return Ok(response);
        }
        let body: RawObject = json(response).await.unwrap_or_default();
        let message = match status {
            StatusCode::UNAUTHORIZED => "the daemon needs a valid token; pass --token or set ACPD_TOKEN".to_owned(),
            _ => body.text("error").unwrap_or_else(|| "the request was refused".to_owned()),
        };
        Err(Refused { status, body, message }.into())
    }

    /// The same daemon, found anew, since it may have another port after a restart.
    pub(crate) fn renewed(&self) -> anyhow::Result<Self> {
        Self::find(&self.target, self.search)
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (HTTP {})", self.message, self.status.as_u16())?;
        self.body.get::<Vec<String>>("files").iter().flatten().try_for_each(|file| write!(f, "\n  {file}"))
    }
}

impl std::error::Error for Refused {}

pub(crate) fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == StatusCode::NOT_FOUND)
}

/// Text as one part of a URL.
pub(crate) fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn parse_url(text: &str) -> anyhow::Result<Url> {
    let text = text.strip_prefix("ws").map_or_else(|| text.to_owned(), |rest| format!("http{rest}"));
    let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.context("URL: expected one that starts with http://, https://, ws:// or wss://")?;
    // A pasted link of the console may hold a token, which no message may repeat.
    url.set_fragment(None);
    url.set_query(None);
    Ok(url)
}

async fn json<T: DeserializeOwned>(response: Response) -> anyhow::Result<T> {
    response.json().await.context("the answer is not that of an acpd daemon")
}

impl Refused {
    /// Whether another try would get the same answer.
    pub(crate) fn is_final(error: &anyhow::Error) -> bool {
        error.downcast_ref::<Self>().is_some_and(|refused| refused.status.is_client_error())
    }

    pub(crate) fn has_code(error: &anyhow::Error, code: &str) -> bool {
        error.downcast_ref::<Self>().is_some_and(|refused| refused.body.get("code") == Some(code))
    }
}
