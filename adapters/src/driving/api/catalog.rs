//! The operations with their types and handlers, and the way from a call to its handler.

use acpd_core::{access::Principal, daemon::Site};
use futures_util::future::BoxFuture;
use hyper::StatusCode;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Area, Call, DaemonCall, Failure, HubCall, Input, Operation, ReadCall, Source, Subject, input::Body, passing,
};
use crate::{
    driving::wire::{Problem, Response},
    pool::on_pool,
};

/// An input beyond this size is parsed on the pool.
const INLINE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Catalog {
    pub entries: Vec<Entry>,
}

pub(crate) struct Entry {
    pub operation: Operation,
    /// Of the parameters, the body and the reply.
    pub schemas: [fn(&mut SchemaGenerator) -> Schema; 3],
    handler: Handler,
    /// It takes the place of `handler` on a hub.
    hub_handler: Option<Box<Prepare<HubCall>>>,
}

pub(super) enum Handler {
    /// It finds its workspace itself, or needs none.
    OfDaemon(Box<Prepare<DaemonCall>>),
    /// Its workspace is that of the session in its path, or else the primary one.
    InWorkspace(Box<Prepare<Call>>),
    /// It reads the history of the session in its path, which a hub has too.
    Reading(Box<Prepare<ReadCall>>),
    /// Only a hub has it.
    OfHub(Box<Prepare<HubCall>>),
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

impl Context for ReadCall {
    fn handler(prepare: Box<Prepare<Self>>) -> Handler {
        Handler::Reading(prepare)
    }
}

impl Context for HubCall {
    fn handler(prepare: Box<Prepare<Self>>) -> Handler {
        Handler::OfHub(prepare)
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
        self.entries.push(Entry {
            operation,
            handler: C::handler(preparing(handler)),
            hub_handler: None,
            schemas: [P::json_schema, B::schema, SchemaGenerator::subschema_for::<R>],
        });
    }

    /// Has a hub answer the last operation that was added, which it would else forward.
    pub(super) fn on_hub<P, B, R, F>(&mut self, handler: fn(HubCall, P, B) -> F)
    where
        P: DeserializeOwned + 'static,
        B: Body + 'static,
        R: Serialize,
        F: Future<Output = Result<Answer<R>, Failure>> + Send + 'static,
    {
        self.entries.last_mut().expect("an operation was added").hub_handler = Some(preparing(handler));
    }

    /// Those of a hub, or those of a daemon.
    pub(crate) fn served(&self, is_hub: bool) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| is_hub || !matches!(entry.handler, Handler::OfHub(_)))
    }
}

fn preparing<C, P, B, R, F>(handler: fn(C, P, B) -> F) -> Box<Prepare<C>>
where
    C: 'static,
    P: DeserializeOwned + 'static,
    B: Body + 'static,
    R: Serialize,
    F: Future<Output = Result<Answer<R>, Failure>> + Send + 'static,
{
    Box::new(move |call, input| {
        let answer = handler(call, input.parameters()?, B::of(input)?);
        Ok(Box::pin(async move { answer.await.map(Answer::serialised) }))
    })
}

impl Entry {
    /// Asks the core whether `principal` may use this operation at all, which is known before any input is read.
    pub(crate) fn admit(&self, principal: &Principal) -> Result<(), Problem> {
        principal.may(self.operation.action).map_err(|refusal| Problem::of(refusal.into(), self.operation.area))
    }

    pub(crate) async fn run(&'static self, call: DaemonCall, input: Input) -> Result<Answer<String>, Problem> {
        self.admit(&call.visitor.principal)?;
        let is_on_hub = call.visitor.hub.is_some();
        let outcome =
            if is_on_hub { Box::pin(self.run_on_hub(call, input)).await } else { self.run_here(call, input).await };
        outcome.map_err(|failure| Problem::of(failure, self.operation.area))
    }

    async fn run_here(&'static self, call: DaemonCall, input: Input) -> Result<Answer<String>, Failure> {
        match &self.handler {
            Handler::OfDaemon(prepare) => perform(prepare, call, input).await,
            Handler::Reading(prepare) => {
                perform(prepare, ReadCall { source: Source::Here(self.site_for(&call).await?), call }, input).await
            }
            Handler::InWorkspace(prepare) => {
                let site = self.site_for(&call).await?;
                let trust = site.workspace.require_trust();
                // Where trust is needed, its lack is reported before a flaw in the input.
                perform(prepare, call.at(site), input).await.map_err(|failure| match trust {
                    Err(distrust) if self.operation.area.needs_trust() && failure.is_bad_input() => distrust.into(),
                    _ => failure,
                })
            }
            Handler::OfHub(_) => Err(Failure::NotImplemented("only a hub has this")),
        }
    }

    async fn run_on_hub(&'static self, call: DaemonCall, input: Input) -> Result<Answer<String>, Failure> {
        let call = passing::directed(call, &input).await?;
        match (&self.hub_handler, &self.handler) {
            (Some(prepare), _) | (None, Handler::OfHub(prepare)) => perform(prepare, call, input).await,
            (None, Handler::Reading(prepare)) => {
                perform(prepare, ReadCall { source: Source::Hub(call.view), call: call.call }, input).await
            }
            (None, Handler::OfDaemon(prepare)) if self.operation.subject == Subject::Server => {
                perform(prepare, call.call, input).await
            }
            (None, _) => passing::pass_on(&self.operation, call, input).await.map(Answer::Media),
        }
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
