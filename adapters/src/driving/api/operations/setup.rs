//! Init, the tool switch and the MCP restart. The last two each have a route that names its subject in the path.

use acpd_core::workspace::{Existing, Initialized, ToolSwitched};
use acpd_ports::RawObject;

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = |route, id, summary| Operation::new(route, id, ChangeWorkspace, summary).area(Area::Setup);
    catalog.add(
        op("POST /workspace/init", "init", "Start an empty context file")
            .rpc("qwen/workspace/init")
            .sdk("_qwen/workspace/init"),
        init,
    );
    let toggling = op("POST /workspace/tool/toggle", "toggleTool", "Switch a tool on or off");
    catalog.add(toggling.rpc("qwen/workspace/tool/toggle").sdk("_qwen/workspace/set_tool_enabled"), toggle);
    catalog.add(op("POST /workspace/tools/{toolName}/enable", "enableTool", "Switch the named tool on or off"), enable);
    let restarting = op("POST /workspace/mcp/restart", "restartMcp", "Restart an MCP server");
    catalog.add(
        restarting.rpc("qwen/workspace/mcp/restart").sdk("_qwen/workspace/restart_mcp_server"),
        |call, _: Nothing, server| restart(call, server),
    );
    catalog.add(
        op("POST /workspace/mcp/{serverName}/restart", "restartNamedMcp", "Restart the named MCP server"),
        |call, server, _: Nothing| restart(call, server),
    );
}

#[derive(Deserialize, JsonSchema)]
struct Init {
    /// Empties a file that has content.
    force: Option<bool>,
}

async fn init(call: Call, _: Nothing, Init { force }: Init) -> Reply<Initialized> {
    ok(call
        .site
        .workspace
        .init(call.context(), if force == Some(true) { Existing::Empty } else { Existing::Keep })
        .await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Toggle {
    tool_name: String,
    enabled: bool,
}

async fn toggle(call: Call, _: Nothing, Toggle { tool_name, enabled }: Toggle) -> Reply<ToolSwitched> {
    ok(call.site.workspace.set_tool_enabled(call.context(), &tool_name, enabled).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Tool {
    tool_name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Switch {
    enabled: bool,
}

async fn enable(call: Call, Tool { tool_name }: Tool, Switch { enabled }: Switch) -> Reply<ToolSwitched> {
    toggle(call, Nothing {}, Toggle { tool_name, enabled }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Server {
    server_name: String,
    entry_index: Option<EntryIndex>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number or *")]
enum EntryIndex {
    Number(u64),
    Text(#[schemars(pattern(r"^(\*|[0-9]+)$"))] String),
}

async fn restart(call: Call, Server { server_name, entry_index }: Server) -> Reply<RawObject> {
    let entry = match entry_index {
        Some(EntryIndex::Number(index)) => Some(index),
        Some(EntryIndex::Text(text)) if text != "*" => {
            let index = text.parse().ok().filter(|_| !text.starts_with('+'));
            Some(index.ok_or_else(|| Failure::input("entryIndex", "entryIndex: expected a whole number or *"))?)
        }
        _ => None,
    };
    ok(call.site.workspace.restart_mcp_server(call.context(), &server_name, entry).await?)
}
