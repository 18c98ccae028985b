//! All workspaces of a daemon. A request is resolved here, once, to a workspace that its sender may see.
//!
//! - `registry` is the list, and adds and removes.
//! - `slot` is one workspace: it is opened when a request needs it, and rests when none does.
//! - `view` is the list as one caller sees it, and finds the [`Site`] of a request.
//! - `overview` and `sessions` answer for all that a view has.

mod error;
mod folders;
mod open;
mod overview;
mod plan;
mod registry;
mod sessions;
mod slot;
mod upkeep;
mod usage;
mod view;

pub use error::DaemonError;
pub use open::Site;
pub use overview::{AgentEntry, WorkspaceEntry};
pub use plan::{AgentProfile, DaemonPorts, WorkspaceSettings};
pub use registry::{Addition, Removal, Workspaces};
pub use sessions::SessionFilter;
pub use slot::Need;
pub use usage::{Grouping, UsageReport, UsageRow};
pub use view::View;

type Result<T> = std::result::Result<T, DaemonError>;
