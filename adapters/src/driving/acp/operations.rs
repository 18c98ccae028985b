//! The catalog's operations as methods.

use std::sync::Arc;

use acpd_core::access::Caller;
use acpd_ports::{RawJson, RawObject};

use super::exchange::{Exchange, Outcome, empty};
use crate::driving::{
    api::{Answer, Call, Entry, Input},
    wire::Problem,
};

pub(super) async fn as_on_rest(entry: &'static Entry, exchange: Arc<Exchange>) -> Outcome {
    Ok(run(entry, &exchange, exchange.claimant()?, &exchange.params).await?)
}

/// Gives the body of the REST reply.
pub(super) async fn run(
    entry: &'static Entry,
    exchange: &Exchange,
    caller: Caller,
    params: &RawObject,
) -> Result<RawJson, Problem> {
    let connection = &exchange.connection;
    let (app, options, principal) = (connection.app.clone(), connection.options.clone(), connection.principal.clone());
    let call = Call { app, options, caller, principal, headers: Default::default() };
    Ok(match entry.run(call, Input::Rpc(RawJson::of(params))).await? {
        Answer::Json(_, body) => serde_json::from_str(&body).expect("a reply is JSON"),
        Answer::Empty { warning: Some(warning) } => RawJson::of(&RawObject::default().with("warning", &warning)),
        Answer::Empty { warning: None } | Answer::Media(_) => empty(),
    })
}
