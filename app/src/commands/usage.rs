//! `acpd usage`.

use std::{
    io::{self, Write},
    time::Duration,
};

use acpd_adapters::SystemClock;
use acpd_core::daemon::UsageReport;
use acpd_ports::{Clock, RawJson, Timestamp, UsageSum};

use crate::{
    client::{Client, Refused, encoded},
    terminal::{self, YELLOW},
};

pub(super) async fn usage(client: &Client, since: Option<Duration>, by: &str, as_json: bool) -> anyhow::Result<()> {
    let mut route = format!("/usage?by={by}");
    if let Some(span) = since {
        let start =
            Timestamp(SystemClock.now().0.saturating_sub(span.as_millis().try_into().unwrap_or(i64::MAX)).max(0));
        route += &format!("&since={}", encoded(&start.to_string()));
    }
    if !client.target.workspace.is_empty() {
        route += &format!("&workspace={}", encoded(client.workspace().await?.id.as_str()));
    }
    let report: UsageReport = match client.get(&route).await {
        Err(error) if Refused::has_code(&error, "host_required") => {
            client.get(&format!("{route}&workspace={}", encoded(client.workspace().await?.id.as_str()))).await?
        }
        report => report?,
    };
    if report.incomplete {
        terminal::note(YELLOW, "Some of the history is not counted yet, or cannot be read.");
    }
    if as_json {
        return Ok(writeln!(io::stdout(), "{}", terminal::tame_json(RawJson::of(&report).as_str()))?);
    }
    let rows = report.rows.iter().map(|row| {
        let session = row.session_id.as_ref().map(ToString::to_string);
        cells(row.day.clone().or(session).unwrap_or_default(), &row.sum)
    });
    let first = if by == "day" { "DAY (UTC)" } else { "SESSION" };
    let heading =
        [first, "TURNS", "UNREPORTED", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "THOUGHT", "TOTAL", "COST"];
    Ok(terminal::table(heading, rows.chain([cells("total".to_owned(), &report.total)]))?)
}

fn cells(label: String, sum: &UsageSum) -> [String; 10] {
    let count = |count: Option<u64>| count.map_or_else(|| "-".to_owned(), |count| count.to_string());
    let costs = Vec::from_iter(sum.cost.iter().flatten().map(|(currency, amount)| format!("{amount:.4} {currency}")));
    [
        label,
        sum.turns.to_string(),
        sum.turns_without_usage.to_string(),
        count(sum.input_tokens),
        count(sum.output_tokens),
        count(sum.cached_read_tokens),
        count(sum.cached_write_tokens),
        count(sum.thought_tokens),
        count(sum.total_tokens),
        if costs.is_empty() { "-".to_owned() } else { costs.join(" + ") },
    ]
}
