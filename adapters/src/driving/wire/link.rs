//! How a link is spelled. A daemon dials [`DOOR`], and the hub then calls it with HTTP/2 through that WebSocket.

use std::io;

use acpd_ports::RawJson;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream::BoxStream};
use http_body_util::BodyExt;
use hyper::HeaderMap;
use serde::{Serialize, de::DeserializeOwned};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{Response, reply};

/// On a hub.
pub(crate) const DOOR: &str = "/link";
// On a host, beside the catalog's routes.
pub(crate) const ORDER: &str = "/link/order";
pub(crate) const PING: &str = "/link/ping";
pub(crate) const SIGNS: &str = "/link/signs";
pub(crate) const ACP: &str = "/link/acp";

/// The number of the protocol. Every reply at the door has it, which tells a hub from any other server.
pub(crate) const PROTOCOL_HEADER: &str = "acpd-protocol";
pub(crate) const HELLO_HEADER: &str = "acpd-hello";
pub(crate) const TIMEOUT_HEADER: &str = "acpd-host-timeout-ms";
pub(crate) const DELEGATION_HEADER: &str = "acpd-delegation";

/// Of a body or a line. An agent's line has 64 MiB at most, and an upload 50.
pub(crate) const MAX_BYTES: usize = 80 << 20;
/// What one call may have unread, and so what a client that stalls costs.
pub(crate) const STREAM_WINDOW: u32 = 512 << 10;
/// So large that no number of stalled calls holds up another.
pub(crate) const CONNECTION_WINDOW: u32 = 1 << 30;

pub(crate) fn to_header(value: &impl Serialize) -> String {
    BASE64_STANDARD.encode(RawJson::of(value).as_str())
}

pub(crate) fn from_header<T: DeserializeOwned>(headers: &HeaderMap, name: &str) -> Option<T> {
    serde_json::from_slice(&BASE64_STANDARD.decode(headers.get(name)?).ok()?).ok()
}

/// A reply that is one line of JSON for each value.
pub(crate) fn as_lines(values: impl Stream<Item: Serialize> + Send + 'static) -> Response {
    let line = |value| io::Result::Ok(Bytes::from(String::from(RawJson::of(&value)) + "\n"));
    reply::streamed("application/jsonl", values.map(line))
}

/// They end at the first line that is no such value.
pub(crate) fn from_lines<T: DeserializeOwned + Send + 'static>(response: Response) -> BoxStream<'static, T> {
    let reader = StreamReader::new(response.into_body().into_data_stream());
    let lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_BYTES));
    let values = lines.map(|line| serde_json::from_str(&line.ok()?).ok());
    values.scan((), |(), value| std::future::ready(value)).boxed()
}
