//! The operations. Each is declared once, and is served on REST, on `/acp` and in the OpenAPI document.

mod catalog;
mod failure;
mod input;
mod openapi;
mod operations;
mod services;

pub(crate) use catalog::{Answer, Call, Catalog, Entry, Operation};
pub(crate) use failure::{Area, Failure};
pub(crate) use input::{Halves, Input, MAX_VALUES, Nothing, context_loss, from_json, from_pairs};
pub(crate) use operations::catalog;
pub use services::Services;
