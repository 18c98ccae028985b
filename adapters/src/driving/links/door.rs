//! Where a daemon asks for a link.

use std::sync::Arc;

use acpd_core::{
    hub::{Hub, HubError},
    shipping::PROTOCOL,
};
use acpd_ports::LinkId;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::oneshot;

use super::calls::Links;
use crate::{
    driving::wire::{
        Peer, Problem, Request, Response, header, link,
        reply::{self, WithHeader},
        tunnel, websocket,
    },
    sync::lock,
};

/// A link's place among those that this hub holds.
struct Listed(Arc<Links>, LinkId);

/// `key` is the request's bearer token.
pub(crate) async fn admit(hub: &Hub, links: &Arc<Links>, request: Request, key: &[u8], peer: Peer) -> Response {
    let response = open(hub, links, request, key, peer).await.unwrap_or_else(reply::problem);
    response.with_header(link::PROTOCOL_HEADER, &PROTOCOL.to_string())
}

async fn open(hub: &Hub, links: &Arc<Links>, request: Request, key: &[u8], peer: Peer) -> Result<Response, Problem> {
    if header(request.headers(), link::PROTOCOL_HEADER) != Some(&PROTOCOL.to_string()) {
        return Err(Problem::new(426, "wrong_protocol", "the versions of this hub and the daemon do not fit"));
    }
    let hello = link::from_header(request.headers(), link::HELLO_HEADER).filter(|_| websocket::is_upgrade(&request));
    let hello = hello
        .ok_or_else(|| Problem::new(400, "invalid_request", "expected a WebSocket; a proxy must pass upgrades on"))?;

    let (near, far) = tunnel::pipe();
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.initial_stream_window_size(link::STREAM_WINDOW).initial_connection_window_size(link::CONNECTION_WINDOW);
    let handshake = builder.handshake(TokioIo::new(near)).await;
    let (sender, connection) = handshake.map_err(|error| Problem::new(500, "internal_error", error.to_string()))?;
    // It ends with the pipe.
    tokio::spawn(connection);
    let held = Listed(links.clone(), hub.new_link_id());
    lock(&links.held).insert(held.1.clone(), sender);
    let link = hub.admit(key, hello, held.1.clone()).await.map_err(refusal)?;

    // Each of the two tasks ends when the other drops its sender.
    let ((is_carried, tunnel_ended), (is_served, link_ended)) = (oneshot::channel::<()>(), oneshot::channel::<()>());
    peer.place.exempt();
    let server = peer.clone();
    tokio::spawn(async move {
        let _is_served = is_served;
        let connection = async {
            let _held = held;
            tokio::select! { _ = tunnel_ended => {}, () = server.shutting_down() => {} }
        };
        link.serve(connection).await;
    });
    let silence = hub.host_timeout();
    let response = websocket::accept(request, peer, async move |socket, _| {
        let _is_carried = is_carried;
        tokio::select! { () = tunnel::carry(socket, far, silence) => {}, _ = link_ended => {} }
    });
    Ok(response.with_header(link::TIMEOUT_HEADER, &silence.as_millis().to_string()))
}

fn refusal(error: HubError) -> Problem {
    let (status, code) = match error {
        HubError::KeyRefused => (401, "key_refused"),
        HubError::SameIdentity => (409, "same_identity"),
        HubError::LinkLingers => (503, "link_lingers"),
        HubError::Malformed(_) => (400, "invalid_request"),
        _ => (503, "database_unavailable"),
    };
    Problem::new(status, code, error.to_string())
}

impl Drop for Listed {
    fn drop(&mut self) {
        lock(&self.0.held).remove(&self.1);
    }
}
