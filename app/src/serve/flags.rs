//! The flags of `acpd serve`. Those that `qwen serve` has keep its names.

use std::{ffi::OsString, num::NonZeroU64, path::PathBuf};

use clap::{Args, Parser, ValueEnum};
use reqwest::Url;

use super::{joining::JoinFlags, notices::NoticeFlags};

pub(crate) const EXAMPLES: &str = "Examples:
  acpd serve                         The known agents on PATH, else the demo
  acpd serve --agent codex --agent claude --open
  acpd serve --workspace ~/code/app -- my-agent --acp
  ACPD_TOKEN=secret acpd serve --hostname 0.0.0.0 --tls-cert cert.pem --tls-key key.pem";

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// A folder that agents work in; repeatable, and the first is primary
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(super) workspace: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) flags: Flags,
}

/// Those that the background daemon takes too.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Flags {
    /// qwen, claude, codex, opencode, gemini, demo, or one of the config file; repeatable [default: those on PATH]
    #[arg(long, value_name = "NAME")]
    pub(super) agent: Vec<String>,
    /// The command line of any other ACP agent
    #[arg(last = true)]
    pub(super) command: Vec<OsString>,
    /// A TOML file with more agents [default: ~/.config/acpd/config.toml]
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Where sessions and the audit trail are kept [default: ~/.local/state/acpd]
    #[arg(long, value_name = "DIR", env = "ACPD_STATE_DIR")]
    pub state_dir: Option<PathBuf>,
    /// The mode of the default agent's new sessions [default: the agent's own]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) mode: Option<String>,
    /// The file for init and memory [default: the one that the agent reads]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) context_file: Option<String>,
    /// TOML rules that allow or deny tool calls without asking
    #[arg(long, value_name = "FILE")]
    pub(super) permission_rules: Option<PathBuf>,
    /// A JSON file that describes an OAuth device-flow provider; repeatable
    #[arg(long, value_name = "FILE")]
    pub(super) auth_provider: Vec<PathBuf>,
    /// Delete sessions that have been closed for this many days [default: never]
    #[arg(long, value_name = "N")]
    pub(super) retain_days: Option<u32>,
    /// Store no files around turns, so that none can be undone
    #[arg(long)]
    pub(super) no_checkpoints: bool,
    /// The space for the checkpoints of one workspace, beyond which the oldest go; 0 is no limit
    #[arg(long, value_name = "BYTES", default_value_t = 2 << 30)]
    pub(super) checkpoint_max_bytes: u64,
    /// Let running turns outlive the daemon, for the next one to take up; `up` always does
    #[arg(long)]
    pub keep_agents: bool,
    /// End a kept agent that has had no daemon for this long; 0 is never
    #[arg(long, value_name = "MS", default_value_t = 3_600_000)]
    pub(super) keep_timeout_ms: u64,
    /// Open the console in a browser
    #[arg(long, conflicts_with = "no_web")]
    pub open: bool,
    /// Do not serve the console
    #[arg(long)]
    pub(super) no_web: bool,
    /// The format of the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    #[command(flatten)]
    pub(super) notices: NoticeFlags,
    #[command(flatten)]
    pub(super) sandbox: SandboxFlags,
    #[command(flatten)]
    pub network: NetworkFlags,
    #[command(flatten)]
    pub join: JoinFlags,
    #[command(flatten)]
    pub(super) limits: LimitFlags,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Sandbox")]
pub(crate) struct SandboxFlags {
    /// Let agents write only in their workspace, and hide the rest of the home folder; it needs bubblewrap
    #[arg(long)]
    pub sandbox: bool,
    /// Show agents this file or folder too; repeatable
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    pub sandbox_read: Vec<PathBuf>,
    /// Let agents write to this file or folder too; repeatable
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    pub sandbox_write: Vec<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Network")]
pub(crate) struct NetworkFlags {
    /// 0 picks a free port
    #[arg(long, value_name = "N", default_value_t = 4170)]
    pub port: u16,
    /// The address to listen on; any but loopback needs a token
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1")]
    pub hostname: String,
    /// The bearer token that clients must send [env: ACPD_TOKEN, QWEN_SERVER_TOKEN]
    #[arg(long)]
    pub token: Option<String>,
    /// Need the token for /health too
    #[arg(long)]
    pub require_auth: bool,
    /// A web origin that may call the daemon, or *; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    pub allow_origin: Vec<String>,
    /// A name under which a proxy or tunnel reaches the daemon; repeatable
    #[arg(long, value_name = "NAME", value_parser = host)]
    pub allow_host: Vec<String>,
    /// Serve everything under this path
    #[arg(long, value_name = "/PREFIX", value_parser = base_path)]
    pub base_path: Option<String>,
    /// A PEM certificate chain, to serve HTTPS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits (0 is none)")]
pub(super) struct LimitFlags {
    /// Sessions that the agents of one workspace hold at once
    #[arg(long, value_name = "N", default_value_t = 32)]
    pub max_sessions: usize,
    /// Open TCP connections
    #[arg(long, value_name = "N", default_value_t = 256)]
    pub max_connections: usize,
    /// Running and queued prompts
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub max_pending_prompts_per_session: usize,
    /// The wait for a vote
    #[arg(long, value_name = "MS", default_value_t = 0)]
    pub permission_response_timeout_ms: u64,
    /// The time for one prompt
    #[arg(long, value_name = "MS", default_value_t = 0)]
    pub prompt_deadline_ms: u64,
    /// The wait for the agent to start, and for most of its answers
    #[arg(long, value_name = "MS", default_value_t = 60_000)]
    pub initialize_timeout_ms: u64,
    /// Close a session with no stream, turn or heartbeat for this long
    #[arg(long, value_name = "MS", default_value_t = 1_800_000)]
    pub session_idle_timeout_ms: u64,
    /// End an agent that has held no session for this long
    #[arg(long, value_name = "MS", default_value_t = 600_000)]
    pub agent_idle_timeout_ms: u64,
    /// Drop a client that takes no data for this long
    #[arg(long, value_name = "MS", default_value_t = 0)]
    pub writer_idle_timeout_ms: u64,
    /// Sessions close at their own deadline, so only 0, for never, has an effect
    #[arg(long, value_name = "MS", default_value_t = 60_000, hide = true)]
    pub session_reap_interval_ms: u64,
    /// Events cached for each session; older ones are read from the journal
    #[arg(long, value_name = "N", default_value = "8000", help_heading = "Tuning")]
    pub event_ring_size: NonZeroU64,
    /// The history that a load returns
    #[arg(long, value_name = "BYTES", default_value_t = 4 << 20, help_heading = "Tuning")]
    pub compacted_replay_max_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl Flags {
    /// `words` are a command line without its program.
    pub(crate) fn parse(words: impl IntoIterator<Item = String>) -> Result<Self, clap::Error> {
        #[derive(Parser)]
        #[command(no_binary_name = true)]
        struct Alone {
            #[command(flatten)]
            flags: Flags,
        }
        Ok(Alone::try_parse_from(words)?.flags)
    }
}

fn origin(text: &str) -> Result<String, &'static str> {
    let is_origin = |url: Url| {
        url.has_host()
            && url.username().is_empty()
            && matches!(url.path(), "" | "/")
            && url.query().is_none()
            && url.fragment().is_none()
    };
    match Url::parse(text) {
        _ if text == "*" => Ok(text.to_owned()),
        Ok(url) if is_origin(url.clone()) => Ok(url.as_str().trim_end_matches('/').to_owned()),
        _ => Err("expected scheme://host[:port], or *"),
    }
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_host = !text.contains(['/', '@', '*', '?', '#']) && Url::parse(&format!("http://{text}")).is_ok();
    is_host.then(|| text.to_owned()).ok_or("expected a host name, with or without a port")
}

fn base_path(text: &str) -> Result<String, &'static str> {
    let parts: Vec<&str> = text.split('/').filter(|part| !part.is_empty()).collect();
    let is_plain =
        |part: &&str| !part.starts_with('.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~@".contains(c));
    parts
        .iter()
        .all(is_plain)
        .then(|| parts.iter().map(|part| format!("/{part}")).collect())
        .ok_or("expected a path of letters, digits and - _ . ~ @")
}
