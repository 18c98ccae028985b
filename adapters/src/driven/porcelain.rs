//! Runs git with the repository's filters, but with no hook, monitor or diff program. It blocks.

use std::{
    ffi::OsString,
    io::{self, Read, Seek, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use acpd_ports::{ChangeError, ChangeErrorKind};

use super::programs;

pub(super) type Result<T> = std::result::Result<T, ChangeError>;

const SETTINGS: [&str; 9] = [
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "diff.suppressBlankEmpty=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "merge.verifySignatures=false",
];
/// They would make git work on another repository than the one that is meant.
const FOREIGN_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

#[derive(Clone)]
pub(super) struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

pub(super) struct Output {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub complaint: String,
}

impl Git {
    pub(super) fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), variables: Vec::new() }
    }

    pub(super) fn with(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.into()));
        git
    }

    pub(super) fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.fed(args, b"")
    }

    pub(super) fn fed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        match self.output(args, input, u64::MAX)? {
            Output { code: Some(0), bytes, .. } => Ok(bytes),
            failure => Err(failure.into_error()),
        }
    }

    /// Its output, less the end of the last line.
    pub(super) fn text(&self, args: &[&str]) -> Result<String> {
        Ok(line_of(&self.bytes(args)?))
    }

    /// For a question that git answers with "no" by exiting with 1.
    pub(super) fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        match self.output(args, b"", u64::MAX)? {
            Output { code: Some(0), bytes, .. } => Ok(Some(line_of(&bytes))),
            Output { code: Some(1), .. } => Ok(None),
            failure => Err(failure.into_error()),
        }
    }

    pub(super) fn commit_of(&self, name: &str) -> Result<Option<String>> {
        self.ask(&["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")])
    }

    /// Reads at most `max_bytes`; git ends by itself when it cannot write more.
    pub(super) fn output(&self, args: &[&str], input: &[u8], max_bytes: u64) -> Result<Output> {
        self.spawn(args, input, max_bytes).map_err(|error| failed(format!("git could not run: {error}")))
    }

    fn spawn(&self, args: &[&str], input: &[u8], max_bytes: u64) -> io::Result<Output> {
        // Files, and not pipes: nothing can block, and git finishes a write even if the daemon is killed.
        let (mut stdin, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(input).and_then(|()| stdin.rewind())?;
        let mut command = programs::command("git");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(["--no-optional-locks", "--no-pager"]);
        for name in FOREIGN_VARIABLES {
            command.env_remove(name);
        }
        command.args(args).current_dir(&self.folder).envs([("LC_ALL", "C"), ("GIT_TERMINAL_PROMPT", "0")]);
        command.envs(self.variables.iter().cloned()).process_group(0);
        let mut child = command.stdin(stdin).stdout(Stdio::piped()).stderr(stderr.try_clone()?).spawn()?;
        let (mut bytes, mut complaint) = (Vec::new(), Vec::new());
        let read = child.stdout.take().map(|stdout| stdout.take(max_bytes).read_to_end(&mut bytes));
        let code = child.wait()?.code();
        read.transpose()?;
        stderr.rewind().and_then(|()| stderr.take(2048).read_to_end(&mut complaint))?;
        Ok(Output { code, bytes, complaint: String::from_utf8_lossy(&complaint).trim().to_owned() })
    }
}

impl Output {
    pub(super) fn into_error(self) -> ChangeError {
        failed(format!("git failed: {}", self.complaint))
    }
}

pub(super) fn failed(cause: impl ToString) -> ChangeError {
    ChangeErrorKind::Failed.because(cause.to_string())
}

/// The fields of an output that `-z` has parted.
pub(super) fn fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub(super) fn shown(field: &[u8]) -> String {
    String::from_utf8_lossy(field).into_owned()
}

fn line_of(bytes: &[u8]) -> String {
    shown(bytes.strip_suffix(b"\n").unwrap_or(bytes))
}
