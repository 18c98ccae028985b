//! The mode, model and options: what clients choose, what the agent reports, and who is told.

use std::sync::Arc;

use acpd_ports::{Choices, RawJson, RawObject};
use serde_json::json;

use super::{
    Session,
    agent_state::{AgentState, MODE, MODEL, Setting},
    effect::Generation,
    events::Event,
};
use crate::session::Signal;

/// Modes in which known agents ask before they change anything.
const CAUTIOUS_MODES: [&str; 3] = ["plan", "read-only", "default"];

/// What editors have heard through ACP's own updates.
#[derive(Default)]
pub(super) struct ToldEditors {
    pub mode: Option<String>,
    pub options: Option<Vec<RawObject>>,
}

impl ToldEditors {
    pub(super) fn of(state: &AgentState) -> Self {
        Self { mode: state.current_mode(), options: state.config_options.clone() }
    }
}

impl Session {
    pub(in crate::session) fn agent_state(&self) -> Arc<AgentState> {
        self.durable.agent_state.clone()
    }

    /// Until [`Self::end_switch`], changes of mode and model are not announced: the client's switch announces its own.
    pub(in crate::session) fn begin_switch(&mut self) {
        self.switches += 1;
    }

    pub(in crate::session) fn end_switch(&mut self) {
        self.switches = self.switches.saturating_sub(1);
        self.tell_editors_of_state();
    }

    /// The process `generation` has accepted a client's setting, and answered with `result`.
    pub(in crate::session) fn choose(&mut self, generation: Generation, setting: &Setting, result: &RawObject) {
        if self.attachment.generation() == Some(generation) {
            self.change_state(|state| state.apply(setting, result));
        }
        let state = self.agent_state();
        let choices = self.details_mut().choices.get_or_insert_default();
        match setting {
            Setting::Mode(mode) => choices.mode = Some(mode.clone()),
            Setting::Model(model) => choices.model = Some(model.clone()),
            Setting::Option { id, params } if state.option_id(MODE).as_ref() == Some(id) => {
                choices.mode = params.text("value")
            }
            Setting::Option { id, params } if state.option_id(MODEL).as_ref() == Some(id) => {
                choices.model = params.text("value")
            }
            Setting::Option { id, params } => {
                choices.options.insert(id.clone(), params.clone());
            }
        }
    }

    /// A session that was stored without its choices keeps a cautious mode, since a client may have chosen it.
    pub(super) fn assume_choices(&mut self, stored: &AgentState) {
        if self.details().choices.is_some() {
            return;
        }
        let reported = self.agent_state();
        let has_lapsed =
            |mode: &String| reported.offered(MODE).contains(mode) && reported.current_mode().as_ref() != Some(mode);
        let mut choices = Choices::default();
        choices.mode = stored.current_mode().filter(|mode| CAUTIOUS_MODES.contains(&mode.as_str())).filter(has_lapsed);
        self.details_mut().choices = Some(choices);
    }

    /// The mode comes last, as a change of model may change it.
    pub(super) fn settings_to_restore(&self) -> Vec<Setting> {
        let (Some(choices), state) = (&self.details().choices, &self.durable.agent_state) else { return Vec::new() };
        let is_due =
            |model: &String| state.current_model().as_ref() != Some(model) && state.offered(MODEL).contains(model);
        let mut settings = Vec::from_iter(choices.model.clone().filter(is_due).map(Setting::Model));
        for (id, params) in &choices.options {
            if state.option_value(id).is_some_and(|value| Some(value) != params.get("value")) {
                settings.push(Setting::Option { id: id.clone(), params: params.clone() });
            }
        }
        settings.extend(choices.mode.clone().filter(|mode| state.offered(MODE).contains(mode)).map(Setting::Mode));
        settings
    }

    /// The chosen mode, if it is not in force.
    pub(super) fn lapsed_mode(&self) -> Option<String> {
        let chosen = self.details().choices.as_ref()?.mode.clone()?;
        (self.durable.agent_state.current_mode().as_ref() != Some(&chosen)).then_some(chosen)
    }

    pub(super) fn change_state(&mut self, change: impl FnOnce(&mut AgentState)) {
        let before = self.agent_state();
        let mut after = AgentState::clone(&before);
        change(&mut after);
        if after == *before {
            return;
        }
        (self.durable.agent_state, self.durable.agent_state_changed) = (Arc::new(after), true);
        self.mark_record_changed();
        if self.attachment.is_settled() {
            self.carry_choices_on(&before);
            self.announce_state_since(&before);
        }
    }

    /// A choice that was in force moves with the session, as when a person approves the plan and so leaves its mode.
    fn carry_choices_on(&mut self, before: &AgentState) {
        let (Some(choices), now) = (&mut self.durable.details.choices, &self.durable.agent_state) else { return };
        if choices.mode.is_some() && choices.mode == before.current_mode() {
            choices.mode = now.current_mode();
        }
        if choices.model.is_some() && choices.model == before.current_model() {
            choices.model = now.current_model();
        }
    }

    pub(super) fn announce_state_since(&mut self, before: &AgentState) {
        if self.switches > 0 {
            return;
        }
        let now = self.agent_state();
        let (prompt, by) = (self.running_prompt().map(|prompt| prompt.id.clone()), self.acting_for());
        if let (Some(previous), Some(next)) = (&before.current_mode(), &now.current_mode())
            && previous != next
        {
            let session_id = self.id.clone();
            let changed =
                Event::ApprovalModeChanged { session_id, previous, next, persisted: false, plan_execution_mode: None };
            self.emit(changed, prompt.as_ref(), &by);
        }
        if let (Some(previous), Some(model_id)) = (&before.current_model(), &now.current_model())
            && previous != model_id
        {
            self.emit(Event::ModelSwitched { session_id: self.id.clone(), model_id }, prompt.as_ref(), &by);
        }
        self.tell_editors_of_state();
    }

    /// Editors know only ACP's own updates, which the agent may not have sent.
    fn tell_editors_of_state(&mut self) {
        let now = ToldEditors::of(&self.durable.agent_state);
        if let Some(mode) = now.mode.as_ref().filter(|_| now.mode != self.told_editors.mode) {
            self.tell_editors(RawJson::of(&json!({ "sessionUpdate": "current_mode_update", "currentModeId": mode })));
        }
        if let Some(options) = now.options.as_ref().filter(|_| now.options != self.told_editors.options) {
            let update =
                RawObject::default().with("sessionUpdate", "config_option_update").with("configOptions", options);
            self.tell_editors(RawJson::of(&update));
        }
        self.told_editors = now;
    }

    /// A `session/update` that is not journaled.
    pub(super) fn tell_editors(&mut self, update: RawJson) {
        // An editor that comes later is given the state when it joins.
        if !self.durable.connections.is_empty() {
            let params = RawJson::of(&RawObject::default().with("sessionId", &self.id).with("update", &update));
            self.signal(Signal::Extension { method: "session/update".into(), params: params.into() });
        }
    }
}
