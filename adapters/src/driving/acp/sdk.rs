//! The `_qwen/…` methods that the Qwen SDK calls. They are the catalog's operations; all that differs is here.

use std::{path::Path, sync::Arc};

use acpd_core::workspace::{EditRule, WorkspaceError, WriteFile, WriteMode};
use acpd_ports::{FileErrorKind, RawJson, RawObject};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    exchange::{Exchange, Outcome},
    fault::Fault,
    operations,
};
use crate::{
    driving::{
        api::{Area, Call, DaemonCall, Entry, Failure, from_json},
        wire::Problem,
    },
    jsonrpc::{self, FORBIDDEN, INTERNAL_ERROR, INVALID_PARAMS},
};

pub(super) async fn call(entry: &'static Entry, exchange: Arc<Exchange>) -> Outcome {
    let name = exchange.method.trim_start_matches("_qwen/");
    let area = entry.operation.area;
    let call =
        || if area == Area::Session { exchange.member_of(&exchange.session()?, 400) } else { Ok(exchange.anonymous()) };
    let site = entry.site_for(&call()?).await.map_err(|failure| fault_of(Problem::of(failure, area)))?;
    let root = site.root.clone();
    let result = perform(entry, &exchange, name, call()?.at(site), call()?).await.map_err(fault_of)?;
    Ok(RawJson::of(&reshaped(name, result, &exchange, &root)))
}

/// `unchanged` is the same call, for where the SDK does not differ from the catalog.
async fn perform(
    entry: &'static Entry,
    exchange: &Exchange,
    name: &str,
    Call { site, caller, .. }: Call,
    unchanged: DaemonCall,
) -> Result<RawObject, Problem> {
    let (workspace, area) = (&site.workspace, entry.operation.area);
    let (params, context) = (as_on_rest(name, exchange.params.clone()), caller.context);
    let json = RawJson::of(&params);
    let lenient = async {
        if area == Area::Status && !name.contains("/auth/") {
            workspace.require_trust()?;
        }
        Ok::<_, Failure>(Some(match name {
            "file/write" if exchange.params.text("mode").is_none() => {
                let request = WriteFile {
                    mode: WriteMode::Overwrite,
                    ..from_json(RawJson::of(&params.clone().with("mode", "create")).as_str().as_bytes())?
                };
                RawJson::of(&workspace.files.write(&context, request).await?)
            }
            "file/edit" => RawJson::of(
                &workspace
                    .files
                    .edit(&context, from_json(json.as_str().as_bytes())?, EditRule::FirstMatch)
                    .await
                    .map_err(no_match)?,
            ),
            "workspace/auth/device_flow/cancel" => {
                let id = params.text("id").or_else(|| params.text("deviceFlowId")).unwrap_or_default();
                RawJson::of(
                    &RawObject::default().with("alreadyTerminal", &!workspace.auth.cancel(&context, &id).await?),
                )
            }
            "workspace/agents/delete" if params.text("scope").is_none() => {
                let name = params.text("agentType").unwrap_or_default();
                let warning = workspace.agents.delete_visible(&context, &name).await?;
                RawJson::of(&RawObject::default().with_optional("warning", warning))
            }
            _ => return Ok(None),
        }))
    };
    let result = match lenient.await.map_err(|failure| Problem::of(failure, area))? {
        Some(result) => result,
        None => operations::run(entry, unchanged, &params).await?,
    };
    Ok(result.parse().unwrap_or_default())
}

fn as_on_rest(name: &str, params: RawObject) -> RawObject {
    match name {
        "workspace/memory/write" if params.get::<RawJson>("scope").is_none() => params.with("scope", "workspace"),
        "workspace/set_tool_enabled" => params.clone().with("enabled", &(params.get("enabled") == Some(true))),
        "session/update_metadata" => {
            match params.get::<RawObject>("metadata").and_then(|metadata| metadata.get::<RawJson>("displayName")) {
                Some(name) => params.with("displayName", &name),
                None => params,
            }
        }
        _ => params,
    }
}

fn reshaped(name: &str, mut result: RawObject, exchange: &Exchange, root: &Path) -> RawObject {
    let only = |result: &RawObject, keys: &[&str]| {
        keys.iter().filter_map(|key| Some(((*key).to_owned(), result.get(key)?))).collect::<RawObject>()
    };
    if name.starts_with("file/") {
        result.remove("kind");
        result = result.with_optional("path", exchange.params.text("path"));
    }
    match name {
        "file/read" => {
            let is_unset = |key: &str, value: &RawJson| {
                matches!(
                    (key, value.as_str()),
                    ("returnedBytes", _) | ("truncated", "false") | ("nextCursor" | "matchedIgnore", "null")
                )
            };
            result
                .iter()
                .filter(|(key, value)| !is_unset(key, value))
                .map(|(key, value)| (key.to_owned(), value.clone()))
                .collect()
        }
        "file/read_bytes" => {
            let bytes = result
                .remove("contentBase64")
                .and_then(|text| BASE64_STANDARD.decode(text.parse::<String>().ok()?).ok());
            result.with("buffer", &RawObject::default().with("type", "Buffer").with("data", &bytes))
        }
        "file/stat" => only(&result, &["path", "sizeBytes", "modifiedMs"]).with("kind", &result.text("type")),
        "file/list" => only(&result, &["path", "entries", "truncated"]),
        "file/glob" => {
            let absolute = |path: &String| root.join(path).display().to_string();
            let matches: Vec<String> =
                result.get::<Vec<String>>("matches").unwrap_or_default().iter().map(absolute).collect();
            only(&result, &["pattern", "truncated"]).with("matches", &matches)
        }
        "file/write" => only(&result, &["path"]).with("ok", &true),
        "file/edit" => only(&result, &["path"]).with("ok", &true).with("writtenBytes", &result.get::<u64>("sizeBytes")),
        "workspace/auth/device_flow/start" => {
            RawObject::default().with("attached", &result.remove("attached")).with("view", &result)
        }
        "workspace/auth/status" => only(&result, &["pendingDeviceFlows"]),
        "workspace/auth/device_flow/cancel" | "workspace/agents/delete" => result.with("ok", &true),
        "workspace/agents/update" => only(&result, &["ok", "agent", "warning"]),
        "workspace/memory/write" => only(&result, &["ok", "filePath", "bytesWritten", "changed"]),
        "session/update_metadata" => only(&result, &["displayName"]),
        _ => result,
    }
}

fn no_match(error: WorkspaceError) -> WorkspaceError {
    match error {
        WorkspaceError::File(error) if error.kind == FileErrorKind::TextNotFound => {
            FileErrorKind::Invalid.because(error.message).into()
        }
        other => other,
    }
}

fn fault_of(problem: Problem) -> Fault {
    let code = match problem.kind().as_str() {
        "path_outside_workspace" | "symlink_escape" => INVALID_PARAMS,
        "workspace_init_path_escape"
        | "workspace_init_symlink"
        | "workspace_init_conflict"
        | "mcp_server_not_found" => INTERNAL_ERROR,
        _ => Fault::code_of(&problem),
    };
    // Without a status, the SDK derives one from the code.
    let data = RawObject::default().with("errorKind", &problem.kind());
    let data = if code == FORBIDDEN { data.with("httpStatus", &403) } else { data };
    Fault(jsonrpc::fault(code, problem.body.text("error").unwrap_or_default(), Some(RawJson::of(&data))))
}
