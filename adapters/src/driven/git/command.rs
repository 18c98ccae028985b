//! Runs git so that it starts no program which the repository names, and writes nothing.

use std::{path::Path, process::Stdio, time::Duration};

use acpd_ports::GitError;
use tokio::{io::AsyncReadExt, process::Command, time::timeout};

use crate::driven::programs;

const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: u64 = 32 << 20;
/// They go on the command line, which every git heeds. An old git would run a monitor named `false`, so that is empty.
const SETTINGS: [&str; 5] = [
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "protocol.allow=never",
    "diff.autoRefreshIndex=false",
    "diff.suppressBlankEmpty=false",
];
const FILTER_SETTINGS: [&str; 4] = ["clean=", "smudge=", "process=", "required=false"];
/// The scopes of configuration that are not the repository's.
const USERS_SCOPES: [&str; 3] = ["system", "global", "command"];

pub(super) struct Git<'a> {
    folder: &'a Path,
    settings: Vec<String>,
}

impl<'a> Git<'a> {
    pub(super) fn anywhere(folder: &'a Path) -> Self {
        Self { folder, settings: SETTINGS.map(str::to_owned).into() }
    }

    /// Fails unless `folder` is in a work tree. Filter drivers have no common switch, so each that the repository
    /// configures is turned off by name. The user's own stay.
    pub(super) async fn in_repository(folder: &'a Path) -> Result<Self, GitError> {
        let mut git = Self::anywhere(folder);
        match git.run(&["rev-parse", "--is-inside-work-tree"]).await {
            Ok(answer) if answer.trim() == "true" => {}
            Err(error) if !error.0.contains("not a git repository") => return Err(error),
            _ => return Err(GitError("the workspace is not in a git repository".to_owned())),
        }
        let listing = git.run(&["config", "--list", "--show-scope", "--name-only", "--null"]).await.map_err(
            |GitError(cause)| {
                GitError(format!(
                    "the repository's settings cannot be told from yours, which takes git 2.26 or later ({cause})"
                ))
            },
        )?;
        let mut fields = listing.split('\0');
        while let (Some(scope), Some(key)) = (fields.next(), fields.next()) {
            if let Some(driver) = driver_of(key).filter(|_| !USERS_SCOPES.contains(&scope)) {
                if driver.contains([char::REPLACEMENT_CHARACTER, '=']) {
                    return Err(GitError(format!("the repository has a filter that cannot be turned off, {driver:?}")));
                }
                git.settings.extend(FILTER_SETTINGS.map(|setting| format!("filter.{driver}.{setting}")));
            }
        }
        Ok(git)
    }

    pub(super) async fn run(&self, args: &[&str]) -> Result<String, GitError> {
        Ok(String::from_utf8_lossy(&self.bytes_of(args).await?).into_owned())
    }

    pub(super) async fn bytes_of(&self, args: &[&str]) -> Result<Vec<u8>, GitError> {
        let mut command = Command::from(programs::command("git"));
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        command.args(["--no-optional-locks", "--no-pager", "--literal-pathspecs"]).args(args).current_dir(self.folder);
        // A partial clone would fetch what it lacks, by a command of the repository's choice.
        command.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", ""), ("LC_ALL", "C")]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        match timeout(TIME_LIMIT, output_of(command)).await {
            Ok(Ok(outcome)) => outcome.map_err(GitError),
            Ok(Err(error)) => Err(GitError(format!("git could not run: {error}"))),
            Err(_) => Err(GitError(format!("git took more than {} s", TIME_LIMIT.as_secs()))),
        }
    }
}

/// The filter whose programs this setting chooses. Git LFS runs the extensions that a repository names.
fn driver_of(key: &str) -> Option<&str> {
    if key.starts_with("lfs.extension.") {
        return Some("lfs");
    }
    Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0)
}

/// Its output, or its complaint.
async fn output_of(mut command: Command) -> std::io::Result<Result<Vec<u8>, String>> {
    let mut child = command.spawn()?;
    let (stdout, mut bytes) = (child.stdout.take(), Vec::new());
    let read = async {
        match stdout {
            Some(stdout) => stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await,
            None => Ok(0),
        }
    };
    let (size, end) = tokio::try_join!(read, child.wait_with_output())?;
    Ok(match end.status.success() {
        _ if size as u64 == MAX_OUTPUT_BYTES => Err("git's answer is larger than 32 MiB".to_owned()),
        true => Ok(bytes),
        false => Err(format!("git: {}", String::from_utf8_lossy(&end.stderr).lines().next().unwrap_or("it failed"))),
    })
}
