//! Declaring an operation: its route, its names on `/acp`, its kind of action, its types and its handler.

use acpd_core::{
    access::{Action, Principal},
    daemon::{Need, Site},
};
use futures_util::future::BoxFuture;
use hyper::StatusCode;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};

use super::{Area, Call, DaemonCall, Failure, Input, input::Body};
use crate::{
    driving::wire::{Problem, Response},
    pool::on_pool,
};

/// The parameter of a path that narrows a request to one workspace.
pub(crate) const WORKSPACE_ID: &str = "workspaceId";
const IN_WORKSPACE: &str = "/workspaces/{workspaceId}";

/// An input beyond this size is parsed on the pool.
const INLINE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Catalog {
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub method: &'static str,
    /// A pattern, such as `/session/{sessionId}`.
    pub path: &'static str,
    /// The name of the method in a generated client.
    pub id: &'static str,
    pub summary: &'static str,
    pub action: Action,
    pub area: Area,
    pub need: Need,
    /// The method on `/acp` that is this route exactly.
    pub rpc: Option<&'static str>,
    /// The method that the Qwen SDK calls for it, whose shape may differ.
    pub sdk: Option<&'static str>,
    pub statuses: &'static [u16],
    /// The types of a reply that is not JSON.
    pub media: &'static [&'static str],
    /// Its body is a file's bytes, and not JSON.
    pub is_upload: bool,
}

pub(crate) struct Entry {
    pub operation: Operation,
    /// Of the parameters, the body and the reply.
    pub schemas: [fn(&mut SchemaGenerator) -> Schema; 3],
    handler: Handler,
}

pub(super) enum Handler {
    /// It finds its workspace itself, or needs none.
    OfDaemon(Box<Prepare<DaemonCall>>),
    /// Its workspace is that of the session in its path, or else the primary one.
    InWorkspace(Box<Prepare<Call>>),
}

/// Parses the input, and gives the work.
type Prepare<C> =
    dyn Fn(C, &Input) -> Result<BoxFuture<'static, Result<Answer<String>, Failure>>, Failure> + Send + Sync;

/// What a handler takes as its first argument.
pub(super) trait Context: Sized + 'static {
    fn handler(prepare: Box<Prepare<Self>>) -> Handler;
}

impl Context for DaemonCall {
    fn handler(prepare: Box<Prepare<Self>>) -> Handler {
        Handler::OfDaemon(prepare)
    }
}

impl Context for Call {
    fn handler(prepare: Box<Prepare<Self>>) -> Handler {
        Handler::InWorkspace(prepare)
    }
}

pub(crate) enum Answer<T> {
    Json(StatusCode, T),
    Empty { warning: Option<String> },
    Media(Response),
}

impl Catalog {
    /// REST fills `P` from the path and the query, and `B` from the body. `/acp` fills both from `params`.
    pub(super) fn add<C, P, B, R, F>(&mut self, operation: Operation, handler: fn(C, P, B) -> F)
    where
        C: Context,
        P: DeserializeOwned + JsonSchema + 'static,
        B: Body + 'static,
        R: Serialize + JsonSchema,
        F: Future<Output = Result<Answer<R>, Failure>> + Send + 'static,
    {
        let handler = C::handler(Box::new(move |call, input| {
            let answer = handler(call, input.parameters()?, B::of(input)?);
            Ok(Box::pin(async move { answer.await.map(Answer::serialised) }))
        }));
        self.entries.push(Entry {
            operation,
            handler,
            schemas: [P::json_schema, B::schema, SchemaGenerator::subschema_for::<R>],
        });
    }
}

impl Entry {
    /// Asks the core whether `principal` may use this operation at all, which is known before any input is read.
    pub(crate) fn admit(&self, principal: &Principal) -> Result<(), Problem> {
        principal.may(self.operation.action).map_err(|refusal| Problem::of(refusal.into(), self.operation.area))
    }

    pub(crate) async fn run(&'static self, call: DaemonCall, input: Input) -> Result<Answer<String>, Problem> {
        self.admit(&call.visitor.principal)?;
        let area = self.operation.area;
        let prepare = match &self.handler {
            Handler::OfDaemon(prepare) => {
                return perform(prepare, call, input).await.map_err(|failure| Problem::of(failure, area));
            }
            Handler::InWorkspace(prepare) => prepare,
        };
        let site = self.site_for(&call).await.map_err(|failure| Problem::of(failure, area))?;
        let trust = site.workspace.require_trust();
        // Where trust is needed, its lack is reported before a flaw in the input.
        perform(prepare, call.at(site), input).await.map_err(|failure| match trust {
            Err(distrust) if area.needs_trust() && failure.is_bad_input() => Problem::of(distrust.into(), area),
            _ => Problem::of(failure, area),
        })
    }

    pub(crate) async fn site_for(&self, call: &DaemonCall) -> Result<Site, Failure> {
        let Operation { area, need, .. } = self.operation;
        Ok(match &call.session {
            Some(session) if area == Area::Files => {
                call.view().site_of(session, None, need).await?.for_session(session).await?
            }
            Some(session) if !area.is_of_folder() => call.view().site_of(session, None, need).await?,
            _ => call.view().site(need).await?.for_agent(call.visitor.agent.as_deref())?,
        })
    }
}

async fn perform<C: Send>(prepare: &'static Prepare<C>, call: C, input: Input) -> Result<Answer<String>, Failure> {
    let is_large = input.size() > INLINE_BYTES;
    let parse = move || prepare(call, &input);
    if is_large { on_pool(parse).await } else { parse() }?.await
}

impl Operation {
    /// `route` is a method and a path, such as `GET /health`.
    pub(super) fn new(route: &'static str, id: &'static str, action: Action, summary: &'static str) -> Self {
        let (method, path) = route.split_once(' ').expect("a route is a method and a path");
        Self {
            method,
            path,
            id,
            summary,
            action,
            area: Area::Session,
            need: Need::Journal,
            rpc: None,
            sdk: None,
            statuses: &[200],
            media: &[],
            is_upload: false,
        }
    }

    pub(super) fn area(self, area: Area) -> Self {
        Self { area, need: if area.is_of_folder() { Need::Folder } else { Need::Journal }, ..self }
    }

    pub(super) fn needs(self, need: Need) -> Self {
        Self { need, ..self }
    }

    /// Its second path, on which it reaches one workspace alone.
    pub(crate) fn qualified_path(&self) -> Option<String> {
        let is_session =
            self.path == "/session" || self.path.starts_with("/session/") || self.path == "/sessions/delete";
        match self.path.strip_prefix("/workspace/") {
            Some(rest) => (!rest.starts_with('{')).then(|| format!("{IN_WORKSPACE}/{rest}")),
            None => (is_session || self.area == Area::Files).then(|| format!("{IN_WORKSPACE}{}", self.path)),
        }
    }

    pub(super) fn rpc(self, name: &'static str) -> Self {
        Self { rpc: Some(name), ..self }
    }

    pub(super) fn sdk(self, name: &'static str) -> Self {
        Self { sdk: Some(name), ..self }
    }

    pub(super) fn answers(self, statuses: &'static [u16]) -> Self {
        Self { statuses, ..self }
    }

    pub(super) fn takes_upload(self) -> Self {
        Self { is_upload: true, ..self }
    }

    pub(super) fn media(self, media: &'static [&'static str]) -> Self {
        Self { media, ..self }
    }
}

impl<T: Serialize> Answer<T> {
    fn serialised(self) -> Answer<String> {
        match self {
            Self::Json(status, value) => Answer::Json(
                status,
                serde_json::to_string(&value).expect("replies have string keys and always serialise"),
            ),
            Self::Empty { warning } => Answer::Empty { warning },
            Self::Media(response) => Answer::Media(response),
        }
    }
}
