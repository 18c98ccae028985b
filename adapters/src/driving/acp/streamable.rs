//! `/acp` as Streamable HTTP: messages go in by POST, and come out on server-sent event streams.

use std::{fmt::Write, sync::Arc, time::Duration};

use acpd_core::access::Principal;
use acpd_ports::{RawJson, SessionId};
use bytes::Bytes;
use futures_util::stream;
use hyper::{HeaderMap, Method, StatusCode};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};

use super::{
    Acp, CONNECTION_ID,
    connection::{Connection, Outlet, Presence},
    dispatch::{self, Origin},
    handshake,
    lane::{Control, Frame, GRACE, Lane},
    writer,
};
use crate::driving::api::Visitor;
use crate::{
    driving::wire::{
        Problem, Request, Response, body, client_id, header,
        places::Use,
        reply::{self, WithHeader},
        sse,
    },
    jsonrpc::{self, Flaw, Message},
    sync::lock,
};

const SESSION_ID: &str = "acp-session-id";
const IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);
/// Streams of sessions that the connection is not attached to.
const MAX_EARLY_STREAMS: usize = 64;

pub(super) async fn answer(acp: &Arc<Acp>, request: Request, visitor: Visitor) -> Response {
    let outcome = match *request.method() {
        Method::POST => post(acp, request, visitor).await,
        Method::GET => listen(acp, request.headers(), &visitor.principal).await,
        Method::DELETE => end(acp, request.headers(), &visitor.principal),
        _ => {
            let refusal = reply::problem(Problem::new(405, "method_not_allowed", "/acp takes POST, GET and DELETE"));
            Ok(body::refuse(request, refusal.with_header("allow", "GET, POST, DELETE")))
        }
    };
    outcome.unwrap_or_else(reply::problem)
}

async fn post(acp: &Arc<Acp>, request: Request, visitor: Visitor) -> Result<Response, Problem> {
    if !header(request.headers(), "content-type")
        .is_some_and(|media| media.to_ascii_lowercase().starts_with("application/json"))
    {
        return Ok(body::refuse(
            request,
            reply::problem(Problem::new(415, "invalid_request", "Content-Type: expected application/json")),
        ));
    }
    let (head, body) = request.into_parts();
    let bytes = body::read(body).await?;
    let message = match str::from_utf8(&bytes).map_err(|_| Flaw::NotJson).and_then(Message::parse) {
        Ok(Message::Call { id: Some(id), method, params }) if method == handshake::METHOD => {
            return Ok(open(acp, visitor, &id, &params).await);
        }
        Ok(message) => message,
        Err(Flaw::Unanswerable) => return Ok(reply::empty(StatusCode::ACCEPTED)),
        Err(flaw @ Flaw::Invalid) => return Ok(reply::json(StatusCode::BAD_REQUEST, flaw.response())),
        Err(flaw @ Flaw::Batch) => return Err(Problem::new(501, "not_implemented", flaw.to_string())),
        Err(flaw) => return Err(Problem::new(400, "invalid_request", flaw.to_string())),
    };
    let connection = match find(acp, &head.headers, &visitor.principal) {
        Ok(connection) => connection,
        Err(problem) => {
            let id = if let Message::Call { id, .. } = &message { id.as_ref() } else { None };
            let fault = jsonrpc::fault(jsonrpc::INVALID_REQUEST, problem.body.text("error").unwrap_or_default(), None);
            return Ok(reply::json(problem.status, jsonrpc::failure(id, &fault)));
        }
    };
    note(&connection, |_| {});
    let (body, response) = oneshot::channel();
    let session = header(&head.headers, SESSION_ID).map(SessionId::from);
    let origin = Origin { client: client_id(&head.headers)?, session, body: connection.is_qwen_sdk().then_some(body) };
    dispatch::receive(&connection, message, origin).await;
    Ok(response.await.map_or_else(|_| reply::empty(StatusCode::ACCEPTED), |json| reply::json(StatusCode::OK, json)))
}

async fn open(acp: &Arc<Acp>, visitor: Visitor, call: &RawJson, params: &RawJson) -> Response {
    let ((main, inbox), (presence, changes)) = (Lane::new(), watch::channel(Presence::default()));
    let outlet = Outlet::Streams { main, is_qwen_sdk: handshake::is_qwen_sdk(params), presence };
    let connection = match Connection::new(&acp.places, uuid::Uuid::new_v4().to_string(), visitor, outlet, None) {
        Ok(connection) => connection,
        Err(fault) => return reply::json(StatusCode::SERVICE_UNAVAILABLE, jsonrpc::failure(Some(call), &fault)),
    };
    // Until here a client that leaves takes the connection with it.
    let _in_use = connection.begin_use();
    let result = handshake::result(&connection, params).await;
    writer::spawn(inbox, connection.clone(), None);
    lock(&acp.connections).insert(connection.id.clone(), connection.clone());
    tokio::spawn(keep(acp.clone(), connection.clone(), changes));
    reply::json(StatusCode::OK, jsonrpc::success(call, &result)).with_header(CONNECTION_ID, &connection.id)
}

/// Ends the connection once its client seems gone, or its token is revoked.
async fn keep(acp: Arc<Acp>, connection: Arc<Connection>, mut presence: watch::Receiver<Presence>) {
    let abandoned = async {
        loop {
            let patience = match *presence.borrow_and_update() {
                Presence { open_streams: 1.., .. } => Duration::MAX,
                Presence { has_listened: true, .. } => GRACE,
                Presence { .. } => IDLE_LIMIT,
            };
            let Ok(Ok(())) = timeout(patience, presence.changed()).await else { break };
        }
    };
    tokio::select! { () = abandoned => {}, () = connection.ended() => {}, () = connection.visitor.principal.revoked() => {} }
    connection.end();
    lock(&acp.connections).remove(&connection.id);
}

async fn listen(acp: &Acp, headers: &HeaderMap, principal: &Principal) -> Result<Response, Problem> {
    if !header(headers, "accept").is_some_and(|accepted| accepted.contains(sse::CONTENT_TYPE)) {
        return Err(Problem::new(406, "invalid_request", "Accept: expected text/event-stream"));
    }
    let connection = find(acp, headers, principal)?;
    let (lane, member) = match (header(headers, SESSION_ID).map(SessionId::from), &connection.outlet) {
        (Some(session), _) => {
            check_room(&connection, &session)?;
            writer::with_seat(&connection, &session, |seat| (seat.lane.clone(), seat.member.clone()))
        }
        (None, Outlet::Streams { main, .. }) => {
            note(&connection, |presence| presence.has_listened = true);
            (main.clone(), None)
        }
        (None, Outlet::Socket(_) | Outlet::Hub(_)) => return Err(unknown_connection()),
    };
    let (sink, frames) = mpsc::channel(1);
    lane.send(Control::Listen(sink, sse::Position::of(headers))).await;
    let next = async |(mut frames, open): (mpsc::Receiver<Vec<Frame>>, OpenStream)| {
        Some((as_events(&frames.recv().await?), (frames, open)))
    };
    let response = sse::response(stream::unfold((frames, OpenStream::new(connection)), next), principal);
    Ok(match member {
        Some(member) => response.with_header(sse::EPOCH, member.epoch.as_str()),
        None => response,
    })
}

fn check_room(connection: &Connection, session: &SessionId) -> Result<(), Problem> {
    let sessions = lock(&connection.sessions);
    if !sessions.contains_key(session)
        && sessions.values().filter(|seat| seat.member.is_none()).count() >= MAX_EARLY_STREAMS
    {
        return Err(Problem::new(
            429,
            "too_many_streams",
            "this connection has 64 streams of sessions that it is not attached to",
        ));
    }
    Ok(())
}

fn end(acp: &Acp, headers: &HeaderMap, principal: &Principal) -> Result<Response, Problem> {
    match find(acp, headers, principal) {
        Ok(connection) => lock(&acp.connections).remove(&connection.id).iter().for_each(|connection| connection.end()),
        Err(problem) if problem.status == StatusCode::BAD_REQUEST => return Err(problem),
        Err(_) => {}
    }
    Ok(reply::empty(StatusCode::ACCEPTED))
}

/// The id is no credential, so a connection is found only with the token that made it.
fn find(acp: &Acp, headers: &HeaderMap, principal: &Principal) -> Result<Arc<Connection>, Problem> {
    let id = header(headers, CONNECTION_ID)
        .ok_or_else(|| Problem::new(400, "invalid_request", "Acp-Connection-Id is missing; initialize first"))?;
    let connection = lock(&acp.connections).get(id).cloned();
    connection.filter(|connection| connection.visitor.principal.name == principal.name).ok_or_else(unknown_connection)
}

fn unknown_connection() -> Problem {
    Problem::new(404, "connection_not_found", "there is no such connection; initialize again")
}

fn as_events(frames: &[Frame]) -> Bytes {
    let mut text = String::new();
    for Frame { event, json } in frames {
        // Writing to a string cannot fail.
        let _ = event.map(|id| writeln!(text, "id: {id}"));
        text.extend(["data: ", json, "\n\n"]);
    }
    text.into()
}

fn note(connection: &Connection, change: impl FnOnce(&mut Presence)) {
    if let Outlet::Streams { presence, .. } = &connection.outlet {
        presence.send_modify(change);
    }
}

struct OpenStream {
    connection: Arc<Connection>,
    _in_use: Vec<Use>,
}

impl OpenStream {
    fn new(connection: Arc<Connection>) -> Self {
        note(&connection, |presence| presence.open_streams += 1);
        Self { _in_use: connection.begin_use(), connection }
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        note(&self.connection, |presence| presence.open_streams -= 1);
    }
}
