//! `acpd serve`, and all that the background daemon and a hub have in common with it.

mod agents;
mod assembly;
mod config;
mod config_file;
mod flags;
pub(crate) mod hub;
mod joining;
mod machine;
mod notices;
mod private;
mod process;
mod provider;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
pub(crate) use assembly::{Assembled, Home, assemble, listen};
pub(crate) use config::Config;
use flags::LogFormat;
pub(crate) use flags::{EXAMPLES, Flags, ServeArgs};
pub(crate) use private::{PrivateDaemon, PrivateFlags};
pub(crate) use process::{prepare as prepare_process, return_large_buffers};
pub(crate) use provider::open_store;

use crate::{
    state::{self, StateFolder},
    token::{new_token, token_from},
};

pub(crate) async fn run(ServeArgs { workspace: named, flags }: ServeArgs) -> anyhow::Result<()> {
    let stop = process::prepare(flags.log_format, io::stderr)?;
    let workspaces = named.iter().enumerate().map(|(index, path)| workspace_at(path, index == 0));
    let workspaces = workspaces.collect::<anyhow::Result<Vec<_>>>()?;
    // A confined agent could otherwise approve its own requests over loopback.
    let token = token_from(flags.network.token.as_deref()).or_else(|| flags.sandbox.sandbox.then(new_token));
    let state_root = state::root(flags.state_dir.as_deref())?;
    let config = Config::of(&flags, token, &state_root)?;
    config.machine.check_workspaces(&workspaces)?;
    let was_named = |name: &str| flags.agent.iter().any(|named| named.eq_ignore_ascii_case(name));
    let agents = Vec::from_iter(config.machine.agents.iter().map(|agent| agent.describe(was_named(agent.name()))));

    let state = StateFolder::lock_workspace(&state_root, &workspaces[0])?;
    let listener = listen(&flags.network.hostname, flags.network.port).await?;
    let store = open_store(&state.journal(), &state_root)?;
    let Assembled { daemon, view, address, url, warnings } =
        assemble(config, listener, store, Home::Primary { workspaces, state }).await?;

    let console = (!flags.no_web).then(|| format!("{}/", address.url));
    let folders = Vec::from_iter(view.workspaces().into_iter().map(|entry| entry.cwd));
    greet(flags.log_format, &url, &folders, &agents, console.as_deref());
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    for folder in folders.iter().filter(|folder| !Path::new(folder).exists()) {
        tracing::warn!("the workspace {folder} is unavailable until its folder exists");
    }
    if let Some(Err(error)) = console.filter(|_| flags.open).map(open::that_detached) {
        tracing::warn!("no browser could be opened: {error}");
    }
    daemon.run_until(stop).await;
    Ok(())
}

/// Its real path. Only the folder of the primary workspace must exist.
fn workspace_at(path: &Path, is_primary: bool) -> anyhow::Result<PathBuf> {
    if is_primary || path.exists() { existing_folder(path) } else { Ok(state::real_path(path)?) }
}

pub(crate) fn existing_folder(path: &Path) -> anyhow::Result<PathBuf> {
    let unusable = || format!("cannot use the workspace {}", path.display());
    let real = path.canonicalize().with_context(unusable)?;
    ensure!(real.is_dir(), "{}: it is not a folder", unusable());
    Ok(real)
}

fn greet(format: LogFormat, url: &str, workspaces: &[String], agents: &[String], console: Option<&str>) {
    if format == LogFormat::Json {
        let (workspace, agent) = (workspaces.join(", "), agents.join("; "));
        return tracing::info!(url, workspace, agent, console, "listening on {url} for {workspace}");
    }
    let mut lines = vec![format!("acpd listening on {url}")];
    lines.extend(workspaces.iter().map(|workspace| format!("  workspace  {workspace}")));
    lines.extend(agents.iter().map(|agent| format!("  agent      {agent}")));
    lines.extend(console.map(|link| format!("  console    {link}")));
    // The daemon serves even if nobody reads its output.
    drop(io::stdout().write_all(format!("{}\n", lines.join("\n")).as_bytes()));
}
