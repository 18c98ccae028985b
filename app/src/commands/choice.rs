//! The session that `acpd prompt` continues or starts.

use std::path::Path;

use acpd_core::session::{SessionSummary, WorktreeInfo};
use acpd_ports::{RawObject, WorkspaceId};
use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::{checkout, setup::Opened};
use crate::{
    cli::PromptOptions,
    client::{Client, Refused, SessionRef, choose, encoded, short_id, works_in},
    terminal::{self, DIM, with_progress},
};

pub(super) const RELOAD_FAILED: &str = "reload_failed";
pub(super) const ALLOW_LOSS: &str = "try again, or pass --allow-context-loss to go on without the agent's memory";

/// A live session, and a short name for it.
pub(super) async fn open_session(client: &Client, options: &PromptOptions) -> anyhow::Result<(Opened, String)> {
    let agent = options.agent.as_deref().map(str::to_ascii_lowercase);
    if let Some(prefix) = options.session.as_deref() {
        let sessions = client.candidates(Some(prefix)).await?;
        let session = choose(&sessions, Some(prefix))?;
        let opened = reopen(client, session, agent.as_deref(), options.allow_context_loss).await?;
        return Ok((opened, short_id(&sessions, &session.session_id)));
    }
    let workspace = client.workspace().await?;
    let (here, is_new) = (options.target.worktree()?.map(|(_, top)| top), options.new || options.worktree.is_some());
    if options.target.workspace.is_empty() && here.is_none() {
        checkout::refuse_another(&options.target.folder()?, Path::new(&workspace.cwd))?;
    }
    let agents = client.agents(Some(&workspace.id)).await?;
    let can_go_on = |session: &SessionSummary| {
        let is_agent_right = match (&agent, &session.agent) {
            (Some(wanted), own) => own.as_ref().is_some_and(|own| own.as_str() == wanted),
            (None, own) => own.as_ref().is_none_or(|own| agents.iter().any(|entry| entry.name == *own)),
        };
        let is_place_right = here.as_ref().map_or(session.worktree.is_none(), |top| works_in(session, top));
        is_agent_right && is_place_right && session.error.is_none()
    };
    let sessions = client.sessions_in(&workspace.id, |session| is_new || can_go_on(session)).await?;
    let opened = match sessions.iter().find(|session| !is_new && can_go_on(session)) {
        Some(latest) => reopen(client, latest, None, options.allow_context_loss).await?,
        None if here.is_some() && options.worktree.is_none() => {
            bail!("a worktree has one session, with one agent; a new session would work in {} instead", workspace.cwd)
        }
        None => {
            let body = json!({
                "worktree": options.worktree.as_ref().map(|slug| json!({ "slug": slug })),
                "sessionScope": if options.new { "thread" } else { "single" },
                "agent": agent,
                "approvalMode": options.settings.mode,
            });
            create(client, workspace.id, &body).await?
        }
    };
    let handle = short_id(&sessions, &opened.session.id);
    Ok((opened, handle))
}

/// `body` is that of `POST /session`.
pub(super) async fn create(client: &Client, workspace: WorkspaceId, body: &Value) -> anyhow::Result<Opened> {
    let route = format!("/workspaces/{}/session", encoded(workspace.as_str()));
    let joined: RawObject = with_progress("Opening the session", client.post(&route, body)).await?;
    if let Some(WorktreeInfo { slug, path, .. }) = joined.get("worktree") {
        terminal::note(DIM, &format!("The worktree {slug} is at {path}"));
    }
    let id = joined.get("sessionId").context("the answer is not that of an acpd daemon")?;
    let created_with = joined.get("agent").filter(|_| joined.get("attached") == Some(false));
    Ok(Opened { session: SessionRef { workspace, id }, created_with })
}

/// `agent` is the one that is to have it.
pub(super) async fn reopen(
    client: &Client,
    summary: &SessionSummary,
    agent: Option<&str>,
    allow_context_loss: bool,
) -> anyhow::Result<Opened> {
    let opened = Opened { session: SessionRef::of(summary)?, created_with: None };
    if summary.is_live && agent.is_none_or(|agent| summary.agent.as_ref().is_some_and(|own| own.as_str() == agent)) {
        return Ok(opened);
    }
    let body = json!({ "allowContextLoss": allow_context_loss, "agent": agent });
    match client.post::<RawObject>(&opened.session.route("resume"), &body).await {
        Err(error) if Refused::has_code(&error, RELOAD_FAILED) => bail!("{error}; {ALLOW_LOSS}"),
        resumed => resumed.map(|_| opened),
    }
}
