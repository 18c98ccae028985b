//! Confines an agent, and all that it starts, with bubblewrap.
//!
//! `view` works out what the agent sees, `links` follows paths without trusting what an agent may have put there, and
//! `bubblewrap` turns a view into a command line.

mod bubblewrap;
mod links;
mod settings;
mod view;

use std::{
    env,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use acpd_ports::{AgentError, AgentLauncher, AgentProcess};
use async_trait::async_trait;
use links::Suspects;
pub use settings::{OwnPaths, SandboxSettings};
use view::{Tenant, View};

use super::{
    child::{self, ConfiguredLauncher, Invocation, ProcessLauncher},
    programs,
};
use crate::{pool::on_pool, sync::lock};

/// One for all agents and workspaces of a daemon.
#[derive(Clone)]
pub struct Sandbox {
    settings: Arc<SandboxSettings>,
    /// Every place that some agent can write.
    writable: Arc<Mutex<Vec<PathBuf>>>,
}

#[derive(Clone)]
pub struct SandboxedLauncher {
    sandbox: Sandbox,
    inner: ConfiguredLauncher,
    tenant: Tenant,
}

impl Sandbox {
    /// Refuses settings that cannot hold.
    pub fn new(settings: SandboxSettings) -> Result<Self, String> {
        if !crate::platform::HAS_SANDBOX {
            return Err("--sandbox needs Linux, since bubblewrap exists only there".to_owned());
        }
        for (flag, paths) in [("--sandbox-read", &settings.readable), ("--sandbox-write", &settings.writable)] {
            if let Some(missing) = paths.iter().find(|path| !path.exists()) {
                return Err(format!("{flag}: {} does not exist", missing.display()));
            }
        }
        let writable = Arc::new(Mutex::new(settings.writable.clone()));
        Ok(Self { settings: Arc::new(settings), writable })
    }

    /// Refuses a workspace that cannot be confined. From now on, no link and no program in it is trusted, nor in `others`.
    pub fn admit(&self, workspace: &Path, others: impl IntoIterator<Item = PathBuf>) -> Result<(), String> {
        self.settings.check_writable("the workspace", workspace)?;
        let mut writable = lock(&self.writable);
        writable.extend(others.into_iter().chain([workspace.to_owned()]));
        writable.sort();
        writable.dedup();
        drop(writable);
        programs::search_only(self.suspects().trusted_search_path());
        Ok(())
    }

    /// Fails with the cause unless an agent could be confined. Call it once the workspaces are admitted.
    pub fn try_out(&self) -> Result<(), String> {
        let suspects = self.suspects();
        for path in self.settings.writable.iter().filter_map(|path| suspects.follow(path).trusted()) {
            self.settings.check_writable("--sandbox-write", &path.real)?;
        }
        bubblewrap::try_out(&suspects)
    }

    /// `worktrees` is the real path of the folder for those of its workspace.
    pub fn confine(&self, inner: ConfiguredLauncher, worktrees: PathBuf, own: OwnPaths) -> SandboxedLauncher {
        let tenant = Tenant { workspace: inner.0.workspace.clone().into(), worktrees, own };
        SandboxedLauncher { sandbox: self.clone(), inner, tenant }
    }

    fn suspects(&self) -> Suspects {
        Suspects::at(&lock(&self.writable))
    }
}

impl SandboxedLauncher {
    /// It blocks.
    fn confined(&self) -> Result<Invocation, String> {
        let (agent, suspects) = (&self.inner.0, self.sandbox.suspects());
        let program = agent.locate()?;
        self.tenant.make_folders(&suspects)?;
        let mut view = View::of(&self.sandbox.settings, &self.tenant, &suspects)?;
        let folders = Vec::from_iter(env::split_paths(&agent.variable("PATH").unwrap_or_default()));
        let rustup = agent.variable("RUSTUP_HOME").map(PathBuf::from);
        view.add_tools(&program, &folders, rustup);
        bubblewrap::around(agent, &program, &view.finished(), &suspects)
    }
}

#[async_trait]
impl AgentLauncher for SandboxedLauncher {
    async fn launch(&self) -> Result<AgentProcess, AgentError> {
        child::launch(&self.invocation().await?).await
    }

    async fn may_write(&self, path: &Path) -> bool {
        let (Self { sandbox, tenant, .. }, path) = (self.clone(), path.to_owned());
        on_pool(move || {
            View::of(&sandbox.settings, &tenant, &sandbox.suspects()).is_ok_and(|view| view.can_write(&path))
        })
        .await
    }

    fn advice(&self) -> Option<&'static str> {
        Some("It ran in the sandbox. If it lacks a file or a folder, show it that with --sandbox-read.")
    }
}

#[async_trait]
impl ProcessLauncher for SandboxedLauncher {
    async fn invocation(&self) -> Result<Invocation, AgentError> {
        let launcher = self.clone();
        on_pool(move || launcher.confined()).await.map_err(AgentError::CannotStart)
    }

    fn fingerprint(&self) -> String {
        let SandboxSettings { readable, writable, .. } = &*self.sandbox.settings;
        let [readable, writable] = [readable, writable]
            .map(|paths| paths.iter().map(|path| path.as_os_str()).collect::<std::collections::BTreeSet<_>>());
        child::fingerprint_of(&(self.inner.fingerprint(), readable, writable))
    }
}
