//! A large history costs no more memory than a small one, and its end is always shown.

use acpd_tests::{Daemon, Setup, said, until};
use serde_json::{Value, json};

const MAX_MEGABYTES: u64 = 128;

async fn wait_for(daemon: &Daemon, session: &str, flag: &str, value: bool) {
    let status = format!("/session/{session}/status");
    until(flag, async || (daemon.get(&status).await.body[flag] == value).then_some(())).await;
}

#[tokio::test]
async fn a_huge_turn_is_read_and_exported_in_bounded_memory() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    let mut script = vec![json!({ "repeat": ["a line of the answer\n", 10_000] }); 250];
    script.extend([json!({ "say": "the end" }), json!({ "permission": {} })]);
    daemon.prompt(&session, script.into()).await;
    wait_for(&daemon, &session, "isWaitingForPermission", true).await;

    let history = daemon.get(&format!("/session/{session}/history")).await.body;
    assert!(said(history["liveJournal"].as_array().unwrap()).ends_with("the end"));
    let mut stalled = Vec::new();
    for format in ["md", "html", "json", "jsonl"].repeat(5) {
        let export = daemon.request("GET", &format!("/session/{session}/export?format={format}"));
        stalled.push(export.send().await.unwrap());
    }
    assert!(stalled.remove(0).text().await.unwrap().matches("a line of the answer").count() >= 2_500_000);
    assert!(daemon.peak_megabytes() < MAX_MEGABYTES, "{} MB", daemon.peak_megabytes());
}

#[tokio::test]
async fn large_images_neither_add_up_in_memory_nor_empty_the_history() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    daemon.turn(&session, json!("before")).await;
    let image = json!({ "type": "image", "mimeType": "image/png", "data": "A".repeat(9 << 20) });
    let prompt = json!({ "prompt": [{ "type": "text", "text": "look" }, image] });
    for _ in 0..4 {
        assert_eq!(daemon.post(&format!("/session/{session}/prompt"), prompt.clone()).await.status, 202);
        wait_for(&daemon, &session, "hasActivePrompt", false).await;
    }
    assert_eq!(daemon.get(&format!("/session/{session}/transcript")).await.status, 200);
    assert!(daemon.peak_megabytes() < MAX_MEGABYTES, "{} MB", daemon.peak_megabytes());

    let history = daemon.get(&format!("/session/{session}/history")).await.body;
    assert_eq!(said(history["compactedReplay"].as_array().unwrap()), "beforelooklooklooklook");
}

#[tokio::test]
async fn an_export_keeps_messages_and_calls_apart_that_an_agent_numbers_alike() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    let call =
        |title| json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "title": title, "status": "completed" });
    daemon.turn(&session, json!([{ "update": call("first") }, { "update": call("second") }])).await;

    let export: Value = serde_json::from_str(&daemon.setup.run(&["export", "--format", "json"]).await.1).unwrap();
    let titles = export["messages"].as_array().unwrap().iter().filter_map(|item| item["toolCall"]["title"].as_str());
    assert_eq!(Vec::from_iter(titles), ["first", "second"]);
}
