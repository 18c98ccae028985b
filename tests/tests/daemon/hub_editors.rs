//! Editors on a hub's `/acp`.

use acpd_tests::{Editor, Setup};
use serde_json::{Value, json};

async fn session_at(editor: &mut Editor, cwd: &str) -> String {
    let created = editor.call("session/new", json!({ "cwd": cwd, "mcpServers": [] })).await;
    created["result"]["sessionId"].as_str().unwrap().to_owned()
}

async fn allow(editor: &mut Editor, request: &Value) {
    let result = json!({ "outcome": { "outcome": "selected", "optionId": "allow_once" } });
    editor.send(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).await;
}

#[tokio::test]
async fn one_connection_holds_sessions_on_two_hosts_and_a_cancel_follows_its_prompt() {
    let hub = Setup::hub().start().await;
    let hosts = [hub.join("laptop", Setup::default()).await, hub.join("server", Setup::default()).await];
    let mut editor = Editor::connect(&hub).await;
    for (host, workspace) in &hosts {
        let session = session_at(&mut editor, workspace).await;
        editor.start_prompt(&session, json!(["hang"])).await;
        editor.send(json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": session } })).await;
        assert_eq!(editor.response("session/prompt").await["result"]["stopReason"], "cancelled");
        assert_eq!(host.get(&format!("/session/{session}/status")).await.status, 200);
        let listed = editor.call("session/list", json!({ "cwd": workspace })).await;
        assert_eq!(listed["result"]["sessions"][0]["sessionId"], session);
    }
}

#[tokio::test]
async fn a_prompt_outlasts_its_link_and_an_answer_into_the_void_is_asked_for_again() {
    let hub = Setup::hub().start().await;
    let (host, workspace) = hub.join("laptop", Setup::default().flags(["--keep-agents"])).await;
    let mut editor = Editor::connect(&hub).await;
    let session = session_at(&mut editor, &workspace).await;
    editor.start_prompt(&session, json!([{ "permission": { "title": "Edit" } }, { "say": "done" }])).await;
    let request = editor.asked("session/request_permission").await;

    let setup = host.stop().await;
    editor.find(|message| message["params"]["kind"] == "host_offline").await.unwrap();
    allow(&mut editor, &request).await;
    let refused = editor.call("session/set_mode", json!({ "sessionId": session, "modeId": "plan" })).await;
    assert_eq!(refused["error"]["data"]["code"], "host_offline");
    let host = setup.start().await;
    let request = editor.asked("session/request_permission").await;
    allow(&mut editor, &request).await;
    assert_eq!(editor.response("session/prompt").await["result"]["stopReason"], "end_turn");
    assert!(editor.unread.iter().any(|message| message["params"]["update"]["content"]["text"] == "done"));
    host.interrupt().await;
}
