//! The session that `acpd prompt` continues or starts.

use std::path::Path;

use acpd_core::session::{SessionSummary, WorktreeInfo};
use acpd_ports::RawObject;
use anyhow::{Context, bail};
use serde_json::json;

use super::checkout;
use crate::{
    cli::PromptOptions,
    client::{Client, Refused, SessionRef, choose, encoded, short_id, works_in},
    terminal::{self, DIM, with_progress},
};

pub(super) const RELOAD_FAILED: &str = "reload_failed";
pub(super) const ALLOW_LOSS: &str = "try again, or pass --allow-context-loss to go on without the agent's memory";

/// A live session, and a short name for it.
pub(super) async fn open_session(client: &Client, options: &PromptOptions) -> anyhow::Result<(SessionRef, String)> {
    let agent = options.agent.as_deref().map(str::to_ascii_lowercase);
    if let Some(prefix) = options.session.as_deref() {
        let sessions = client.candidates(Some(prefix)).await?;
        let session = choose(&sessions, Some(prefix))?;
        return Ok((
            reopen(client, session, agent.as_deref(), options).await?,
            short_id(&sessions, &session.session_id),
        ));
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
    let session = match sessions.iter().find(|session| !is_new && can_go_on(session)) {
        Some(latest) => reopen(client, latest, None, options).await?,
        None if here.is_some() && options.worktree.is_none() => {
            bail!("a worktree has one session, with one agent; a new session would work in {} instead", workspace.cwd)
        }
        None => {
            let worktree = options.worktree.as_ref().map(|slug| json!({ "slug": slug }));
            let body = json!({ "worktree": worktree, "sessionScope": if options.new { "thread" } else { "single" }, "agent": agent });
            let route = format!("/workspaces/{}/session", encoded(workspace.id.as_str()));
            let created: RawObject = with_progress("Opening the session", client.post(&route, &body)).await?;
            if let Some(WorktreeInfo { slug, path, .. }) = created.get("worktree") {
                terminal::note(DIM, &format!("The worktree {slug} is at {path}"));
            }
            let id = created.get("sessionId");
            SessionRef { workspace: workspace.id, id: id.context("the answer is not that of an acpd daemon")? }
        }
    };
    let handle = short_id(&sessions, &session.id);
    Ok((session, handle))
}

/// `agent` is the one that is to have it.
async fn reopen(
    client: &Client,
    summary: &SessionSummary,
    agent: Option<&str>,
    options: &PromptOptions,
) -> anyhow::Result<SessionRef> {
    let session = SessionRef::of(summary)?;
    if summary.is_live && agent.is_none_or(|agent| summary.agent.as_ref().is_some_and(|own| own.as_str() == agent)) {
        return Ok(session);
    }
    let body = json!({ "allowContextLoss": options.allow_context_loss, "agent": agent });
    match client.post::<RawObject>(&session.route("resume"), &body).await {
        Err(error) if Refused::has_code(&error, RELOAD_FAILED) => bail!("{error}; {ALLOW_LOSS}"),
        resumed => resumed.map(|_| session),
    }
}
