//! `acpd serve`.

mod agents;
mod config;
mod flags;

use std::{
    io::{self, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use acpd::{Daemon, Ports};
use acpd_adapters::{ConfinedFileSystems, SqliteStore};
use anyhow::Context;
pub(crate) use flags::{EXAMPLES, Flags};
use flags::{LogFormat, NetworkFlags};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::state::{self, Address, StateFolder};

pub(crate) async fn run(flags: Flags) -> anyhow::Result<()> {
    start_log(flags.log_format);
    return_large_buffers();
    let stop = stop_signal()?;
    let home = std::env::home_dir().unwrap_or_else(|| "/".into());
    let mut config = config::config(&flags, &home)?;
    let (workspace, token) = (config.workspace.clone(), config.token.clone());

    let state_root = state::root(flags.state_dir.as_deref())?;
    let mut state = StateFolder::lock(&state_root, &workspace)?;
    let listener = listen(&flags.network).await?;
    let store = SqliteStore::open(&state.journal())?.with_reserve(&state_root.join("reserve"));
    let private = state.path.parent().filter(|root| *root != &*workspace).unwrap_or(&state.path);
    let filesystems = ConfinedFileSystems::new(&workspace, Some(private))
        .with_context(|| format!("cannot open {}", workspace.display()))?;

    let agent = agents::Choice::new(flags.agent, flags.command, &state.path)?;
    agent.adjust(&mut config.layout, &home, &workspace);
    config.layout.context_file = flags.context_file.or(config.layout.context_file);
    let launcher = agent.launcher(&workspace, &state.path)?;
    let missing = launcher.locate().err();

    let (address, scheme, base_path) = (listener.local_addr()?, config.http.scheme(), config.http.base_path.clone());
    let daemon = Daemon::new(listener, Ports::standard(launcher, &store, filesystems), config).await?;
    let (url, local_url) =
        (format!("{scheme}://{address}{base_path}"), format!("{scheme}://{}{base_path}", reachable(address)));
    if token.is_none() && !flags.network.allow_host.is_empty() {
        tracing::warn!("there is no token, so whoever reaches the proxy can run the agent");
    }
    if let Err(error) = state.announce(&Address { url: local_url.clone(), token, pid: std::process::id() }) {
        tracing::warn!("commands will need --url, as the daemon's address cannot be saved: {error}");
    }
    let console = (!flags.no_web).then(|| format!("{local_url}/"));
    greet(flags.log_format, &url, &workspace.display().to_string(), &agent.describe(), console.as_deref());
    if let Some(cause) = missing {
        tracing::warn!("the agent cannot start: {cause}");
    }
    if let Some(Err(error)) = console.filter(|_| flags.open).map(open::that_detached) {
        tracing::warn!("no browser could be opened: {error}");
    }

    let tidy_up = tokio::spawn({
        let store = store.clone();
        async move { store.finish_deletions().await }
    });
    daemon.run(stop).await;
    tidy_up.abort();
    if let Err(error) = store.close().await {
        tracing::warn!("{error}");
    }
    Ok(())
}

async fn listen(NetworkFlags { hostname, port, .. }: &NetworkFlags) -> anyhow::Result<TcpListener> {
    TcpListener::bind((hostname.trim_matches(['[', ']']), *port)).await.map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            anyhow::anyhow!("port {port} on {hostname} is already in use; choose another with --port")
        }
        _ => anyhow::anyhow!("cannot listen on {hostname}, port {port}: {error}"),
    })
}

/// An address at which this machine reaches a listener.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

fn greet(format: LogFormat, url: &str, workspace: &str, agent: &str, console: Option<&str>) {
    if format == LogFormat::Json {
        return tracing::info!(url, workspace, agent, console, "listening on {url} for {workspace}");
    }
    let console = console.map(|link| format!("  console    {link}\n")).unwrap_or_default();
    let greeting = format!("acpd listening on {url}\n  workspace  {workspace}\n  agent      {agent}\n{console}");
    // The daemon serves even if nobody reads its output.
    drop(io::stdout().write_all(greeting.as_bytes()));
}

fn start_log(format: LogFormat) {
    let level = if std::env::var("ACPD_LOG").is_ok_and(|level| level == "debug") { Level::DEBUG } else { Level::INFO };
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("acpd", level));
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => registry.with(layer).init(),
        LogFormat::Json => registry.with(layer.json().flatten_event(true)).init(),
    }
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

/// Left alone, glibc learns from one large prompt to keep such buffers, and holds tens of megabytes for good.
fn return_large_buffers() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "mallopt has no safe wrapper")]
    // SAFETY: it takes two numbers, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}
