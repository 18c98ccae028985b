//! One editor: the sessions that it is attached to, and what it has been asked.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use acpd_core::{access::Action, session::Subscriber};
use acpd_ports::{ClientId, Epoch, RawJson, RequestId, RpcFault, SessionId, WorkspaceId};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};

use super::{
    MAX_CONNECTIONS,
    lane::{Frame, Lane, Response, Sink},
    relayed::{AskedAs, Report},
};
use crate::{
    driving::{
        api::{DaemonCall, Visitor},
        wire::places::{Place, Places, Use},
    },
    jsonrpc,
    sync::lock,
};

/// Requests whose responses have not been written yet.
const MAX_IN_FLIGHT: usize = 256;

pub(super) struct Connection {
    pub id: String,
    pub visitor: Visitor,
    pub outlet: Outlet,
    pub sessions: Mutex<HashMap<SessionId, Seat>>,
    /// By JSON-RPC id.
    pub asked: Mutex<HashMap<String, Asked>>,
    pub in_flight: Arc<Semaphore>,
    /// The unanswered prompts, by JSON-RPC id, each with the way to withdraw it.
    pub prompts: Mutex<HashMap<String, oneshot::Sender<()>>>,
    /// The modes in which it takes the agent's questions as they are. It is set by `initialize`.
    pub form_modes: OnceLock<Vec<&'static str>>,
    /// Among the connections of `/acp`.
    place: Arc<Place>,
    /// That of its WebSocket, among the TCP connections.
    socket: Option<Arc<Place>>,
}

/// Where responses that concern no session go.
pub(super) enum Outlet {
    /// It is every stream at once.
    Socket(Sink),
    Streams {
        main: Lane,
        is_qwen_sdk: bool,
        presence: watch::Sender<Presence>,
    },
    /// On a host: one call of a hub's editor, whose streams that hub writes.
    Hub(mpsc::Sender<Report>),
}

/// The signs of life of a connection over HTTP.
#[derive(Default)]
pub(super) struct Presence {
    pub open_streams: usize,
    pub has_listened: bool,
}

/// A session that the editor is attached to, or whose stream it has opened ahead of that.
#[derive(Clone)]
pub(super) struct Seat {
    pub lane: Lane,
    pub member: Option<Member>,
    pub is_listened_to: bool,
}

#[derive(Clone)]
pub(super) struct Member {
    /// `None` for a hub's editor that the host has forgotten in a restart.
    pub client: Option<ClientId>,
    pub epoch: Epoch,
    pub workspace: WorkspaceId,
    /// False if the session's host lets no client of the hub vote.
    pub may_vote: bool,
    /// On a hub, its calls start on the host in the order in which they came.
    pub order: Arc<tokio::sync::Mutex<()>>,
}

pub(super) enum Asked {
    Request { session: SessionId, request: RequestId, asked_as: AskedAs },
    Question { session: SessionId, answers: mpsc::Sender<Result<RawJson, RpcFault>> },
}

impl Connection {
    pub(super) fn new(
        places: &Places,
        id: String,
        visitor: Visitor,
        outlet: Outlet,
        socket: Option<Arc<Place>>,
    ) -> Result<Arc<Self>, RpcFault> {
        let full =
            || jsonrpc::fault(jsonrpc::INTERNAL_ERROR, format!("/acp already has {MAX_CONNECTIONS} connections"), None);
        Ok(Arc::new(Self {
            place: places.take().ok_or_else(full)?,
            socket,
            id,
            visitor,
            outlet,
            sessions: Mutex::default(),
            asked: Mutex::default(),
            prompts: Mutex::default(),
            form_modes: OnceLock::new(),
            in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
        }))
    }

    /// Its lanes then leave their sessions. Nothing is cancelled.
    pub(super) fn end(&self) {
        self.place.vacate();
        lock(&self.asked).clear();
    }

    pub(super) async fn ended(&self) {
        self.place.vacated().await;
    }

    /// Keeps the connection from giving way to another.
    pub(super) fn begin_use(&self) -> Vec<Use> {
        [&self.place].into_iter().chain(&self.socket).map(Place::begin_use).collect()
    }

    pub(super) fn call(&self, client: Option<ClientId>, method: &str) -> DaemonCall {
        let route = format!("ACP {method}").into();
        DaemonCall { visitor: self.visitor.clone(), client, session: None, route, headers: Default::default() }
    }

    /// As a client of `session`, whose workspace is then the only one in view.
    pub(super) fn call_as(&self, member: Member, session: &SessionId, method: &str) -> DaemonCall {
        let mut call = self.call(member.client, method);
        (call.visitor.view, call.session) = (call.view().only(&member.workspace), Some(session.clone()));
        call
    }

    /// Only an editor that may vote is asked anything.
    pub(super) fn subscriber(&self) -> Subscriber {
        if self.visitor.principal.may(Action::Decide).is_ok() {
            Subscriber::AnsweringEditor
        } else {
            Subscriber::Editor
        }
    }

    pub(super) fn may_vote_in(&self, session: &SessionId) -> bool {
        let is_barred = lock(&self.sessions)
            .get(session)
            .and_then(|seat| seat.member.as_ref())
            .is_some_and(|member| !member.may_vote);
        self.subscriber() == Subscriber::AnsweringEditor && !is_barred
    }

    /// On a host, tells the hub how its call is going.
    pub(super) async fn report(&self, report: Report) {
        if let Outlet::Hub(reports) = &self.outlet {
            // The link may have ended.
            drop(reports.send(report).await);
        }
    }

    pub(super) fn attached_seat(&self, session: &SessionId) -> Option<Seat> {
        lock(&self.sessions).get(session).filter(|seat| seat.member.is_some()).cloned()
    }

    /// Resolves once the response has its place in the connection's own stream.
    pub(super) async fn respond(&self, response: Response) {
        match &self.outlet {
            // The editor may have left.
            Outlet::Socket(sink) => drop(sink.send(vec![Frame::plain(response.json)]).await),
            Outlet::Streams { main, .. } => main.respond(Response { after: 0, ..response }).await,
            Outlet::Hub(_) => {}
        }
    }

    pub(super) fn is_qwen_sdk(&self) -> bool {
        matches!(self.outlet, Outlet::Streams { is_qwen_sdk: true, .. })
    }
}

impl Asked {
    pub(super) fn session(&self) -> &SessionId {
        let (Self::Request { session, .. } | Self::Question { session, .. }) = self;
        session
    }
}
