//! From flags and the environment to the daemon's configuration. Whatever is wrong with them shows here, before any change.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use acpd::Config;
use acpd_adapters::{HttpOptions, OAuthProvider, Tls};
use acpd_core::{
    session::{PermissionRules, SessionLimits},
    workspace::AuthProvider,
};
use anyhow::{Context, anyhow, bail, ensure};

use super::flags::{Flags, LimitFlags, NetworkFlags};
use crate::token::token_from;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) fn config(flags: &Flags, home: &Path) -> anyhow::Result<Config> {
    let unusable = || format!("cannot use the workspace {}", flags.workspace.display());
    let workspace = flags.workspace.canonicalize().with_context(unusable)?;
    ensure!(workspace.is_dir(), "{}: it is not a folder", unusable());
    let user_folder =
        env::var_os("QWEN_HOME").filter(|path| !path.is_empty()).map_or_else(|| home.join(".qwen"), PathBuf::from);

    let mut config = Config::new(&workspace, &std::path::absolute(user_folder)?);
    config.token = token_from(flags.network.token.as_deref());
    ensure!(flags.network.token.as_ref().is_none_or(|token| !token.trim().is_empty()), "--token must not be empty");
    config.limits = limits(&flags.limits);
    config.http = http(&flags.network, config.token.is_some())?;
    config.http.serves_console = !flags.no_web;
    config.http.max_connections = unless_zero(flags.limits.max_connections);
    config.http.writer_idle_timeout = milliseconds(flags.limits.writer_idle_timeout_ms);
    config.auth_providers = providers(&flags.auth_provider, home)?;
    config.retention = flags.retain_days.and_then(unless_zero).map(|days| DAY * days);
    if let Some(file) = &flags.permission_rules {
        config.rules = rules(file).with_context(|| format!("cannot use the permission rules {}", file.display()))?;
    }
    match env::var("QWEN_SERVE_NEW_FILE_MODE").unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        "" | "system" => {}
        "owner" => config.new_file_mode = 0o600,
        _ => bail!("QWEN_SERVE_NEW_FILE_MODE: expected system or owner"),
    }
    Ok(config)
}

fn limits(flags: &LimitFlags) -> SessionLimits {
    let mut limits = SessionLimits::default();
    limits.max_sessions = unless_zero(flags.max_sessions);
    limits.max_pending_prompts = unless_zero(flags.max_pending_prompts_per_session);
    limits.cached_events = flags.event_ring_size.get();
    limits.snapshot_bytes = unless_zero(flags.compacted_replay_max_bytes).unwrap_or(usize::MAX);
    limits.permission_timeout = milliseconds(flags.permission_response_timeout_ms);
    limits.prompt_deadline = milliseconds(flags.prompt_deadline_ms);
    limits.agent_timeout = milliseconds(flags.initialize_timeout_ms).unwrap_or(Duration::MAX);
    limits.idle_timeout = milliseconds(flags.session_idle_timeout_ms).filter(|_| flags.session_reap_interval_ms > 0);
    limits
}

fn http(flags: &NetworkFlags, has_token: bool) -> anyhow::Result<HttpOptions> {
    const PASS_ONE: &str = "needs a token; pass --token or set ACPD_TOKEN";
    ensure!(has_token || !flags.require_auth, "--require-auth {PASS_ONE}");
    for origin in &flags.allow_origin {
        ensure!(
            has_token || origin.parse().is_ok_and(|url| acpd_adapters::is_loopback(&url)),
            "--allow-origin {origin} {PASS_ONE}"
        );
    }
    let mut http = HttpOptions::default();
    http.require_auth = flags.require_auth;
    http.allowed_origins = flags.allow_origin.clone();
    http.allowed_hosts = flags.allow_host.clone();
    http.base_path = flags.base_path.clone().unwrap_or_default();
    http.tls = flags
        .tls_cert
        .as_ref()
        .zip(flags.tls_key.as_ref())
        .map(|(certificate, key)| Tls::load(certificate, key))
        .transpose()?;
    Ok(http)
}

fn rules(file: &Path) -> anyhow::Result<PermissionRules> {
    let rules = PermissionRules::parse(&encoding_rs::UTF_8.decode(&fs::read(file)?).0)?;
    for warning in rules.warnings() {
        tracing::warn!("the permission rules {}: {warning}", file.display());
    }
    Ok(rules)
}

fn providers(files: &[PathBuf], home: &Path) -> anyhow::Result<Vec<AuthProvider>> {
    let mut providers: Vec<AuthProvider> = Vec::new();
    for file in files {
        let unusable = |cause: &str| anyhow!("cannot use the auth provider {}: {cause}", file.display());
        let provider = OAuthProvider::read(file).map_err(|cause| unusable(&cause))?;
        for key in provider.unknown_keys() {
            tracing::warn!("the auth provider {}: the key {key} is unknown, and is ignored", file.display());
        }
        if providers.iter().any(|other| other.id == provider.id) {
            return Err(unusable(&format!("the id {} is used twice", provider.id)));
        }
        let credentials_path = home.join(provider.credentials_path.trim_start_matches("~/")).display().to_string();
        providers.push(AuthProvider {
            id: provider.id.clone(),
            pkce: provider.pkce,
            credentials_path,
            client: Arc::new(provider),
        });
    }
    Ok(providers)
}

fn unless_zero<T: Default + PartialEq>(number: T) -> Option<T> {
    Some(number).filter(|number| *number != T::default())
}

fn milliseconds(number: u64) -> Option<Duration> {
    unless_zero(number).map(Duration::from_millis)
}
