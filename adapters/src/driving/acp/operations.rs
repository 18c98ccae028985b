//! The catalog's operations as methods.

use std::sync::Arc;

use acpd_ports::{RawJson, RawObject};

use super::exchange::{Exchange, Outcome, empty};
use crate::driving::{
    api::{Answer, DaemonCall, Entry, Input},
    wire::Problem,
};

pub(super) async fn as_on_rest(entry: &'static Entry, exchange: Arc<Exchange>) -> Outcome {
    Ok(run(entry, exchange.claimant()?, &exchange.params).await?)
}

/// Gives the body of the REST reply.
pub(super) async fn run(entry: &'static Entry, call: DaemonCall, params: &RawObject) -> Result<RawJson, Problem> {
    Ok(match entry.run(call, Input::Rpc(RawJson::of(params))).await? {
        Answer::Json(_, body) => serde_json::from_str(&body).expect("a reply is JSON"),
        Answer::Empty { warning: Some(warning) } => RawJson::of(&RawObject::default().with("warning", &warning)),
        Answer::Empty { warning: None } | Answer::Media(_) => empty(),
    })
}
