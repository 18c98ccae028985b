//! The operations. Each is declared once, and is served on REST, on `/acp` and in the OpenAPI document.

mod call;
mod catalog;
mod failure;
mod forwarding;
mod input;
mod openapi;
mod operation;
mod operations;
mod passing;
mod services;
mod source;

pub(crate) use call::{Call, DaemonCall, HubCall, HubVisit, ReadCall, Visitor};
pub(crate) use catalog::{Answer, Catalog, Entry};
pub(crate) use failure::{Area, Failure};
pub(crate) use forwarding::Forwarder;
pub(crate) use input::{Halves, Input, MAX_VALUES, Nothing, context_loss, from_json, from_pairs};
pub(crate) use operation::{Operation, Subject, WORKSPACE_ID};
pub(crate) use operations::catalog;
pub(crate) use passing::{for_new_session, with_path};
pub use services::{DaemonServices, HubServices, Services};
pub(crate) use source::Source;
