//! `/acp`: the daemon as one ACP agent, for editors.
//!
//! - `socket` and `streamable` are the two transports.
//! - `connection` is one editor, and `dispatch` takes its messages to the method table in `methods`.
//! - `writer` writes one stream in order, as told through its `lane`, and `translate` turns a session's events into its frames.
//! - `sdk` holds all that differs for the Qwen SDK's `_qwen/…` methods.
//! - On a hub, `relaying` takes a call to its host in the form of `relayed`, and there `delegated` takes it to the table.

mod connection;
mod delegated;
mod dispatch;
mod exchange;
mod fault;
mod handshake;
mod home;
mod lane;
mod methods;
mod opening;
mod operations;
mod relayed;
mod relaying;
mod sdk;
mod sessions;
mod settling;
mod socket;
mod streamable;
mod table;
mod translate;
mod writer;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use connection::Connection;
pub(crate) use delegated::Delegates;
use percent_encoding::percent_decode_str;

use super::{
    api::{Area, Failure, Visitor},
    wire::{Peer, Problem, Request, Response, body, places::Places, reply, websocket},
};
use crate::sync::lock;

const MAX_CONNECTIONS: usize = 64;
const CONNECTION_ID: &str = "acp-connection-id";

pub(crate) struct Acp {
    places: Places,
    /// Those over HTTP, by id. A WebSocket cannot be reached by its id.
    connections: Mutex<HashMap<String, Arc<Connection>>>,
}

impl Acp {
    pub(crate) fn new() -> Self {
        Self { places: Places::new(Some(MAX_CONNECTIONS)), connections: Mutex::default() }
    }

    /// `workspace` is the one that the path names, still encoded.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        request: Request,
        workspace: Option<&str>,
        peer: Peer,
        visitor: Visitor,
    ) -> Response {
        let query = request.uri().query().unwrap_or_default().to_owned();
        match directed(visitor, workspace, &query).await {
            Err(failure) => body::refuse(request, reply::problem(Problem::of(failure, Area::Session))),
            Ok(visitor) if websocket::is_upgrade(&request) => socket::accept(self.clone(), request, peer, visitor),
            Ok(visitor) => streamable::answer(self, request, visitor).await,
        }
    }

    pub(crate) fn end_http_connections(&self) {
        lock(&self.connections).values().for_each(|connection| connection.end());
    }
}

/// A workspace in the path is the only one. One in the query is that for calls which name none.
async fn directed(mut visitor: Visitor, in_path: Option<&str>, query: &str) -> Result<Visitor, Failure> {
    let pairs: Vec<(String, String)> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    visitor.choose_host(pairs.iter().find(|(name, _)| name == "host").map(|(_, host)| host.as_str())).await?;
    if let Some(selector) = in_path {
        visitor.narrow(&percent_decode_str(selector).decode_utf8_lossy()).await?;
    }
    for (name, value) in pairs {
        match name.as_str() {
            "workspace" => visitor.prefer(&value).await?,
            // Each host has agents of its own, and checks the name itself.
            "agent" if visitor.hub.is_some() => visitor.agent = Some(value),
            "agent" => visitor.agent = Some(visitor.view.check_agent(&value).map(|()| value.clone())?),
            _ => {}
        }
    }
    Ok(visitor)
}
