//! The answer to `initialize`: the agent's own description, with what acpd adds to any agent.

use acpd_core::{access::Action, daemon::Need, session::AgentInfo};
use acpd_ports::{RawJson, RawObject};
use serde_json::json;

use super::{connection::Connection, exchange::empty, methods, relaying};
use crate::driving::api::Visitor;

pub(super) const METHOD: &str = "initialize";

/// It succeeds even if the agent cannot start. The first session then tells why.
pub(super) async fn result(connection: &Connection, params: &RawJson) -> RawJson {
    connection.form_modes.get_or_init(|| form_modes(params));
    let visitor = &connection.visitor;
    let agent = match &visitor.hub {
        Some(hub) => Box::pin(relaying::introduce_agent(hub, visitor.agent.clone(), METHOD)).await,
        None => own_agent(visitor).await,
    };
    let agent = agent.unwrap_or_default();
    let mut meta: RawObject = agent.capabilities.get("_meta").unwrap_or_default();
    // Prompts wait in acpd's queue, so the agent never gets one in the middle of a turn.
    if let Some(claude) = meta.get("claudeCode") {
        meta.set("claudeCode", &without(claude, "promptQueueing"));
    }
    let qwen = (meta.get::<RawObject>("qwen").unwrap_or_default())
        .with("connectionId", &connection.id)
        .with_optional("workspaceCwd", visitor.view.primary_root().map(|root| root.display().to_string()))
        .with("methods", &methods::named(&["_qwen/", "qwen/"]));
    let may_delete = visitor.principal.may(Action::DeleteSessions).is_ok();
    let sessions = ["list", "resume", "close"].into_iter().chain(may_delete.then_some("delete"));
    let capabilities = RawObject::default()
        .with_optional("promptCapabilities", agent.capabilities.get::<RawJson>("promptCapabilities"))
        // An MCP server on the editor's side of the connection cannot be reached by the agent.
        .with_optional("mcpCapabilities", agent.capabilities.get("mcpCapabilities").map(|mcp| without(mcp, "acp")))
        .with("loadSession", &true)
        .with("sessionCapabilities", &RawObject::from_iter(sessions.map(|name| (name.to_owned(), empty()))))
        .with("_meta", &meta.with("qwen", &qwen).with("acpd", &json!({ "methods": methods::named(&["_acpd/"]) })));
    let auth_methods = Vec::from_iter(agent.auth_methods.iter().filter(|method| !needs_terminal(method)));
    let result = RawObject::default()
        .with("protocolVersion", &1)
        .with("agentCapabilities", &capabilities)
        .with("authMethods", &auth_methods)
        .with("_meta", &json!({ "steering": { "supported": true } }));
    RawJson::of(&result.with_optional("agentInfo", agent.agent_info))
}

async fn own_agent(visitor: &Visitor) -> Option<AgentInfo> {
    let site = visitor.view.site(Need::Folder).await.ok()?.for_agent(visitor.agent.as_deref()).ok()?;
    if visitor.principal.may(Action::Converse).is_ok() {
        site.bridge.introduce_agent().await
    } else {
        site.bridge.running_agent()
    }
}

/// The modes of `elicitation/create` that the editor declares.
fn form_modes(params: &RawJson) -> Vec<&'static str> {
    let capabilities =
        params.parse::<RawObject>().ok().and_then(|params| params.get::<RawObject>("clientCapabilities"));
    let declared: RawObject = capabilities.and_then(|all| all.get("elicitation")).unwrap_or_default();
    ["form", "url"].into_iter().filter(|mode| declared.get::<RawObject>(mode).is_some()).collect()
}

/// The editor would run it on its own machine, as arguments of `acpd connect`.
fn needs_terminal(auth_method: &RawJson) -> bool {
    auth_method.parse::<RawObject>().is_ok_and(|method| method.get("type") == Some("terminal"))
}

fn without(mut object: RawObject, key: &str) -> RawObject {
    object.remove(key);
    object
}

pub(super) fn is_qwen_sdk(params: &RawJson) -> bool {
    let client = params.parse::<RawObject>().ok().and_then(|params| params.get::<RawObject>("clientInfo"));
    client.is_some_and(|client| client.get("name") == Some("qwen-code-sdk"))
}
