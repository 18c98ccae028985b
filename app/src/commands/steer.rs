//! `acpd steer`: a message for a running turn.

use acpd_core::session::SessionSummary;
use acpd_ports::RawObject;
use serde_json::json;

use super::{choice::reopen, message::text_block};
use crate::{
    client::{Client, Target},
    terminal::{self, PLAIN},
};

pub(super) async fn steer(target: &Target, prefix: Option<&str>, text: &str) -> anyhow::Result<()> {
    let client = Client::for_session(target, prefix)?;
    let session = match prefix {
        Some(_) => client.session(prefix).await?,
        None => only_running_or_latest(&client).await?,
    };
    send(&client, &session, text).await
}

/// An idle session gets it as a prompt.
pub(super) async fn send(client: &Client, summary: &SessionSummary, text: &str) -> anyhow::Result<()> {
    let session = reopen(client, summary, None, false).await?.session;
    let steered: RawObject = client.post(&session.route("mid-turn-message"), &json!({ "message": text })).await?;
    if steered.get("accepted") == Some(true) {
        terminal::note(PLAIN, &format!("The session {} gets it in this turn if it can, else next.", session.id));
        return Ok(());
    }
    client.post::<RawObject>(&session.route("prompt"), &json!({ "prompt": [text_block(text)] })).await?;
    terminal::note(PLAIN, &format!("The session {} was idle, so it is a new prompt.", session.id));
    Ok(())
}

async fn only_running_or_latest(client: &Client) -> anyhow::Result<SessionSummary> {
    if client.target.worktree()?.is_none() {
        let mut running = client.sessions_in(&client.workspace().await?.id, |_| false).await?;
        running.retain(|session| session.has_active_prompt);
        if let Ok([only]) = <[_; 1]>::try_from(running) {
            return Ok(only);
        }
    }
    client.session(None).await
}
