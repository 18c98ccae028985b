//! Keeps web pages of other sites out, by `Host` and `Origin`, and finds a request's token.

use std::{borrow::Cow, net::SocketAddr, sync::Arc};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hyper::{StatusCode, header::HeaderValue};

use crate::{
    driving::wire::{
        HttpOptions, Problem, Request, Response, header,
        reply::{self, WithHeader},
        websocket,
    },
    jsonrpc,
};

const LOOPBACK_NAMES: [&str; 4] = ["127.0.0.1", "localhost", "[::1]", "host.docker.internal"];

pub(super) struct Guards {
    options: Arc<HttpOptions>,
    /// The daemon's own names with its port. Empty on a bind that is not loopback, where the token guards instead.
    loopback_hosts: Vec<String>,
}

impl Guards {
    pub(super) fn new(address: SocketAddr, options: Arc<HttpOptions>) -> Self {
        let mut loopback_hosts = Vec::new();
        if address.ip().is_loopback() {
            loopback_hosts.push(address.to_string());
            loopback_hosts.extend(LOOPBACK_NAMES.map(|name| format!("{name}:{}", address.port())));
            if address.port() == if options.tls.is_some() { 443 } else { 80 } {
                loopback_hosts.extend(LOOPBACK_NAMES.map(str::to_owned));
            }
        }
        Self { options, loopback_hosts }
    }

    pub(super) fn is_loopback(&self) -> bool {
        !self.loopback_hosts.is_empty()
    }

    /// Gives the request's origin if it is a listed one, which needs CORS headers.
    pub(super) fn check(&self, request: &Request) -> Result<Option<HeaderValue>, Problem> {
        let host = request
            .uri()
            .authority()
            .map(|authority| authority.as_str())
            .or(header(request.headers(), "host"))
            .unwrap_or_default();
        if host.is_empty() && (self.is_loopback() || request.version() != hyper::Version::HTTP_10) {
            return Err(Problem::new(400, "invalid_request", "the Host header is missing"));
        }
        if self.is_loopback() && !has(&self.loopback_hosts, host) && !self.is_allowed_host(host) {
            return Err(Problem::new(
                403,
                "host_not_allowed",
                "the Host header does not name this daemon; behind a proxy, add --allow-host",
            ));
        }
        let Some(value) = request.headers().get("origin") else { return Ok(None) };
        let origin = value.to_str().unwrap_or("null");
        let listed = &self.options.allowed_origins;
        if origin != "null" && (has(listed, origin) || has(listed, "*")) {
            return Ok(Some(value.clone()));
        }
        if self.is_own(origin, host) {
            return Ok(None);
        }
        Err(Problem::new(403, "origin_not_allowed", "requests from this Origin are not allowed; see --allow-origin"))
    }

    fn is_allowed_host(&self, host: &str) -> bool {
        let allowed = &self.options.allowed_hosts;
        has(allowed, host)
            || host.rsplit_once(':').is_some_and(|(name, port)| port.parse::<u16>().is_ok() && has(allowed, name))
    }

    fn is_own(&self, origin: &str, host: &str) -> bool {
        match origin.split_once("://") {
            Some((scheme, authority)) if has(&self.loopback_hosts, authority) => scheme == self.options.scheme(),
            // A proxy may have ended the TLS.
            Some(("http" | "https", authority)) => {
                authority.eq_ignore_ascii_case(host) || has(&self.options.allowed_hosts, authority)
            }
            _ => false,
        }
    }
}

/// From `Authorization`, or from a subprotocol, as a browser can set no header on a WebSocket.
pub(super) fn token(request: &Request) -> Option<Cow<'_, [u8]>> {
    let bearer = || {
        let (scheme, token) = request.headers().get("authorization")?.as_bytes().split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii().into())
    };
    let subprotocol = || {
        let encoded = websocket::subprotocols(request).find_map(|offer| offer.strip_prefix(websocket::TOKEN_PREFIX))?;
        BASE64_URL_SAFE_NO_PAD.decode(encoded).ok().map(Cow::Owned)
    };
    bearer().or_else(subprotocol)
}

pub(super) fn unauthorized(is_rpc: bool) -> Response {
    let rpc_error = || jsonrpc::failure(None, &jsonrpc::fault(jsonrpc::UNAUTHORIZED, "unauthorized", None));
    let body = if is_rpc { rpc_error() } else { r#"{"error":"Unauthorized"}"#.to_owned() };
    reply::json(StatusCode::UNAUTHORIZED, body).with_header("www-authenticate", "Bearer")
}

pub(super) fn share_with(origin: HeaderValue, mut response: Response, is_acp: bool) -> Response {
    let (more_allowed, more_exposed) =
        if is_acp { (", Acp-Connection-Id, Acp-Session-Id", ", Acp-Connection-Id") } else { ("", "") };
    response.headers_mut().insert("access-control-allow-origin", origin);
    response
        .with_header("vary", "Origin")
        .with_header("access-control-max-age", "86400")
        .with_header("access-control-allow-methods", "GET, POST, PATCH, DELETE, OPTIONS")
        .with_header(
            "access-control-allow-headers",
            &format!("Authorization, Content-Type, X-Qwen-Client-Id, Last-Event-ID, X-Qwen-Event-Epoch{more_allowed}"),
        )
        .with_header(
            "access-control-expose-headers",
            &format!("Retry-After, X-Qwen-Event-Epoch, X-Qwen-SSE-Stream-Id{more_exposed}"),
        )
}

fn has(names: &[String], wanted: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(wanted))
}
