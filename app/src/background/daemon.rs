//! The background daemon's own process. It gets its order on stdin, so that no command line shows a token, and gives
//! one line on stdout once it serves or has failed.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use acpd_adapters::SqliteStore;
use acpd_core::daemon::{Addition, WorkspaceEntry};
use acpd_ports::WorkspaceRegistry;
use anyhow::Context;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use super::{
    files::{Files, Settings},
    log,
};
use crate::{
    serve::{self, Assembled, Config, Flags, Home},
    state::StateFolder,
    token::{new_token, token_from},
};

#[derive(Serialize, Deserialize)]
pub(super) struct StartRequest {
    pub state_root: PathBuf,
    pub settings: Settings,
    pub folder: Folder,
}

/// A real path to serve.
#[derive(Serialize, Deserialize)]
pub(super) enum Folder {
    Wanted(String),
    IfThereIsNoOther(String),
}

/// The warnings of a start, or the cause of its failure.
pub(super) type StartOutcome = Result<Vec<String>, String>;

struct Started {
    daemon: acpd::Daemon,
    store: SqliteStore,
    _state: StateFolder,
    warnings: Vec<String>,
}

pub(crate) async fn run() -> anyhow::Result<()> {
    rustix::process::setsid()?;
    let mut order: StartRequest = serde_json::from_reader(io::stdin().lock())?;
    let (files, flags) = (Files::in_state(Some(&order.state_root))?, order.settings.parse_flags()?);
    let stop = serve::prepare_process(flags.log_format, log::writer(&files))?;
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));

    let started = start(order, &files, &flags).await.map_err(|error| format!("{error:#}"));
    let report: StartOutcome = started.as_ref().map(|started| started.warnings.clone()).map_err(String::clone);
    // It serves even if the command has gone.
    drop(writeln!(io::stdout(), "{}", serde_json::to_string(&report)?));
    let Started { daemon, store, _state, .. } = started.map_err(anyhow::Error::msg)?;
    daemon.run_until(stop).await;
    tracing::info!("stopped");
    Ok(store.close().await?)
}

/// The given token, else the daemon's own, which is made if there is none yet.
pub(super) fn token_of(flags: &Flags, settings: &mut Settings) -> String {
    let given = token_from(flags.network.token.as_deref());
    given.unwrap_or_else(|| settings.own_token.get_or_insert_with(new_token).clone())
}

/// False for a folder that a workspace holds already, unless it is a checkout of its own.
pub(super) fn needs_adding(folder: &str, served: &[WorkspaceEntry]) -> bool {
    let path = Path::new(folder);
    path.join(".git").exists()
        || served.iter().any(|entry| entry.cwd == folder)
        || !served.iter().any(|entry| path.starts_with(&entry.cwd))
}

async fn start(
    StartRequest { mut settings, folder, .. }: StartRequest,
    files: &Files,
    flags: &Flags,
) -> anyhow::Result<Started> {
    let config = Config::of(flags, Some(token_of(flags, &mut settings)), &files.state_root)?;
    let mut state = StateFolder::lock(&files.folder, "runs in the background")?;
    let listener = listen(flags, &mut settings).await?;
    let store = serve::open_store(&state.journal(), &files.state_root)?;
    let folder = match folder {
        Folder::IfThereIsNoOther(_) if !store.registrations().await?.is_empty() => None,
        Folder::Wanted(folder) | Folder::IfThereIsNoOther(folder) => Some(folder),
    };
    let home = Home::Background { newcomer: folder.as_ref().map(PathBuf::from) };
    let Assembled { daemon, view, address, url, warnings } =
        serve::assemble(config, listener, store.clone(), home).await?;
    if let Some(folder) = folder.filter(|folder| needs_adding(folder, &view.workspaces())) {
        view.add(Addition::new(folder, true, None)).await?;
    }
    files.save(&settings)?;
    state.announce(&address).context("cannot save the daemon's address")?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "listening on {url}");
    for warning in &warnings {
        tracing::warn!("{warning}");
    }
    Ok(Started { daemon, store, _state: state, warnings })
}

/// A port that was asked for is the only one. Otherwise it stays with the free one that it once took.
async fn listen(flags: &Flags, settings: &mut Settings) -> anyhow::Result<TcpListener> {
    let (hostname, port) = (&flags.network.hostname, flags.network.port);
    if settings.flags.has_port() && port != 0 {
        return serve::listen(hostname, port).await;
    }
    for preferred in settings.free_port.into_iter().chain((port != 0).then_some(port)) {
        if let Ok(listener) = serve::listen(hostname, preferred).await {
            settings.free_port.take_if(|former| *former != preferred);
            return Ok(listener);
        }
    }
    let listener = serve::listen(hostname, 0).await?;
    settings.free_port = Some(listener.local_addr()?.port());
    Ok(listener)
}
