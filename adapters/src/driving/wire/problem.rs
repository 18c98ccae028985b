//! A refusal, as a reply gives it.

use acpd_ports::{RawObject, RpcFault};
use hyper::StatusCode;
use serde::Serialize;

#[derive(Debug)]
pub(crate) struct Problem {
    pub status: StatusCode,
    /// Has `error`, and `code` or `errorKind`.
    pub body: RawObject,
    /// The agent's own error, if that is the cause.
    pub fault: Option<Box<RpcFault>>,
}

impl Problem {
    pub(crate) fn new(status: u16, code: &str, message: impl AsRef<str>) -> Self {
        let status = StatusCode::from_u16(status).expect("the statuses in this crate are valid");
        Self { status, body: RawObject::default().with("error", message.as_ref()).with("code", code), fault: None }
    }

    pub(crate) fn with(self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        Self { body: self.body.with(key, value), ..self }
    }

    pub(crate) fn kind(&self) -> String {
        self.body.text("errorKind").or_else(|| self.body.text("code")).unwrap_or_default()
    }
}
