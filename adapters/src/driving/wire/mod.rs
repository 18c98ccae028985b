//! The parts of HTTP that all transports use.

pub(crate) mod body;
pub(crate) mod link;
mod options;
mod peer;
pub(crate) mod places;
mod problem;
pub(crate) mod reply;
pub(crate) mod sse;
mod tls;
pub(crate) mod tunnel;
pub(crate) mod websocket;

use acpd_ports::ClientId;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::HeaderMap;
pub use options::HttpOptions;
pub(crate) use peer::Peer;
pub(crate) use problem::Problem;
pub use tls::Tls;

pub(crate) type Request = hyper::Request<hyper::body::Incoming>;
/// An error in the body aborts the response, so that no client takes a part for the whole.
pub(crate) type Response = hyper::Response<UnsyncBoxBody<Bytes, std::io::Error>>;

/// The value of a header, if it is text.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// An absent or empty header is anonymous.
pub(crate) fn client_id(headers: &HeaderMap) -> Result<Option<ClientId>, Problem> {
    let Some(value) = headers.get("x-qwen-client-id").filter(|value| !value.is_empty()) else { return Ok(None) };
    let client = value.to_str().ok().and_then(ClientId::parse);
    client
        .map(Some)
        .ok_or_else(|| Problem::new(400, "invalid_client_id", format!("X-Qwen-Client-Id: expected {}", ClientId::FORM)))
}
