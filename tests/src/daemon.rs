use std::{
    fs::{self, Permissions},
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Output, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{Client, until, within_patience};

/// `cargo test --workspace` builds it beside the folder of the test programs.
pub fn binary(name: &str) -> PathBuf {
    let test = std::env::current_exe().expect("a test has a path");
    let path = test.ancestors().nth(2).expect("it lies in target/PROFILE/deps").join(name);
    assert!(path.exists(), "{} is missing; run `cargo test --workspace`", path.display());
    path
}

/// A daemon that has not been started.
pub struct Setup {
    _scratch: TempDir,
    pub root: PathBuf,
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub flags: Vec<String>,
    /// Empty to choose by `--agent`. By default the scripted agent.
    pub agent: Vec<String>,
    /// Of every command.
    pub env: Vec<(String, String)>,
    token: Option<String>,
    is_hub: bool,
}

pub struct Daemon {
    pub setup: Setup,
    pub client: Client,
    process: Child,
}

impl Default for Setup {
    fn default() -> Self {
        let scratch = TempDir::new().expect("a scratch folder");
        let root = scratch.path().canonicalize().expect("it exists");
        let [workspace, home] = ["workspace", "home"].map(|name| root.join(name));
        [&workspace, &home].into_iter().try_for_each(fs::create_dir).expect("scratch folders");
        let agent = vec![binary("scripted-agent").display().to_string()];
        Self {
            _scratch: scratch,
            root,
            workspace,
            home,
            flags: Vec::new(),
            agent,
            env: Vec::new(),
            token: None,
            is_hub: false,
        }
    }
}

impl Setup {
    pub fn named_agent(name: &str) -> Self {
        Self { agent: Vec::new(), ..Self::default() }.flags(["--agent", name])
    }

    /// On an embedded store, unless it is given a database.
    pub fn hub() -> Self {
        Self { is_hub: true, agent: Vec::new(), ..Self::default() }.token("owner")
    }

    pub fn flags<const N: usize>(mut self, flags: [&str; N]) -> Self {
        self.flags.extend(flags.map(str::to_owned));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// A shell script of this name, ahead of all else on PATH. Gives its path too.
    pub fn program(self, name: &str, script: &str) -> (Self, PathBuf) {
        let folder = self.root.join("bin");
        let setup = self.file(&format!("../bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(folder.join(name), Permissions::from_mode(0o755)).expect("a scratch file");
        (setup.env("PATH", &format!("{}:/usr/bin:/bin", folder.display())), folder.join(name))
    }

    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self }
    }

    /// `path` starts at the workspace.
    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().expect("a file has a folder"))
            .and_then(|()| fs::write(path, content))
            .expect("a scratch file");
        self
    }

    /// A folder beside the workspace, with a file `name.txt`. Gives its path.
    pub fn folder(&self, name: &str) -> String {
        let path = self.root.join(name);
        fs::create_dir_all(&path).and_then(|()| fs::write(path.join("name.txt"), name)).expect("a scratch folder");
        path.display().to_string()
    }

    /// Serves such a folder too.
    pub fn also_serving(self, name: &str) -> Self {
        let folder = self.folder(name);
        let is_first = !self.flags.iter().any(|flag| flag == "--workspace");
        if is_first { self.flags(["--workspace", "."]) } else { self }.flags(["--workspace", &folder])
    }

    /// The default config file, with a scripted agent of each name. It has that name in the variable `AGENT`.
    pub fn configured_agents(self, names: &[&str]) -> Self {
        let program = binary("scripted-agent");
        let table = |name: &&str| format!("[agent.{name}]\ncommand = [{program:?}]\nenv.AGENT = '{name}'\n");
        self.file("../home/.config/acpd/config.toml", names.iter().map(table).collect::<String>())
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.workspace.join(path)).ok()
    }

    /// `acpd` with these arguments, as a user in the workspace would run it.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary("acpd"));
        command
            .args(args)
            .current_dir(&self.workspace)
            .env_clear()
            .env("HOME", &self.home)
            .env("PATH", "/usr/bin:/bin")
            .envs(self.env.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    /// Gives the exit code, stdout and stderr.
    pub async fn run(&self, args: &[&str]) -> (i32, String, String) {
        Self::finish(self.command(args).spawn().expect("acpd starts")).await
    }

    pub async fn finish(child: Child) -> (i32, String, String) {
        let Output { status, stdout, stderr } =
            within_patience("acpd to exit", child.wait_with_output()).await.expect("its output");
        (status.code().unwrap_or(-1), String::from_utf8_lossy(&stdout).into(), String::from_utf8_lossy(&stderr).into())
    }

    /// Expects the start to fail with one line, and gives it.
    pub async fn refusal(&self) -> String {
        let (code, stdout, stderr) = Self::finish(self.serve().spawn().expect("acpd starts")).await;
        assert!(code > 0 && stdout.is_empty() && stderr.lines().count() == 1, "{code}: {stdout}{stderr}");
        stderr
    }

    pub async fn start(self) -> Daemon {
        let log = fs::File::create(self.root.join("log")).expect("a log file");
        let mut process =
            self.serve().stdout(log.try_clone().expect("a second handle")).stderr(log).spawn().expect("acpd starts");
        let address = async || {
            assert!(process.try_wait().expect("its status").is_none(), "the daemon exited: {}", self.log());
            Some(self.log().split_once("listening on ")?.1.split_once(char::is_whitespace)?.0.to_owned())
        };
        let client = Client::new(until("the daemon to listen", address).await, self.token.as_deref());
        Daemon { setup: self, client, process }
    }

    /// All that the latest start has printed.
    pub fn log(&self) -> String {
        fs::read_to_string(self.root.join("log")).unwrap_or_default()
    }

    /// It exists once the daemon has been started.
    pub fn state_folder(&self) -> PathBuf {
        let entries = fs::read_dir(self.home.join(".local/state/acpd")).expect("the state root");
        let mut paths = entries.flatten().map(|entry| entry.path());
        paths.find(|path| path.to_string_lossy().contains("/acpd/workspace-")).expect("a state folder")
    }

    pub fn journal(&self) -> PathBuf {
        self.state_folder().join("journal.sqlite")
    }

    fn serve(&self) -> Command {
        let mut command = self.command(&[if self.is_hub { "hub" } else { "serve" }]);
        if !self.flags.iter().any(|flag| flag == "--port") {
            command.args(["--port", "0"]);
        }
        command
            .args(&self.flags)
            .arg("--")
            .args(&self.agent)
            .envs(self.token.as_ref().map(|token| ("ACPD_TOKEN", token)));
        command
    }
}

impl Daemon {
    pub fn workspace(&self) -> &Path {
        &self.setup.workspace
    }

    /// Kills it. Its next start takes the same port.
    pub async fn kill_keeping_port(self) -> Setup {
        let port = self.client.url.rsplit(':').next().expect("a port").to_owned();
        let setup = self.kill().await;
        if setup.flags.iter().any(|flag| flag == "--port") { setup } else { setup.flags(["--port", &port]) }
    }

    /// The most memory that it has held.
    pub fn peak_megabytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id().expect("it runs")));
        let status = status.expect("its status");
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        peak.and_then(|kilobytes| kilobytes.parse::<u64>().ok()).expect("its peak") >> 10
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process.id().expect("it runs"))).expect("its descriptors").count()
    }

    /// Sends SIGTERM, and waits for the exit.
    pub async fn stop(self) -> Setup {
        self.end(Signal::TERM).await
    }

    pub async fn kill(self) -> Setup {
        self.end(Signal::KILL).await
    }

    pub async fn interrupt(self) -> Setup {
        self.end(Signal::INT).await
    }

    async fn end(mut self, signal: Signal) -> Setup {
        let pid = self.process.id().and_then(|id| Pid::from_raw(id as i32)).expect("the daemon runs");
        kill_process(pid, signal).expect("it is our child");
        within_patience("the daemon to exit", self.process.wait()).await.expect("its status");
        self.setup
    }
}

impl Deref for Daemon {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
