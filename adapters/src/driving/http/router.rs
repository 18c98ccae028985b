//! Takes a request past the guards, to REST, `/acp` or the console.

use std::{net::SocketAddr, sync::Arc};

use acpd_core::access::Principal;
use acpd_ports::Role;
use hyper::{Method, StatusCode};

use super::guards::{self, Guards};
use crate::driving::{
    acp::Acp,
    api::Services,
    console,
    rest::Rest,
    wire::{HttpOptions, Peer, Problem, Request, Response, body, reply},
};

const ACP: &str = "/acp";

pub(super) struct Router {
    pub app: Arc<Services>,
    pub options: Arc<HttpOptions>,
    pub acp: Arc<Acp>,
    guards: Guards,
    rest: Rest,
}

impl Router {
    pub(super) fn new(services: Services, options: HttpOptions, address: SocketAddr) -> Self {
        let (app, options) = (Arc::new(services), Arc::new(options));
        let (acp, rest) = (Arc::new(Acp::new(app.clone(), options.clone())), Rest::new(app.clone(), options.clone()));
        Self { guards: Guards::new(address, options.clone()), app, options, acp, rest }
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
                (route, guards::share_with(origin, response, path == Some(ACP)))
            }
        };
        self.app.metrics.request_served(method, route, response.status());
        response
    }

    /// Also gives the route's label for the metrics. `path` is `None` outside the base path.
    async fn route(&self, request: Request, path: Option<&str>, peer: Peer) -> (&'static str, Response) {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if let Some(page) =
            path.filter(|_| self.options.serves_console && is_read).and_then(|path| console::asset(path, &self.options))
        {
            return ("/console", page);
        }
        let Some(principal) = self.app.access.authenticate(guards::token(&request).as_deref()) else {
            if let Some(health @ "/health") = path.filter(|_| self.guards.is_loopback() && !self.options.require_auth) {
                return self.rest.answer(request, health, Principal::anonymous(Role::Watch)).await;
            }
            let is_rpc = path == Some(ACP) && request.method() == Method::POST;
            return ("refused", body::refuse(request, guards::unauthorized(is_rpc)));
        };
        // Only a request with a token keeps its connection from giving way, and it does so until its reply is written.
        let in_use = peer.place.begin_use();
        let (route, response) = self.serve(request, path, peer, principal).await;
        (route, reply::holding(response, in_use))
    }

    async fn serve(
        &self,
        request: Request,
        path: Option<&str>,
        peer: Peer,
        principal: Principal,
    ) -> (&'static str, Response) {
        match path {
            Some(ACP) => (ACP, Box::pin(self.acp.answer(request, peer, principal)).await),
            Some(console::LIVE) if self.options.serves_console => {
                (console::LIVE, Box::pin(console::live(request, peer, self.app.clone(), principal)).await)
            }
            Some(path) => self.rest.answer(request, path, principal).await,
            None => {
                let elsewhere =
                    Problem::new(404, "not_found", format!("this daemon serves under {}", self.options.base_path));
                ("unknown", body::refuse(request, reply::problem(elsewhere)))
            }
        }
    }
}

fn method_label(method: &Method) -> &'static str {
    ["GET", "POST", "PATCH", "DELETE", "OPTIONS", "HEAD"]
        .into_iter()
        .find(|name| *name == method.as_str())
        .unwrap_or("other")
}
