//! A daemon for one command, inside its process. It has no port, and no other command finds it.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use acpd::Daemon;
use acpd_ports::{Registration, StorageError, WorkspaceRegistry};
use anyhow::{Context, ensure};
use async_trait::async_trait;
use clap::Args;
use tempfile::TempDir;
use tokio::{net::UnixListener, sync::oneshot, task::JoinHandle};

use super::{
    assembly::Parts,
    config::Config,
    flags::{Flags, LogFormat, SandboxFlags},
    process,
    provider::{Primary, Provider, open_store},
};
use crate::{
    state::{self, StateFolder},
    token::new_token,
};

/// A socket's path has about 100 bytes at most.
const MAX_TEMP_DIR_BYTES: usize = 60;

/// The flags of `acpd serve` that `acpd run` has too.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub(crate) struct PrivateFlags {
    /// qwen, claude, codex, opencode, gemini, demo, or one of the config file [default: the first on PATH]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// The command line of any other ACP agent
    #[arg(last = true, conflicts_with = "agent")]
    command: Vec<OsString>,
    /// A TOML file with more agents [default: ~/.config/acpd/config.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// TOML rules that allow or deny tool calls
    #[arg(long, value_name = "FILE")]
    permission_rules: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub(crate) struct PrivateDaemon {
    pub token: String,
    folder: TempDir,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

/// The workspaces that a daemon has registered here are not this one's business.
struct NoRegistry;

impl PrivateFlags {
    /// The first that a running daemon could not follow.
    pub(crate) fn first_fixed_at_start(&self) -> Option<&'static str> {
        let given = [
            ("-- COMMAND", !self.command.is_empty()),
            ("--config", self.config.is_some()),
            ("--permission-rules", self.permission_rules.is_some()),
            ("--sandbox", self.sandbox.sandbox),
        ];
        given.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    fn with_defaults(&self) -> Result<Flags, clap::Error> {
        Ok(Flags {
            agent: Vec::from_iter(self.agent.clone()),
            command: self.command.clone(),
            config: self.config.clone(),
            permission_rules: self.permission_rules.clone(),
            sandbox: self.sandbox.clone(),
            no_web: true,
            ..Flags::parse([])?
        })
    }
}

impl PrivateDaemon {
    pub(crate) async fn start(flags: &PrivateFlags, folder: &Path, state_dir: Option<&Path>) -> anyhow::Result<Self> {
        process::start_log(LogFormat::Text, tracing::Level::WARN, io::stderr);
        let (root, state_root, token) = (super::existing_folder(folder)?, state::root(state_dir)?, new_token());
        let Config { http, settings, machine, warnings, .. } =
            Config::of(&flags.with_defaults()?, Some(token.clone()), &state_root)?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let fixed = [root.clone()];
        machine.prepare(&fixed)?;
        let state = StateFolder::lock_workspace(&state_root, &root)?;
        ensure!(
            !machine.keepers(&root).is_one_running(),
            "the state folder {} is already in use: an agent works on there for a daemon; start that, or pass --state-dir",
            state.path.display()
        );
        let store = open_store(&state.journal(), &state_root)?;
        let provider = Provider::new(machine, None, Some(Primary { root, state, store: store.clone() }));
        let parts = Parts { provider, registry: Arc::new(NoRegistry), store, settings, token: Some(token.clone()) };

        let temp_dir = Some(std::env::temp_dir()).filter(|path| path.as_os_str().len() <= MAX_TEMP_DIR_BYTES);
        let folder = TempDir::with_prefix_in("acpd-", temp_dir.unwrap_or_else(|| "/tmp".into()));
        let folder = folder.context("cannot make a temporary folder")?;
        let listener = UnixListener::bind(socket_in(&folder))?;
        let daemon = Daemon::on_socket(listener, parts.start(&fixed).await?, http);
        let (stop, stopped) = oneshot::channel();
        let serving = tokio::spawn(daemon.run(async { stopped.await.unwrap_or_default() }));
        Ok(Self { token, folder, stop, serving })
    }

    pub(crate) fn socket(&self) -> PathBuf {
        socket_in(&self.folder)
    }

    /// Resolves once its agent, and all that this has started, has ended.
    pub(crate) async fn stop(self) {
        drop(self.stop);
        // A panic has been reported already.
        drop(self.serving.await);
    }
}

fn socket_in(folder: &TempDir) -> PathBuf {
    folder.path().join("socket")
}

#[async_trait]
impl WorkspaceRegistry for NoRegistry {
    async fn registrations(&self) -> Result<Vec<Registration>, StorageError> {
        Ok(Vec::new())
    }

    async fn register(&self, _: Registration) -> Result<(), StorageError> {
        Err(StorageError::Unavailable("this daemon ends with its command".to_owned()))
    }

    async fn unregister(&self, _: &Path) -> Result<(), StorageError> {
        Ok(())
    }
}
