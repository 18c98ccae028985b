//! The agents of a daemon: from its flags, its config file, and those that acpd knows by name.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use acpd_adapters::{CommandLauncher, ConfiguredLauncher, OwnPaths};
use acpd_core::{daemon::AgentProfile, workspace::AgentFileLayout};
use acpd_ports::AgentName;
use anyhow::bail;

use super::{
    config_file::{self, AgentTable},
    flags::Flags,
};

const DEMO: &str = "demo";
const XDG_FOLDERS: [(&str, &str); 4] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

/// In the order in which they are looked for on PATH.
static KNOWN: [Known; 5] = [
    Known { name: "qwen", command: &["qwen", "--acp"], install: "npm install -g @qwen-code/qwen-code", context: None },
    Known {
        name: "claude",
        command: &["claude-agent-acp"],
        install: "npm install -g @agentclientprotocol/claude-agent-acp",
        context: Some(Context { file: "CLAUDE.md", folder: ".claude", moved_by: ("CLAUDE_CONFIG_DIR", "") }),
    },
    Known {
        name: "codex",
        command: &["codex-acp"],
        install: "npm install -g @agentclientprotocol/codex-acp",
        context: Some(Context { file: "AGENTS.md", folder: ".codex", moved_by: ("CODEX_HOME", "") }),
    },
    Known {
        name: "opencode",
        command: &["opencode", "acp"],
        install: "npm install -g opencode-ai",
        context: Some(Context {
            file: "AGENTS.md",
            folder: ".config/opencode",
            moved_by: ("XDG_CONFIG_HOME", "opencode"),
        }),
    },
    Known {
        name: "gemini",
        command: &["gemini", "--acp"],
        install: "npm install -g @google/gemini-cli",
        context: Some(Context { file: "GEMINI.md", folder: ".gemini", moved_by: ("GEMINI_CLI_HOME", ".gemini") }),
    },
];

struct Known {
    name: &'static str,
    command: &'static [&'static str],
    install: &'static str,
    /// `None` if it is Qwen Code's.
    context: Option<Context>,
}

/// Where an agent reads its instructions.
struct Context {
    file: &'static str,
    /// The user's folder for it, from the home folder.
    folder: &'static str,
    /// The variable that moves that folder, and the way from its value.
    moved_by: (&'static str, &'static str),
}

pub(super) struct Agent {
    /// All but the name is empty if the config file does not have the agent.
    table: AgentTable,
    known: Option<&'static Known>,
    program: Program,
}

enum Program {
    /// This binary.
    Demo(PathBuf),
    Command(OsString, Vec<OsString>),
}

/// The default agent first.
pub(super) fn chosen(flags: &Flags, home: &Path) -> anyhow::Result<Vec<Agent>> {
    let is_known = |name: &str| name == DEMO || known(name).is_some();
    let tables = config_file::read(flags.config.as_deref(), home, is_known)?;
    let mut agents = Vec::new();
    if let Some((program, args)) = flags.command.split_first() {
        // A relative path starts where it was typed, not in the workspace.
        let is_path = program.as_encoded_bytes().contains(&b'/');
        let program = if is_path { std::path::absolute(program)?.into() } else { program.clone() };
        let table = AgentTable { name: AgentName::COMMAND.to_owned(), ..AgentTable::default() };
        agents.push(Agent { table, known: None, program: Program::Command(program, args.to_vec()) });
    }
    let mut names = Vec::from_iter(flags.agent.iter().map(|name| name.to_ascii_lowercase()));
    if agents.is_empty() && names.is_empty() {
        names.extend(
            KNOWN.iter().filter(|agent| which::which(agent.command[0]).is_ok()).map(|agent| agent.name.to_owned()),
        );
    }
    names.extend(tables.iter().map(|table| table.name.clone()));
    if agents.is_empty() && names.is_empty() {
        names.push(DEMO.to_owned());
    }
    for name in names {
        if agents.iter().all(|agent| agent.name() != name) {
            agents.push(Agent::named(name, &tables)?);
        }
    }
    Ok(agents)
}

impl Agent {
    fn named(name: String, tables: &[AgentTable]) -> anyhow::Result<Self> {
        let table = tables.iter().find(|table| table.name == name).cloned();
        let table = table.unwrap_or(AgentTable { name, ..AgentTable::default() });
        let known = known(&table.name);
        let program = match (&table.program, known) {
            (Some(program), _) => Program::Command(program.into(), table.args.iter().map(Into::into).collect()),
            (None, Some(Known { command, .. })) => {
                Program::Command(command[0].into(), command[1..].iter().map(Into::into).collect())
            }
            (None, None) if table.name == DEMO => Program::Demo(std::env::current_exe()?),
            (None, None) => {
                let built_in = KNOWN.iter().map(|agent| agent.name).chain([DEMO]);
                let names = Vec::from_iter(built_in.chain(tables.iter().map(|table| table.name.as_str())));
                bail!("--agent: there is no agent {:?}; expected one of {}", table.name, names.join(", "));
            }
        };
        Ok(Self { table, known, program })
    }

    pub(super) fn name(&self) -> &str {
        &self.table.name
    }

    pub(super) fn launcher(&self, workspace: &Path, state_folder: &Path) -> ConfiguredLauncher {
        let (program, args) = match &self.program {
            Program::Demo(acpd) => (acpd.into(), vec!["demo-agent".into(), state_folder.join(DEMO).into()]),
            Program::Command(program, args) => (program.clone(), args.clone()),
        };
        let command = CommandLauncher {
            program,
            args,
            workspace: workspace.to_owned(),
            // With the name, since the start of an agent ends all that has its mark.
            owner: format!("{}#{}", state_folder.display(), self.name()),
            install: self.known.filter(|_| self.table.program.is_none()).map(|known| known.install),
        };
        command.configured(self.table.env.clone(), self.table.args.clone())
    }

    /// What it may write in the sandbox, beside its workspace.
    pub(super) fn own_paths(&self, home: &Path, workspace: &Path, state_folder: &Path) -> OwnPaths {
        // A relative value starts at the workspace, as it does for the agent.
        let moved = |name| self.own_variable(name).or_else(|| variable(name)).map(|path| workspace.join(path));
        let folder = |name, default| moved(name).unwrap_or_else(|| home.join(default));
        let mut own = OwnPaths::default();
        own.folders = match self.name() {
            "qwen" => vec![folder("QWEN_HOME", ".qwen")],
            "codex" => vec![folder("CODEX_HOME", ".codex")],
            "gemini" => vec![home.join(".gemini")],
            "claude" => vec![folder("CLAUDE_CONFIG_DIR", ".claude")],
            "opencode" => XDG_FOLDERS.map(|(name, default)| folder(name, default).join("opencode")).into(),
            DEMO => vec![state_folder.join(DEMO)],
            _ => Vec::new(),
        };
        if self.name() == "claude" && moved("CLAUDE_CONFIG_DIR").is_none() {
            own.files.push(home.join(".claude.json"));
        }
        own
    }

    /// `context_file` is that of the flag, which holds for all agents.
    pub(super) fn profile(&self, home: &Path, context_file: Option<&str>) -> std::io::Result<AgentProfile> {
        let user_folder = std::path::absolute(variable("QWEN_HOME").unwrap_or_else(|| home.join(".qwen")))?;
        let user_folder = self.own_variable("QWEN_HOME").filter(|path| path.is_absolute()).unwrap_or(user_folder);
        let context = self.known.and_then(|known| known.context.as_ref());
        let global_folder = |Context { folder, moved_by: (name, below), .. }: &Context| {
            let moved = self.own_variable(name).or_else(|| variable(name));
            moved.map_or_else(|| home.join(folder), |moved| moved.join(below).components().collect())
        };
        let context_file = context_file.or(self.table.context_file.as_deref()).or(context.map(|context| context.file));
        let layout = AgentFileLayout {
            context_file: context_file.map(str::to_owned),
            global_context_folder: context.map_or_else(|| user_folder.clone(), global_folder),
            ignores_qwen_folder: context.map(|_| self.name().to_owned()),
            user_folder,
        };
        let mut profile = AgentProfile::new(self.name().into(), layout);
        profile.mode = self.table.mode.clone();
        Ok(profile)
    }

    /// Only the program is shown, as the arguments may hold a key.
    pub(super) fn describe(&self, was_named: bool) -> String {
        match (&self.program, self.known.filter(|_| self.table.program.is_none())) {
            (Program::Demo(_), _) if was_named => "demo, which has no model".to_owned(),
            (Program::Demo(_), _) => "demo, which has no model (no other agent is on PATH; see --agent)".to_owned(),
            (_, Some(known)) if was_named => format!("{} ({})", known.name, known.command.join(" ")),
            (_, Some(known)) => format!("{} ({}), found on PATH", known.name, known.command.join(" ")),
            (Program::Command(program, _), None) if self.name() == AgentName::COMMAND => program.display().to_string(),
            (Program::Command(program, _), None) => format!("{} ({})", self.name(), program.display()),
        }
    }

    fn own_variable(&self, name: &str) -> Option<PathBuf> {
        self.table.env.iter().find(|(own, value)| own == name && !value.is_empty()).map(|(_, value)| value.into())
    }
}

fn known(name: &str) -> Option<&'static Known> {
    KNOWN.iter().find(|agent| agent.name == name)
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
