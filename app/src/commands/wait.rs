//! `acpd wait`: the end of a turn that another command has begun.

use std::{collections::HashSet, process::ExitCode, time::Duration};

use acpd_core::session::{SessionSummary, TurnState, TurnStatus};
use anyhow::{anyhow, bail};
use tokio::time::{Instant, sleep, timeout};

use super::{
    printer::{Printer, View},
    prompt::PATIENCE,
    sessions::History,
};
use crate::{
    cli::{SessionChoice, TIMED_OUT},
    client::{Client, Refused, SessionRef},
    terminal::{self, PLAIN},
};

const POLL_PAUSE: Duration = Duration::from_millis(200);

pub(crate) async fn wait(choice: SessionChoice, limit: Option<Duration>) -> anyhow::Result<ExitCode> {
    let mut client = Client::for_session(&choice.target, choice.prefix.as_deref())?;
    let session = SessionRef::of(&client.session(choice.prefix.as_deref()).await?)?;
    let Ok(turn) = timeout(limit.unwrap_or(Duration::MAX), last_turn(&mut client, &session)).await else {
        terminal::fail("the time is up, and the turn goes on");
        return Ok(TIMED_OUT.into());
    };
    let turn = turn?;
    print_answer(&client, &session, &turn).await?;
    match (turn.error, turn.stop_reason) {
        (Some(error), _) => bail!("the turn failed: {}", error.message),
        (None, Some(reason)) if reason != "end_turn" => bail!("the turn ended with {reason}"),
        (None, Some(_)) => Ok(ExitCode::SUCCESS),
        (None, None) => Err(anyhow!("the session has had no prompt")),
    }
}

/// Once no prompt is pending. The daemon may be restarted meanwhile.
async fn last_turn(client: &mut Client, session: &SessionRef) -> anyhow::Result<TurnStatus> {
    let (mut heard_at, mut announced) = (Instant::now(), HashSet::new());
    loop {
        match client.get::<TurnStatus>(&session.route("turns/current")).await {
            Ok(turn) if !matches!(turn.state, TurnState::Queued | TurnState::Running) => return Ok(turn),
            Ok(_) => heard_at = Instant::now(),
            Err(error) if heard_at.elapsed() > PATIENCE || Refused::is_final(&error) => return Err(error),
            Err(_) => *client = client.renewed().unwrap_or_else(|_| client.clone()),
        }
        let status = client.get::<SessionSummary>(&session.route("status")).await;
        for request in status.into_iter().flat_map(|status| status.pending_interactions) {
            if announced.insert(request.request_id) {
                terminal::note(PLAIN, &format!("The agent waits for a person: {}", request.title.unwrap_or_default()));
            }
        }
        sleep(POLL_PAUSE).await;
    }
}

async fn print_answer(client: &Client, session: &SessionRef, turn: &TurnStatus) -> anyhow::Result<()> {
    let mut printer = Printer::new(View::Answer);
    for event in client.get::<History>(&session.route("history")).await?.into_events() {
        let is_of_turn = event.prompt_id.is_some() && event.prompt_id == turn.prompt_id;
        // The turn is over, so a note that its prompt is queued would be untrue.
        if is_of_turn && event.kind != "pending_prompt_added" {
            printer.print(&event, &[])?;
        }
    }
    Ok(printer.end_line()?)
}
