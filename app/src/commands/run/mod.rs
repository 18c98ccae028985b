//! `acpd run`: one turn for a script. Nothing waits for a person.

mod report;

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use acpd_core::session::{AcceptedPrompt, PendingInteraction};
use acpd_ports::{PromptId, RawJson};
use anyhow::Context;
use report::Report;
use reqwest::Method;
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};

use super::{
    checkout, choice,
    message::Message,
    permission::{Verdict, cast, vote_for},
    printer::{Printer, View},
    prompt::PATIENCE,
    setup::Oversight,
};
use crate::{
    cli::{BAD_USAGE, INTERRUPTED, RunOptions, TERMINATED, TIMED_OUT, Unattended},
    client::{Client, Follower, SessionRef, is_not_found},
    serve::PrivateDaemon,
    state, terminal,
};

// Together these stay below the 15 s in which a stopped run ends.
const CANCEL_LIMIT: Duration = Duration::from_secs(3);
const CLOSE_LIMIT: Duration = Duration::from_secs(2);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(9);

/// All that has been started so far, and must be ended.
struct Run {
    options: RunOptions,
    private: Option<PrivateDaemon>,
    session: Option<(Client, SessionRef)>,
    turn: Option<(Follower, PromptId)>,
    /// `None` with `--json`.
    printer: Option<Printer>,
    report: Report,
}

pub(crate) async fn run(options: RunOptions) -> anyhow::Result<ExitCode> {
    let stop = stop_signal(options.timeout)?;
    let printer = (!options.json).then(|| Printer::new(View::Answer));
    let mut run = Run { options, private: None, session: None, turn: None, printer, report: Report::default() };
    let served = run.serving_daemon();
    let mut forced_code = None;
    if let (Ok(Some(_)), Some(flag)) = (&served, run.options.daemon.first_fixed_at_start()) {
        let cause =
            format!("{flag} cannot apply, as a daemon serves this workspace; pass --state-dir to run beside it");
        (forced_code, run.report.error) = (Some(BAD_USAGE), Some(cause));
    } else {
        tokio::select! {
            outcome = async { run.perform(served?).await } => {
                if let Err(error) = outcome {
                    run.report.error = Some(format!("{error:#}"));
                }
            }
            (code, cause) = stop => {
                // An agent that does not follow is ended below.
                drop(timeout(CANCEL_LIMIT, run.cancel()).await);
                (forced_code, run.report.error) = (Some(code), Some(cause.to_owned()));
            }
        }
    }
    run.end_all().await;

    match &mut run.printer {
        Some(printer) => printer.end_line()?,
        None => writeln!(io::stdout(), "{}", terminal::tame_json(RawJson::of(&run.report).as_str()))?,
    }
    let (code, cause) = run.report.exit_code();
    if let Some(cause) = &cause {
        terminal::fail(cause);
    }
    Ok(forced_code.unwrap_or(code).into())
}

/// Gives the exit code, and the cause.
fn stop_signal(limit: Option<Duration>) -> io::Result<impl Future<Output = (u8, &'static str)>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let time_is_up = sleep(limit.unwrap_or(Duration::MAX));
    Ok(async move {
        tokio::select! {
            biased;
            _ = interrupt.recv() => (INTERRUPTED, "the run was interrupted"),
            _ = terminate.recv() => (TERMINATED, "the run was terminated"),
            () = time_is_up => (TIMED_OUT, "the run has reached its --timeout"),
        }
    })
}

impl Run {
    /// A daemon of a folder above counts, unless this one is named or is another checkout.
    fn serving_daemon(&self) -> anyhow::Result<Option<Client>> {
        let target = &self.options.target;
        let (root, folder) = (state::root(target.state_dir.as_deref())?, target.folder()?);
        let is_served = |workspace| state::holder_of(&state::folder_of(&root, workspace)).is_some();
        let covers = |workspace: &std::path::Path| {
            workspace == folder || (target.workspace.is_empty() && checkout::refuse_another(&folder, workspace).is_ok())
        };
        let has_daemon = target.url.is_some() || folder.ancestors().find(|above| is_served(above)).is_some_and(covers);
        has_daemon.then(|| Client::new(target)).transpose()
    }

    async fn perform(&mut self, served: Option<Client>) -> anyhow::Result<()> {
        let (options, parts) = (&self.options, self.options.message.clone());
        let message = tokio::task::spawn_blocking(move || Message::read(&parts)).await??;
        let client = match served {
            Some(client) => client,
            None => {
                let (folder, state_dir) = (options.target.folder()?, options.target.state_dir.as_deref());
                let daemon = self.private.insert(PrivateDaemon::start(&options.daemon, &folder, state_dir).await?);
                Client::on_socket(&daemon.socket(), daemon.token.clone(), &options.target)?
            }
        };
        let agent = options.daemon.agent.as_deref().map(str::to_ascii_lowercase);
        let body = json!({ "sessionScope": "thread", "agent": agent, "approvalMode": options.settings.mode });
        let opened = choice::create(&client, client.workspace().await?.id, &body).await?;
        self.report.session_id = Some(opened.session.id.clone());
        self.session = Some((client.clone(), opened.session.clone()));

        let oversight =
            if options.permissions == Unattended::Allow { Oversight::Indifferent } else { Oversight::Wanted };
        let blocks = opened.set_up(&client, &message, &options.settings, oversight).await?;
        let accepted: AcceptedPrompt =
            client.post(&opened.session.route("prompt"), &json!({ "prompt": blocks })).await?;
        let position = (accepted.last_event_id, accepted.event_epoch);
        self.turn = Some((Follower::new(client, opened.session, position, Some(PATIENCE)), accepted.prompt_id));
        self.follow().await
    }

    /// To the end of the turn, if there is one.
    async fn follow(&mut self) -> anyhow::Result<()> {
        let (Some((follower, prompt)), Some((_, session))) = (&mut self.turn, &self.session) else { return Ok(()) };
        loop {
            let event = follower.next().await?.context("the session was closed before the turn had ended")?;
            if event.prompt_id.as_ref() != Some(prompt) {
                continue;
            }
            let has_ended = self.report.take(&event);
            self.printer.as_mut().map(|printer| printer.print(&event, &[])).transpose()?;
            if has_ended {
                return Ok(());
            }
            if let Some(request) = follower.open_request(&event).await? {
                settle(&follower.client, session, &request, self.options.permissions).await?;
            }
        }
    }

    async fn cancel(&mut self) -> anyhow::Result<()> {
        if let Some((client, session)) = &self.session {
            client.call(Method::POST, &session.route("cancel")).await?;
        }
        self.follow().await
    }

    async fn end_all(&mut self) {
        let follower = self.turn.take().map(|(follower, _)| follower);
        if let Some((first_client, session)) = self.session.take() {
            // After a restart the daemon may have another port.
            let client = follower.map_or(first_client, |follower| follower.client);
            // A session that stays open is closed once it is idle.
            drop(timeout(CLOSE_LIMIT, client.call(Method::DELETE, &session.own_route())).await);
        }
        if let Some(daemon) = self.private.take() {
            // What is left dies with this process.
            drop(timeout(SHUTDOWN_LIMIT, daemon.stop()).await);
        }
    }
}

/// A question is declined, and so is what cannot be allowed just once.
async fn settle(
    client: &Client,
    session: &SessionRef,
    request: &PendingInteraction,
    permissions: Unattended,
) -> anyhow::Result<()> {
    let may_allow = permissions == Unattended::Allow && request.questions.is_none();
    let allowance = vote_for(request, Verdict::Allow(Vec::new())).ok().filter(|_| may_allow);
    let vote = allowance.map_or_else(|| vote_for(request, Verdict::Deny), Ok)?;
    match cast(client, session, request, &vote).await {
        Err(error) if !is_not_found(&error) => Err(error.context("the agent's request cannot be answered")),
        _ => Ok(()),
    }
}
