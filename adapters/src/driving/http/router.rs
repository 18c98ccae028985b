//! Takes a request past the guards, to REST, `/acp` or the console.

use std::{borrow::Cow, net::SocketAddr, sync::Arc};

use acpd_core::access::{Principal, TokenError};
use acpd_ports::Role;
use hyper::{Method, StatusCode, body::Body};

use super::guards::{self, Guards};
use crate::driving::{
    acp::Acp,
    api::{Area, DaemonServices, HubServices, Visitor},
    console, links,
    rest::Rest,
    wire::{
        HttpOptions, Peer, Problem, Request, Response, body, link,
        reply::{self, WithHeader},
    },
};

const ACP: &str = "/acp";
const LOGIN: &str = "/login";
/// Anyone may send it, so it gets little room.
const MAX_LOGIN_BYTES: u64 = 4096;

pub(super) struct Router {
    pub daemon: Arc<DaemonServices>,
    pub options: Arc<HttpOptions>,
    pub acp: Arc<Acp>,
    guards: Guards,
    rest: Rest,
}

impl Router {
    pub(super) fn new(services: DaemonServices, options: HttpOptions, address: SocketAddr) -> Self {
        let (daemon, options) = (Arc::new(services), Arc::new(options));
        Self {
            guards: Guards::new(address, options.clone()),
            rest: Rest::new(daemon.hub.is_some()),
            daemon,
            options,
            acp: Arc::new(Acp::new()),
        }
    }

    pub(super) async fn answer(&self, request: Request, peer: Peer) -> Response {
        let (method, uri) = (method_label(request.method()), request.uri().clone());
        let path = uri.path().strip_prefix(&self.options.base_path);
        let (route, response) = match self.guards.check(&request) {
            Err(problem) => ("refused", body::refuse(request, reply::problem(problem))),
            Ok(None) => self.route(request, path, peer).await,
            Ok(Some(origin)) => {
                let is_preflight = request.method() == Method::OPTIONS
                    && request.headers().contains_key("access-control-request-method");
                let (route, response) = if is_preflight {
                    ("preflight", reply::empty(StatusCode::NO_CONTENT))
                } else {
                    self.route(request, path, peer).await
                };
                (route, guards::share_with(origin, response, path.and_then(acp_workspace).is_some()))
            }
        };
        self.daemon.metrics.request_served(method, route, response.status());
        response
    }

    /// Also gives the route's label for the metrics. `path` is `None` outside the base path.
    async fn route(&self, request: Request, path: Option<&str>, peer: Peer) -> (&'static str, Response) {
        if peer.is_beyond_limit && !matches!(path, Some(link::DOOR | links::RELAY)) {
            let full =
                Problem::new(503, "too_many_connections", "this hub has as many clients as --max-connections allows");
            return ("refused", body::refuse(request, reply::problem(full).with_header("connection", "close")));
        }
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if let Some(page) =
            path.filter(|_| self.options.serves_console && is_read).and_then(|path| console::asset(path, &self.options))
        {
            return ("/console", page);
        }
        if path == Some(LOGIN) && request.method() == Method::POST {
            if request.body().size_hint().upper().is_none_or(|size| size > MAX_LOGIN_BYTES) {
                let too_large = Problem::new(413, "body_too_large", "expected a Content-Length of at most 4096");
                return (LOGIN, body::refuse(request, reply::problem(too_large)));
            }
            return self.rest.answer(request, LOGIN, self.visitor(Principal::anonymous(Role::Watch))).await;
        }
        let token = guards::token(&request).map(Cow::into_owned);
        match (&self.daemon.hub, path) {
            (Some(HubServices { hub, links }), Some(link::DOOR)) => {
                return (
                    link::DOOR,
                    Box::pin(links::admit(hub, links, request, &token.unwrap_or_default(), peer)).await,
                );
            }
            (Some(HubServices { links, .. }), Some(links::RELAY)) => {
                return (links::RELAY, Box::pin(links::relay(links, request, &peer)).await);
            }
            _ => {}
        }
        let admitted = match self.daemon.access.admit(token.as_deref()).await {
            Ok(admitted) => admitted,
            Err(error) => {
                let problem = Problem::of(TokenError::from(error).into(), Area::Daemon);
                return ("refused", body::refuse(request, reply::problem(problem)));
            }
        };
        let Some(principal) = admitted else {
            if let Some(health @ "/health") = path.filter(|_| self.guards.is_loopback() && !self.options.require_auth) {
                return self.rest.answer(request, health, self.visitor(Principal::anonymous(Role::Watch))).await;
            }
            let is_rpc = path.and_then(acp_workspace).is_some() && request.method() == Method::POST;
            return ("refused", body::refuse(request, guards::unauthorized(is_rpc)));
        };
        // Only a request with a token keeps its connection from giving way, and it does so until its reply is written.
        let in_use = peer.place.begin_use();
        let (route, response) = self.serve(request, path, peer, self.visitor(principal)).await;
        (route, reply::holding(response, in_use))
    }

    async fn serve(
        &self,
        request: Request,
        path: Option<&str>,
        peer: Peer,
        visitor: Visitor,
    ) -> (&'static str, Response) {
        if let Some(workspace) = path.and_then(acp_workspace) {
            return (ACP, Box::pin(self.acp.answer(request, workspace, peer, visitor)).await);
        }
        match path {
            Some(console::LIVE) if self.options.serves_console => {
                (console::LIVE, Box::pin(console::live(request, peer, visitor)).await)
            }
            Some(path) => self.rest.answer(request, path, visitor).await,
            None => {
                let elsewhere =
                    Problem::new(404, "not_found", format!("this daemon serves under {}", self.options.base_path));
                ("unknown", body::refuse(request, reply::problem(elsewhere)))
            }
        }
    }

    fn visitor(&self, principal: Principal) -> Visitor {
        Visitor::new(self.daemon.clone(), self.options.clone(), principal)
    }
}

/// For a path of `/acp`: the workspace that it names, if it names one.
fn acp_workspace(path: &str) -> Option<Option<&str>> {
    match path.strip_suffix(ACP)? {
        "" => Some(None),
        start => start.strip_prefix("/workspaces/").filter(|selector| !selector.contains('/')).map(Some),
    }
}

fn method_label(method: &Method) -> &'static str {
    ["GET", "POST", "PATCH", "DELETE", "OPTIONS", "HEAD"]
        .into_iter()
        .find(|name| *name == method.as_str())
        .unwrap_or("other")
}
