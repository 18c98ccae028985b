//! Changing a session's name, mode, model and options.

use std::sync::Arc;

use acpd_ports::{AgentError, ClientId, EventPublisher, LossyText, RawJson, RawObject, Role, SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AcpSessionBridge, Result, joining::JoinedSession};
use crate::{
    access::{Action, Caller},
    session::{
        AgentState, SessionError,
        agent::{Extra, Held, ModeChange},
        machine::{Event, MODE, MODEL, Session, Setting},
        shared::Handle,
    },
    settings,
};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetMode {
    /// One of the agent's own mode ids.
    pub mode: String,
    /// Qwen Code only: also make it the workspace's default.
    pub persist: Option<bool>,
    pub plan_mode: Option<RawJson>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModeSet {
    pub session_id: SessionId,
    pub mode: String,
    pub previous: String,
    pub persisted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_execution_mode: Option<RawJson>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub session_id: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub session_id: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<ClientId>,
    pub last_seen_at: i64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recap {
    pub session_id: SessionId,
    pub recap: Option<LossyText>,
}

impl AcpSessionBridge {
    pub async fn heartbeat(&self, caller: &Caller, id: &SessionId) -> Result<Heartbeat> {
        caller.may(Action::Converse)?;
        let by = caller.actor().clone();
        let client_id = self.run(id, move |session| session.check_client(&by).map(|()| by.client)).await?;
        Ok(Heartbeat { session_id: id.clone(), client_id, last_seen_at: self.0.ports.clock.now().0 })
    }

    /// With no `name`, this only reads the current one.
    pub async fn rename(&self, caller: &Caller, id: &SessionId, name: Option<String>) -> Result<Metadata> {
        caller.may(Action::Converse)?;
        if name.as_ref().is_some_and(|name| name.is_empty() || name.contains(char::is_control)) {
            return Err(SessionError::Invalid {
                field: "displayName",
                expected: "some text without control characters",
            });
        }
        let by = caller.actor().clone();
        let rename = move |session: &mut Session, held: Option<&Held>| {
            session.check_client(&by)?;
            if let Some(name) = &name {
                session.rename(name, &by);
            }
            Ok((session.record().display_name.clone(), held.filter(|_| name.is_some()).cloned()))
        };
        let (display_name, held) = self.live(id).await?.run_with_agent(rename).await?;
        if let Some((held, name)) = held.zip(display_name.as_ref()) {
            held.set_title(name).await;
        }
        Ok(Metadata { session_id: id.clone(), display_name })
    }

    pub async fn set_mode(&self, caller: &Caller, id: &SessionId, request: SetMode) -> Result<ModeSet> {
        let control = self.control(caller, Action::Configure, id).await?;
        let allowed = control.state.offered(MODE);
        if allowed.is_empty() {
            return Err(AgentError::Unsupported("modes".to_owned()).into());
        }
        if !allowed.contains(&request.mode) {
            return Err(SessionError::UnknownMode { allowed });
        }
        let persisted = request.persist == Some(true) && control.held.dialect().reads_qwen_settings();
        if persisted {
            settings::change(&self.0.gate, &caller.context, settings::Change::ApprovalMode(&request.mode)).await?;
        }
        let result =
            control.begin_switch(control.held.set_mode(&control.state, &request.mode, request.plan_mode)).await?;
        let ModeChange { previous, current, plan_execution_mode } = result.parse().unwrap_or_default();
        let (mode, previous) =
            (current.unwrap_or(request.mode), previous.or(control.state.current_mode()).unwrap_or_default());
        let event = RawJson::of(&Event::ApprovalModeChanged {
            session_id: id.clone(),
            previous: &previous,
            next: &mode,
            persisted,
            plan_execution_mode: plan_execution_mode.as_ref(),
        });
        control.end_switch(caller, Setting::Mode(mode.clone()), &result, (!persisted).then(|| event.clone())).await?;
        if persisted {
            self.publish(event, caller.actor()).await;
        }
        Ok(ModeSet { session_id: id.clone(), mode, previous, persisted, plan_execution_mode })
    }

    /// The operator has chosen it, so the creator's role does not matter.
    pub(super) async fn set_default_mode(
        &self,
        creator: &Caller,
        joined: &mut JoinedSession,
        mode: String,
    ) -> Result<()> {
        let operator = Caller { role: Role::Admin, ..creator.clone() };
        match self.set_mode(&operator, &joined.session_id, SetMode { mode, persist: None, plan_mode: None }).await {
            Err(SessionError::Agent(AgentError::Unsupported(_))) => {
                Err(SessionError::UnknownMode { allowed: Vec::new() })
            }
            outcome => outcome,
        }?;
        let state = self.run(&joined.session_id, |session| Ok(session.agent_state())).await?;
        let result: RawObject = joined.agent_result.as_ref().and_then(|result| result.parse().ok()).unwrap_or_default();
        let result = result
            .with_optional("modes", state.modes.as_ref())
            .with_optional("configOptions", state.config_options.as_ref());
        (joined.state, joined.agent_result) = (state.for_clients(), Some(RawJson::of(&result)));
        Ok(())
    }

    /// Gives the agent's result.
    pub async fn set_model(&self, caller: &Caller, id: &SessionId, model: String) -> Result<RawObject> {
        if model.is_empty() {
            return Err(SessionError::Invalid { field: "modelId", expected: "the id of a model" });
        }
        let control = self.control(caller, Action::Configure, id).await?;
        let (session_id, setting) = (id.clone(), Setting::Model(model.clone()));
        match control.begin_switch(control.held.set(&control.state, &setting)).await {
            Ok(result) => {
                let event = RawJson::of(&Event::ModelSwitched { session_id, model_id: &model });
                control.end_switch(caller, setting, &result, Some(event)).await?;
                Ok(result.parse().unwrap_or_default())
            }
            Err(error) => {
                if let SessionError::Agent(AgentError::Refused { fault, .. }) = &error {
                    let cause = fault.detail("details").unwrap_or_else(|| fault.to_string());
                    let failed = RawJson::of(&Event::ModelSwitchFailed {
                        session_id,
                        requested_model_id: &model,
                        error: &cause,
                    });
                    let by = caller.actor().clone();
                    control.change(move |session| session.publish(&failed, &by)).await?;
                }
                Err(error)
            }
        }
    }

    /// `params` are those of ACP's `session/set_config_option`, and so is the result.
    pub async fn set_config_option(&self, caller: &Caller, id: &SessionId, mut params: RawObject) -> Result<RawJson> {
        let option = params
            .text("configId")
            .ok_or(SessionError::Invalid { field: "configId", expected: "the id of an option" })?;
        let control = self.control(caller, Action::Configure, id).await?;
        match params.text("value").filter(|_| control.held.dialect().has_own_switches()) {
            Some(mode) if control.state.option_id(MODE).as_ref() == Some(&option) => {
                self.set_mode(caller, id, SetMode { mode, persist: None, plan_mode: None }).await?;
            }
            Some(model) if control.state.option_id(MODEL).as_ref() == Some(&option) => {
                self.set_model(caller, id, model).await?;
            }
            _ => {
                let result = control
                    .held
                    .set(&control.state, &Setting::Option { id: option.clone(), params: params.clone() })
                    .await?;
                // The choice is stored, and `_meta` may hold secrets.
                params.remove("_meta");
                let (generation, options) = (control.held.agent.generation, result.parse().unwrap_or_default());
                control
                    .change(move |session| {
                        session.choose(generation, &Setting::Option { id: option, params }, &options)
                    })
                    .await?;
                return Ok(result);
            }
        }
        let state = control.handle.run(|session| Ok(session.agent_state())).await?;
        Ok(RawJson::of(&RawObject::default().with("configOptions", &state.config_options)))
    }

    pub async fn recap(&self, caller: &Caller, id: &SessionId) -> Result<Recap> {
        let result: RawObject = self.control(caller, Action::Converse, id).await?.held.ask(Extra::Recap).await?;
        Ok(Recap { session_id: id.clone(), recap: result.get("recap") })
    }

    /// Checks the caller, and has the agent hold the session.
    async fn control(&self, caller: &Caller, action: Action, id: &SessionId) -> Result<Control> {
        caller.may(action)?;
        let (handle, by) = (self.live(id).await?, caller.actor().clone());
        handle.run(move |session| session.check_client(&by)).await?;
        let held = handle.held().await?;
        let state = handle.run(|session| Ok(session.agent_state())).await?;
        Ok(Control { handle, held, state })
    }
}

/// A session that the agent holds, with its state before a change.
struct Control {
    handle: Handle,
    held: Held,
    state: Arc<AgentState>,
}

impl Control {
    async fn change(&self, change: impl FnOnce(&mut Session) + Send + 'static) -> Result<()> {
        let change = move |session: &mut Session| {
            change(session);
            Ok(())
        };
        self.handle.run(change).await
    }

    /// Runs the agent's half of a switch. If it succeeds, [`Self::end_switch`] must follow.
    async fn begin_switch(
        &self,
        call: impl Future<Output = std::result::Result<RawJson, AgentError>>,
    ) -> Result<RawJson> {
        self.change(Session::begin_switch).await?;
        match call.await {
            Ok(result) => Ok(result),
            Err(error) => self.change(Session::end_switch).await.and(Err(error.into())),
        }
    }

    async fn end_switch(
        &self,
        caller: &Caller,
        setting: Setting,
        result: &RawJson,
        event: Option<RawJson>,
    ) -> Result<()> {
        let (generation, result, by) =
            (self.held.agent.generation, result.parse().unwrap_or_default(), caller.actor().clone());
        let end = move |session: &mut Session| {
            session.choose(generation, &setting, &result);
            if let Some(event) = &event {
                session.publish(event, &by);
            }
            session.end_switch();
        };
        self.change(end).await
    }
}
