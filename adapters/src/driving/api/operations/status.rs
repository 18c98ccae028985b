//! Status reports.

use acpd_core::workspace::{Cell, Preflight, StatusTopic};
use acpd_ports::RawObject;

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let get = |route, id, summary| Operation::new(route, id, Read, summary).area(Area::Status);
    let mcp = get("GET /workspace/mcp", "mcpStatus", "The agent's MCP servers").rpc("qwen/workspace/status/mcp");
    catalog.add(mcp.sdk("_qwen/workspace/mcp"), |call, _: Nothing, _: Nothing| report(call, StatusTopic::Mcp));
    let skills = get("GET /workspace/skills", "skillsStatus", "The agent's skills").rpc("qwen/workspace/status/skills");
    catalog.add(skills.sdk("_qwen/workspace/skills"), |call, _: Nothing, _: Nothing| report(call, StatusTopic::Skills));
    let providers = get("GET /workspace/providers", "providersStatus", "The agent's model providers")
        .rpc("qwen/workspace/status/providers");
    catalog.add(providers.sdk("_qwen/workspace/providers"), |call, _: Nothing, _: Nothing| {
        report(call, StatusTopic::Providers)
    });
    let tools = get("GET /workspace/tools", "toolsStatus", "The agent's tools").rpc("_acpd/workspace/tools");
    catalog.add(tools.sdk("_qwen/workspace/tools"), |call, _: Nothing, _: Nothing| report(call, StatusTopic::Tools));
    let env = get("GET /workspace/env", "envStatus", "The daemon's environment, without secrets")
        .rpc("qwen/workspace/status/env");
    catalog.add(env.sdk("_qwen/workspace/env"), environment);
    let checks = get("GET /workspace/preflight", "preflight", "Checks before a first prompt")
        .rpc("qwen/workspace/status/preflight");
    catalog.add(checks.sdk("_qwen/workspace/preflight"), preflight);
}

async fn report(call: Call, topic: StatusTopic) -> Reply<RawObject> {
    let report = call.site.workspace.status(call.context(), topic).await?.unwrap_or_else(|| idle(topic));
    let report = report.with("v", &1).with("workspaceCwd", &call.site.root_text());
    ok(match topic {
        StatusTopic::Providers | StatusTopic::Tools => {
            report.with("acpChannelLive", &call.site.workspace.is_agent_running())
        }
        StatusTopic::Mcp | StatusTopic::Skills => report,
    })
}

fn idle(topic: StatusTopic) -> RawObject {
    let (none, report): ([Cell; 0], _) = ([], RawObject::default().with("initialized", &(topic == StatusTopic::Tools)));
    match topic {
        StatusTopic::Mcp => report
            .with("discoveryState", "not_started")
            .with("servers", &none)
            .with("clientCount", &0)
            .with("budgetMode", "off")
            .with("budgets", &none),
        StatusTopic::Skills => report.with("skills", &none),
        StatusTopic::Providers => report.with("providers", &none),
        StatusTopic::Tools => report.with("tools", &none).with("errors", &[Cell::not_started("tools")]),
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "{T}Status")]
struct Findings<T> {
    initialized: bool,
    acp_channel_live: bool,
    #[serde(flatten)]
    value: T,
}

#[derive(Serialize, JsonSchema)]
struct Environment {
    cells: Vec<Cell>,
}

fn findings<T>(call: &Call, value: T) -> Reply<Versioned<Findings<T>>> {
    versioned(call, Findings { initialized: true, acp_channel_live: call.site.workspace.is_agent_running(), value })
}

async fn environment(call: Call, _: Nothing, _: Nothing) -> Reply<Versioned<Findings<Environment>>> {
    findings(&call, Environment { cells: call.site.workspace.environment(call.context()) })
}

async fn preflight(call: Call, _: Nothing, _: Nothing) -> Reply<Versioned<Findings<Preflight>>> {
    findings(&call, call.site.workspace.preflight(call.context()).await)
}
