//! The files of one keeper, and its process as they tell of it.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use acpd_ports::{AgentExit, KeeperId};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};

use crate::driven::child::family::end_leftovers;

const KEEPERS: &str = "keepers";
const RECORD: &str = "keeper.json";
/// Locked for as long as the keeper lives, so that no process which has got its id since is taken for it.
const LOCK: &str = "lock";
const EXIT: &str = "exit.json";
const STDERR: &str = "stderr";

/// Above the time that a keeper gives its agent.
const END_PATIENCE: Duration = Duration::from_secs(5);
const POLL_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Folder(pub PathBuf);

/// Every later version has `pid` and `protocol` too.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub pid: i32,
    pub link: u32,
    pub agent: String,
    pub fingerprint: String,
    /// What marks the agent's descendants.
    pub owner: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Exit {
    pub code: Option<i32>,
    pub signal: Option<String>,
    pub fault: Option<String>,
    /// It did not exit by itself.
    pub was_ended: bool,
}

impl Folder {
    /// Also gives its lock, which the keeper is to inherit.
    pub(super) fn create(state_folder: &Path) -> io::Result<(Self, File)> {
        let folder = Self(state_folder.join(KEEPERS).join(uuid::Uuid::new_v4().simple().to_string()));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder.0)?;
        let lock = folder.create_file(LOCK)?;
        lock.lock().map(|()| (folder, lock))
    }

    pub(super) fn all(state_folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(state_folder.join(KEEPERS)).into_iter().flatten().flatten();
        entries.map(|entry| Self(entry.path())).collect()
    }

    pub(super) fn id(&self) -> KeeperId {
        self.0.file_name().unwrap_or_default().to_string_lossy().as_ref().into()
    }

    /// Calls `reach` with a path of its socket.
    pub(super) fn at_socket<T>(&self, reach: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
        crate::platform::by_short_path(&self.0, |folder| reach(folder.join("socket")))
    }

    pub(super) fn record(&self) -> Option<Record> {
        self.read(RECORD)
    }

    pub(super) fn save_record(&self, record: &Record) -> io::Result<()> {
        self.create_file(RECORD)?.write_all(&serde_json::to_vec(record)?)
    }

    /// `None` while the keeper runs, and if it was killed.
    pub(super) fn exit(&self) -> Option<Exit> {
        self.read(EXIT)
    }

    pub(super) fn save_exit(&self, exit: &Exit) -> io::Result<()> {
        self.create_file(EXIT)?.write_all(&serde_json::to_vec(exit)?)
    }

    pub(super) fn stderr_tail(&self) -> String {
        fs::read_to_string(self.0.join(STDERR)).unwrap_or_default()
    }

    pub(super) fn save_stderr_tail(&self, tail: &str) -> io::Result<()> {
        let draft = format!("{STDERR}.new");
        self.create_file(&draft)?.write_all(tail.as_bytes())?;
        fs::rename(self.0.join(draft), self.0.join(STDERR))
    }

    pub(super) fn has_process(&self) -> bool {
        File::open(self.0.join(LOCK)).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Resolves once the keeper, its agent and all descendants are gone. With SIGTERM the agent has time to end.
    pub(super) async fn end(&self, signal: Option<Signal>) -> AgentExit {
        let record = self.record().unwrap_or_default();
        for signals in [&[signal, Some(Signal::CONT)][..], &[Some(Signal::KILL)]] {
            if let Some(pid) = Pid::from_raw(record.pid.max(0)).filter(|_| self.has_process()) {
                // It may have exited just now.
                signals.iter().flatten().for_each(|signal| _ = kill_process(pid, *signal));
            }
            let deadline = Instant::now() + END_PATIENCE;
            while self.has_process() && Instant::now() < deadline {
                sleep(POLL_PAUSE).await;
            }
        }
        let stderr_tail = self.stderr_tail();
        if let Some(Exit { code, signal, fault, .. }) = self.exit() {
            return AgentExit { code, signal, fault, stderr_tail };
        }
        if !record.owner.is_empty() {
            end_leftovers(&record.owner).await;
        }
        AgentExit { fault: Some("its keeper was killed".to_owned()), stderr_tail, ..AgentExit::default() }
    }

    pub(super) fn remove(&self) {
        match fs::remove_dir_all(&self.0) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!("the files of a keeper stay in {}: {error}", self.0.display());
            }
            _ => {}
        }
    }

    fn create_file(&self, name: &str) -> io::Result<File> {
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(self.0.join(name))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.0.join(name)).ok()?).ok()
    }
}
