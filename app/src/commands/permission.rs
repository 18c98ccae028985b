//! Answering the agent's requests: `approve`, `deny`, and the question on the terminal.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Write},
};

use acpd_core::session::{Outcome, PendingInteraction, SessionSummary, Vote};
use acpd_ports::{RawJson, RawObject};
use anyhow::{Context, bail, ensure};
use tokio::sync::mpsc;

use super::{printer::text, steer};
use crate::{
    cli::SessionChoice,
    client::{Client, SessionRef, choose, encoded, short_id},
    terminal::{self, BOLD, PLAIN},
};

pub(super) enum Verdict {
    /// With the answers, if the agent asks questions.
    Allow(Vec<String>),
    Deny,
}

/// The lines that the user types.
pub(super) struct Keyboard(mpsc::Receiver<String>);

/// `message` then goes to the agent, as `acpd steer` sends it.
pub(super) async fn settle(choice: SessionChoice, verdict: Verdict, message: Option<String>) -> anyhow::Result<()> {
    let client = Client::for_session(&choice.target, choice.prefix.as_deref())?;
    let sessions = client.candidates(choice.prefix.as_deref()).await?;
    let session = choose(&sessions, choice.prefix.as_deref())?;
    let Some(request) = session.pending_interactions.first() else {
        let id = |session: &SessionSummary| short_id(&sessions, &session.session_id);
        let others: Vec<_> = sessions.iter().filter(|other| other.pending_interaction_count > 0).map(id).collect();
        let hint = if others.is_empty() { String::new() } else { format!("; these do: {}", others.join(", ")) };
        bail!("the session {} waits for no approval{hint}", id(session));
    };
    let done = if matches!(verdict, Verdict::Deny) { "Denied" } else { "Approved" };
    cast(&client, &SessionRef::of(session)?, request, &vote_for(request, verdict)?).await?;
    terminal::note(PLAIN, &format!("{done}: {}", request.title.as_deref().unwrap_or("the request")));
    match message {
        Some(message) => steer::send(&client, session, &message).await,
        None => Ok(()),
    }
}

/// Options are chosen by kind, and never one that lasts beyond this request.
pub(super) fn vote_for(request: &PendingInteraction, verdict: Verdict) -> anyhow::Result<Vote> {
    let of_kind = |kind| {
        request
            .options
            .iter()
            .find(|option| option.kind == kind)
            .map(|option| Outcome::Selected { option_id: option.option_id.clone() })
    };
    let Verdict::Allow(answers) = verdict else {
        return Ok(Vote { outcome: of_kind("reject_once").unwrap_or(Outcome::Cancelled), answers: None });
    };
    let questions = request.questions.as_deref().unwrap_or_default();
    let asked: Vec<_> = questions.iter().map(|question| text(question, "question")).collect();
    ensure!(
        answers.len() == asked.len(),
        "the agent has {} question(s); give --answer once for each. {}",
        asked.len(),
        asked.join(" ")
    );
    let answers: RawObject = questions
        .iter()
        .zip(answers)
        .map(|(question, answer)| (text(question, "answerKey"), RawJson::of(&answer)))
        .collect();
    let outcome = of_kind("allow_once")
        .context("the agent offers no way to allow this only once; choose an option in the console")?;
    Ok(Vote { outcome, answers: Some(answers).filter(|_| !questions.is_empty()) })
}

pub(super) async fn cast(
    client: &Client,
    session: &SessionRef,
    request: &PendingInteraction,
    vote: &Vote,
) -> anyhow::Result<()> {
    client
        .post::<RawObject>(&session.route(&format!("permission/{}", encoded(request.request_id.as_str()))), vote)
        .await
        .map(drop)
}

impl Keyboard {
    /// `is_stdin_free` is false if the prompt itself came from there.
    pub(super) fn open(is_stdin_free: bool) -> Self {
        let (typed, lines) = mpsc::channel(16);
        std::thread::spawn(move || {
            let source: Box<dyn BufRead> = if is_stdin_free {
                Box::new(io::stdin().lock())
            } else {
                Box::new(BufReader::new(File::open("/dev/tty").ok()?))
            };
            source.lines().map_while(Result::ok).try_for_each(|line| typed.blocking_send(line).ok())
        });
        Self(lines)
    }

    /// `None` if nobody is there to answer.
    pub(super) async fn ask(&mut self, request: &PendingInteraction) -> Option<Vote> {
        // What was typed before the request was shown is no answer to it.
        while io::stdin().is_terminal() && self.0.try_recv().is_ok() {}
        if let Some(questions) = request.questions.as_ref().filter(|questions| !questions.is_empty()) {
            let mut answers = Vec::new();
            for question in questions {
                answers.push(self.answer(question).await?);
            }
            return vote_for(request, Verdict::Allow(answers)).ok();
        }
        list(request.options.iter().map(|option| &*option.label.0));
        loop {
            let line = self.read("Allow? [y/N, or a number] ").await?.to_lowercase();
            let vote = match (line.as_str(), numbered(&line, &request.options)) {
                ("y" | "yes", _) => vote_for(request, Verdict::Allow(Vec::new())).ok(),
                ("" | "n" | "no", _) => vote_for(request, Verdict::Deny).ok(),
                (_, option) => option.map(|option| Vote {
                    outcome: Outcome::Selected { option_id: option.option_id.clone() },
                    answers: None,
                }),
            };
            if vote.is_some() {
                return vote;
            }
        }
    }

    async fn answer(&mut self, question: &RawObject) -> Option<String> {
        terminal::note(BOLD, &text(question, "question"));
        let labels: Vec<_> = question
            .get::<Vec<RawObject>>("options")
            .unwrap_or_default()
            .iter()
            .map(|option| text(option, "label"))
            .collect();
        list(labels.iter().map(String::as_str));
        let line =
            self.read(if labels.is_empty() { "Your answer: " } else { "A number, or your own answer: " }).await?;
        let chosen: Option<Vec<String>> = line.split(',').map(|part| numbered(part.trim(), &labels).cloned()).collect();
        Some(chosen.map_or(line, |labels| labels.join(", ")))
    }

    async fn read(&mut self, question: &str) -> Option<String> {
        write!(io::stderr(), "{question}").ok()?;
        Some(self.0.recv().await?.trim().to_owned())
    }
}

fn list<'a>(labels: impl Iterator<Item = &'a str>) {
    labels.zip(1..).for_each(|(label, number): (_, usize)| terminal::note(PLAIN, &format!("  {number}. {label}")));
}

fn numbered<'a, T>(line: &str, items: &'a [T]) -> Option<&'a T> {
    items.get(line.parse::<usize>().ok()?.checked_sub(1)?)
}
