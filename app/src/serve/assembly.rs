//! From a configuration and a listener to a daemon that is ready to serve.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use acpd::Daemon;
use acpd_adapters::{DaemonServices, Metrics, RandomIds, SqliteStore, SystemClock};
use acpd_core::{
    access::{Access, Principal},
    daemon::{DaemonPorts, View, WorkspaceSettings, Workspaces},
};
use acpd_ports::{HostInfo, Role, WorkspaceRegistry};
use tokio::net::TcpListener;

use super::{
    config::Config,
    provider::{Primary, Provider},
};
use crate::state::{Address, StateFolder, background_folder};

/// Where a daemon keeps its named tokens and its list of workspaces.
pub(crate) enum Home {
    /// In the first of these workspaces, whose state folder it holds already.
    Primary { workspaces: Vec<PathBuf>, state: StateFolder },
    Background {
        /// A workspace that is about to be added.
        newcomer: Option<PathBuf>,
    },
}

pub(crate) struct Assembled {
    pub daemon: Daemon,
    /// All of its workspaces.
    pub view: View,
    pub address: Address,
    /// With the address that it listens on.
    pub url: String,
    pub warnings: Vec<String>,
}

/// What a daemon's services are made of, whatever it listens on.
pub(super) struct Parts {
    pub provider: Provider,
    pub registry: Arc<dyn WorkspaceRegistry>,
    /// It has the named tokens.
    pub store: SqliteStore,
    pub settings: WorkspaceSettings,
    pub token: Option<String>,
}

/// `store` is that of `home`. No agent is started.
pub(crate) async fn assemble(
    config: Config,
    listener: TcpListener,
    store: SqliteStore,
    home: Home,
) -> anyhow::Result<Assembled> {
    let Config { token, http, retention, mut settings, machine, joining, mut warnings } = config;
    let own_folder = match &home {
        Home::Primary { state, .. } => state.path.clone(),
        Home::Background { .. } => background_folder(&machine.state_root),
    };
    let uplink = joining.map(|joining| joining.uplink(&own_folder)).transpose().unwrap_or_else(|error| {
        warnings.push(format!("this daemon joins no hub: {error:#}"));
        None
    });
    let mut roots = Vec::new();
    if machine.sandbox.is_some() {
        roots.extend(store.registrations().await?.into_iter().map(|registration| registration.root));
        if let Home::Background { newcomer } = &home {
            roots.extend(newcomer.clone());
        }
    }
    machine.prepare(&roots)?;
    let bound = listener.local_addr()?;
    let url_of = |address| format!("{}://{address}{}", http.scheme(), http.base_path);
    let (url, is_background) = (url_of(bound), matches!(home, Home::Background { .. }));
    let address = Address {
        url: url_of(reachable(bound)),
        token: token.clone(),
        pid: std::process::id(),
        is_background,
        bound: Some(bound),
        public_host: http.allowed_hosts.first().cloned(),
    };
    if settings.notices.console_url.is_empty() {
        settings.notices.console_url = address.url.clone();
    }
    let (fixed, primary) = match home {
        Home::Primary { workspaces, state } => {
            let primary = Primary { root: workspaces[0].clone(), state, store: store.clone() };
            (workspaces, Some(primary))
        }
        Home::Background { .. } => (Vec::new(), None),
    };
    for agent in &machine.agents {
        let state_root = &machine.state_root;
        let missing = agent.launcher(fixed.first().unwrap_or(state_root), state_root).agent_program().err();
        warnings.extend(missing.map(|cause| format!("the agent cannot start: {cause}")));
    }
    let provider = Provider::new(machine, Some(address.clone()), primary);
    let registry = Arc::new(store.clone());
    let mut services = Parts { provider, registry, store, settings, token }.start(&fixed).await?;
    services.is_in_background = is_background;
    let view = services.workspaces.view(&Principal::anonymous(Role::Admin));
    let mut daemon = Daemon::serving(listener, services, http, retention)?;
    if let Some(uplink) = uplink {
        daemon = daemon.joining(uplink);
    }
    Ok(Assembled { daemon, view, address, url, warnings })
}

impl Parts {
    /// `fixed` are the workspaces that cannot be removed.
    pub(super) async fn start(self, fixed: &[PathBuf]) -> anyhow::Result<DaemonServices> {
        let Self { provider, registry, store, mut settings, token } = self;
        let (store, clock, ids) = (Arc::new(store), Arc::new(SystemClock), Arc::new(RandomIds));
        let (metrics, has_sandbox) = (Arc::new(Metrics::default()), provider.machine.sandbox.is_some());
        settings.state_folder = Some(provider.machine.state_root.clone());
        let ports = DaemonPorts::new(Arc::new(provider), registry, clock.clone(), ids.clone(), metrics.clone());
        let workspaces = Workspaces::start(ports, settings, fixed).await?;
        let access = Access::load(token.as_deref(), store.clone(), clock, ids).await?.with_audit(store);
        let mut services = DaemonServices::new(workspaces, access, metrics);
        services.has_sandbox = has_sandbox;
        Ok(services)
    }
}

pub(crate) async fn listen(hostname: &str, port: u16) -> anyhow::Result<TcpListener> {
    TcpListener::bind((hostname.trim_matches(['[', ']']), port)).await.map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            anyhow::anyhow!("port {port} on {hostname} is already in use; choose another with --port")
        }
        _ => anyhow::anyhow!("cannot listen on {hostname}, port {port}: {error}"),
    })
}

/// An address at which this machine reaches a listener.
pub(super) fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}
