//! The agents that acpd knows by name.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use acpd_adapters::CommandLauncher;
use acpd_core::workspace::AgentFileLayout;
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum KnownAgent {
    Qwen,
    Claude,
    Codex,
    Opencode,
    Gemini,
    Demo,
}

/// The agent that this daemon runs.
pub(super) struct Choice {
    known: Option<KnownAgent>,
    command: Vec<OsString>,
    was_found_on_path: bool,
}

struct Profile {
    command: &'static [&'static str],
    install: &'static str,
    /// `None` if it is Qwen Code's.
    context: Option<Context>,
}

/// Where an agent reads its instructions.
#[derive(Clone, Copy)]
struct Context {
    file: &'static str,
    /// The user's folder for it, from the home folder.
    folder: &'static str,
    /// The variable that moves that folder, and the way from its value.
    moved_by: (&'static str, &'static str),
}

impl KnownAgent {
    fn profile(self) -> Option<Profile> {
        let (command, install, context): (&[_], _, _) = match self {
            Self::Qwen => (&["qwen", "--acp"], "npm install -g @qwen-code/qwen-code", None),
            Self::Claude => (
                &["claude-agent-acp"],
                "npm install -g @agentclientprotocol/claude-agent-acp",
                Some(Context { file: "CLAUDE.md", folder: ".claude", moved_by: ("CLAUDE_CONFIG_DIR", "") }),
            ),
            Self::Codex => (
                &["codex-acp"],
                "npm install -g @agentclientprotocol/codex-acp",
                Some(Context { file: "AGENTS.md", folder: ".codex", moved_by: ("CODEX_HOME", "") }),
            ),
            Self::Opencode => (
                &["opencode", "acp"],
                "npm install -g opencode-ai",
                Some(Context {
                    file: "AGENTS.md",
                    folder: ".config/opencode",
                    moved_by: ("XDG_CONFIG_HOME", "opencode"),
                }),
            ),
            Self::Gemini => (
                &["gemini", "--acp"],
                "npm install -g @google/gemini-cli",
                Some(Context { file: "GEMINI.md", folder: ".gemini", moved_by: ("GEMINI_CLI_HOME", ".gemini") }),
            ),
            Self::Demo => return None,
        };
        Some(Profile { command, install, context })
    }

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

impl Choice {
    pub(super) fn new(named: Option<KnownAgent>, command: Vec<OsString>, state_folder: &Path) -> std::io::Result<Self> {
        if !command.is_empty() {
            return Ok(Self { known: None, command, was_found_on_path: false });
        }
        let is_installed =
            |agent: &KnownAgent| agent.profile().is_some_and(|profile| which::which(profile.command[0]).is_ok());
        let known = named
            .or_else(|| KnownAgent::value_variants().iter().copied().find(is_installed))
            .unwrap_or(KnownAgent::Demo);
        let command = match known.profile() {
            Some(profile) => profile.command.iter().map(OsString::from).collect(),
            None => vec![std::env::current_exe()?.into(), "demo-agent".into(), state_folder.join("demo").into()],
        };
        Ok(Self { known: Some(known), command, was_found_on_path: named.is_none() })
    }

    pub(super) fn launcher(&self, workspace: &Path, state_folder: &Path) -> std::io::Result<CommandLauncher> {
        let program = Path::new(&self.command[0]);
        // A relative path starts where it was typed, not in the workspace.
        let program: PathBuf =
            if program.components().count() > 1 { std::path::absolute(program)? } else { program.to_owned() };
        Ok(CommandLauncher {
            program: program.into(),
            args: self.command[1..].to_vec(),
            workspace: workspace.to_owned(),
            owner: state_folder.display().to_string(),
            install: self.profile().map(|profile| profile.install),
        })
    }

    pub(super) fn adjust(&self, layout: &mut AgentFileLayout, home: &Path, workspace: &Path) {
        if let Some(context) = self.profile().and_then(|profile| profile.context) {
            let (variable, below) = context.moved_by;
            layout.context_file = Some(context.file.to_owned());
            layout.global_context_folder = match std::env::var_os(variable).filter(|value| !value.is_empty()) {
                // The agent starts in the workspace, so a relative path does too.
                Some(moved) => workspace.join(moved).join(below).components().collect(),
                None => home.join(context.folder),
            };
            layout.ignores_qwen_folder = self.known.map(KnownAgent::name);
        }
    }

    /// Of a bare command only the program is shown, as its arguments may hold a key.
    pub(super) fn describe(&self) -> String {
        match (self.known, self.profile(), self.was_found_on_path) {
            (None, ..) => self.command[0].display().to_string(),
            (Some(_), None, true) => "demo, which has no model (no other agent is on PATH; see --agent)".to_owned(),
            (Some(_), None, false) => "demo, which has no model".to_owned(),
            (Some(agent), Some(profile), true) => {
                format!("{} ({}), the first found on PATH", agent.name(), profile.command.join(" "))
            }
            (Some(agent), Some(profile), false) => format!("{} ({})", agent.name(), profile.command.join(" ")),
        }
    }

    fn profile(&self) -> Option<Profile> {
        self.known?.profile()
    }
}
