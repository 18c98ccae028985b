//! A message to the agent, as the line that it reads.

use acpd_ports::{FileError, FileErrorKind, RawJson, RawObject, Refusal, RpcFault, ToAgent};

use crate::{jsonrpc, status::file_status};

pub(in crate::driven) fn line_of(message: ToAgent) -> String {
    let json = match message {
        ToAgent::Request { id, method, params } => jsonrpc::request(&id, &method, params.as_str()),
        ToAgent::Notification { method, params } => jsonrpc::notification(&method, params.as_str()),
        ToAgent::Response { id, outcome: Ok(result) } => jsonrpc::success(&id, &result),
        ToAgent::Response { id, outcome: Err(refusal) } => jsonrpc::failure(Some(&id), &fault_of(refusal)),
    };
    // Some agents split lines at these two.
    json.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029") + "\n"
}

fn fault_of(refusal: Refusal) -> RpcFault {
    let data = |error: &FileError| {
        let data = RawObject::default().with("errorKind", error.kind.name());
        Some(RawJson::of(&data.with("status", &file_status(error.kind).as_u16())))
    };
    match refusal {
        Refusal::UnknownMethod => jsonrpc::fault(jsonrpc::METHOD_NOT_FOUND, "Method not found", None),
        Refusal::BadParams(cause) => jsonrpc::fault(jsonrpc::INVALID_PARAMS, cause, None),
        // Some agents take these very words to mean a new file, and any others as fatal.
        Refusal::Read(error) if error.kind == FileErrorKind::NotFound => {
            jsonrpc::fault(jsonrpc::RESOURCE_NOT_FOUND, format!("Resource not found: {error}"), data(&error))
        }
        Refusal::Read(error) | Refusal::Write(error) => {
            let is_invalid = error.kind == FileErrorKind::Invalid;
            let code = if is_invalid { jsonrpc::INVALID_PARAMS } else { jsonrpc::INTERNAL_ERROR };
            jsonrpc::fault(code, &error.message, data(&error))
        }
        Refusal::Relayed(fault) => fault,
    }
}
