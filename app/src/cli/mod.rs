//! The commands and their options.

mod prompting;
mod values;

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand};
pub(crate) use prompting::{MessageOptions, Permissions, PromptOptions, RunOptions, SessionSettings, Unattended};
pub(crate) use values::with_marked_text;
use values::{duration, not_blank, unmarked};

use crate::{background::GivenFlags, client::Target, serve};

// Exit codes, as shells and timeout(1) have them.
pub(crate) const BAD_USAGE: u8 = 2;
pub(crate) const TIMED_OUT: u8 = 124;
pub(crate) const INTERRUPTED: u8 = 130;
pub(crate) const TERMINATED: u8 = 143;

pub(crate) const EXPORT_FORMATS: [&str; 4] = ["md", "html", "json", "jsonl"];

const ROLES: [&str; 3] = ["watch", "prompt", "admin"];

const EXAMPLES: &str = "Examples:
  acpd up                            Serve this folder, in the background
  acpd prompt \"Fix the tests\"        Prompt an agent there
  acpd ls --all                      See what waits, in all projects
  acpd approve                       Allow it
  acpd open                          Sign in to the console";

const UP_EXAMPLES: &str = "Examples:
  acpd up                            With the known agents on PATH, or the last flags
  acpd up ~/code/app --agent claude --agent codex
  acpd up -- my-agent --acp";

const PROMPT_EXAMPLES: &str = "Examples:
  acpd prompt \"Explain src/main.rs\"
  git diff | acpd prompt --new \"Review this\" -
  acpd prompt --json \"Run the tests\" | jq -r .type

It exits with 0 if the turn ends with end_turn, with 130 after Ctrl-C, and else with 1.";

const RUN_EXAMPLES: &str = "Examples:
  acpd run --agent claude --timeout 20m --permission-rules ci.toml \"Fix the failing test\"
  git diff | acpd run --json \"Review this\" -

Exit codes: 0 for end_turn, 3 if something was denied, 124 at the time-out, 130 or 143 for a signal, else 1.";

/// Runs ACP coding agents in your projects, and shares their sessions with scripts, editors and browsers.
#[derive(Parser)]
#[command(name = "acpd", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Serve a folder from the background daemon, which is started if need be
    #[command(after_help = UP_EXAMPLES)]
    Up {
        #[arg(value_name = "DIR", default_value = ".")]
        dir: PathBuf,
        #[command(flatten)]
        flags: GivenFlags,
    },
    /// Replace the background daemon, with new flags or the last ones
    Restart {
        #[command(flatten)]
        flags: GivenFlags,
    },
    /// End the background daemon and its agents
    Down(StateChoice),
    /// Take a folder from the background daemon; its history stays
    Forget {
        #[arg(value_name = "DIR", default_value = ".")]
        dir: PathBuf,
        /// End the turns that run there
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        state: StateChoice,
    },
    /// Print the background daemon's log
    Logs {
        /// Go on printing what is added
        #[arg(short, long)]
        follow: bool,
        #[command(flatten)]
        state: StateChoice,
    },
    /// Run a daemon in the foreground
    #[command(after_help = serve::EXAMPLES)]
    Serve(Box<serve::ServeArgs>),
    /// Run a hub: one address for the daemons of many machines
    #[command(after_help = serve::hub::EXAMPLES)]
    Hub(Box<serve::hub::HubArgs>),
    /// Send a prompt and wait for the turn
    #[command(after_help = PROMPT_EXAMPLES)]
    Prompt(Box<PromptOptions>),
    /// Run one turn for a script; it needs no daemon and no port
    #[command(after_help = RUN_EXAMPLES)]
    Run(Box<RunOptions>),
    /// Wait until a session is idle, and print its last answer
    Wait {
        #[command(flatten)]
        session: SessionChoice,
        /// Exit with 124 after this long, such as 90s or 20m; the turn goes on
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        timeout: Option<Duration>,
    },
    /// Find the sessions in which a text was said
    Search {
        /// It is literal, and found in either case
        #[arg(required = true, value_parser = unmarked)]
        text: Vec<String>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    #[command(flatten)]
    Client(ClientCommand),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(acpd completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    ManualPages { folder: PathBuf },
    /// Be the daemon that `up` starts
    #[command(hide = true)]
    BackgroundDaemon,
    /// Be the demo agent on stdio
    #[command(hide = true)]
    DemoAgent {
        /// Where it keeps its sessions
        memory: PathBuf,
    },
}

#[derive(Subcommand)]
pub(crate) enum ClientCommand {
    /// Show the daemon, its workspaces and its agents
    Status {
        /// Print a JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Open the console, with a link that signs in once
    Open {
        /// What the sign-in may do
        #[arg(long, value_parser = ROLES, default_value = "admin")]
        role: String,
        /// Draw the link as a QR code, for a phone
        #[arg(long)]
        qr: bool,
        #[command(flatten)]
        target: Target,
    },
    /// List the sessions, the latest first
    Ls {
        /// Those of all workspaces, with the waiting ones first
        #[arg(long)]
        all: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Show a session and follow it, across restarts
    Watch {
        #[command(flatten)]
        session: SessionChoice,
        /// Print the events, one a line
        #[arg(long)]
        json: bool,
    },
    /// Allow, once, what a session waits for
    #[command(after_help = "Examples:\n  acpd approve\n  acpd approve 3f2a --answer \"Use SQLite\"")]
    Approve {
        #[command(flatten)]
        session: SessionChoice,
        /// The answer to the agent's question; once for each question
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        answer: Vec<String>,
    },
    /// Refuse what a session waits for
    Deny {
        #[command(flatten)]
        session: SessionChoice,
        /// Tell the agent what to do instead
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = not_blank)]
        message: Option<String>,
    },
    /// Correct a running turn; an idle session gets the text as a prompt
    Steer {
        #[arg(required = true, value_parser = unmarked)]
        text: Vec<String>,
        /// The start of a session's id [default: the only one with a running turn, else the latest]
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        #[command(flatten)]
        target: Target,
    },
    /// Cancel a session's running turn
    Cancel(SessionChoice),
    /// Close a session; its history stays
    Close(SessionChoice),
    /// Show tokens and cost, as the agents report them
    Usage {
        /// Only the turns of this last while, such as 7d
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        since: Option<Duration>,
        #[arg(long, value_parser = ["day", "session"], default_value = "day")]
        by: String,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Print a session's conversation
    #[command(after_help = "Example:\n  acpd export 3f2a --format html -o session.html")]
    Export {
        #[command(flatten)]
        session: SessionChoice,
        /// [default: the file's extension, else md]
        #[arg(long, value_parser = EXPORT_FORMATS)]
        format: Option<String>,
        /// Write to this file
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    #[command(flatten)]
    Review(ReviewCommand),
    /// Delete sessions, their history and their worktrees for good
    Rm {
        /// The start of each session's id
        #[arg(required = true, value_name = "SESSION")]
        sessions: Vec<String>,
        /// Also with work that is not merged
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Show who changed the workspace and who approved what
    Audit {
        /// Print the entries as JSON, one a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Manage named access tokens
    #[command(after_help = "Example:\n  acpd token create ci --role prompt")]
    Token {
        #[command(subcommand)]
        command: TokenCommand,
        #[command(flatten)]
        target: Target,
    },
    /// Manage the keys with which daemons join a hub
    #[command(after_help = "Example:\n  acpd join-key create office --url https://hub.example.com")]
    JoinKey {
        #[command(subcommand)]
        command: JoinKeyCommand,
        #[command(flatten)]
        target: Target,
    },
    /// List a hub's hosts
    Hosts {
        #[command(subcommand)]
        command: Option<HostsCommand>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Be an ACP agent on stdio that relays to a daemon, for editors
    #[command(after_help = "Examples:\n  acpd connect\n  acpd connect https://dev.example.com/acpd")]
    Connect {
        /// The daemon; by default that of the current workspace
        #[arg(value_name = "URL")]
        address: Option<String>,
        /// The agent for new sessions [default: the daemon's first]
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(Subcommand)]
pub(crate) enum ReviewCommand {
    /// Print what a session's worktree holds, or what its turns changed
    Diff {
        #[command(flatten)]
        session: SessionChoice,
        /// Only what the last turn changed
        #[arg(long)]
        last: bool,
        /// Print the list of files too, as JSON
        #[arg(long)]
        json: bool,
    },
    /// Add a worktree's changes to its base branch, as one commit
    Merge {
        #[command(flatten)]
        session: SessionChoice,
        /// [default: the session's name, else the slug]
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Merge the base branch into a worktree, to get past a conflict
    Sync(SessionChoice),
    /// Remove a worktree and its branch
    Discard {
        #[command(flatten)]
        session: SessionChoice,
        /// Also with work that is not merged
        #[arg(long)]
        force: bool,
    },
    /// Put back the files that the last turn changed
    Undo {
        #[command(flatten)]
        session: SessionChoice,
        /// How many turns
        #[arg(long, value_name = "N", default_value = "1")]
        turns: NonZeroUsize,
        /// Also where others have changed those files; redo brings that back
        #[arg(long)]
        force: bool,
    },
    /// Take back the last undo
    Redo(SessionChoice),
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Create a token, and print its secret once
    Create {
        name: String,
        /// watch reads; prompt also prompts and cancels; admin does everything
        #[arg(long, value_parser = ROLES)]
        role: String,
    },
    /// List the tokens
    List,
    /// Revoke a token, and end its streams
    Revoke { name: String },
}

#[derive(Subcommand)]
pub(crate) enum JoinKeyCommand {
    /// Create a key, and print it once
    Create { name: String },
    /// List the keys
    List,
    /// Revoke a key; its hosts go offline, and their history stays
    Revoke { name: String },
}

#[derive(Subcommand)]
pub(crate) enum HostsCommand {
    /// Forget an offline host, with its workspaces and their history
    Rm {
        /// Its name or id
        #[arg(value_name = "HOST")]
        name: String,
    },
}

#[derive(Args)]
pub(crate) struct StateChoice {
    /// Which background daemon, if it was started with this flag
    #[arg(long, value_name = "DIR", env = "ACPD_STATE_DIR")]
    pub state_dir: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct SessionChoice {
    /// The start of a session's id, or its worktree's slug [default: that of the current worktree, else the latest]
    #[arg(value_name = "SESSION")]
    pub prefix: Option<String>,
    #[command(flatten)]
    pub target: Target,
}
