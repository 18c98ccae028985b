//! Being told of waits and ended turns. `tests/node/interop.test.js` checks a webhook's signature.

use acpd_tests::{Setup, until};
use serde_json::{Value, json};

/// Its program writes each notice to `tries`, and to `notices` too unless the file `down` exists.
fn listening() -> Setup {
    let script = "tee -a ../tries | { ! test -e ../down && cat >> ../notices; }";
    let (setup, program) = Setup::default().program("notify", script);
    setup.flags(["--notify-command", program.to_str().unwrap(), "--public-url", "https://dev.example.com/acpd/"])
}

async fn lines_of(setup: &Setup, file: &str, count: usize) -> Vec<Value> {
    let read = async || {
        let lines = setup.read(file)?.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>().ok()?;
        (lines.len() >= count).then_some(lines)
    };
    until(file, read).await
}

#[tokio::test]
async fn a_wait_and_an_end_are_told_in_order_and_stay_text() {
    let daemon = listening().start().await;
    let session = daemon.session().await;
    let mut events = daemon.events(&session, None).await;
    daemon.prompt(&session, json!([{ "permission": { "title": "$(touch x)" } }])).await;
    let request = events.next_of("permission_request").await;
    let waiting = lines_of(&daemon.setup, "../notices", 1).await.remove(0);
    assert_eq!(
        json!([waiting["type"], waiting["data"]["title"], waiting["data"]["url"]]),
        json!(["session.waiting", "$(touch x)", format!("https://dev.example.com/acpd/#/session/{session}")])
    );
    daemon.vote(&request, "allow_once").await;
    assert_eq!(lines_of(&daemon.setup, "../notices", 2).await[1]["type"], "turn.completed");
}

#[tokio::test]
async fn a_notice_keeps_its_id_across_a_crash_and_the_turn_that_was_cut_short_is_told() {
    let daemon = listening().file("../down", "").start().await;
    let session = daemon.session().await;
    daemon.turn(&session, json!("one")).await;
    daemon.prompt(&session, json!(["hang"])).await;
    let tried = lines_of(&daemon.setup, "../tries", 1).await.remove(0);

    let setup = daemon.kill().await;
    std::fs::remove_file(setup.root.join("down")).unwrap();
    let daemon = setup.start().await;
    let notices = lines_of(&daemon.setup, "../notices", 2).await;
    assert_eq!(json!([notices[0], notices[1]["type"]]), json!([tried, "turn.failed"]));
}

#[tokio::test]
async fn a_bad_url_or_secret_stops_the_start_and_is_not_repeated() {
    let refusal = Setup::default().flags(["--webhook", "ftp://example.com/hidden"]).refusal().await;
    assert!(refusal.contains("--webhook") && !refusal.contains("hidden"), "{refusal}");
    let setup = Setup::default().flags(["--webhook", "https://example.com"]).env("ACPD_WEBHOOK_SECRET", "hidden");
    let refusal = setup.refusal().await;
    assert!(refusal.contains("ACPD_WEBHOOK_SECRET") && !refusal.contains("hidden"), "{refusal}");
}
