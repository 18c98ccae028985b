//! Declaring an operation: its route, its names on `/acp`, its kind of action, its types and its handler.

use std::sync::Arc;

use acpd_core::access::{Action, Caller, Principal};
use acpd_ports::WorkspaceRequestContext;
use futures_util::future::BoxFuture;
use hyper::{HeaderMap, StatusCode};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};

use super::{Area, Failure, Input, Services};
use crate::{
    driving::wire::{HttpOptions, Problem, Response},
    pool::on_pool,
};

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
    /// The method on `/acp` that is this route exactly.
    pub rpc: Option<&'static str>,
    /// The method that the Qwen SDK calls for it, whose shape may differ.
    pub sdk: Option<&'static str>,
    pub statuses: &'static [u16],
    /// The types of a reply that is not JSON.
    pub media: &'static [&'static str],
}

pub(crate) struct Entry {
    pub operation: Operation,
    /// Of the parameters, the body and the reply.
    pub schemas: [fn(&mut SchemaGenerator) -> Schema; 3],
    handler: Handler,
}

type Handler =
    Box<dyn Fn(Call, &Input) -> Result<BoxFuture<'static, Result<Answer<String>, Failure>>, Failure> + Send + Sync>;

/// One use of an operation.
pub(crate) struct Call {
    pub app: Arc<Services>,
    pub options: Arc<HttpOptions>,
    pub caller: Caller,
    pub principal: Principal,
    /// Empty on `/acp`.
    pub headers: HeaderMap,
}

pub(crate) enum Answer<T> {
    Json(StatusCode, T),
    Empty { warning: Option<String> },
    Media(Response),
}

impl Catalog {
    /// REST fills `P` from the path and the query, and `B` from the body. `/acp` fills both from `params`.
    pub(super) fn add<P, B, R, F>(&mut self, operation: Operation, handler: fn(Call, P, B) -> F)
    where
        P: DeserializeOwned + JsonSchema + 'static,
        B: DeserializeOwned + JsonSchema + 'static,
        R: Serialize + JsonSchema,
        F: Future<Output = Result<Answer<R>, Failure>> + Send + 'static,
    {
        let handler: Handler = Box::new(move |call, input| {
            let answer = handler(call, input.parameters()?, input.body()?);
            Ok(Box::pin(async move { answer.await.map(Answer::serialised) }))
        });
        self.entries.push(Entry {
            operation,
            handler,
            schemas: [P::json_schema, B::json_schema, SchemaGenerator::subschema_for::<R>],
        });
    }
}

impl Entry {
    /// Asks the core whether `principal` may use this operation at all, which is known before any input is read.
    pub(crate) fn admit(&self, principal: &Principal) -> Result<(), Problem> {
        principal.may(self.operation.action).map_err(|refusal| Problem::of(refusal.into(), self.operation.area))
    }

    pub(crate) async fn run(&'static self, call: Call, input: Input) -> Result<Answer<String>, Problem> {
        self.admit(&call.principal)?;
        let (area, app) = (self.operation.area, call.app.clone());
        let is_large = input.size() > INLINE_BYTES;
        let parse = move || (self.handler)(call, &input);
        let outcome = async { if is_large { on_pool(parse).await } else { parse() }?.await };
        // Where trust is needed, its lack is reported before a flaw in the input.
        outcome.await.map_err(|failure| match app.workspace.require_trust() {
            Err(distrust) if area.needs_trust() && failure.is_bad_input() => Problem::of(distrust.into(), area),
            _ => Problem::of(failure, area),
        })
    }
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
            rpc: None,
            sdk: None,
            statuses: &[200],
            media: &[],
        }
    }

    pub(super) fn area(self, area: Area) -> Self {
        Self { area, ..self }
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

    pub(super) fn media(self, media: &'static [&'static str]) -> Self {
        Self { media, ..self }
    }
}

impl Call {
    pub(crate) fn context(&self) -> &WorkspaceRequestContext {
        &self.caller.context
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
