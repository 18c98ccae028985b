//! The flags with which a daemon joins a hub, and its identity there.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use acpd_adapters::{HUB_KEY_VARIABLE, Uplink};
use acpd_core::shipping::Hello;
use acpd_ports::Role;
use anyhow::{Context, ensure};
use clap::Args;
use reqwest::{Url, redirect::Policy};

use super::notices::HttpUrl;
use crate::{authority::trusting, token::new_token};

const IDENTITY_FILE: &str = "hub-identity";
const MAX_NAME_CHARS: usize = 64;

#[derive(Args)]
#[command(next_help_heading = "Joining a hub")]
pub(crate) struct JoinFlags {
    /// The hub's address; repeatable for hubs on one database
    #[arg(long, value_name = "URL", value_parser = HttpUrl)]
    hub: Vec<Url>,
    /// A join key of that hub [env: ACPD_HUB_KEY]
    #[arg(long, value_name = "KEY", requires = "hub")]
    pub hub_key: Option<String>,
    /// This daemon's name there [default: the machine's]
    #[arg(long, value_name = "NAME", requires = "hub", value_parser = host_name)]
    host_name: Option<String>,
    /// The most that the hub's clients may do here. With admin, whoever runs the hub or has an admin token of it can
    /// run programs here; with prompt, have the agent do what it does unasked; with watch, read all sessions and files
    #[arg(long, value_name = "ROLE", requires = "hub", value_parser = role, default_value = "admin")]
    hub_role: Role,
    /// The PEM certificate to trust for an https hub
    #[arg(long, value_name = "FILE", env = "ACPD_CA_CERT")]
    ca_cert: Option<PathBuf>,
}

/// All of an uplink but the identity.
pub(super) struct Joining {
    hubs: Vec<(String, reqwest::Client)>,
    key: String,
    name: String,
    role: Role,
}

impl JoinFlags {
    /// `None` if the daemon joins no hub.
    pub(crate) fn key(&self) -> Option<String> {
        let key = self.hub_key.clone().or_else(|| env::var(HUB_KEY_VARIABLE).ok())?;
        Some(key.trim().to_owned()).filter(|key| !key.is_empty() && !self.hub.is_empty())
    }

    pub(super) fn joining(&self) -> anyhow::Result<Option<Joining>> {
        if self.hub.is_empty() {
            return Ok(None);
        }
        let key = self.key().context("--hub needs a join key; pass --hub-key or set ACPD_HUB_KEY")?;
        ensure!(
            key.bytes().all(|byte| byte.is_ascii_graphic()),
            "--hub-key: expected what `acpd join-key create` has printed"
        );
        let mut hubs = Vec::new();
        for url in &self.hub {
            let client = trusting(acpd_adapters::http_client(url), url, self.ca_cert.as_deref())?;
            hubs.push((
                plain_address(url, "--hub")?,
                client.http1_only().pool_max_idle_per_host(0).redirect(Policy::none()).build()?,
            ));
        }
        Ok(Some(Joining { hubs, key, name: self.host_name.clone().unwrap_or_else(machine_name), role: self.hub_role }))
    }
}

impl Joining {
    /// `folder` has the daemon's named tokens.
    pub(super) fn uplink(self, folder: &Path) -> anyhow::Result<Uplink> {
        let Self { hubs, key, name, role } = self;
        let identity_file = folder.join(IDENTITY_FILE);
        let identity = identity(&identity_file).with_context(|| format!("cannot use {}", identity_file.display()))?;
        let hello = Hello { identity, process: new_token(), name, version: env!("CARGO_PKG_VERSION").to_owned(), role };
        Ok(Uplink { hubs, key, hello, identity_file })
    }
}

/// Without a slash at its end. It is logged, so it may hold no secret.
pub(crate) fn plain_address(url: &Url, flag: &str) -> anyhow::Result<String> {
    let is_plain =
        url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none();
    ensure!(is_plain, "{flag}: expected an address with no user, password, query or fragment");
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// It is made if there is none.
fn identity(file: &Path) -> anyhow::Result<String> {
    match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let (identity, mut draft) = (new_token(), tempfile::NamedTempFile::new_in(file.with_file_name(""))?);
            writeln!(draft, "{identity}")?;
            draft.as_file().sync_all()?;
            draft.persist(file)?;
            Ok(identity)
        }
        bytes => {
            let identity = encoding_rs::UTF_8.decode(&bytes?).0.trim().to_ascii_lowercase();
            let is_sound = identity.len() == 64 && identity.bytes().all(|byte| byte.is_ascii_hexdigit());
            ensure!(is_sound, "it holds no identity; restore it, or delete it to join as a new host");
            Ok(identity)
        }
    }
}

fn machine_name() -> String {
    let own = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let name: String = own.chars().filter(|c| is_name_part(*c)).take(MAX_NAME_CHARS).collect();
    host_name(&name).unwrap_or_else(|_| "host".to_owned())
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let is_name = text.starts_with(char::is_alphanumeric)
        && text.chars().all(is_name_part)
        && text.chars().count() <= MAX_NAME_CHARS;
    is_name
        .then(|| text.to_owned())
        .ok_or("expected 1 to 64 letters, digits or . _ @ -, starting with a letter or digit")
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || "._@-".contains(c)
}

fn role(text: &str) -> Result<Role, &'static str> {
    serde_json::from_value(text.to_ascii_lowercase().into()).map_err(|_| "expected watch, prompt or admin")
}
