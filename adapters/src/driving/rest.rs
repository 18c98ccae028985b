//! The catalog's operations as REST routes.

use std::collections::BTreeMap;

use acpd_core::workspace::MAX_UPLOAD_BYTES;
use bytes::Bytes;
use hyper::{HeaderMap, Method, StatusCode, body::Incoming};
use percent_encoding::percent_decode_str;

use super::{
    api::{Answer, DaemonCall, Entry, Input, Subject, Visitor, WORKSPACE_ID, catalog},
    wire::{
        Problem, Request, Response, body, client_id, header,
        reply::{self, WithHeader},
    },
};

pub(super) struct Rest {
    /// By method.
    routes: BTreeMap<&'static str, matchit::Router<&'static Entry>>,
}

impl Rest {
    pub(super) fn new(is_hub: bool) -> Self {
        Self::of(catalog().served(is_hub))
    }

    /// What a host lets its hub call.
    pub(super) fn for_hub() -> Self {
        Self::of(catalog().served(false).filter(|entry| entry.operation.subject != Subject::Server))
    }

    fn of(entries: impl Iterator<Item = &'static Entry>) -> Self {
        let mut routes = BTreeMap::<_, matchit::Router<_>>::new();
        for entry in entries {
            for path in entry.operation.qualified_path().into_iter().chain([entry.operation.path.to_owned()]) {
                routes.entry(entry.operation.method).or_default().insert(path, entry).expect("no two routes conflict");
            }
        }
        Self { routes }
    }

    /// Also gives the route's pattern.
    pub(super) async fn answer(&self, request: Request, path: &str, visitor: Visitor) -> (&'static str, Response) {
        let method = if request.method() == Method::HEAD { "GET" } else { request.method().as_str() };
        let Some(found) =
            self.routes.get(method).and_then(|routes| routes.at(path.strip_suffix('/').unwrap_or(path)).ok())
        else {
            let unknown = Problem::new(404, "not_found", "there is no such route; /openapi.json lists them");
            return ("unknown", body::refuse(request, reply::problem(unknown)));
        };
        let in_path = found
            .params
            .iter()
            .map(|(name, value)| (name.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned()));
        let in_query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned();
        let parameters = in_path
            .chain(in_query.filter(|(name, _)| name != WORKSPACE_ID && found.params.get(name).is_none()))
            .collect();
        let entry = *found.value;
        if let Err(refusal) = entry.admit(&visitor.principal) {
            return (entry.operation.path, body::refuse(request, reply::problem(refusal)));
        }
        (entry.operation.path, self.run(entry, parameters, request, visitor).await.unwrap_or_else(reply::problem))
    }

    async fn run(
        &self,
        entry: &'static Entry,
        parameters: Vec<(String, String)>,
        request: Request,
        mut visitor: Visitor,
    ) -> Result<Response, Problem> {
        let (head, body) = request.into_parts();
        let body =
            if entry.operation.is_upload { read_upload(&head.headers, body).await } else { body::read(body).await };
        let input = Input::Rest(parameters, body?);
        // A body can take long to arrive.
        if visitor.principal.is_revoked() {
            return Err(Problem::new(401, "unauthorized", "Unauthorized"));
        }
        let refusal = |failure| Problem::of(failure, entry.operation.area);
        visitor.choose_host(input.in_url("host")).await.map_err(refusal)?;
        if let Some(selector) = input.in_url(WORKSPACE_ID) {
            visitor.narrow(selector).await.map_err(refusal)?;
        }
        visitor.agent = input.in_url("agent").map(str::to_owned);
        let route = [entry.operation.method, " ", &head.uri.path()[visitor.options.base_path.len()..]].concat().into();
        let (client, session) = (client_id(&head.headers)?, input.in_url("sessionId").map(Into::into));
        let work = entry.run(DaemonCall { visitor, client, session, route, headers: head.headers }, input);
        let answer = match entry.operation.method {
            "GET" => work.await?,
            // A change goes on to its end even if the client leaves.
            _ => tokio::spawn(work).await.map_err(|error| Problem::new(500, "internal_error", error.to_string()))??,
        };
        Ok(match answer {
            Answer::Json(status, json) => reply::json(status, json),
            Answer::Empty { warning: None } => reply::empty(StatusCode::NO_CONTENT),
            // The Qwen SDK takes no other status here, so the warning cannot have a body.
            Answer::Empty { warning: Some(text) } => {
                reply::empty(StatusCode::NO_CONTENT).with_header("warning", &format!("299 acpd {text:?}"))
            }
            Answer::Media(response) => response,
        })
    }
}

async fn read_upload(headers: &HeaderMap, body: Incoming) -> Result<Bytes, Problem> {
    let refusal =
        |status, kind, cause| Problem::new(status, kind, cause).with("errorKind", kind).with("status", &status);
    let media = header(headers, "content-type").and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media.trim().eq_ignore_ascii_case("application/octet-stream") {
        body::discard(body);
        return Err(refusal(415, "unsupported_media_type", "Content-Type: expected application/octet-stream"));
    }
    let bytes = body::read_up_to(body, MAX_UPLOAD_BYTES).await?;
    bytes.ok_or_else(|| refusal(413, "file_too_large", "the file is larger than 50 MiB"))
}
