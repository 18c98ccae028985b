//! A session's model, mode, options and commands.

use acpd_core::session::{AgentState, ModeSet, Recap, SetMode, SupportedCommands};
use acpd_ports::{RawJson, RawObject};

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = Operation::new;
    catalog.add(op("POST /session/{sessionId}/model", "setModel", Configure, "Switch the model"), set_model);
    catalog
        .add(op("POST /session/{sessionId}/approval-mode", "setMode", Configure, "Switch the agent's mode"), set_mode);
    catalog.add(
        op("POST /session/{sessionId}/config-option", "setConfigOption", Configure, "Set one of the agent's options"),
        set_option,
    );
    catalog.add(
        op("POST /session/{sessionId}/recap", "recap", Converse, "Have Qwen Code sum the session up")
            .sdk("_qwen/session/recap"),
        recap,
    );
    catalog.add(
        op("GET /session/{sessionId}/context", "sessionContext", Read, "Modes, models and options")
            .sdk("_qwen/session/context"),
        context,
    );
    let commands =
        op("GET /session/{sessionId}/supported-commands", "supportedCommands", Read, "The agent's slash commands");
    catalog.add(commands.sdk("_qwen/session/supported_commands"), supported_commands);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SetModel {
    model_id: String,
}

async fn set_model(
    call: Call,
    InSession { session_id }: InSession,
    SetModel { model_id }: SetModel,
) -> Reply<RawObject> {
    ok(call.site.bridge.set_model(&call.caller, &session_id, model_id).await?)
}

async fn set_mode(call: Call, InSession { session_id }: InSession, request: SetMode) -> Reply<ModeSet> {
    ok(call.site.bridge.set_mode(&call.caller, &session_id, request).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SetOption {
    config_id: String,
    value: String,
}

async fn set_option(call: Call, InSession { session_id }: InSession, option: SetOption) -> Reply<RawJson> {
    let params = RawObject::default().with("configId", &option.config_id).with("value", &option.value);
    ok(call.site.bridge.set_config_option(&call.caller, &session_id, params).await?)
}

async fn recap(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Recap> {
    ok(call.site.bridge.recap(&call.caller, &session_id).await?)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SessionContext {
    session_id: SessionId,
    state: AgentState,
    /// ACP's, of the agent that last opened the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_capabilities: Option<RawObject>,
}

async fn context(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<Versioned<SessionContext>> {
    let state = call.site.bridge.context(&session_id).await?;
    let prompt_capabilities = call.site.bridge.prompt_capabilities(&session_id).await?;
    versioned(&call, SessionContext { session_id, state, prompt_capabilities })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SessionCommands {
    v: u8,
    session_id: SessionId,
    #[serde(flatten)]
    commands: SupportedCommands,
}

async fn supported_commands(call: Call, InSession { session_id }: InSession, _: Nothing) -> Reply<SessionCommands> {
    ok(SessionCommands { v: 1, commands: call.site.bridge.supported_commands(&session_id).await?, session_id })
}
