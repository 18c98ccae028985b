//! Waits for the agent's exit, or brings it about, and then leaves nothing of it running.

use std::{os::unix::process::ExitStatusExt, time::Duration};

use acpd_ports::AgentExit;
use process_wrap::tokio::ChildWrapper;
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};

use super::{family::Family, stderr::StderrTail};

/// For stderr to end, once all who could write to it have been killed.
const STDERR_PATIENCE: Duration = Duration::from_millis(200);

/// How long an agent that has closed its output may take to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(in crate::driven) struct Supervisor {
    stop: mpsc::Sender<Stop>,
    exit: watch::Receiver<Option<AgentExit>>,
}

#[derive(Default)]
struct Stop {
    grace: Duration,
    fault: Option<&'static str>,
}

impl Supervisor {
    pub(super) fn watch(mut child: Box<dyn ChildWrapper>, mut family: Family, mut stderr: StderrTail) -> Self {
        let (stop, mut stops) = mpsc::channel::<Stop>(1);
        let (announce, exit) = watch::channel(None);
        tokio::spawn(async move {
            let stop = tokio::select! {
                _ = child.wait() => Stop::default(),
                stop = stops.recv() => stop.unwrap_or_default(),
            };
            if !stop.grace.is_zero() {
                family.ask_to_end().await;
                // Whoever is still there after that is killed.
                drop(timeout(stop.grace, child.wait()).await);
            }
            family.end().await;
            let status = child.wait().await.ok();
            drop(timeout(STDERR_PATIENCE, stderr.ended()).await);
            announce.send_replace(Some(AgentExit {
                code: status.and_then(|status| status.code()),
                signal: status.and_then(|status| status.signal()).map(signal_name),
                fault: stop.fault.map(str::to_owned),
                stderr_tail: stderr.text(),
            }));
        });
        Self { stop, exit }
    }

    /// Only the first call counts.
    pub(in crate::driven) fn stop(&self, grace: Duration, fault: Option<&'static str>) {
        drop(self.stop.try_send(Stop { grace, fault }));
    }

    /// For an agent whose output has ended.
    pub(in crate::driven) async fn exited_after_output(&self) -> AgentExit {
        if timeout(EXIT_PATIENCE, self.exited()).await.is_err() {
            self.stop(Duration::ZERO, Some("it closed its output"));
        }
        self.exited().await
    }

    pub(in crate::driven) async fn exited(&self) -> AgentExit {
        self.exit.clone().wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone()).unwrap_or_default()
    }
}

fn signal_name(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}
