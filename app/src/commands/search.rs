//! `acpd search`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use acpd_core::session::SearchResults;
use acpd_ports::RawJson;

use crate::{
    client::{Client, encoded, short_ids},
    terminal::{self, DIM, PLAIN, YELLOW, with_progress},
};

pub(crate) async fn search(client: &Client, text: &str, as_json: bool) -> anyhow::Result<ExitCode> {
    let workspace = encoded(client.workspace().await?.id.as_str());
    let route = format!("/workspaces/{workspace}/sessions/search?maxResults=50&q={}", encoded(text));
    let SearchResults { results, incomplete, .. } = with_progress("Searching", client.get(&route)).await?;
    if incomplete {
        terminal::note(YELLOW, "Some of the history is not in the index yet.");
    }
    if as_json {
        writeln!(io::stdout(), "{}", terminal::tame_json(RawJson::of(&results).as_str()))?;
    } else if results.is_empty() {
        terminal::note(PLAIN, "No session has that text.");
    } else {
        let sessions = Vec::from_iter(results.iter().map(|hit| hit.session.clone()));
        for (id, hit) in short_ids(&sessions).zip(&results) {
            writeln!(anstream::stdout(), "{DIM}{}{DIM:#}  {}", terminal::tame(&id), terminal::tame(&hit.snippet))?;
        }
    }
    Ok(if results.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
