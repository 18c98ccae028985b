//! Calls to hosts. None is ever sent twice.

use std::{collections::HashMap, io, sync::Mutex};

use acpd_core::{
    hub::{HostLines, LineError},
    session::Subscriber,
    shipping::{Order, Shipment, Sign},
};
use acpd_ports::{LinkId, RawJson, SessionId, WorkspaceId, hub::Route};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{HeaderMap, Method, client::conn::http2::SendRequest};

use crate::{
    driving::wire::{Response, header, link},
    pool::on_pool,
    sync::lock,
};

/// On a hub: takes another hub's call to a host whose link this one holds.
pub(crate) const RELAY: &str = "/relay";
pub(super) const LINK_HEADER: &str = "acpd-link";
/// The call's method and target. In a URL, a target with `..` could be rewritten on the way.
pub(super) const CALL_HEADER: &str = "acpd-call";
/// One of the three below.
pub(super) const OUTCOME_HEADER: &str = "acpd-outcome";
pub(super) const ANSWERED: &str = "answered";
pub(super) const GONE: &str = "gone";
pub(super) const BROKEN: &str = "broken";
/// A larger shipment is parsed on the pool.
const INLINE_BYTES: usize = 512 << 10;

pub struct Links {
    /// Where other hubs reach this one.
    own_url: String,
    other_hubs: reqwest::Client,
    pub(super) held: Mutex<HashMap<LinkId, SendRequest<Full<Bytes>>>>,
}

pub(crate) struct HostCall {
    pub method: Method,
    /// A path with its query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl HostCall {
    pub(crate) fn post(target: impl Into<String>, body: &impl serde::Serialize) -> Self {
        let body = String::from(RawJson::of(body)).into();
        Self { method: Method::POST, target: target.into(), headers: HeaderMap::new(), body }
    }
}

impl Links {
    pub fn new(own_url: String, other_hubs: reqwest::Client) -> Self {
        Self { own_url, other_hubs, held: Mutex::default() }
    }

    /// Resolves with the head of the reply.
    pub(crate) async fn call(&self, route: &Route, call: HostCall) -> Result<Response, LineError> {
        if route.hub_url == self.own_url {
            self.call_held(&route.link, call).await
        } else {
            self.call_through(route, call).await
        }
    }

    pub(super) async fn call_held(&self, link: &LinkId, call: HostCall) -> Result<Response, LineError> {
        let mut sender =
            lock(&self.held).get(link).filter(|sender| !sender.is_closed()).cloned().ok_or(LineError::Gone)?;
        let request = hyper::Request::builder().method(call.method).uri(format!("http://host{}", call.target));
        let mut request = request.body(Full::new(call.body)).map_err(|_| LineError::Gone)?;
        *request.headers_mut() = call.headers;
        let response = sender.send_request(request).await.map_err(broken)?;
        Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
    }

    async fn call_through(&self, route: &Route, call: HostCall) -> Result<Response, LineError> {
        let request = self.other_hubs.post(format!("{}{RELAY}", route.hub_url)).headers(call.headers);
        let request = request.header(LINK_HEADER, route.link.as_str());
        let request = request.header(CALL_HEADER, format!("{} {}", call.method, call.target)).body(call.body);
        let response = match request.send().await {
            Ok(response) => hyper::Response::from(response),
            Err(error) if error.is_connect() || error.is_builder() => {
                let error = anyhow::Error::from(error);
                let kind = error.root_cause().downcast_ref::<io::Error>().map(io::Error::kind);
                if kind == Some(io::ErrorKind::ConnectionRefused) {
                    return Err(LineError::Gone);
                }
                tracing::warn!("the hub {} cannot be reached: {}", route.hub_url, error.root_cause());
                return Err(LineError::Unreachable);
            }
            Err(error) => return Err(broken(error)),
        };
        match header(response.headers(), OUTCOME_HEADER) {
            Some(ANSWERED) => Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync())),
            Some(GONE) => Err(LineError::Gone),
            Some(_) => Err(broken("the link broke")),
            None => {
                tracing::warn!("{} refuses to relay with {}; check its --advertise", route.hub_url, response.status());
                Err(broken("no hub has answered"))
            }
        }
    }

    async fn expect_success(&self, route: &Route, call: HostCall) -> Result<Response, LineError> {
        let response = self.call(route, call).await?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(broken(format!("the status {}", response.status())))
        }
    }
}

#[async_trait]
impl HostLines for Links {
    async fn order(&self, route: &Route, order: Order) -> Result<Shipment, LineError> {
        let response =
            self.expect_success(route, HostCall::post(link::ORDER, &order)).await.map_err(|_| LineError::Gone)?;
        let bytes = read_whole(response).await.map_err(|_| LineError::Gone)?;
        let is_large = bytes.len() > INLINE_BYTES;
        let parse = move || serde_json::from_slice(&bytes).map_err(|_| broken("a shipment that cannot be read"));
        if is_large { on_pool(parse).await } else { parse() }
    }

    async fn ping(&self, route: &Route) -> Result<(), LineError> {
        self.expect_success(route, HostCall::post(link::PING, &())).await.map(drop)
    }

    async fn signs(
        &self,
        route: &Route,
        workspace: &WorkspaceId,
        session: &SessionId,
        kind: Subscriber,
    ) -> Result<BoxStream<'static, Sign>, LineError> {
        self.expect_success(route, HostCall::post(link::SIGNS, &(workspace, session, kind))).await.map(link::from_lines)
    }
}

pub(crate) async fn read_whole(response: Response) -> Result<Bytes, LineError> {
    Ok(Limited::new(response.into_body(), link::MAX_BYTES).collect().await.map_err(broken)?.to_bytes())
}

fn broken(cause: impl ToString) -> LineError {
    LineError::Broken(cause.to_string())
}
