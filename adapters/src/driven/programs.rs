//! The programs that the daemon runs for itself.

use std::{ffi::OsString, process::Command, sync::Mutex};

use crate::sync::lock;

/// The variables that hold the daemon's token. The agent never gets them.
pub const TOKEN_VARIABLES: [&str; 2] = ["ACPD_TOKEN", "QWEN_SERVER_TOKEN"];
pub const WEBHOOK_SECRET_VARIABLE: &str = "ACPD_WEBHOOK_SECRET";
pub const HUB_KEY_VARIABLE: &str = "ACPD_HUB_KEY";
pub const DATABASE_VARIABLE: &str = "ACPD_DATABASE_URL";
/// No program that the daemon starts gets these.
pub(super) const SECRET_VARIABLES: [&str; 5] =
    [TOKEN_VARIABLES[0], TOKEN_VARIABLES[1], WEBHOOK_SECRET_VARIABLE, HUB_KEY_VARIABLE, DATABASE_VARIABLE];

/// It stands for PATH, which is the whole process's too. `None` until a sandbox has narrowed it.
static SEARCH_PATH: Mutex<Option<OsString>> = Mutex::new(None);

/// From now on, programs and their helpers are taken only from these folders.
pub(super) fn search_only(path: OsString) {
    *lock(&SEARCH_PATH) = Some(path);
}

pub(super) fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.envs(lock(&SEARCH_PATH).clone().map(|path| ("PATH", path)));
    for name in SECRET_VARIABLES {
        command.env_remove(name);
    }
    command
}
