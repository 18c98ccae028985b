//! Everything of acpd that touches the world.
//!
//! The adapters in `driving` translate requests into calls of the core. Those in `driven` implement its ports, and
//! never name it. The other modules are plumbing for both.

mod driven;
mod driving;
mod jsonrpc;
#[doc(hidden)]
pub mod platform;
mod pool;
mod status;
mod sync;
mod this_process;

pub use driven::{
    checkpoints::SqliteCheckpoints,
    child::{AGENT_MARK, CommandLauncher, ConfiguredLauncher, Invocation, ProcessLauncher},
    following::{SqliteIndex, SqliteNotices},
    fs::ConfinedFileSystems,
    git::GitProgram,
    keeper::{Keepers, KeepingLauncher, be_keeper},
    oauth::{OAuthProvider, http_client, is_loopback},
    programs::{DATABASE_VARIABLE, HUB_KEY_VARIABLE, TOKEN_VARIABLES, WEBHOOK_SECRET_VARIABLE},
    receivers::{NotifyProgram, Webhook, WebhookSecret},
    sandbox::{OwnPaths, Sandbox, SandboxSettings, SandboxedLauncher},
    sqlite::{OpenError, SqliteStore},
    system::{RandomIds, SystemClock, ThisHost},
    worktrees::GitWorktrees,
};
pub use driving::{
    api::{DaemonServices, Services},
    http::HttpServer,
    metrics::Metrics,
    render::line_diff,
    wire::{HttpOptions, Tls},
};
// The hub's parts are for acpd's own binary.
#[doc(hidden)]
pub use driven::hub_store::SqlHubStore;
#[doc(hidden)]
pub use driving::{api::HubServices, links::Links, uplink::Uplink};
