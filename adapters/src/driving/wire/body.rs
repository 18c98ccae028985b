//! Request bodies, within limits of size and time.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use super::{Problem, Request, Response};

/// Of a body, and of a message on a WebSocket.
pub(crate) const MAX_BYTES: usize = 10 << 20;
/// Between two pieces of a body.
const STALL_LIMIT: Duration = Duration::from_secs(30);
pub(crate) const LINGER: Duration = Duration::from_secs(5);

pub(crate) async fn read(body: Incoming) -> Result<Bytes, Problem> {
    let bytes = read_up_to(body, MAX_BYTES).await?;
    bytes.ok_or_else(|| Problem::new(413, "body_too_large", "the body is larger than 10 MiB"))
}

/// `None` as soon as it is known to be too large.
pub(crate) async fn read_up_to(mut body: Incoming, max_bytes: usize) -> Result<Option<Bytes>, Problem> {
    let mut bytes = Vec::new();
    while !body.is_end_stream() && bytes.len() as u64 + body.size_hint().lower() <= max_bytes as u64 {
        match timeout(STALL_LIMIT, body.frame()).await {
            Ok(Some(Ok(frame))) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Ok(Some(Err(error))) => {
                return Err(Problem::new(400, "invalid_request", format!("the body cannot be read: {error}")));
            }
            Ok(None) => break,
            Err(_) => return Err(Problem::new(408, "request_timeout", "the body stalled for 30 s")),
        }
    }
    if bytes.len() as u64 + body.size_hint().lower() > max_bytes as u64 {
        discard(body);
        return Ok(None);
    }
    Ok(Some(bytes.into()))
}

/// Answers without a look at the body.
pub(crate) fn refuse(request: Request, response: Response) -> Response {
    discard(request.into_body());
    response
}

/// Closing a socket with unread data resets it, and a client that is still sending would never see the answer.
pub(crate) fn discard(mut body: Incoming) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}
