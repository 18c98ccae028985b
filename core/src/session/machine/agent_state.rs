//! The modes, models and options of a session, as the agent reports them.

use acpd_ports::{RawJson, RawObject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A choice that agents offer under a name of its own, or as a configuration option, or both.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::session) struct Choice {
    category: &'static str,
    current_key: &'static str,
    list_key: &'static str,
    id_key: &'static str,
}

pub(in crate::session) const MODE: Choice =
    Choice { category: "mode", current_key: "currentModeId", list_key: "availableModes", id_key: "id" };
pub(in crate::session) const MODEL: Choice =
    Choice { category: "model", current_key: "currentModelId", list_key: "availableModels", id_key: "modelId" };

/// Something that a client can set in the agent's session.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::session) enum Setting {
    Mode(String),
    Model(String),
    /// `params` are those of `session/set_config_option`.
    Option {
        id: String,
        params: RawObject,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentState {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modes: Option<RawObject>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub models: Option<RawObject>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_options: Option<Vec<RawObject>>,
}

impl AgentState {
    /// From the result of opening a session. A part of the wrong shape counts as absent.
    pub(in crate::session) fn from_result(result: &RawJson) -> Self {
        let result: RawObject = result.parse().unwrap_or_default();
        Self { modes: result.get("modes"), models: result.get("models"), config_options: result.get("configOptions") }
    }

    /// With the `modes` and `models` that clients expect, derived from the options where the agent gave none.
    pub(in crate::session) fn for_clients(&self) -> Self {
        Self { modes: self.listing(MODE), models: self.listing(MODEL), config_options: self.config_options.clone() }
    }

    pub(in crate::session) fn current_mode(&self) -> Option<String> {
        self.current(MODE)
    }

    pub(in crate::session) fn current_model(&self) -> Option<String> {
        self.current(MODEL)
    }

    pub(in crate::session) fn offered(&self, choice: Choice) -> Vec<String> {
        let all = self.listing(choice).and_then(|listing| listing.get::<Vec<RawObject>>(choice.list_key));
        all.unwrap_or_default().iter().filter_map(|entry| entry.text(choice.id_key)).collect()
    }

    /// The id of the configuration option that makes this choice.
    pub(in crate::session) fn option_id(&self, choice: Choice) -> Option<String> {
        self.option(choice)?.text("id")
    }

    pub(super) fn option_value(&self, id: &str) -> Option<RawJson> {
        self.config_options.iter().flatten().find(|option| option.get("id") == Some(id))?.get("currentValue")
    }

    /// The agent has accepted `setting`, and answered with `result`. Where that lists the options, it has the last word.
    pub(super) fn apply(&mut self, setting: &Setting, result: &RawObject) {
        match setting {
            Setting::Mode(mode) => self.select(MODE, mode),
            Setting::Model(model) => self.select(MODEL, model),
            Setting::Option { .. } => {}
        }
        if let Some(options) = result.get("configOptions") {
            self.set_options(options);
        }
    }

    pub(super) fn select(&mut self, choice: Choice, id: &str) {
        let native = if choice == MODE { &mut self.modes } else { &mut self.models };
        if let Some(listing) = native {
            listing.set(choice.current_key, id);
        }
        for option in
            self.config_options.iter_mut().flatten().filter(|option| option.get("category") == Some(choice.category))
        {
            option.set("currentValue", id);
        }
    }

    pub(super) fn set_options(&mut self, options: Vec<RawObject>) {
        self.config_options = Some(options);
        for choice in [MODE, MODEL] {
            if let Some(id) = self.option(choice).and_then(|option| option.text("currentValue")) {
                self.select(choice, &id);
            }
        }
    }

    fn current(&self, choice: Choice) -> Option<String> {
        match self.native(choice) {
            Some(listing) => listing.text(choice.current_key),
            None => self.option(choice)?.text("currentValue"),
        }
    }

    fn native(&self, choice: Choice) -> Option<&RawObject> {
        if choice == MODE { self.modes.as_ref() } else { self.models.as_ref() }
    }

    fn option(&self, choice: Choice) -> Option<&RawObject> {
        self.config_options.iter().flatten().find(|option| option.get("category") == Some(choice.category))
    }

    fn listing(&self, choice: Choice) -> Option<RawObject> {
        if let Some(native) = self.native(choice) {
            return Some(native.clone());
        }
        let option = self.option(choice)?;
        let ungrouped = |entry: RawObject| entry.get("options").unwrap_or_else(|| vec![entry]);
        let renamed = |mut entry: RawObject| {
            Some((entry.remove("value")?, entry)).map(|(id, rest)| rest.with(choice.id_key, &id))
        };
        let entries: Vec<_> =
            option.get::<Vec<RawObject>>("options")?.into_iter().flat_map(ungrouped).filter_map(renamed).collect();
        Some(
            RawObject::default().with(choice.current_key, &option.text("currentValue")).with(choice.list_key, &entries),
        )
    }
}
