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
    daemon::{DaemonPorts, View, Workspaces},
};
use acpd_ports::{HostInfo, Role, WorkspaceRegistry};
use tokio::net::TcpListener;

use super::{
    config::Config,
    provider::{Primary, Provider},
};
use crate::state::{Address, StateFolder};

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

/// `store` is that of `home`. No agent is started.
pub(crate) async fn assemble(
    config: Config,
    listener: TcpListener,
    store: SqliteStore,
    home: Home,
) -> anyhow::Result<Assembled> {
    let Config { token, http, retention, mut settings, machine, mut warnings } = config;
    if let Some(sandbox) = &machine.sandbox {
        let mut roots = Vec::from_iter(store.registrations().await?.into_iter().map(|registration| registration.root));
        if let Home::Background { newcomer } = &home {
            roots.extend(newcomer.clone());
        }
        machine.check_workspaces(&roots)?;
        sandbox.try_out().map_err(anyhow::Error::msg)?;
    }
    if machine.sandbox.is_some() || machine.keeping.is_some() {
        // What the daemon has inherited must neither enter a sandbox nor outlive the daemon.
        close_fds::set_fds_cloexec(3, &[]);
    }
    let (state_root, has_sandbox) = (&machine.state_root.clone(), machine.sandbox.is_some());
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
    let (fixed, primary) = match home {
        Home::Primary { workspaces, state } => {
            let primary = Primary { root: workspaces[0].clone(), state, store: store.clone() };
            (workspaces, Some(primary))
        }
        Home::Background { .. } => (Vec::new(), None),
    };
    for agent in &machine.agents {
        let missing = agent.launcher(fixed.first().unwrap_or(state_root), state_root).agent_program().err();
        warnings.extend(missing.map(|cause| format!("the agent cannot start: {cause}")));
    }

    let (store, clock, ids) = (Arc::new(store), Arc::new(SystemClock), Arc::new(RandomIds));
    let metrics = Arc::new(Metrics::default());
    let provider = Arc::new(Provider::new(machine, address.clone(), primary));
    settings.state_folder = Some(state_root.to_owned());
    let ports = DaemonPorts::new(provider, store.clone(), clock.clone(), ids.clone(), metrics.clone());
    let workspaces = Workspaces::start(ports, settings, &fixed).await?;
    let view = workspaces.view(&Principal::anonymous(Role::Admin));
    let access = Access::load(token.as_deref(), store.clone(), clock, ids).await?.with_audit(store);
    let mut services = DaemonServices::new(workspaces, access, metrics);
    services.is_in_background = is_background;
    services.has_sandbox = has_sandbox;
    Ok(Assembled { daemon: Daemon::serving(listener, services, http, retention)?, view, address, url, warnings })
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
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}
