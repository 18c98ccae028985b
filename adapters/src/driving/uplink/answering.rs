//! Answers a hub's calls. They enter the daemon's own operations, with no more than the role that this daemon allows.

use std::{convert::Infallible, sync::Arc};

use acpd_core::{
    access::Principal,
    shipping::{self, Delegation, Shipper},
};
use acpd_ports::{RawJson, Role, SessionId, WorkspaceId};
use hyper::{Method, StatusCode, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde::de::DeserializeOwned;
use tokio::{io::DuplexStream, sync::watch};

use crate::driving::{
    acp::Delegates,
    api::{Area, DaemonServices, Visitor},
    rest::Rest,
    wire::{HttpOptions, Problem, Request, Response, body, link, reply},
};

/// Each stream of a hub's client takes one.
const MAX_CALLS: u32 = 16_384;

struct Answerer {
    daemon: Arc<DaemonServices>,
    options: Arc<HttpOptions>,
    limit: Role,
    shipper: Arc<Shipper>,
    rest: Rest,
    editors: Delegates,
}

pub(super) async fn serve(pipe: DuplexStream, daemon: Arc<DaemonServices>, options: Arc<HttpOptions>, limit: Role) {
    let (_is_open, link) = watch::channel(());
    let Some(shipper) = Shipper::begin(&daemon.workspaces, link).map(Arc::new) else { return };
    let (rest, editors) = (Rest::for_hub(), Delegates::default());
    let answerer = Arc::new(Answerer { daemon, options, limit, shipper, rest, editors });
    let service = service_fn(|request| {
        let answerer = answerer.clone();
        Box::pin(async move { Ok::<_, Infallible>(answerer.answer(request).await.unwrap_or_else(reply::problem)) })
    });
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.initial_stream_window_size(link::STREAM_WINDOW).initial_connection_window_size(link::CONNECTION_WINDOW);
    builder.max_concurrent_streams(MAX_CALLS).max_pending_accept_reset_streams(MAX_CALLS as usize);
    // However it ends, the next link starts from what the hub holds.
    drop(builder.max_header_list_size(256 << 10).serve_connection(TokioIo::new(pipe), service).await);
}

impl Answerer {
    async fn answer(&self, request: Request) -> Result<Response, Problem> {
        let path = request.uri().path().to_owned();
        match path.as_str() {
            link::PING => Ok(reply::empty(StatusCode::NO_CONTENT)),
            link::ORDER => {
                let shipment = self.shipper.next(read(request).await?).await.ok_or_else(link_ended)?;
                Ok(reply::json(StatusCode::OK, RawJson::of(&shipment).into()))
            }
            link::SIGNS => {
                let (workspace, session, kind): (WorkspaceId, SessionId, _) = read(request).await?;
                let view = self.daemon.workspaces.view(&Principal::anonymous(Role::Watch)).only(&workspace);
                let signs = shipping::signs(&view, &session, kind).await;
                Ok(link::as_lines(signs.map_err(|error| Problem::of(error.into(), Area::Session))?))
            }
            link::ACP => {
                let visitor = self.visitor(&request)?;
                Ok(self.editors.answer(read(request).await?, visitor, self.shipper.clone()))
            }
            _ => {
                let (visitor, is_change) = (self.visitor(&request)?, request.method() != Method::GET);
                let (_, response) = self.rest.answer(request, &path, visitor).await;
                // What a hub has answered for is in its store.
                if is_change && !self.shipper.has_told().await {
                    return Err(link_ended());
                }
                Ok(response)
            }
        }
    }

    fn visitor(&self, request: &Request) -> Result<Visitor, Problem> {
        let delegation: Delegation =
            link::from_header(request.headers(), link::DELEGATION_HEADER).ok_or_else(malformed)?;
        let (principal, view) = delegation.accept(&self.daemon.workspaces, self.limit);
        Ok(Visitor { view, ..Visitor::new(self.daemon.clone(), self.options.clone(), principal) })
    }
}

async fn read<T: DeserializeOwned>(request: Request) -> Result<T, Problem> {
    let bytes = body::read_up_to(request.into_body(), link::MAX_BYTES).await?.ok_or_else(malformed)?;
    serde_json::from_slice(&bytes).map_err(|_| malformed())
}

fn malformed() -> Problem {
    Problem::new(400, "invalid_request", "the hub's call cannot be read")
}

fn link_ended() -> Problem {
    Problem::new(503, "host_offline", "the link has ended").with("maybeDelivered", &true)
}
