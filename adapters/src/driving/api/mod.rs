//! The operations. Each is declared once, and is served on REST, on `/acp` and in the OpenAPI document.

mod call;
mod catalog;
mod failure;
mod input;
mod openapi;
mod operations;
mod services;

pub(crate) use call::{Call, DaemonCall, Visitor};
pub(crate) use catalog::{Answer, Catalog, Entry, Operation, WORKSPACE_ID};
pub(crate) use failure::{Area, Failure};
pub(crate) use input::{Halves, Input, MAX_VALUES, Nothing, context_loss, from_json, from_pairs};
pub(crate) use operations::catalog;
pub use services::{DaemonServices, Services};
