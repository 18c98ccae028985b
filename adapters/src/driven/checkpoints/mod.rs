//! The port `CheckpointStore`: a content store of acpd's own, since git's loses modes, line ends and what was ignored.
//!
//! - `tree` is what is known of a root. `walk` compares it with the disk, by the ignore rules of `coverage`.
//! - `lists` has what each turn and rewind changed, and `database` the content.
//! - `disk` reads and replaces single files, and `patch` shows two versions of one.

mod coverage;
mod database;
mod disk;
mod lists;
mod patch;
mod store;
mod tree;
mod walk;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use acpd_ports::{
    ChangeError, ChangeReport, CheckpointStore, FileTransition, Ledger, ListId, Observation, PromptId, SessionId,
    TurnMark,
};
use async_trait::async_trait;
use store::Store;
use tokio::sync::{OnceCell, Semaphore};

use super::{fs::repository, porcelain::failed};
use crate::{pool::on_pool, sync::lock};

type Result<T> = std::result::Result<T, ChangeError>;

/// Of all workspaces together, so that long scans leave the pool some threads.
static THREADS: Semaphore = Semaphore::const_new(4);

pub struct SqliteCheckpoints {
    file: PathBuf,
    max_bytes: u64,
    excluded: Vec<PathBuf>,
    /// It is opened when it is first needed.
    store: OnceCell<Arc<Store>>,
}

impl SqliteCheckpoints {
    /// `excluded` are the real paths of acpd's own folders.
    pub fn new(file: PathBuf, max_bytes: u64, excluded: Vec<PathBuf>) -> Self {
        Self { file, max_bytes, excluded, store: OnceCell::new() }
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let open = async || {
            let (file, max_bytes, excluded) = (self.file.clone(), self.max_bytes, self.excluded.clone());
            let opened = on_pool(move || Store::open(&file, max_bytes, excluded)).await;
            opened.map(Arc::new).map_err(|error| failed(format!("cannot use {}: {error:#}", self.file.display())))
        };
        let store = self.store.get_or_try_init(open).await?.clone();
        let _thread = THREADS.acquire().await;
        on_pool(move || work(&store)).await.map_err(|error| failed(format!("{error:#}")))
    }

    /// For what needs no file where there is none yet.
    async fn run_if_stored<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.store.initialized() || self.file.exists() { self.run(work).await } else { Ok(T::default()) }
    }
}

#[async_trait]
impl CheckpointStore for SqliteCheckpoints {
    fn applies_to(&self, root: &Path) -> bool {
        repository::top_of(root).is_some_and(|top| repository::own_folder(top).join("HEAD").exists())
    }

    async fn recover(&self) -> Result<()> {
        self.run_if_stored(|_| Ok(())).await
    }

    async fn begin_turn(&self, session: &SessionId, root: &Path, turn: TurnMark) -> Result<()> {
        let (session, root) = (session.clone(), root.to_owned());
        self.run(move |store| store.begin_turn(&session, &root, &turn)).await
    }

    async fn end_turn(&self, session: &SessionId, prompt: &PromptId) -> Result<()> {
        let (session, prompt) = (session.clone(), prompt.clone());
        self.run_if_stored(move |store| store.end_turn(&session, &prompt)).await
    }

    async fn resume_turn(&self, session: &SessionId, prompt: &PromptId) -> Result<()> {
        let (session, prompt) = (session.clone(), prompt.clone());
        self.run_if_stored(move |store| lists::reopen(&lock(&store.db), &session, &prompt).map(drop)).await
    }

    async fn ledger(&self, session: &SessionId) -> Result<Ledger> {
        let session = session.clone();
        self.run_if_stored(move |store| lists::ledger(&lock(&store.db), &session)).await
    }

    async fn changes(&self, ListId(list): ListId) -> Result<Vec<FileTransition>> {
        self.run(move |store| lists::changes(&lock(&store.db), list)).await
    }

    async fn line_counts(&self, ListId(list): ListId) -> Result<(u64, u64)> {
        self.run(move |store| store.line_counts(list)).await
    }

    async fn report(&self, root: &Path, changes: Vec<FileTransition>, only: Option<String>) -> Result<ChangeReport> {
        let root = root.to_owned();
        self.run_if_stored(move |store| store.report(&root, changes, only.as_deref())).await
    }

    async fn observe(&self, root: &Path, paths: Vec<PathBuf>, ListId(since): ListId) -> Result<Vec<Observation>> {
        let root = root.to_owned();
        self.run(move |store| store.observe(&root, &paths, since)).await
    }

    async fn begin_rewind(&self, session: &SessionId, root: &Path, changes: Vec<FileTransition>) -> Result<ListId> {
        let (session, root) = (session.clone(), root.to_owned());
        self.run(move |store| store.begin_rewind(&session, &root, &changes)).await.map(ListId)
    }

    async fn restore(&self, root: &Path, ListId(list): ListId, changes: Vec<FileTransition>) -> Result<Vec<PathBuf>> {
        let root = root.to_owned();
        self.run(move |store| store.restore(&root, list, changes)).await
    }

    async fn end_rewind(&self, ListId(list): ListId, left: Vec<PathBuf>, ordinals: Vec<u64>) -> Result<()> {
        self.run(move |store| lists::end_rewind(&mut lock(&store.db), list, &left, &ordinals)).await
    }

    async fn end_redo(&self, ListId(list): ListId) -> Result<()> {
        self.run(move |store| lists::end_redo(&mut lock(&store.db), list)).await
    }

    async fn forget(&self, session: &SessionId) -> Result<()> {
        let session = session.clone();
        self.run_if_stored(move |store| store.forget(&session)).await
    }
}
