//! The commands and their options.

use std::{convert::Infallible, ffi::OsString, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::serve;

pub(crate) const EXPORT_FORMATS: [&str; 4] = ["md", "html", "json", "jsonl"];

const EXAMPLES: &str = "Examples:
  acpd serve --agent claude          Run Claude in this folder
  acpd serve -- my-agent --acp       Run any ACP agent
  acpd prompt \"Fix the tests\"        Prompt it from another shell
  acpd approve                       Allow what it waits for";

const PROMPT_EXAMPLES: &str = "Examples:
  acpd prompt \"Explain src/main.rs\"
  git diff | acpd prompt --new \"Review this\" -
  acpd prompt --json \"Run the tests\" | jq -r .type

It exits with 0 if the turn ends with end_turn, with 130 after Ctrl-C, and else with 1.";

/// Runs an ACP coding agent in a workspace, and shares its sessions with scripts, editors and browsers.
#[derive(Parser)]
#[command(name = "acpd", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the daemon
    #[command(after_help = serve::EXAMPLES)]
    Serve(Box<serve::Flags>),
    /// Send a prompt and wait for the turn
    #[command(after_help = PROMPT_EXAMPLES)]
    Prompt(PromptOptions),
    #[command(flatten)]
    Client(ClientCommand),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(acpd completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Be the demo agent on stdio
    #[command(hide = true)]
    DemoAgent {
        /// Where it keeps its sessions
        memory: PathBuf,
    },
}

#[derive(Subcommand)]
pub(crate) enum ClientCommand {
    /// List the sessions, the latest first
    Ls {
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
    Deny(SessionChoice),
    /// Cancel a session's running turn
    Cancel(SessionChoice),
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
    /// Delete sessions and their history for good
    Rm {
        /// The start of each session's id
        #[arg(required = true, value_name = "SESSION")]
        sessions: Vec<String>,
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
    /// Be an ACP agent on stdio that relays to a daemon, for editors
    #[command(after_help = "Examples:\n  acpd connect\n  acpd connect https://dev.example.com/acpd")]
    Connect {
        /// The daemon; by default that of the current workspace
        #[arg(value_name = "URL")]
        address: Option<String>,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Create a token, and print its secret once
    Create {
        name: String,
        /// watch reads; prompt also prompts and cancels; admin does everything
        #[arg(long, value_parser = ["watch", "prompt", "admin"])]
        role: String,
    },
    /// List the tokens
    List,
    /// Revoke a token, and end its streams
    Revoke { name: String },
}

#[derive(Args)]
pub(crate) struct PromptOptions {
    /// The prompt; stdin is read if there is none, or added if - follows it
    #[arg(value_parser = unmarked)]
    pub text: Vec<String>,
    /// Start a new session; by default the latest one goes on
    #[arg(long, conflicts_with = "session")]
    pub new: bool,
    /// The start of a session's id
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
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
pub(crate) struct SessionChoice {
    /// The start of a session's id [default: the latest]
    #[arg(value_name = "SESSION")]
    pub prefix: Option<String>,
    #[command(flatten)]
    pub target: Target,
}

/// How a command reaches the daemon.
#[derive(Args, Clone)]
#[command(next_help_heading = "Connection", about = None, long_about = None)]
pub(crate) struct Target {
    /// The daemon [default: that of the current workspace]
    #[arg(long, env = "ACPD_URL", global = true)]
    pub url: Option<String>,
    /// Its token [env: ACPD_TOKEN]
    #[arg(long, global = true)]
    pub token: Option<String>,
    /// Also trust this PEM certificate
    #[arg(long, value_name = "FILE", env = "ACPD_CA_CERT", global = true)]
    pub ca_cert: Option<PathBuf>,
    /// Where to look for the daemon, if it was started with this flag
    #[arg(long, value_name = "DIR", env = "ACPD_STATE_DIR", global = true)]
    pub state_dir: Option<PathBuf>,
}

/// No real argument can hold it.
const TEXT_MARK: &str = "\0";

/// Marks the words of a prompt that start like a flag but cannot be one, such as `- fix the tests`.
pub(crate) fn with_marked_text(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = arguments.collect();
    if arguments.get(1).is_some_and(|command| command == "prompt") {
        for argument in &mut arguments {
            let Some(text) = argument.to_str().filter(|text| text.starts_with('-')) else { continue };
            let name = text.split_once('=').map_or(text, |(name, _)| name);
            if name.contains(char::is_whitespace) {
                *argument = format!("{TEXT_MARK}{text}").into();
            }
        }
    }
    arguments
}

fn unmarked(text: &str) -> Result<String, Infallible> {
    Ok(text.trim_start_matches(TEXT_MARK).to_owned())
}
