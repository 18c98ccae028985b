//! A failure as a JSON-RPC error. Its `data` is the REST body, with the status that REST would give.

use acpd_core::{access::Forbidden, daemon::DaemonError, hub::HubError, session::SessionError};
use acpd_ports::{RawJson, RpcFault};

use crate::{
    driving::{
        api::{Area, Failure},
        wire::Problem,
    },
    jsonrpc::{self, FORBIDDEN, INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND},
};

const FORBIDDEN_KINDS: [&str; 6] = [
    "forbidden",
    "untrusted_workspace",
    "path_outside_workspace",
    "symlink_escape",
    "workspace_init_path_escape",
    "workspace_init_symlink",
];

pub(super) struct Fault(pub RpcFault);

impl Fault {
    pub(super) fn code_of(problem: &Problem) -> i32 {
        match problem.status.as_u16() {
            _ if FORBIDDEN_KINDS.contains(&problem.kind().as_str()) => FORBIDDEN,
            _ if problem.body.text("errorKind").is_some() && problem.body.get::<u16>("status").is_some() => {
                INVALID_PARAMS
            }
            501 => METHOD_NOT_FOUND,
            400..=499 => INVALID_PARAMS,
            _ => INTERNAL_ERROR,
        }
    }

    pub(super) fn unknown_method(method: &str) -> Self {
        Self(jsonrpc::fault(
            METHOD_NOT_FOUND,
            format!("Method not found: {}", &method[..method.floor_char_boundary(200)]),
            None,
        ))
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        let (code, message, kind) =
            (Self::code_of(&problem), problem.body.text("error").unwrap_or_default(), problem.kind());
        let data = problem.body.with("errorKind", &kind).with("httpStatus", &problem.status.as_u16());
        Self(jsonrpc::fault(code, message, Some(RawJson::of(&data))))
    }
}

/// For the session methods, where the agent's own error passes unchanged: -32000 makes an editor offer a login.
impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        match Problem::of(failure, Area::Session) {
            Problem { fault: Some(fault), .. } => Self(*fault),
            problem => problem.into(),
        }
    }
}

impl From<SessionError> for Fault {
    fn from(error: SessionError) -> Self {
        Failure::from(error).into()
    }
}

impl From<DaemonError> for Fault {
    fn from(error: DaemonError) -> Self {
        Failure::from(error).into()
    }
}

impl From<HubError> for Fault {
    fn from(error: HubError) -> Self {
        Failure::from(error).into()
    }
}

impl From<Forbidden> for Fault {
    fn from(refusal: Forbidden) -> Self {
        Failure::from(refusal).into()
    }
}
