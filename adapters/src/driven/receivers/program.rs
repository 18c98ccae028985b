//! A program that gets each notice on stdin. It has no shell and no arguments, so a notice stays text.

use std::{io, path::PathBuf, process::Stdio};

use acpd_ports::NoticeReceiver;
use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::driven::programs;

pub struct NotifyProgram(pub PathBuf);

/// Ends an attempt that is given up, with all that it has started.
struct Attempt(Option<Pid>);

#[async_trait]
impl NoticeReceiver for NotifyProgram {
    fn key(&self) -> String {
        format!("program {}", self.0.display())
    }

    fn name(&self) -> String {
        self.0.display().to_string()
    }

    async fn deliver(&self, _id: &str, json: &str) -> Result<(), String> {
        let run = async {
            let mut command = Command::from(programs::command(&self.0));
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
            let mut child = command.spawn()?;
            let mut attempt = Attempt(child.id().and_then(|id| Pid::from_raw(id as i32)));
            if let Some(mut stdin) = child.stdin.take() {
                // A program need not read its input.
                drop(stdin.write_all(format!("{json}\n").as_bytes()).await);
            }
            let status = child.wait().await?;
            attempt.0 = None;
            io::Result::Ok(status)
        };
        match run.await {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(format!("it ended with {status}")),
            Err(error) => Err(format!("it cannot be run: {error}")),
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            // It may have ended just now.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
