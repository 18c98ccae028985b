//! How the agents of a workspace are started on this machine.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use acpd_adapters::{ConfiguredLauncher, Keepers, KeepingLauncher, ProcessLauncher, Sandbox};
use acpd_ports::{AgentLauncher, AgentName};

use super::agents::Agent;
use crate::state;

pub(super) struct Machine {
    pub home: PathBuf,
    pub state_root: PathBuf,
    pub worktrees_root: PathBuf,
    pub agents: Vec<Agent>,
    pub sandbox: Option<Sandbox>,
    /// `None` if agents end with the daemon.
    pub keeping: Option<Keeping>,
    /// `None` if checkpoints are off.
    pub checkpoint_bytes: Option<u64>,
    /// They run outside the sandbox.
    pub notify_programs: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
pub(super) struct Keeping {
    /// With no daemon. `None` is for ever.
    pub for_at_most: Option<Duration>,
}

impl Machine {
    /// Refuses a workspace that the sandbox cannot confine.
    pub(super) fn admit(&self, root: &Path) -> Result<(), String> {
        let Some(sandbox) = &self.sandbox else { return Ok(()) };
        let is_inside = |program: &&PathBuf| {
            program.is_absolute()
                && (program.starts_with(root) || state::real_path(program).is_ok_and(|real| real.starts_with(root)))
        };
        if let Some(program) = self.notify_programs.iter().find(is_inside) {
            return Err(format!(
                "--notify-command: a confined agent could rewrite {}; move it out of the workspace",
                program.display()
            ));
        }
        let own = self.agents.iter().flat_map(|agent| agent.own_paths(&self.home, root, &self.state_of(root)).folders);
        sandbox.admit(root, own.chain([self.worktrees_root.clone()]))
    }

    pub(super) fn check_workspaces(&self, roots: &[PathBuf]) -> anyhow::Result<()> {
        roots.iter().try_for_each(|root| self.admit(root)).map_err(anyhow::Error::msg)
    }

    /// Fails unless agents can be started in `roots` as they should be.
    pub(super) fn prepare(&self, roots: &[PathBuf]) -> anyhow::Result<()> {
        if let Some(sandbox) = &self.sandbox {
            self.check_workspaces(roots)?;
            sandbox.try_out().map_err(anyhow::Error::msg)?;
        }
        if self.sandbox.is_some() || self.keeping.is_some() {
            // What the daemon has inherited must neither enter a sandbox nor outlive the daemon.
            close_fds::set_fds_cloexec(3, &[]);
        }
        Ok(())
    }

    /// The bare command.
    pub(super) fn command(&self, name: &AgentName, root: &Path) -> ConfiguredLauncher {
        self.agent(name).launcher(root, &self.state_of(root))
    }

    pub(super) fn launcher(&self, name: &AgentName, root: &Path) -> Arc<dyn AgentLauncher> {
        match self.kept(name, root) {
            Some(kept) => Arc::new(kept),
            None => self.confined(name, root),
        }
    }

    pub(super) fn keepers(&self, root: &Path) -> Keepers {
        let launchers = self.agents.iter().filter_map(|agent| self.kept(&agent.name().into(), root));
        Keepers::new(&self.state_of(root), launchers.collect())
    }

    fn kept(&self, name: &AgentName, root: &Path) -> Option<KeepingLauncher> {
        let Keeping { for_at_most } = self.keeping?;
        Some(KeepingLauncher::new(self.confined(name, root), name.clone(), &self.state_of(root), for_at_most))
    }

    fn confined(&self, name: &AgentName, root: &Path) -> Arc<dyn ProcessLauncher> {
        let command = self.command(name, root);
        let Some(sandbox) = &self.sandbox else { return Arc::new(command) };
        let own = self.agent(name).own_paths(&self.home, root, &self.state_of(root));
        Arc::new(sandbox.confine(command, state::folder_of(&self.worktrees_root, root), own))
    }

    fn agent(&self, name: &AgentName) -> &Agent {
        self.agents.iter().find(|agent| agent.name() == name.as_str()).expect("the core knows no other agents")
    }

    fn state_of(&self, root: &Path) -> PathBuf {
        state::folder_of(&self.state_root, root)
    }
}
