//! Building responses.

use std::io;

use acpd_ports::RawJson;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::{
    StatusCode,
    body::Frame,
    header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS},
};

use super::{Problem, Response};

pub(crate) trait WithHeader {
    /// A value that cannot stand in a header is left out.
    fn with_header(self, name: &'static str, value: &str) -> Self;
}

impl WithHeader for Response {
    fn with_header(mut self, name: &'static str, value: &str) -> Self {
        if let Ok(value) = HeaderValue::from_str(value) {
            self.headers_mut().insert(name, value);
        }
        self
    }
}

pub(crate) fn empty(status: StatusCode) -> Response {
    with_status(status, Response::default())
}

pub(crate) fn content(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    with_type(content_type, Response::new(Full::new(body.into()).map_err(|never| match never {}).boxed_unsync()))
}

pub(crate) fn streamed(
    content_type: &'static str,
    pieces: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Response {
    with_type(content_type, Response::new(StreamBody::new(pieces.map_ok(Frame::data)).boxed_unsync()))
}

fn with_type(content_type: &'static str, mut response: Response) -> Response {
    for (name, value) in
        [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")]
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(crate) fn json(status: StatusCode, body: String) -> Response {
    let response = with_status(status, content("application/json; charset=utf-8", body));
    if matches!(status.as_u16(), 429 | 503 | 504) { response.with_header("retry-after", "5") } else { response }
}

pub(crate) fn problem(problem: Problem) -> Response {
    json(problem.status, RawJson::of(&problem.body).into())
}

fn with_status(status: StatusCode, mut response: Response) -> Response {
    *response.status_mut() = status;
    response
}

/// The same response, which drops `guard` only once its body has been written or given up.
pub(crate) fn holding(response: Response, guard: impl Send + 'static) -> Response {
    let keep_guard = move |error| {
        let _held = &guard;
        error
    };
    response.map(|body| body.map_err(keep_guard).boxed_unsync())
}
