//! `acpd prompt`: one turn, from its prompt to its end.

use std::{
    collections::VecDeque,
    future::pending,
    io::{self, IsTerminal, Write},
    process::ExitCode,
    time::Duration,
};

use acpd_core::session::{AcceptedPrompt, PendingInteraction, Vote};
use acpd_ports::PromptId;
use anyhow::{Context, bail};
use futures_util::{FutureExt, future::LocalBoxFuture};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    choice::{ALLOW_LOSS, RELOAD_FAILED, open_session},
    message::Message,
    permission::{Keyboard, Verdict, cast, vote_for},
    printer::{Printer, View, show_request, text},
    setup::{Opened, Oversight},
};
use crate::{
    cli::{INTERRUPTED, Permissions, PromptOptions},
    client::{Client, Event, Follower, Refused, SessionRef, is_not_found},
    terminal::{self, DIM, PLAIN},
};

/// How long the daemon may be away in the middle of a turn.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

struct TurnWatcher {
    follower: Follower,
    session: SessionRef,
    /// How the user names the session in another command.
    handle: String,
    prompt: PromptId,
    permissions: Permissions,
    printer: Printer,
    shows_json: bool,
    /// The requests to ask about. The first is on the screen.
    questions: VecDeque<PendingInteraction>,
}

pub(crate) async fn prompt(options: PromptOptions) -> anyhow::Result<ExitCode> {
    let client = Client::for_session(&options.target, options.session.as_deref())?;
    let message = Message::read(&options.message)?;
    let is_attended = io::stdin().is_terminal() && io::stderr().is_terminal();
    let permissions = options.permissions.unwrap_or(if is_attended { Permissions::Ask } else { Permissions::Wait });
    let (opened, handle) = open_session(&client, &options).await?;
    let blocks = set_up(&client, &opened, &message, &options, permissions).await?;
    let (session, is_stdin_free) = (opened.session, message.is_stdin_free);

    let mut interrupts = signal(SignalKind::interrupt())?;
    if options.interrupt {
        client.call(Method::POST, &session.route("cancel")).await?;
    }
    let body = json!({ "prompt": blocks, "allowContextLoss": options.allow_context_loss });
    let accepted: AcceptedPrompt = client.post(&session.route("prompt"), &body).await?;
    if options.detach {
        if options.permissions.is_some_and(|permissions| permissions != Permissions::Wait) {
            terminal::note(PLAIN, "With --detach nobody answers here: a request waits for `acpd approve`.");
        }
        writeln!(io::stdout(), "{}", terminal::tame(session.id.as_str()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut turn = TurnWatcher {
        follower: Follower::new(
            client,
            session.clone(),
            (accepted.last_event_id, accepted.event_epoch),
            Some(PATIENCE),
        ),
        session,
        handle,
        prompt: accepted.prompt_id,
        permissions,
        printer: Printer::new(if options.json { View::Json } else { View::Answer }),
        shows_json: options.json,
        questions: VecDeque::new(),
    };
    let keyboard = std::cell::LazyCell::new(|| tokio::sync::Mutex::new(Keyboard::open(is_stdin_free)));
    let mut asking: Option<(PendingInteraction, LocalBoxFuture<'_, Option<Vote>>)> = None;
    let mut is_cancelled = false;
    loop {
        if asking.as_ref().map(|(request, _)| &request.request_id)
            != turn.questions.front().map(|request| &request.request_id)
        {
            let keyboard = &keyboard;
            let ask =
                |request: PendingInteraction| async move { keyboard.lock().await.ask(&request).await }.boxed_local();
            asking = turn.questions.front().map(|request| (request.clone(), ask(request.clone())));
        }
        let answer = async {
            match &mut asking {
                Some((_, answer)) => answer.await,
                None => pending().await,
            }
        };
        tokio::select! {
            event = turn.follower.next() => {
                let event = event?.context("the session was closed before the turn had ended")?;
                match turn.take(&event).await? {
                    Some(_) if is_cancelled => return Ok(INTERRUPTED.into()),
                    Some(reason) if reason == "end_turn" => return Ok(ExitCode::SUCCESS),
                    Some(reason) => bail!("the turn ended with {reason}"),
                    None => {}
                }
            }
            vote = answer => {
                asking = None;
                if let Some(request) = turn.questions.pop_front() {
                    turn.answer(&request, vote).await?;
                }
            }
            _ = interrupts.recv() => {
                if std::mem::replace(&mut is_cancelled, true) {
                    return Ok(INTERRUPTED.into());
                }
                turn.cancel().await?;
            }
        }
    }
}

/// A session that this command has created for nothing is closed again.
async fn set_up(
    client: &Client,
    opened: &Opened,
    message: &Message,
    options: &PromptOptions,
    permissions: Permissions,
) -> anyhow::Result<Vec<Value>> {
    let is_overseen = matches!(permissions, Permissions::Ask | Permissions::Deny);
    let oversight = if is_overseen { Oversight::Wanted } else { Oversight::Indifferent };
    let blocks = opened.set_up(client, message, &options.settings, oversight).await;
    if blocks.is_err() && options.new && options.worktree.is_none() {
        // The first failure is the one to tell.
        drop(client.call(Method::DELETE, &opened.session.own_route()).await);
    }
    blocks
}

impl TurnWatcher {
    /// Gives the stop reason at the turn's end.
    async fn take(&mut self, event: &Event) -> anyhow::Result<Option<String>> {
        if event.prompt_id.as_ref() != Some(&self.prompt) && event.kind != "agent_context_lost" {
            return Ok(None);
        }
        let request = self.follower.open_request(event).await?;
        self.printer.print(event, request.as_slice())?;
        if let Some(request) = request {
            self.meet(request).await?;
        }
        match event.kind.as_str() {
            "turn_complete" => return Ok(Some(text(&event.data, "stopReason"))),
            "turn_error" => {
                self.printer.end_line()?;
                let advice = (text(&event.data, "code") == RELOAD_FAILED).then(|| format!("; {ALLOW_LOSS}"));
                bail!("the turn failed: {}{}", text(&event.data, "message"), advice.unwrap_or_default());
            }
            "permission_resolved" => {
                self.questions.retain(|request| request.request_id.as_str() != text(&event.data, "requestId"))
            }
            _ => {}
        }
        Ok(None)
    }

    async fn meet(&mut self, request: PendingInteraction) -> anyhow::Result<()> {
        match self.permissions {
            // A question is no approval, even if it has nothing to fill in.
            Permissions::Allow if request.questions.is_some() => self.answer(&request, None).await,
            Permissions::Allow => self.answer(&request, vote_for(&request, Verdict::Allow(Vec::new())).ok()).await,
            Permissions::Deny => self.answer(&request, vote_for(&request, Verdict::Deny).ok()).await,
            Permissions::Wait => self.answer(&request, None).await,
            Permissions::Ask => {
                if self.shows_json {
                    show_request(&request);
                }
                self.questions.push_back(request);
                Ok(())
            }
        }
    }

    /// With no vote, or no right to cast one, the request is left to another client.
    async fn answer(&mut self, request: &PendingInteraction, vote: Option<Vote>) -> anyhow::Result<()> {
        if let Some(vote) = vote {
            match cast(&self.follower.client, &self.session, request, &vote).await {
                Err(error) if Refused::has_code(&error, "invalid_answer") => {
                    terminal::fail(&format!("{error:#}"));
                    self.questions.push_front(request.clone());
                    return Ok(());
                }
                Err(error) if !is_not_found(&error) => terminal::fail(&format!("{error:#}")),
                _ => return Ok(()),
            }
        }
        let (id, url) = (&self.handle, self.follower.client.url());
        let answers = " --answer TEXT".repeat(request.questions.as_ref().map_or(0, Vec::len));
        terminal::note(
            PLAIN,
            &format!(
                "Waiting. Run `acpd approve {id}{answers}` or `acpd deny {id}`, or open {url}/#/session/{}",
                self.session.id
            ),
        );
        Ok(())
    }

    /// Withdraws this prompt only, so another client's running turn goes on.
    async fn cancel(&mut self) -> anyhow::Result<()> {
        self.printer.end_line()?;
        terminal::note(DIM, "Cancelling…");
        self.follower
            .client
            .call(Method::DELETE, &self.session.route(&format!("pending-prompts/{}", self.prompt)))
            .await
            .map(drop)
    }
}
