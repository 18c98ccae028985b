//! `acpd status`.

use std::io::{self, Write};

use acpd_core::daemon::{AgentEntry, WorkspaceEntry};
use acpd_ports::RawJson;
use serde::{Deserialize, Serialize};

use crate::{
    client::{Client, Refused, Search, Target},
    terminal,
};

#[derive(Serialize)]
struct Status {
    running: bool,
    url: String,
    #[serde(flatten)]
    about: About,
    agents: Vec<AgentEntry>,
}

#[derive(Serialize, Deserialize)]
struct About {
    background: bool,
    #[serde(default)]
    sandbox: bool,
    #[serde(default)]
    hub: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    linked: Option<bool>,
    pid: u32,
    version: String,
    workspaces: Vec<WorkspaceLoad>,
}

#[derive(Serialize, Deserialize)]
struct WorkspaceLoad {
    #[serde(flatten)]
    entry: WorkspaceEntry,
    sessions: usize,
    waiting: usize,
}

pub(super) async fn status(target: &Target, as_json: bool) -> anyhow::Result<()> {
    let status = match read(target).await {
        Err(error) if as_json && !error.is::<Refused>() => {
            writeln!(io::stdout(), r#"{{"running":false}}"#)?;
            return Err(error);
        }
        status => status?,
    };
    if as_json {
        writeln!(io::stdout(), "{}", terminal::tame_json(RawJson::of(&status).as_str()))?;
    } else {
        print(status)?;
    }
    Ok(())
}

async fn read(target: &Target) -> anyhow::Result<Status> {
    let client = Client::find(target, Search::OfFolderOrBackground)?;
    let (about, workspace): (About, _) = (client.get("/daemon").await?, client.nearest_workspace().await?);
    let has_agents = !about.hub || workspace.as_ref().is_some_and(|entry| entry.online == Some(true));
    let agents = if has_agents { client.agents(workspace.as_ref().map(|entry| &entry.id)).await? } else { Vec::new() };
    Ok(Status { running: true, url: client.url().to_owned(), about, agents })
}

fn print(Status { url, about, agents, .. }: Status) -> io::Result<()> {
    let About { background, sandbox, hub, linked, pid, version, workspaces } = about;
    let place = match (hub, background) {
        (true, _) => "as a hub",
        (false, true) => "in the background",
        (false, false) => "in the foreground",
    };
    let confinement = if sandbox { " Its agents run in the sandbox." } else { "" };
    let link = match linked {
        Some(true) => " It has joined its hub.",
        Some(false) => " It has no link to its hub; its log says why.",
        None => "",
    };
    writeln!(
        io::stdout(),
        "{}\n",
        terminal::tame(&format!("acpd {version} runs {place} at {url}, as process {pid}.{confinement}{link}"))
    )?;
    let workspace_row = |WorkspaceLoad { entry, sessions, waiting }| {
        let untrusted = (!entry.trusted).then(|| "not trusted".to_owned());
        let offline = (entry.online == Some(false)).then(|| "offline".to_owned());
        let notes = Vec::from_iter([entry.display_name, offline, untrusted, entry.error].into_iter().flatten());
        let host = entry.host.map(|host| format!("{host}:")).unwrap_or_default();
        [host + &entry.cwd, sessions.to_string(), waiting.to_string(), notes.join(" · ")]
    };
    terminal::table(["WORKSPACE", "LIVE", "WAITING", ""], workspaces.into_iter().map(workspace_row))?;
    if agents.is_empty() {
        return Ok(());
    }
    writeln!(io::stdout())?;
    let agent_row = |agent: AgentEntry| {
        let notes =
            [agent.default.then(|| "default".to_owned()), agent.running.then(|| "running".to_owned()), agent.error];
        [agent.name.to_string(), Vec::from_iter(notes.into_iter().flatten()).join(" · ")]
    };
    terminal::table(["AGENT", ""], agents.into_iter().map(agent_row))
}
