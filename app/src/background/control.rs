//! Starting and ending the background daemon's process.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use acpd::Stop;
use acpd_adapters::{Keepers, platform::is_running};
use anyhow::{Context, anyhow, bail};
use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep};

use super::{
    daemon::{Folder, StartOutcome, StartRequest},
    files::{Files, Settings},
};
use crate::{
    state::StateFolder,
    terminal::{self, YELLOW},
};

/// Far above the time that it gives its agents and clients.
const STOP_PATIENCE: Duration = Duration::from_secs(30);
const POLL_PAUSE: Duration = Duration::from_millis(10);

/// Returns once it serves.
pub(super) fn start(files: &Files, settings: Settings, folder: Folder) -> anyhow::Result<()> {
    // It must not keep a pipe open that this command's caller waits on.
    close_fds::set_fds_cloexec(3, &[]);
    let mut daemon = Command::new(std::env::current_exe()?)
        .arg("background-daemon")
        .current_dir("/")
        // If an agent has run this command, the daemon would be ended as one of its leftovers.
        .env_remove(acpd_adapters::AGENT_MARK)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start the daemon")?;
    let (stdin, stdout) = daemon.stdin.take().zip(daemon.stdout.take()).context("cannot reach the daemon")?;
    serde_json::to_writer(stdin, &StartRequest { state_root: files.state_root.clone(), settings, folder })?;
    let mut line = String::new();
    BufReader::new(stdout).read_line(&mut line)?;
    match serde_json::from_str::<StartOutcome>(&line) {
        Ok(Ok(warnings)) => {
            warnings.iter().for_each(|warning| terminal::note(YELLOW, &format!("acpd: {warning}")));
            Ok(())
        }
        Ok(Err(cause)) => daemon.wait().map(|_| Err(anyhow!(cause)))?,
        Err(_) => bail!("the daemon ended as it started ({}); see `acpd logs`", daemon.wait()?),
    }
}

/// Ends the agents of every workspace that no daemon serves, and tells whether there were any.
pub(super) async fn end_kept_agents(state_root: &Path) -> bool {
    let end_in = async |folder: PathBuf| {
        let keepers = Keepers::new(&folder, Vec::new());
        let held = keepers.exist().then(|| StateFolder::lock(&folder, "serves it").ok()).flatten();
        held.is_some() && keepers.end_all().await
    };
    let folders = fs::read_dir(state_root).into_iter().flatten().flatten().map(|entry| entry.path());
    join_all(folders.map(end_in)).await.contains(&true)
}

/// Returns once it has ended.
pub(super) async fn stop(pid: u32, how: Stop) -> anyhow::Result<()> {
    let process = i32::try_from(pid).ok().and_then(Pid::from_raw).context("the daemon's process is not known")?;
    for signal in [if how == Stop::HandOver { Signal::TERM } else { Signal::INT }, Signal::KILL] {
        let (sent, deadline) = (kill_process(process, signal), Instant::now() + STOP_PATIENCE);
        while sent.is_ok() && is_running(pid) && Instant::now() < deadline {
            sleep(POLL_PAUSE).await;
        }
        if !is_running(pid) {
            return Ok(());
        }
        sent.with_context(|| format!("cannot end the daemon, process {pid}"))?;
    }
    bail!("the daemon, process {pid}, does not end")
}
