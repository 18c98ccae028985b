//! From flags and the environment to the daemon's configuration. Whatever is wrong with them shows here, before any change.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use acpd_adapters::{HttpOptions, OAuthProvider, Sandbox, SandboxSettings, Tls, platform};
use acpd_core::{
    daemon::WorkspaceSettings,
    session::{PermissionRules, SessionLimits},
    workspace::AuthProvider,
};
use anyhow::{Context, anyhow, bail, ensure};

use super::{
    agents,
    flags::{Flags, LimitFlags, NetworkFlags, SandboxFlags},
    joining::Joining,
    machine::{Keeping, Machine},
};
use crate::state;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Config {
    pub(super) token: Option<String>,
    pub(super) http: HttpOptions,
    pub(super) retention: Option<Duration>,
    pub(super) settings: WorkspaceSettings,
    pub(super) machine: Machine,
    pub(super) joining: Option<Joining>,
    /// What is probably not as its author meant it.
    pub warnings: Vec<String>,
}

impl Config {
    /// `state_root` is the real path of the folder that holds all state folders.
    pub(crate) fn of(flags: &Flags, token: Option<String>, state_root: &Path) -> anyhow::Result<Self> {
        ensure!(flags.network.token.as_ref().is_none_or(|token| !token.trim().is_empty()), "--token must not be empty");
        let (home, mut warnings) = (env::home_dir().unwrap_or_else(|| "/".into()), Vec::new());
        let agents = agents::chosen(flags, &home)?;
        let mut profiles = agents.iter().map(|agent| agent.profile(&home, flags.context_file.as_deref()));
        let mut settings = WorkspaceSettings::new(profiles.next().context("there is no agent")??);
        settings.other_agents = profiles.collect::<Result<_, _>>()?;
        settings.default_agent.mode = flags.mode.clone().or(settings.default_agent.mode);
        settings.notices = flags.notices.settings(&mut warnings)?;
        settings.limits = Arc::new(limits(&flags.limits));
        settings.auth_providers = providers(&flags.auth_provider, &home, &mut warnings)?;
        if let Some(file) = &flags.permission_rules {
            let rules = rules(file).with_context(|| format!("cannot use the permission rules {}", file.display()))?;
            let in_file = |warning| format!("the permission rules {}: {warning}", file.display());
            warnings.extend(rules.warnings().iter().map(in_file));
            settings.rules = Arc::new(rules);
        }
        match env::var("QWEN_SERVE_NEW_FILE_MODE").unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "" | "system" => {}
            "owner" => settings.new_file_mode = 0o600,
            _ => bail!("QWEN_SERVE_NEW_FILE_MODE: expected system or owner"),
        }

        let mut http = http(&flags.network, token.is_some())?;
        http.serves_console = !flags.no_web;
        http.max_connections = unless_zero(flags.limits.max_connections);
        http.writer_idle_timeout = milliseconds(flags.limits.writer_idle_timeout_ms);
        ensure!(
            platform::HAS_WRITE_TIMEOUT || http.writer_idle_timeout.is_none(),
            "--writer-idle-timeout-ms needs Linux"
        );
        if token.is_none() && !flags.network.allow_host.is_empty() {
            warnings.push("there is no token, so whoever reaches the proxy can run the agent".to_owned());
        }
        let retention = flags.retain_days.and_then(unless_zero).map(|days| DAY * days);
        let checkpoint_bytes =
            (!flags.no_checkpoints).then(|| unless_zero(flags.checkpoint_max_bytes).unwrap_or(u64::MAX));
        let machine = Machine {
            state_root: state_root.to_owned(),
            worktrees_root: state::worktrees_root()?,
            sandbox: sandbox(&flags.sandbox, &home, state_root)?,
            keeping: flags.keep_agents.then(|| Keeping { for_at_most: milliseconds(flags.keep_timeout_ms) }),
            home,
            agents,
            checkpoint_bytes,
            notify_programs: flags.notices.programs().collect(),
        };
        let joining = flags.join.joining()?;
        settings.joins_hub = joining.is_some();
        Ok(Self { token, http, retention, settings, machine, joining, warnings })
    }
}

fn sandbox(flags: &SandboxFlags, home: &Path, state_root: &Path) -> anyhow::Result<Option<Sandbox>> {
    if !flags.sandbox {
        return Ok(None);
    }
    let mut settings = SandboxSettings::new(std::path::absolute(home)?, state_root.to_owned());
    settings.readable = flags.sandbox_read.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
    settings.writable = flags.sandbox_write.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
    Sandbox::new(settings).map(Some).map_err(anyhow::Error::msg)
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
    limits.agent_idle_timeout = milliseconds(flags.agent_idle_timeout_ms);
    limits.idle_timeout = milliseconds(flags.session_idle_timeout_ms).filter(|_| flags.session_reap_interval_ms > 0);
    limits
}

pub(super) fn http(flags: &NetworkFlags, has_token: bool) -> anyhow::Result<HttpOptions> {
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
    Ok(if platform::IGNORES_CASE { rules.ignoring_case() } else { rules })
}

fn providers(files: &[PathBuf], home: &Path, warnings: &mut Vec<String>) -> anyhow::Result<Vec<AuthProvider>> {
    let mut providers: Vec<AuthProvider> = Vec::new();
    for file in files {
        let unusable = |cause: &str| anyhow!("cannot use the auth provider {}: {cause}", file.display());
        let provider = OAuthProvider::read(file).map_err(|cause| unusable(&cause))?;
        for key in provider.unknown_keys() {
            warnings.push(format!("the auth provider {}: the key {key} is unknown, and is ignored", file.display()));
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

pub(super) fn unless_zero<T: Default + PartialEq>(number: T) -> Option<T> {
    Some(number).filter(|number| *number != T::default())
}

fn milliseconds(number: u64) -> Option<Duration> {
    unless_zero(number).map(Duration::from_millis)
}
