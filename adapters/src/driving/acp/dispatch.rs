//! Takes an editor's message to its handler, and the response to its stream.
//!
//! Handlers run side by side, but each starts before the next message is read, so a cancel never overtakes its prompt.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use acpd_ports::{ClientId, RawObject, SessionId, has_more_values_than};
use futures_util::FutureExt;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use super::{
    connection::{Connection, Outlet},
    exchange::{Exchange, Sequel},
    fault::Fault,
    lane::{Control, Lane, Response},
    methods, relaying,
    settling::settle,
};
use crate::{
    driving::{api::MAX_VALUES, wire::Problem},
    jsonrpc::{self, Message},
    sync::lock,
};

const ANSWERED_IN_SESSION: [&str; 5] =
    ["session/prompt", "session/cancel", "session/set_mode", "session/set_config_option", "session/set_model"];
/// For one of the requests in flight to end, before another is refused.
const PATIENCE: Duration = Duration::from_secs(2);
/// The Qwen SDK loses a response that it reads before the 202 of its request.
const QWEN_SDK_DELAY: Duration = Duration::from_millis(50);

/// What the headers of a POST say.
#[derive(Default)]
pub(super) struct Origin {
    pub client: Option<ClientId>,
    pub session: Option<SessionId>,
    /// Takes the response, if it belongs on the connection's own stream.
    pub body: Option<oneshot::Sender<String>>,
}

pub(super) async fn receive(connection: &Arc<Connection>, message: Message<'_>, origin: Origin) {
    let (id, method, params) = match message {
        Message::Call { id, method, params } => (id, method.into_owned(), params),
        Message::Response { id, outcome } => return start(settle(connection.clone(), id, outcome)),
    };
    let in_flight = timeout(PATIENCE, connection.in_flight.clone().acquire_owned()).await.ok().and_then(Result::ok);
    let is_crowded = has_more_values_than(params.as_str().as_bytes(), MAX_VALUES);
    let params = if is_crowded { None } else { params.parse::<RawObject>().ok() };
    let session = params.as_ref().and_then(|params| params.get::<SessionId>("sessionId"));
    let is_misaddressed = origin.session.as_ref().zip(session.as_ref()).is_some_and(|(header, named)| header != named);
    let refusal = match (&in_flight, &params) {
        // A cancel may be what frees the others.
        (None, _) if id.is_some() || !matches!(&*method, "session/cancel" | "$/cancel_request") => {
            Some(Problem::new(503, "too_many_requests", "this connection has 256 requests unanswered"))
        }
        (_, None) => {
            Some(Problem::new(400, "invalid_request", "params: expected an object with at most 100,000 values"))
        }
        _ if is_misaddressed => {
            Some(Problem::new(400, "invalid_request", "Acp-Session-Id differs from params.sessionId"))
        }
        _ => None,
    };
    if let Some(refusal) = refusal {
        return match (id, &connection.outlet, in_flight) {
            (None, ..) => {}
            // Over HTTP the refusals would pile up, as nothing holds the sender back.
            (_, Outlet::Streams { .. }, None) => connection.end(),
            (id, _, _in_flight) => {
                let response = Response::now(jsonrpc::failure(id.as_ref(), &Fault::from(refusal).0));
                deliver(connection, None, origin.body, Response { _in_flight, ..response }).await;
            }
        };
    }
    let lane = session.and_then(|session| lane_for(connection, &method, &session, &origin));
    let Origin { client: header_client, body, .. } = origin;
    let body = body.filter(|_| lane.is_none());
    let not_before = (connection.is_qwen_sdk() && lane.is_some()).then(|| Instant::now() + QWEN_SDK_DELAY);
    let (connection, params) = (connection.clone(), params.unwrap_or_default());
    let exchange = Arc::new(Exchange { connection, method, params, id, header_client, sequel: Mutex::default() });
    start(async move {
        let _in_use = exchange.connection.begin_use();
        let json = match exchange.connection.visitor.hub.as_ref().filter(|_| relaying::is_for_host(&exchange.method)) {
            Some(hub) => Box::pin(relaying::call(&exchange, hub)).await,
            None => methods::call(exchange.clone()).await,
        };
        let Sequel { after, attach } = std::mem::take(&mut *lock(&exchange.sequel));
        if exchange.id.is_some() {
            deliver(&exchange.connection, lane, body, Response { json, after, not_before, _in_flight: in_flight })
                .await;
        }
        if let Some((lane, attachment)) = attach {
            lane.send(Control::Attach(attachment)).await;
        }
    });
}

/// Runs `work` up to its first wait, and the rest in a task.
fn start(work: impl Future<Output = ()> + Send + 'static) {
    let mut work = Box::pin(work);
    if tokio::task::unconstrained(&mut work).now_or_never().is_none() {
        tokio::spawn(work);
    }
}

fn lane_for(connection: &Connection, method: &str, session: &SessionId, origin: &Origin) -> Option<Lane> {
    let seat = connection.attached_seat(session)?;
    let is_expected_there =
        matches!(connection.outlet, Outlet::Socket(_)) || (origin.session.is_some() && seat.is_listened_to);
    (ANSWERED_IN_SESSION.contains(&method) || (method == "session/close" && is_expected_there)).then_some(seat.lane)
}

async fn deliver(
    connection: &Connection,
    lane: Option<Lane>,
    body: Option<oneshot::Sender<String>>,
    response: Response,
) {
    match (lane, body) {
        (Some(lane), _) => lane.respond(response).await,
        // The client may have stopped waiting.
        (None, Some(body)) => drop(body.send(response.json)),
        (None, None) => connection.respond(response).await,
    }
}
