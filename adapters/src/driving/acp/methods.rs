//! The one table of methods.

use std::sync::{Arc, LazyLock};

use acpd_ports::RawJson;
use jsonrpsee::{
    ConnectionId, Extensions, MethodCallback, RpcModule,
    types::{Id, Params},
};

use super::{exchange::Exchange, fault::Fault, operations::as_on_rest, sdk, sessions, table::Table};
use crate::{driving::api::catalog, jsonrpc};

const MAX_RESPONSE_BYTES: usize = 80 << 20;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table(RpcModule::new(()));
    sessions::declare(&mut table);
    for entry in &catalog().entries {
        if let Some(name) = entry.operation.rpc {
            table.add(name, entry.operation.action, move |exchange| as_on_rest(entry, exchange));
        }
        if let Some(name) = entry.operation.sdk {
            table.add(name, entry.operation.action, move |exchange| sdk::call(entry, exchange));
        }
    }
    table
});

/// The methods whose names start with one of `prefixes`.
pub(super) fn named(prefixes: &[&str]) -> Vec<&'static str> {
    let mut names: Vec<_> =
        TABLE.0.method_names().filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix))).collect();
    names.sort_unstable();
    names
}

/// Gives the whole response.
pub(super) async fn call(exchange: Arc<Exchange>) -> String {
    let id = RawJson::of(&exchange.id);
    let Some(MethodCallback::Async(callback)) = TABLE.0.method(&exchange.method) else {
        return match sessions::forward(&exchange).await {
            Ok(result) => jsonrpc::success(&id, &result),
            Err(Fault(fault)) => jsonrpc::failure(Some(&id), &fault),
        };
    };
    let mut extensions = Extensions::new();
    extensions.insert(exchange);
    // jsonrpsee's ids cannot be negative or fractional, so the editor's own is put in afterwards.
    let response = callback(Id::Null, Params::new(None), ConnectionId(0), MAX_RESPONSE_BYTES, extensions).await;
    response.as_json().get().replacen(r#""id":null"#, &format!(r#""id":{}"#, id.as_str()), 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driving::api::Area;

    #[test]
    fn every_workspace_operation_is_on_both_transports() {
        // Each is a second route to an operation that has a method.
        const TWINS: [&str; 2] = ["enableTool", "restartNamedMcp"];
        let operations = catalog().entries.iter().map(|entry| entry.operation);
        let of_workspace = operations.filter(|operation| {
            !matches!(operation.area, Area::Session | Area::Transcript | Area::Changes | Area::Daemon)
        });
        for operation in of_workspace.filter(|operation| !TWINS.contains(&operation.id) && !operation.is_upload) {
            assert!(
                operation.rpc.is_some_and(|name| TABLE.0.method(name).is_some()),
                "{} is missing from /acp",
                operation.id
            );
        }
        let on_acp = named(&["qwen/workspace/"]);
        assert_eq!(on_acp.len(), 28);
        assert!(on_acp.iter().all(|name| catalog().entries.iter().any(|entry| entry.operation.rpc == Some(name))));
    }
}
