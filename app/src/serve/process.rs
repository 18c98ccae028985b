//! Setting this process up as a daemon.

use std::io;

use acpd::Stop;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt::MakeWriter, layer::SubscriberExt, util::SubscriberInitExt};

use super::flags::LogFormat;

/// Enough for 256 workspaces, each with an agent, and as many connections.
const WANTED_DESCRIPTORS: u64 = 8192;

/// Gives the wait for a signal to stop.
pub(crate) fn prepare<W>(format: LogFormat, log: W) -> io::Result<impl Future<Output = Stop>>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    start_log(format, Level::INFO, log);
    return_large_buffers();
    allow_descriptors(WANTED_DESCRIPTORS);
    stop_signal()
}

/// `usual` is the level unless `ACPD_LOG` asks for more.
pub(super) fn start_log(format: LogFormat, usual: Level, log: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let level = if std::env::var("ACPD_LOG").is_ok_and(|level| level == "debug") { Level::DEBUG } else { usual };
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("acpd", level));
    let layer = tracing_subscriber::fmt::layer().with_writer(log).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => registry.with(layer).init(),
        LogFormat::Json => registry.with(layer.json().flatten_event(true)).init(),
    }
}

fn stop_signal() -> io::Result<impl Future<Output = Stop>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => Stop::HandOver, _ = interrupt.recv() => Stop::EndAgents }
    })
}

/// Left alone, glibc learns from one large prompt to keep such buffers, and holds tens of megabytes for good.
pub(crate) fn return_large_buffers() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "mallopt has no safe wrapper")]
    // SAFETY: it takes two numbers, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// As far as the hard limit goes.
pub(super) fn allow_descriptors(wanted: u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(wanted.min(WANTED_DESCRIPTORS), |maximum| maximum.min(wanted));
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::debug!(%error, "the limit of open files stays as it is");
    }
}
