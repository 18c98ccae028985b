//! The options of the commands that send a prompt.

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};

use super::values::{duration, unmarked};
use crate::{client::Target, serve::PrivateFlags};

#[derive(Args)]
pub(crate) struct PromptOptions {
    #[command(flatten)]
    pub message: MessageOptions,
    /// Start a new session; by default the latest one goes on
    #[arg(long, conflicts_with = "session")]
    pub new: bool,
    /// The start of a session's id
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Start a new session in a git worktree of its own
    #[arg(long, value_name = "SLUG", require_equals = true, conflicts_with = "session")]
    pub worktree: Option<Option<String>>,
    /// Continue this agent's latest session, or start one with it
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    #[command(flatten)]
    pub settings: SessionSettings,
    /// Print the session's id once the prompt is accepted, and leave
    #[arg(long, conflicts_with = "json")]
    pub detach: bool,
    /// Cancel the running turn first
    #[arg(long)]
    pub interrupt: bool,
    /// What to do when the agent asks [default: ask on a terminal, else wait]
    #[arg(long)]
    pub permissions: Option<Permissions>,
    /// Go on without the agent's memory of the session, if it cannot reload that
    #[arg(long)]
    pub allow_context_loss: bool,
    /// Print the turn's events, one a line
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Permissions {
    Ask,
    Allow,
    Deny,
    Wait,
}

#[derive(Args)]
pub(crate) struct RunOptions {
    #[command(flatten)]
    pub message: MessageOptions,
    #[command(flatten)]
    pub settings: SessionSettings,
    /// What to do with a request that no rule settles; a question is always declined
    #[arg(long, default_value = "deny")]
    pub permissions: Unattended,
    /// Cancel the turn after this long, such as 90s or 20m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Print one JSON object at the end
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub daemon: PrivateFlags,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Unattended {
    Allow,
    Deny,
}

#[derive(Args, Clone)]
pub(crate) struct MessageOptions {
    /// The prompt; stdin is read if there is none, or added if - follows it
    #[arg(value_parser = unmarked)]
    pub text: Vec<String>,
    /// A text file, or a PNG, JPEG, GIF or WebP image; repeatable
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct SessionSettings {
    /// Switch the session to this mode of its agent first
    #[arg(long)]
    pub mode: Option<String>,
    /// Switch it to this model
    #[arg(long)]
    pub model: Option<String>,
    /// Give it this name
    #[arg(long)]
    pub name: Option<String>,
}
