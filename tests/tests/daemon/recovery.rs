//! What a session keeps when its agent, its daemon or its journal fails.

use std::fs;

use acpd_tests::{Setup, said};
use serde_json::json;

#[tokio::test]
async fn a_chosen_mode_holds_after_a_crash_of_the_agent_or_the_daemon() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    daemon.post(&format!("/session/{session}/approval-mode"), json!({ "mode": "plan" })).await;
    daemon.turn(&session, json!([{ "crash": "" }])).await;
    assert_eq!(said(&daemon.turn(&session, json!(["mode"])).await), "plan");

    let daemon = daemon.kill().await.start().await;
    assert_eq!(said(&daemon.turn(&session, json!(["mode"])).await), "plan");
}

#[tokio::test]
async fn a_refused_reload_drops_the_memory_only_when_a_person_allows_it() {
    let daemon = Setup::default().start().await;
    daemon.setup.run(&["prompt", "one"]).await;
    let refusal = json!({ "code": -32603, "message": "Busy" }).to_string();
    let daemon = daemon.kill().await.file("refusal", &refusal).start().await;

    let (code, _, stderr) = daemon.setup.run(&["prompt", "two"]).await;
    assert!(code == 1 && stderr.contains("Busy") && stderr.contains("--allow-context-loss"), "{stderr}");
    fs::remove_file(daemon.workspace().join("refusal")).unwrap();
    assert_eq!(daemon.setup.run(&["prompt", "three"]).await, (0, "three\n".to_owned(), String::new()));

    let daemon = daemon.kill().await.file("refusal", &refusal).start().await;
    let (code, stdout, stderr) = daemon.setup.run(&["prompt", "--allow-context-loss", "four"]).await;
    assert!(code == 0 && stdout == "four\n" && stderr.contains("without its memory"), "{stderr}");
}

#[tokio::test]
async fn a_client_that_is_ahead_of_a_restored_backup_is_told_to_read_again() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    daemon.turn(&session, json!("one")).await;
    let backup = daemon.setup.root.join("backup.sqlite");
    let journal = rusqlite::Connection::open(daemon.setup.journal()).unwrap();
    journal.execute("VACUUM INTO ?1", [backup.to_str()]).unwrap();
    drop(journal);
    let history = format!("/session/{session}/history");
    let epoch = daemon.get(&history).await.text_at("eventEpoch");

    let setup = daemon.stop().await;
    fs::copy(backup, setup.journal()).unwrap();
    assert_ne!(setup.start().await.get(&history).await.text_at("eventEpoch"), epoch);
}

#[tokio::test]
async fn damage_harms_one_session_which_can_be_deleted() {
    for damage in [
        "UPDATE sessions SET record = '{' WHERE id = ?1",
        "UPDATE events SET checksum = 1 WHERE position >> 40 = (SELECT key FROM sessions WHERE id = ?1)",
    ] {
        let daemon = Setup::default().start().await;
        let [damaged, sound] = [daemon.session().await, daemon.session().await];
        daemon.turn(&damaged, json!("one")).await;
        let setup = daemon.stop().await;
        rusqlite::Connection::open(setup.journal()).unwrap().execute(damage, [&damaged]).unwrap();

        let daemon = setup.start().await;
        assert_eq!(daemon.get(&format!("/session/{damaged}/history")).await.status, 500, "{damage}");
        assert_eq!(said(&daemon.turn(&sound, json!("two")).await), "two");
        assert_eq!(daemon.setup.run(&["ls"]).await.1.lines().count(), 3);
        assert_eq!(daemon.setup.run(&["rm", &damaged]).await.0, 0);
    }
}
