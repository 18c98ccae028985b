//! `ls`, `watch`, `cancel`, `close` and `rm`.

use std::{
    io::{self, Write},
    path::Path,
};

use acpd_core::{daemon::WorkspaceEntry, session::SessionSummary};
use acpd_ports::{Epoch, RawJson, RawObject};
use anyhow::bail;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::printer::{Printer, View};
use crate::{
    cli::SessionChoice,
    client::{Client, Event, Follower, SessionRef, choose, encoded, short_id, short_ids},
    terminal::{self, DIM, PLAIN},
};

pub(super) async fn list(client: &Client, as_json: bool) -> anyhow::Result<()> {
    let sessions = client.sessions_in(&client.workspace().await?.id, |_| false).await?;
    let row = |session: &SessionSummary, id| {
        [id, state_of(session).to_owned(), agent_of(session), minute_of(session.active_at()), subject_of(session)]
    };
    print(&sessions, as_json, ["SESSION", "STATE", "AGENT", "ACTIVE (UTC)", "NAME"], row)
}

pub(super) async fn list_all(client: &Client, as_json: bool) -> anyhow::Result<()> {
    let (mut sessions, workspaces) = (client.all_sessions().await?, client.workspaces().await?);
    sessions.sort_by_key(|session| state_of(session) != "waiting");
    let row = |session: &SessionSummary, id| {
        let (workspace, active) = (place_of(session, &workspaces), minute_of(session.active_at()));
        [id, state_of(session).to_owned(), workspace, agent_of(session), active, subject_of(session)]
    };
    print(&sessions, as_json, ["SESSION", "STATE", "WORKSPACE", "AGENT", "ACTIVE (UTC)", "NAME"], row)?;
    for entry in workspaces {
        if let Some(cause) = entry.error {
            terminal::fail(&format!("{} is unavailable: {cause}", entry.cwd));
        }
    }
    Ok(())
}

/// `row` is given each session with its short id.
fn print<const N: usize>(
    sessions: &[SessionSummary],
    as_json: bool,
    heading: [&str; N],
    row: impl Fn(&SessionSummary, String) -> [String; N],
) -> anyhow::Result<()> {
    if as_json {
        writeln!(io::stdout(), "{}", terminal::tame_json(RawJson::of(&sessions).as_str()))?;
    } else if sessions.is_empty() {
        terminal::note(PLAIN, "There is no session yet. Start one with `acpd prompt`.");
    } else {
        terminal::table(heading, sessions.iter().zip(short_ids(sessions)).map(|(session, id)| row(session, id)))?;
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct History {
    compacted_replay: Vec<RawJson>,
    live_journal: Vec<RawJson>,
    last_event_id: u64,
    event_epoch: Epoch,
}

impl History {
    pub(super) fn into_events(self) -> impl Iterator<Item = Event> {
        self.compacted_replay.into_iter().chain(self.live_journal).filter_map(|json| Event::parse(json.into()))
    }
}

pub(super) async fn watch(choice: SessionChoice, as_json: bool) -> anyhow::Result<()> {
    let client = Client::for_session(&choice.target, choice.prefix.as_deref())?;
    let session = client.session(choice.prefix.as_deref()).await?;
    let located = SessionRef::of(&session)?;
    let mut printer = Printer::new(if as_json { View::Json } else { View::Conversation });
    let mut history: History = client.get(&located.route("history")).await?;
    if as_json && session.is_live {
        // A script gets every event, not the compacted ones.
        history = History { compacted_replay: Vec::new(), live_journal: Vec::new(), last_event_id: 0, ..history };
    }
    let position = (history.last_event_id, history.event_epoch.clone());
    for event in history.into_events() {
        printer.print(&event, &session.pending_interactions)?;
    }
    let mut follower = Follower::new(client, located, position, None);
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
    let client = Client::for_session(&choice.target, choice.prefix.as_deref())?;
    let sessions = client.candidates(choice.prefix.as_deref()).await?;
    let session = choose(&sessions, choice.prefix.as_deref())?;
    if session.is_live {
        client.call(Method::POST, &SessionRef::of(session)?.route("cancel")).await?;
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

pub(super) async fn close(choice: SessionChoice) -> anyhow::Result<()> {
    let client = Client::for_session(&choice.target, choice.prefix.as_deref())?;
    let session = client.session(choice.prefix.as_deref()).await?;
    if session.is_live {
        client.call(Method::DELETE, &SessionRef::of(&session)?.own_route()).await?;
    }
    terminal::note(PLAIN, &format!("The session {} is closed.", session.session_id));
    Ok(())
}

pub(super) async fn remove(client: &Client, prefixes: &[String], force: bool) -> anyhow::Result<()> {
    // A prefix that finds nothing stops all before the first is deleted.
    let mut sessions = Vec::new();
    for prefix in prefixes {
        sessions.push(SessionRef::of(&client.session(Some(prefix)).await?)?);
    }
    for SessionRef { workspace, id } in sessions {
        let route = format!("/workspaces/{}/sessions/delete", encoded(workspace.as_str()));
        let deletions: RawObject = client.post(&route, &json!({ "sessionIds": [id], "force": force })).await?;
        if let Some(failure) = deletions.get::<Vec<RawObject>>("errors").unwrap_or_default().first() {
            let lines =
                failure.text("error").into_iter().chain(failure.get::<Vec<String>>("files").unwrap_or_default());
            bail!("{id} was not deleted: {}", Vec::from_iter(lines).join("\n  "));
        }
        terminal::note(PLAIN, &format!("Deleted {id}."));
    }
    Ok(())
}

fn agent_of(session: &SessionSummary) -> String {
    session.agent.as_ref().map_or_else(|| "-".to_owned(), ToString::to_string)
}

/// Its workspace's given name, or that of its folder, or its path if another folder of its host has that name too.
fn place_of(session: &SessionSummary, workspaces: &[WorkspaceEntry]) -> String {
    let (cwd, neighbours) =
        (&session.workspace_cwd, workspaces.iter().filter(|entry| entry.host_id == session.host_id));
    let folder = Path::new(cwd).file_name();
    let is_alone = neighbours.clone().filter(|entry| Path::new(&entry.cwd).file_name() == folder).count() == 1;
    let given = neighbours.clone().find(|entry| entry.cwd == *cwd).and_then(|entry| entry.display_name.clone());
    let name = given.or_else(|| folder.filter(|_| is_alone).map(|name| name.display().to_string()));
    let name = name.unwrap_or_else(|| cwd.clone());
    session.host.as_ref().map_or_else(|| name.clone(), |host| format!("{host}:{name}"))
}

/// Its name, and what it waits for or why it cannot be read.
fn subject_of(session: &SessionSummary) -> String {
    let slug =
        session.worktree.as_ref().filter(|worktree| !worktree.discarded).map(|worktree| format!("[{}]", worktree.slug));
    let name = session.display_name.as_ref().or(session.first_prompt.as_ref()).cloned();
    let request = session.pending_interactions.first().and_then(|request| request.title.as_ref());
    let remark = request.map(|title| format!("asks: {title}")).or_else(|| session.error.clone());
    slug.into_iter().chain(name).chain(remark).collect::<Vec<_>>().join(" · ")
}

fn state_of(session: &SessionSummary) -> &'static str {
    match session {
        SessionSummary { error: Some(_), .. } => "damaged",
        SessionSummary { online: Some(false), .. } => "offline",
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
