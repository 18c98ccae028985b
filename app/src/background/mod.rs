//! The background daemon, of which each state folder has one: `up`, `restart`, `down`, `forget` and `logs`.

mod control;
mod daemon;
mod files;
mod flags;
mod log;

use std::{
    io::{self, Write},
    path::Path,
};

use acpd::Stop;
use acpd_ports::RawObject;
use anyhow::{Context, bail, ensure};
use daemon::Folder;
pub(crate) use daemon::run;
use files::{Files, Settings};
pub(crate) use flags::GivenFlags;
use flags::Remembered;
pub(crate) use log::show as logs;
use reqwest::Method;
use serde_json::json;

use crate::{
    client::{Client, Refused},
    serve::{self, Config},
    state,
    terminal::{self, PLAIN},
};

pub(crate) async fn up(dir: &Path, given: GivenFlags) -> anyhow::Result<Client> {
    let (files, folder) = (Files::in_state(given.state_dir.as_deref())?, folder_text(dir)?);
    let _lock = files.lock_commands()?;
    let former = files.settings()?;
    if files.address().is_none() {
        let settings = with_flags(&former, given.remembered);
        control::start(&files, settings.clone(), Folder::Wanted(folder))?;
        name_dropped(&former.flags, &settings.flags);
        return greet(&files).await;
    }
    ensure!(
        given.remembered.is_none_or(|flags| flags == former.flags),
        "the daemon runs with other flags; leave them out, or give them to `acpd restart`"
    );
    let client = Client::of_background(&files.state_root)?;
    if daemon::needs_adding(&folder, &client.workspaces().await?) {
        client.post::<RawObject>("/workspaces", &json!({ "cwd": folder, "persist": true })).await?;
    }
    greet(&files).await
}

pub(crate) async fn restart(given: GivenFlags) -> anyhow::Result<Client> {
    let (files, here) = (Files::in_state(given.state_dir.as_deref())?, state::real_path(Path::new("."))?);
    let _lock = files.lock_commands()?;
    let former = files.settings()?;
    let mut settings = with_flags(&former, given.remembered);
    let flags = settings.parse_flags()?;
    Config::of(&flags, Some(daemon::token_of(&flags, &mut settings)), &files.state_root)?;

    let running = files.address();
    if let Some(address) = &running {
        let (hostname, port) = (&flags.network.hostname, flags.network.port);
        let is_new_port = settings.flags.has_port() && address.bound.is_none_or(|bound| bound.port() != port);
        serve::listen(hostname, if is_new_port { port } else { 0 }).await?;
        control::stop(address.pid, Stop::HandOver).await?;
    }
    let start = |settings| control::start(&files, settings, Folder::IfThereIsNoOther(here.display().to_string()));
    if let Err(error) = start(settings.clone()) {
        let is_back = running.is_some() && settings.flags != former.flags && start(former).is_ok();
        return Err(if is_back { error.context("the daemon is back with its old flags") } else { error });
    }
    name_dropped(&former.flags, &settings.flags);
    if running.zip(files.address()).is_some_and(|(old, new)| old.token != new.token) {
        terminal::note(PLAIN, "The daemon has another token now. To keep one, give it by --token or ACPD_TOKEN again.");
    }
    greet(&files).await
}

pub(crate) async fn down(state_dir: Option<&Path>) -> anyhow::Result<()> {
    let files = Files::in_state(state_dir)?;
    let _lock = files.folder.exists().then(|| files.lock_commands()).transpose()?;
    let running = files.address();
    if let Some(address) = &running {
        control::stop(address.pid, Stop::EndAgents).await?;
    }
    let had_agents = control::end_kept_agents(&files.state_root).await;
    let news = match running {
        Some(_) => "The daemon has ended.",
        None if had_agents => "No daemon runs in the background. The agents that were waiting for one have ended.",
        None => "No daemon runs in the background.",
    };
    terminal::note(PLAIN, news);
    Ok(())
}

pub(crate) async fn forget(dir: &Path, force: bool, state_dir: Option<&Path>) -> anyhow::Result<()> {
    let (client, folder) = (Client::of_background(&state::root(state_dir)?)?, state::real_path(dir)?);
    let entry = client.workspaces().await?.into_iter().find(|entry| Path::new(&entry.cwd) == folder);
    let entry = entry.with_context(|| format!("{} is no workspace; `acpd status` lists them", folder.display()))?;
    ensure!(entry.removable, "{} is the only workspace; `acpd down` ends the daemon", entry.cwd);
    let remove = async |force: bool| {
        let request = client.request(Method::DELETE, &format!("/workspaces/{}", entry.id));
        client.send(request.json(&json!({ "force": force }))).await.map(drop)
    };
    if let Err(error) = remove(force).await {
        let activity = error.downcast_ref::<Refused>().and_then(|refused| refused.body.get::<RawObject>("activity"));
        match activity.and_then(|activity| activity.get::<usize>("activePrompts")) {
            // Its sessions are idle, and stay as they are.
            Some(0) => remove(true).await?,
            Some(_) => bail!("a turn is running in {}; wait for it, or end it with --force", entry.cwd),
            None => return Err(error),
        }
    }
    terminal::note(PLAIN, &format!("{} is not served any more. Its history stays.", entry.cwd));
    Ok(())
}

fn folder_text(dir: &Path) -> anyhow::Result<String> {
    let folder = serve::existing_folder(dir)?;
    folder.to_str().map(str::to_owned).with_context(|| format!("the path {} is not UTF-8", folder.display()))
}

fn with_flags(former: &Settings, given: Option<Remembered>) -> Settings {
    Settings { flags: given.unwrap_or_else(|| former.flags.clone()), ..former.clone() }
}

fn name_dropped(former: &Remembered, now: &Remembered) {
    let dropped = former.dropped_by(now);
    if !dropped.is_empty() {
        terminal::note(PLAIN, &format!("These flags are dropped: {}", dropped.join(", ")));
    }
}

async fn greet(files: &Files) -> anyhow::Result<Client> {
    let client = Client::of_background(&files.state_root)?;
    let mut lines = vec![format!("acpd listening on {}", client.url())];
    lines.extend(client.workspaces().await?.iter().map(|entry| format!("  workspace  {}", entry.cwd)));
    let agents = Vec::from_iter(client.agents(None).await?.into_iter().map(|agent| agent.name.to_string()));
    lines.push(format!("  agents     {}", agents.join(", ")));
    writeln!(io::stdout(), "{}", terminal::tame(&lines.join("\n")))?;
    Ok(client)
}
