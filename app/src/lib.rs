//! The wiring of acpd: it builds the daemon from any set of ports.
//!
//! The `acpd` binary passes the adapters of `acpd-adapters`. A test harness may pass its own, as
//! `examples/own_adapters.rs` does.

use std::{path::Path, sync::Arc, time::Duration};

use acpd_adapters::{
    CommandLauncher, ConfinedFileSystems, DaemonServices, GitProgram, HttpOptions, HttpServer, Metrics, RandomIds,
    Services, SqliteStore, SystemClock, ThisHost,
};
use acpd_core::{
    Gate, GatePorts, Trust,
    access::Access,
    daemon::Workspaces,
    session::{AcpSessionBridge, PermissionRules, SessionLimits, SessionPorts},
    workspace::{AgentFileLayout, AuthProvider, DaemonWorkspaceService, WorkspacePorts},
};
use acpd_ports::{
    AgentLauncher, AuditLog, Clock, EventJournal, FileSystemFactory, GitRepository, HostInfo, IdSource, TokenStore,
};
use tokio::net::{TcpListener, UnixListener};

/// All that the daemon knows of the world.
#[derive(Clone)]
pub struct Ports {
    pub launcher: Arc<dyn AgentLauncher>,
    pub journal: Arc<dyn EventJournal>,
    pub audit: Arc<dyn AuditLog>,
    pub tokens: Arc<dyn TokenStore>,
    pub filesystems: Arc<dyn FileSystemFactory>,
    pub git: Arc<dyn GitRepository>,
    pub host: Arc<dyn HostInfo>,
    pub clock: Arc<dyn Clock>,
    pub ids: Arc<dyn IdSource>,
}

#[non_exhaustive]
pub struct Config {
    /// A real path.
    pub workspace: Arc<Path>,
    pub token: Option<String>,
    pub limits: SessionLimits,
    pub rules: PermissionRules,
    pub http: HttpOptions,
    pub layout: AgentFileLayout,
    pub auth_providers: Vec<AuthProvider>,
    /// Of files that clients and the agent create, before the umask.
    pub new_file_mode: u32,
    /// Sessions that have been closed for longer are deleted.
    pub retention: Option<Duration>,
}

/// A daemon that is ready to serve.
pub struct Daemon {
    server: HttpServer,
    workspaces: Workspaces,
    retention: Option<Duration>,
}

/// What becomes of the running turns when a daemon stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    EndAgents,
    /// An agent with a keeper and a running turn works on for the next daemon.
    HandOver,
}

impl Ports {
    /// The adapters that the binary uses.
    pub fn standard(agent: CommandLauncher, store: &SqliteStore, filesystems: ConfinedFileSystems) -> Self {
        let store = Arc::new(store.clone());
        Self {
            git: Arc::new(GitProgram { workspace: agent.workspace.as_path().into() }),
            launcher: Arc::new(agent.clone()),
            host: Arc::new(ThisHost { agent }),
            journal: store.clone(),
            audit: store.clone(),
            tokens: store,
            filesystems: Arc::new(filesystems),
            clock: Arc::new(SystemClock),
            ids: Arc::new(RandomIds),
        }
    }
}

impl Config {
    /// The defaults. `user_folder` holds the user's settings and subagents, as `~/.qwen` does.
    pub fn new(workspace: &Path, user_folder: &Path) -> Self {
        Self {
            workspace: workspace.into(),
            token: None,
            limits: SessionLimits::default(),
            rules: PermissionRules::default(),
            http: HttpOptions::default(),
            layout: AgentFileLayout {
                user_folder: user_folder.to_owned(),
                context_file: None,
                global_context_folder: user_folder.to_owned(),
                ignores_qwen_folder: None,
            },
            auth_providers: Vec::new(),
            new_file_mode: 0o666,
            retention: None,
        }
    }
}

impl Daemon {
    /// A daemon for one workspace and one agent. It builds the gate, the bridge, the workspace service and the transports, in this order. No agent is started.
    pub async fn new(listener: TcpListener, ports: Ports, config: Config) -> anyhow::Result<Self> {
        let Ports { launcher, journal, audit, tokens, filesystems, git, host, clock, ids } = ports;
        let Config { workspace: root, token, limits, rules, http, layout, auth_providers, new_file_mode, retention } =
            config;
        let trust = Trust::load(&*filesystems.host(), &layout.user_folder, &root).await?;
        let gate =
            Gate::new(GatePorts { filesystems, audit: audit.clone(), clock: clock.clone() }, trust, new_file_mode);
        let metrics = Arc::new(Metrics::default());
        let session_ports =
            SessionPorts { launcher, journal, clock: clock.clone(), ids: ids.clone(), telemetry: metrics.clone() };
        let bridge = AcpSessionBridge::new(session_ports, gate.clone(), root.clone(), limits, rules);
        let sessions = Arc::new(bridge.clone());
        let workspace_ports = WorkspacePorts {
            events: sessions.clone(),
            clients: sessions.clone(),
            agent: sessions,
            git,
            host,
            ids: ids.clone(),
        };
        let workspace = DaemonWorkspaceService::new(gate, workspace_ports, layout, auth_providers);
        let access = Access::load(token.as_deref(), tokens, clock, ids).await?.with_audit(audit);
        Self::serving(listener, Services { bridge, workspace, access, metrics, root }.into(), http, retention)
    }

    /// A daemon for any number of workspaces. It deletes sessions that have been closed for longer than `retention`.
    pub fn serving(
        listener: TcpListener,
        services: DaemonServices,
        http: HttpOptions,
        retention: Option<Duration>,
    ) -> anyhow::Result<Self> {
        let address = listener.local_addr()?.ip();
        anyhow::ensure!(
            address.is_loopback() || services.access.authenticate(None).is_none(),
            "listening on {address} needs a token; pass --token or set ACPD_TOKEN"
        );
        let workspaces = services.workspaces.clone();
        Ok(Self { server: HttpServer::for_daemon(listener, services, http)?, workspaces, retention })
    }

    /// Also serves the clients of a hub. Its workspaces must have been set up to join one.
    #[doc(hidden)]
    pub fn joining(self, uplink: acpd_adapters::Uplink) -> Self {
        Self { server: self.server.joining(uplink), ..self }
    }

    /// As [`Self::serving`], with no port.
    pub fn on_socket(listener: UnixListener, services: DaemonServices, http: HttpOptions) -> Self {
        let workspaces = services.workspaces.clone();
        Self { server: HttpServer::on_socket(listener, services, http), workspaces, retention: None }
    }

    /// Serves until `stop` resolves, then ends every turn, the agents and the connections.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let stop = async {
            stop.await;
            Stop::EndAgents
        };
        self.run_until(stop).await;
    }

    /// As [`Self::run`], but `stop` tells what becomes of the agents.
    pub async fn run_until(self, stop: impl Future<Output = Stop>) {
        let Self { server, workspaces, retention } = self;
        let upkeep = tokio::spawn({
            let workspaces = workspaces.clone();
            async move { workspaces.keep_up(retention).await }
        });
        let shut_down = async {
            let stop = stop.await;
            upkeep.abort();
            match stop {
                Stop::EndAgents => workspaces.shutdown().await,
                Stop::HandOver => workspaces.hand_over().await,
            }
        };
        server.run(shut_down).await;
    }
}
