//! Making a session ready for a command's prompt.

use acpd_core::session::AgentState;
use acpd_ports::{AgentName, RawObject};
use anyhow::Context;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::message::Message;
use crate::{
    cli::SessionSettings,
    client::{Client, Refused, SessionRef},
    terminal::{self, DIM, YELLOW},
};

/// The mode in which Claude starts, and edits without asking.
const UNASKED_MODE: &str = "auto";
const ASKING_MODE: &str = "default";

/// A live session.
pub(super) struct Opened {
    pub session: SessionRef,
    /// The agent, if this command has created the session.
    pub created_with: Option<AgentName>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Oversight {
    /// The user expects the agent to ask before it acts.
    Wanted,
    Indifferent,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SessionContext {
    state: AgentState,
    prompt_capabilities: Option<RawObject>,
}

impl Opened {
    /// Gives the prompt's blocks. Nothing is set if the agent cannot take them.
    pub(super) async fn set_up(
        &self,
        client: &Client,
        message: &Message,
        settings: &SessionSettings,
        oversight: Oversight,
    ) -> anyhow::Result<Vec<Value>> {
        let capabilities =
            if message.has_attachments() { self.capabilities(client).await? } else { RawObject::default() };
        let blocks = message.blocks(&capabilities)?;
        match &settings.mode {
            Some(mode) if self.created_with.is_none() => {
                self.set_mode(client, mode).await.context("cannot set the mode")?
            }
            None if oversight == Oversight::Wanted => self.make_it_ask(client).await?,
            // A new session has been created in its mode.
            _ => {}
        }
        if let Some(model) = &settings.model {
            let switch = client.post::<RawObject>(&self.session.route("model"), &json!({ "modelId": model })).await;
            switch.context("cannot set the model")?;
        }
        if let Some(name) = &settings.name {
            let rename = client.request(Method::PATCH, &self.session.route("metadata"));
            client.send(rename.json(&json!({ "displayName": name }))).await.context("cannot set the name")?;
        }
        Ok(blocks)
    }

    async fn capabilities(&self, client: &Client) -> anyhow::Result<RawObject> {
        if let Some(capabilities) = self.context(client).await?.prompt_capabilities {
            return Ok(capabilities);
        }
        // They are known once the agent has the session.
        client.post::<RawObject>(&self.session.route("resume"), &json!({})).await?;
        Ok(self.context(client).await?.prompt_capabilities.unwrap_or_default())
    }

    /// Only a session that this command has created is switched, and only if the daemon names no mode.
    async fn make_it_ask(&self, client: &Client) -> anyhow::Result<()> {
        let modes = self.context(client).await?.state.modes.unwrap_or_default();
        let offered: Vec<RawObject> = modes.get("availableModes").unwrap_or_default();
        let can_ask = offered.iter().any(|mode| mode.get("id") == Some(ASKING_MODE));
        if modes.get("currentModeId") != Some(UNASKED_MODE) || !can_ask {
            return Ok(());
        }
        if let Some(agent) = &self.created_with {
            let agents = client.agents(Some(&self.session.workspace)).await?;
            if agents.iter().any(|entry| entry.name == *agent && entry.mode.is_some()) {
                return Ok(());
            }
            match self.set_mode(client, ASKING_MODE).await {
                Err(error) if Refused::has_code(&error, "forbidden") => {}
                switched => {
                    return switched
                        .map(|()| terminal::note(DIM, "The mode is default, so that the agent asks first."));
                }
            }
        }
        terminal::note(
            YELLOW,
            "The session is in the mode auto, where the agent acts without asking; see --mode default.",
        );
        Ok(())
    }

    async fn set_mode(&self, client: &Client, mode: &str) -> anyhow::Result<()> {
        client.post::<RawObject>(&self.session.route("approval-mode"), &json!({ "mode": mode })).await.map(drop)
    }

    async fn context(&self, client: &Client) -> anyhow::Result<SessionContext> {
        client.get(&self.session.route("context")).await
    }
}
