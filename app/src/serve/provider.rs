//! The workspaces of this machine: their state folders, journals and agents.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use acpd_adapters::{
    ConfinedFileSystems, GitProgram, GitWorktrees, SqliteCheckpoints, SqliteIndex, SqliteNotices, SqliteStore,
};
use acpd_ports::{
    AgentLauncher, AgentName, ClaimError, FileSystemFactory, HostInfo, WorkspaceAdapters, WorkspaceClaim,
    WorkspaceFileSystem, WorkspaceProvider,
};
use async_trait::async_trait;
use tokio::task::{JoinHandle, spawn_blocking};

use super::machine::Machine;
use crate::state::{self, Address, StateFolder};

pub(super) struct Provider {
    pub machine: Arc<Machine>,
    /// `None` for a daemon that no other command can reach.
    address: Option<Address>,
    /// The primary workspace, which was taken before the daemon had an address.
    primary: Mutex<Option<Primary>>,
}

pub(super) struct Primary {
    pub root: PathBuf,
    pub state: StateFolder,
    pub store: SqliteStore,
}

struct Claim {
    machine: Arc<Machine>,
    root: PathBuf,
    journal: PathBuf,
    held: Mutex<Claimed>,
}

#[derive(Default)]
struct Claimed {
    /// `None` once it is released.
    _state: Option<StateFolder>,
    store: Option<SqliteStore>,
    tidying: Option<JoinHandle<()>>,
    has_had_journal: bool,
}

impl Provider {
    pub(super) fn new(machine: Machine, address: Option<Address>, primary: Option<Primary>) -> Self {
        Self { machine: Arc::new(machine), address, primary: Mutex::new(primary) }
    }
}

pub(crate) fn open_store(journal: &Path, state_root: &Path) -> anyhow::Result<SqliteStore> {
    Ok(SqliteStore::open(journal)?.with_reserve(&state_root.join("reserve")))
}

#[async_trait]
impl WorkspaceProvider for Provider {
    fn host_files(&self) -> Arc<dyn WorkspaceFileSystem> {
        ConfinedFileSystems::deferred(Path::new("/"), None).host()
    }

    fn host_of(&self, agent: &AgentName, root: &Path) -> Arc<dyn HostInfo> {
        Arc::new(self.machine.command(agent, root))
    }

    async fn claim(&self, root: &Path) -> Result<Arc<dyn WorkspaceClaim>, ClaimError> {
        self.machine.admit(root).map_err(ClaimError::Refused)?;
        let primary = lock(&self.primary).take_if(|primary| primary.root == root);
        let (mut state, store) = match primary {
            Some(Primary { state, store, .. }) => (state, Some(store)),
            None => (StateFolder::lock_workspace(&self.machine.state_root, root)?, None),
        };
        if let Some(Err(error)) = self.address.as_ref().map(|address| state.announce(address)) {
            tracing::warn!("commands will need --url, as the daemon's address cannot be saved: {error}");
        }
        let journal = state.journal();
        let held = Claimed { _state: Some(state), store, tidying: None, has_had_journal: journal.exists() };
        Ok(Arc::new(Claim { machine: self.machine.clone(), root: root.to_owned(), journal, held: Mutex::new(held) }))
    }
}

#[async_trait]
impl WorkspaceClaim for Claim {
    fn check_folder(&self) -> Result<(), String> {
        match fs::symlink_metadata(&self.root) {
            Ok(metadata) if metadata.is_dir() => Ok(()),
            Ok(_) => Err(format!("{} is no longer a folder", self.root.display())),
            Err(error) => Err(format!("the folder {} is gone: {error}", self.root.display())),
        }
    }

    fn is_blank(&self) -> bool {
        !lock(&self.held).has_had_journal
    }

    async fn open(&self) -> Result<WorkspaceAdapters, String> {
        let store = self.store().await?;
        let tidying = tokio::spawn({
            let store = store.clone();
            async move { store.finish_deletions().await }
        });
        let mut held = lock(&self.held);
        (held.store, held.tidying, held.has_had_journal) = (Some(store.clone()), Some(tidying), true);

        let Machine { state_root, worktrees_root, checkpoint_bytes, .. } = &*self.machine;
        let worktrees = state::folder_of(worktrees_root, &self.root);
        let private = if *state_root == self.root { &state::folder_of(state_root, &self.root) } else { state_root };
        let filesystems =
            Arc::new(ConfinedFileSystems::deferred(&self.root, Some(private)).with_worktrees(worktrees.clone()));
        let (store, git) = (Arc::new(store), Arc::new(GitProgram { workspace: self.root.as_path().into() }));
        let mut adapters = WorkspaceAdapters::new(store.clone(), store, filesystems, git);
        adapters.worktrees = Some(Arc::new(GitWorktrees::new(self.root.clone(), worktrees)));
        adapters.kept_agents = Some(Arc::new(self.machine.keepers(&self.root)));
        adapters.index = Some(Arc::new(SqliteIndex::new(self.journal.with_file_name("index.sqlite"))));
        adapters.notices = Some(Arc::new(SqliteNotices::new(self.journal.with_file_name("notices.sqlite"))));
        if let Some(max_bytes) = *checkpoint_bytes {
            let (file, own_folders) =
                (self.journal.with_file_name("checkpoints.sqlite"), vec![private.clone(), worktrees_root.clone()]);
            adapters.checkpoints = Some(Arc::new(SqliteCheckpoints::new(file, max_bytes, own_folders)));
        }
        Ok(adapters)
    }

    fn launcher(&self, agent: &AgentName) -> Arc<dyn AgentLauncher> {
        self.machine.launcher(agent, &self.root)
    }

    async fn close(&self) {
        let store = {
            let mut held = lock(&self.held);
            // The next opening goes on with it.
            held.tidying.take().inspect(JoinHandle::abort);
            held.store.take()
        };
        if let Some(store) = store
            && let Err(error) = store.close().await
        {
            tracing::warn!("{error}");
        }
    }

    fn release(&self) {
        *lock(&self.held) = Claimed::default();
    }
}

impl Claim {
    async fn store(&self) -> Result<SqliteStore, String> {
        let (store, has_had_journal) = {
            let held = lock(&self.held);
            (held.store.clone(), held.has_had_journal)
        };
        if let Some(store) = store {
            return Ok(store);
        }
        if has_had_journal && !self.journal.exists() {
            return Err(format!("{} was moved or deleted; put it back, or restart the daemon", self.journal.display()));
        }
        let (journal, machine) = (self.journal.clone(), self.machine.clone());
        let opened = spawn_blocking(move || open_store(&journal, &machine.state_root)).await;
        opened.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
