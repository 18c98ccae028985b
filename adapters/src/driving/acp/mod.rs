//! `/acp`: the daemon as one ACP agent, for editors.
//!
//! - `socket` and `streamable` are the two transports.
//! - `connection` is one editor, and `dispatch` takes its messages to the method table in `methods`.
//! - `writer` writes one stream in order, as told through its `lane`, and `translate` turns a session's events into its frames.
//! - `sdk` holds all that differs for the Qwen SDK's `_qwen/…` methods.

mod connection;
mod dispatch;
mod exchange;
mod fault;
mod handshake;
mod lane;
mod methods;
mod operations;
mod sdk;
mod sessions;
mod socket;
mod streamable;
mod table;
mod translate;
mod writer;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use acpd_core::access::Principal;
use connection::Connection;

use super::{
    api::Services,
    wire::{HttpOptions, Peer, Request, Response, places::Places, websocket},
};
use crate::sync::lock;

const MAX_CONNECTIONS: usize = 64;
const CONNECTION_ID: &str = "acp-connection-id";

pub(crate) struct Acp {
    app: Arc<Services>,
    options: Arc<HttpOptions>,
    places: Places,
    /// Those over HTTP, by id. A WebSocket cannot be reached by its id.
    connections: Mutex<HashMap<String, Arc<Connection>>>,
}

impl Acp {
    pub(crate) fn new(app: Arc<Services>, options: Arc<HttpOptions>) -> Self {
        Self { app, options, places: Places::new(Some(MAX_CONNECTIONS)), connections: Mutex::default() }
    }

    pub(crate) async fn answer(self: &Arc<Self>, request: Request, peer: Peer, principal: Principal) -> Response {
        match websocket::is_upgrade(&request) {
            true => socket::accept(self.clone(), request, peer, principal),
            false => streamable::answer(self, request, principal).await,
        }
    }

    pub(crate) fn end_http_connections(&self) {
        lock(&self.connections).values().for_each(|connection| connection.end());
    }
}
