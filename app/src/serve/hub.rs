//! `acpd hub`.

use std::{
    env,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use acpd_adapters::{
    ConfinedFileSystems, DATABASE_VARIABLE, DaemonServices, HttpServer, HubServices, Links, RandomIds, SqlHubStore,
    SystemClock,
};
use acpd_core::{
    access::Access,
    daemon::Workspaces,
    hub::{Hub, HubPorts},
};
use acpd_ports::FileSystemFactory;
use anyhow::Context;
use clap::Args;
use reqwest::{Url, redirect::Policy};

use super::{
    assembly::{listen, reachable},
    config::{http, unless_zero},
    flags::{LogFormat, NetworkFlags},
    joining::plain_address,
    notices::HttpUrl,
    process,
};
use crate::{authority::trusting, state, token::token_from};

pub(crate) const EXAMPLES: &str = "Examples:
  ACPD_TOKEN=secret acpd hub
  ACPD_TOKEN=secret acpd hub --database postgres://acpd@db/acpd --hostname 0.0.0.0 --advertise http://10.0.0.5:4171

Whoever runs a hub, or has an admin token of it, can run programs on every host whose --hub-role is admin.";

const FILE: &str = "hub.sqlite";
/// A hub closes an idle connection after 10 s at the earliest, and a call must not meet one that is closing.
const IDLE_CONNECTION_LIMIT: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(mut_arg("port", |port| port.default_value("4171")), about = None, long_about = None)]
pub(crate) struct HubArgs {
    /// postgres://USER:PASSWORD@HOST/NAME [env: ACPD_DATABASE_URL] [default: hub.sqlite in the state folder]
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// Where hub.sqlite is kept [default: ~/.local/state/acpd]
    #[arg(long, value_name = "DIR", env = "ACPD_STATE_DIR")]
    state_dir: Option<PathBuf>,
    /// Where other hubs reach this one [default: the address that it listens on]
    #[arg(long, value_name = "URL", value_parser = HttpUrl)]
    advertise: Option<Url>,
    /// The PEM certificate to trust for other hubs
    #[arg(long, value_name = "FILE", env = "ACPD_CA_CERT")]
    ca_cert: Option<PathBuf>,
    /// This much silence on a link makes its host offline
    #[arg(long, value_name = "MS", default_value_t = 30_000, value_parser = clap::value_parser!(u64).range(100..=86_400_000))]
    host_timeout_ms: u64,
    /// Open connections of clients; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 4096)]
    max_connections: usize,
    /// Do not serve the console
    #[arg(long)]
    no_web: bool,
    /// The format of the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    network: NetworkFlags,
}

pub(crate) async fn run(args: HubArgs) -> anyhow::Result<()> {
    let stop = process::prepare(args.log_format, io::stderr)?;
    process::allow_descriptors(u64::MAX);
    let token =
        token_from(args.network.token.as_deref()).context("a hub needs a token; pass --token or set ACPD_TOKEN")?;
    let mut options = http(&args.network, true)?;
    (options.serves_console, options.max_connections) = (!args.no_web, unless_zero(args.max_connections));
    let advertised = args.advertise.as_ref().map(|url| plain_address(url, "--advertise")).transpose()?;
    let other_hubs = client_for_hubs(&args)?;

    let database =
        args.database.clone().or_else(|| env::var(DATABASE_VARIABLE).ok().filter(|url| !url.trim().is_empty()));
    let store = Arc::new(open_store(database.as_deref(), &args).await?);
    let listener = listen(&args.network.hostname, args.network.port).await?;
    let bound = listener.local_addr()?;
    let url_of = |address| format!("{}://{address}{}", options.scheme(), options.base_path);
    let (url, own_url) = (url_of(bound), advertised.unwrap_or_else(|| url_of(reachable(bound))));

    let (clock, ids, links) =
        (Arc::new(SystemClock), Arc::new(RandomIds), Arc::new(Links::new(own_url.clone(), other_hubs)));
    let access = Access::load(Some(&token), store.clone(), clock.clone(), ids.clone()).await?.shared(store.clone());
    let ports = HubPorts { store, lines: links.clone(), clock, ids };
    let hub = Hub::new(ports, own_url, Duration::from_millis(args.host_timeout_ms));
    let mut services = DaemonServices::new(
        Workspaces::none(ConfinedFileSystems::deferred(Path::new("/"), None).host()),
        access,
        Arc::default(),
    );
    services.hub = Some(HubServices { hub, links });
    let server = HttpServer::for_daemon(listener, services, options)?;

    match args.log_format {
        LogFormat::Json => tracing::info!(url, "listening on {url}"),
        // The hub serves even if nobody reads its output.
        LogFormat::Text => drop(writeln!(io::stdout(), "acpd hub listening on {url}")),
    }
    if database.is_some() && args.advertise.is_none() && bound.ip().is_unspecified() {
        tracing::warn!("hubs on other machines cannot reach this one until it has --advertise");
    }
    server.run(async { _ = stop.await }).await;
    Ok(())
}

async fn open_store(database: Option<&str>, args: &HubArgs) -> anyhow::Result<SqlHubStore> {
    if let Some(url) = database {
        return SqlHubStore::postgres(url).await.map_err(anyhow::Error::msg);
    }
    let folder = state::root(args.state_dir.as_deref())?;
    state::create_folder(&folder).with_context(|| format!("cannot use the state folder {}", folder.display()))?;
    SqlHubStore::embedded(&folder.join(FILE)).map_err(anyhow::Error::msg)
}

fn client_for_hubs(args: &HubArgs) -> anyhow::Result<reqwest::Client> {
    let is_secure = args.ca_cert.is_some() || args.network.tls_cert.is_some();
    let is_secure = is_secure || args.advertise.as_ref().is_some_and(|url| url.scheme() == "https");
    // Hubs are set up alike, and those on plain HTTP need no certificates loaded.
    let like: Url = if is_secure { "https://localhost" } else { "http://localhost" }.parse()?;
    let builder = trusting(acpd_adapters::http_client(&like), &like, args.ca_cert.as_deref())?;
    Ok(builder
        .redirect(Policy::none())
        .connect_timeout(IDLE_CONNECTION_LIMIT)
        .pool_idle_timeout(IDLE_CONNECTION_LIMIT)
        .build()?)
}
