//! All processes that stem from the agent: its process group, its descendants, and whoever inherited its mark.

use std::{
    collections::{HashMap, HashSet},
    process::Stdio,
};

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};
use tokio::process::{Child, Command};

use crate::{
    platform::{Process, has_variable, processes},
    pool::on_pool,
};

/// A process in a session of its own, whose parent has exited, is known only by this variable.
pub(super) const MARK: &str = "ACPD_AGENT_OF";
/// Kills a group when its stdin closes, and so after `kill -9` of the daemon.
const WATCHDOG: &str = r#"trap '' TERM INT HUP; read -r _; kill -s KILL -- "-$0""#;

pub(super) struct Family {
    group: i32,
    owner: String,
    /// The leader is not the agent, and must outlive it.
    has_wrapper: bool,
    watchdog: Option<Child>,
    /// Descendants lose their line to the agent when it exits, so they are remembered from the first signal.
    known: HashSet<Process>,
}

impl Family {
    pub(super) fn of(leader: u32, owner: &str, has_wrapper: bool) -> Self {
        let group = leader as i32;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCHDOG, &group.to_string()]).env_clear().current_dir("/").process_group(0);
        let watchdog = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let watchdog = watchdog.inspect_err(|error| tracing::debug!(%error, "the agent has no watchdog")).ok();
        Self { group, owner: owner.to_owned(), has_wrapper, watchdog, known: HashSet::new() }
    }

    pub(super) async fn ask_to_end(&mut self) {
        self.signal(Signal::TERM, self.has_wrapper).await;
    }

    async fn signal(&mut self, signal: Signal, spares_leader: bool) {
        let (group, owner, known) = (self.group, self.owner.clone(), std::mem::take(&mut self.known));
        let find_and_signal = move || {
            let was_known =
                |process: &Process| known.iter().any(|old| (old.id, old.started) == (process.id, process.started));
            let is_root = |process: &Process| process.id == group || was_known(process) || is_marked(process, &owner);
            let family = with_descendants(&processes(), is_root);
            if !spares_leader {
                // Any of them may have exited by now.
                let _ = Pid::from_raw(group).map(|group| kill_process_group(group, signal));
            }
            signal_all(family.iter().filter(|process| !spares_leader || process.id != group), signal);
            family
        };
        self.known = on_pool(find_and_signal).await;
    }

    pub(super) async fn end(mut self) {
        self.signal(Signal::KILL, false).await;
        if let Some(mut watchdog) = self.watchdog.take() {
            // It may be gone already.
            drop(watchdog.kill().await);
        }
    }
}

/// Kills what an agent of this daemon left behind when the daemon itself was killed.
pub(in crate::driven) async fn end_leftovers(owner: &str) {
    let owner = owner.to_owned();
    on_pool(move || signal_all(&with_descendants(&processes(), |process| is_marked(process, &owner)), Signal::KILL))
        .await;
}

fn signal_all<'a>(processes: impl IntoIterator<Item = &'a Process>, signal: Signal) {
    for id in processes.into_iter().filter_map(|process| Pid::from_raw(process.id)).filter(|id| *id != getpid()) {
        // It may have exited by now.
        let _ = kill_process(id, signal);
    }
}

fn with_descendants(all: &[Process], is_root: impl Fn(&Process) -> bool) -> HashSet<Process> {
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    for process in all {
        children.entry(process.parent).or_default().push(*process);
    }
    let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(all.iter().copied().filter(is_root)));
    while let Some(process) = pending.pop() {
        found.insert(process);
        pending.extend(children.remove(&process.id).unwrap_or_default());
    }
    found
}

fn is_marked(process: &Process, owner: &str) -> bool {
    has_variable(process, &format!("{MARK}={owner}"))
}
