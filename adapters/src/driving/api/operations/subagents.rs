//! Subagent definitions.

use acpd_core::workspace::{
    Cell, CellStatus, NewSubagent, Scope, Subagent, SubagentDetail, SubagentFields, SubagentSaved,
};

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = |route, id, action, summary| Operation::new(route, id, action, summary).area(Area::Subagents);
    let listing = op("GET /workspace/agents", "listSubagents", Read, "The project's and the user's subagents");
    catalog.add(listing.rpc("qwen/workspace/agents/list").sdk("_qwen/workspace/agents/list"), list);
    let getting = op("GET /workspace/agents/{agentType}", "getSubagent", Read, "One subagent, with its prompt");
    catalog.add(getting.rpc("qwen/workspace/agents/get").sdk("_qwen/workspace/agents/get"), get);
    let creating = op("POST /workspace/agents", "createSubagent", ChangeWorkspace, "Define a subagent").answers(&[201]);
    catalog.add(creating.rpc("qwen/workspace/agents/create").sdk("_qwen/workspace/agents/create"), create);
    let updating =
        op("POST /workspace/agents/{agentType}", "updateSubagent", ChangeWorkspace, "Change some fields of a subagent");
    catalog.add(updating.rpc("qwen/workspace/agents/update").sdk("_qwen/workspace/agents/update"), update);
    let deleting = op("DELETE /workspace/agents/{agentType}", "deleteSubagent", ChangeWorkspace, "Delete a subagent")
        .answers(&[204]);
    catalog.add(deleting.rpc("qwen/workspace/agents/delete").sdk("_qwen/workspace/agents/delete"), delete);
}

#[derive(Serialize, JsonSchema)]
struct Subagents {
    agents: Vec<Subagent>,
    /// The files that do not load.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Cell>,
}

async fn list(call: Call, _: Nothing, _: Nothing) -> Reply<Versioned<Subagents>> {
    let listed = call.site.workspace.agents.list(call.context()).await?;
    let warning =
        |error| Cell { kind: "agents", status: CellStatus::Warning, error: Some(error), ..Default::default() };
    versioned(&call, Subagents { agents: listed.agents, errors: listed.skipped.into_iter().map(warning).collect() })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Named {
    agent_type: String,
    scope: Option<Scope>,
}

async fn get(call: Call, named: Named, _: Nothing) -> Reply<SubagentDetail> {
    ok(call.site.workspace.agents.get(call.context(), &named.agent_type, named.scope).await?)
}

async fn create(call: Call, _: Nothing, body: Halves<NewSubagent, SubagentFields>) -> Reply<Done<SubagentSaved>> {
    let (new, fields) = body.parse()?;
    created_or_ok(true, Done { ok: true, value: call.site.workspace.agents.create(call.context(), new, fields).await? })
}

async fn update(call: Call, named: Named, fields: SubagentFields) -> Reply<Done<SubagentSaved>> {
    ok(Done {
        ok: true,
        value: call.site.workspace.agents.update(call.context(), &named.agent_type, named.scope, fields).await?,
    })
}

async fn delete(call: Call, named: Named, _: Nothing) -> Reply<Nothing> {
    Ok(Answer::Empty {
        warning: call.site.workspace.agents.delete(call.context(), &named.agent_type, named.scope).await?,
    })
}
