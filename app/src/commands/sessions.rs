//! `ls`, `watch`, `cancel` and `rm`.

use std::io::{self, Write};

use acpd_core::session::{Deletions, SessionSummary};
use acpd_ports::{Epoch, RawJson};
use anyhow::bail;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::printer::{Printer, View};
use crate::{
    cli::SessionChoice,
    client::{Client, Event, Follower, choose, route, short_id},
    terminal::{self, DIM, PLAIN},
};

pub(super) async fn list(client: &Client, as_json: bool) -> anyhow::Result<()> {
    let sessions = client.sessions().await?;
    if as_json {
        return Ok(writeln!(io::stdout(), "{}", terminal::tame_json(RawJson::of(&sessions).as_str()))?);
    }
    if sessions.is_empty() {
        terminal::note(PLAIN, "There is no session yet. Start one with `acpd prompt`.");
        return Ok(());
    }
    let row = |session: &SessionSummary| {
        [
            short_id(&sessions, &session.session_id),
            state_of(session).to_owned(),
            minute_of(session.active_at()),
            subject_of(session),
        ]
    };
    Ok(terminal::table(["SESSION", "STATE", "ACTIVE (UTC)", "NAME"], sessions.iter().map(row))?)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    compacted_replay: Vec<RawJson>,
    live_journal: Vec<RawJson>,
    last_event_id: u64,
    event_epoch: Epoch,
}

pub(super) async fn watch(choice: SessionChoice, as_json: bool) -> anyhow::Result<()> {
    let client = Client::new(&choice.target)?;
    let session = client.session(choice.prefix.as_deref()).await?;
    let mut printer = Printer::new(if as_json { View::Json } else { View::Conversation });
    let mut history: History = client.get(&route(&session.session_id, "history")).await?;
    if as_json && session.is_live {
        // A script gets every event, not the compacted ones.
        history = History { compacted_replay: Vec::new(), live_journal: Vec::new(), last_event_id: 0, ..history };
    }
    for event in
        history.compacted_replay.into_iter().chain(history.live_journal).filter_map(|json| Event::parse(json.into()))
    {
        printer.print(&event, &session.pending_interactions)?;
    }
    let mut follower = Follower::new(client, session.session_id, (history.last_event_id, history.event_epoch), None);
    while let Some(event) = follower.next().await? {
        // The event alone will do if the daemon has just gone.
        let request = follower.open_request(&event).await.unwrap_or_default();
        printer.print(&event, request.as_slice())?;
    }
    printer.end_line()?;
    terminal::note(DIM, "The session is closed.");
    Ok(())
}

pub(super) async fn cancel(choice: SessionChoice) -> anyhow::Result<()> {
    let client = Client::new(&choice.target)?;
    let sessions = client.sessions().await?;
    let session = choose(&sessions, choice.prefix.as_deref())?;
    if session.is_live {
        client.call(Method::POST, &route(&session.session_id, "cancel")).await?;
    }
    if session.has_active_prompt {
        terminal::note(PLAIN, &format!("Cancelled the turn of the session {}.", session.session_id));
        return Ok(());
    }
    terminal::note(PLAIN, &format!("No turn is running in the session {}.", session.session_id));
    for other in sessions.iter().filter(|other| other.has_active_prompt) {
        let id = short_id(&sessions, &other.session_id);
        terminal::note(PLAIN, &format!("One is running in {id}; `acpd cancel {id}` ends it."));
    }
    Ok(())
}

pub(super) async fn remove(client: &Client, prefixes: &[String]) -> anyhow::Result<()> {
    let sessions = client.sessions().await?;
    let ids: Vec<_> = prefixes
        .iter()
        .map(|prefix| Ok(&choose(&sessions, Some(prefix))?.session_id))
        .collect::<anyhow::Result<_>>()?;
    let deletions: Deletions = client.post("/sessions/delete", &json!({ "sessionIds": ids })).await?;
    deletions.removed.iter().for_each(|id| terminal::note(PLAIN, &format!("Deleted {id}.")));
    match deletions.errors.first() {
        Some(failure) => bail!("{} was not deleted: {}", failure.session_id, failure.error),
        None => Ok(()),
    }
}

/// Its name, and what it waits for or why it cannot be read.
fn subject_of(session: &SessionSummary) -> String {
    let name = session.display_name.as_ref().or(session.first_prompt.as_ref()).cloned();
    let request = session.pending_interactions.first().and_then(|request| request.title.as_ref());
    let remark = request.map(|title| format!("asks: {title}")).or_else(|| session.error.clone());
    name.into_iter().chain(remark).collect::<Vec<_>>().join(" · ")
}

fn state_of(session: &SessionSummary) -> &'static str {
    match session {
        SessionSummary { error: Some(_), .. } => "damaged",
        SessionSummary { pending_interaction_count: 1.., .. } => "waiting",
        SessionSummary { has_active_prompt: true, .. } => "running",
        SessionSummary { has_turn_error: true, .. } => "failed",
        SessionSummary { is_live: true, .. } => "idle",
        _ => "closed",
    }
}

pub(super) fn minute_of(time: acpd_ports::Timestamp) -> String {
    time.to_string().replace('T', " ").chars().take("2000-01-01 00:00".len()).collect()
}
