//! Many workspaces in one daemon, and tokens for some of them.

use std::fs;

use acpd_tests::{Client, Editor, Setup, is_running, said, until};
use serde_json::{Value, json};

async fn entries(client: &Client) -> Vec<Value> {
    client.get("/capabilities").await.body["workspaces"].as_array().unwrap().clone()
}

/// The start of the routes of the workspace at this place in the list.
async fn routes_of(client: &Client, index: usize) -> String {
    format!("/workspaces/{}", entries(client).await[index]["id"].as_str().unwrap())
}

async fn listed(client: &Client, query: &str) -> Vec<String> {
    let page = client.get(&format!("/sessions{query}")).await.body;
    page["sessions"].as_array().unwrap().iter().map(|session| session["sessionId"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_session_is_found_from_anywhere_and_reached_under_its_own_workspace_only() {
    let daemon = Setup::default().also_serving("shop").start().await;
    let (first, shop) = (routes_of(&daemon, 0).await, routes_of(&daemon, 1).await);
    let session = daemon.session_with(json!({ "cwd": daemon.setup.folder("shop") })).await;
    assert_eq!(said(&daemon.turn(&session, json!([{ "env": "PWD" }])).await), daemon.setup.folder("shop"));
    assert_eq!(daemon.get(&format!("{shop}/file?path=name.txt")).await.text_at("content"), "shop");
    assert_eq!(daemon.get("/workspaces/other/file?path=name.txt").await.refusal(), (400, "workspace_mismatch"));

    // The scripted agent would resume any id, in any folder.
    let astray = daemon.post(&format!("{first}/session/{session}/resume"), json!({})).await;
    assert_eq!(astray.refusal(), (404, "session_not_found"));
    let misplaced = daemon.post(&format!("/session/{session}/resume"), json!({ "cwd": daemon.workspace() })).await;
    assert_eq!(misplaced.refusal(), (409, "session_workspace_conflict"));
}

#[tokio::test]
async fn one_is_added_for_good_and_removed_with_its_agent_but_not_its_history() {
    let daemon = Setup::default().start().await;
    let addition = json!({ "cwd": daemon.setup.folder("shop"), "persist": true, "displayName": " Shop " });
    assert_eq!(daemon.post("/workspaces", addition.clone()).await.status, 201);
    for (folder, refusal) in [("shop", (409, "workspace_exists")), ("shop/src", (409, "workspace_nested"))] {
        assert_eq!(daemon.post("/workspaces", json!({ "cwd": daemon.setup.folder(folder) })).await.refusal(), refusal);
    }

    let daemon = daemon.kill().await.start().await;
    assert_eq!(entries(&daemon).await[1]["displayName"], "Shop");
    let (shop, session) = (routes_of(&daemon, 1).await, daemon.session_with(json!({ "cwd": addition["cwd"] })).await);
    let family = said(&daemon.turn(&session, json!(["spawn"])).await);
    let mut events = daemon.events(&session, None).await;
    assert_eq!(daemon.delete(&shop).await.refusal(), (409, "workspace_busy"));
    assert_eq!(Client::send(daemon.request("DELETE", &shop).json(&json!({ "force": true }))).await.status, 200);
    assert_eq!(events.next_of("session_died").await["data"]["reason"], "workspace_removed");
    until("its agent to end", async || (!family.split(' ').any(is_running)).then_some(())).await;
    assert_eq!(listed(&daemon, "").await, [""; 0]);

    daemon.post("/workspaces", addition).await;
    assert_eq!(listed(&daemon, "").await, [session]);
}

#[tokio::test]
async fn one_that_is_gone_harms_no_other_and_works_again_when_it_is_back() {
    let daemon = Setup::default().also_serving("shop").start().await;
    let (folder, away) = (daemon.setup.folder("shop"), daemon.setup.root.join("away"));
    let session = daemon.session_with(json!({ "cwd": folder })).await;
    daemon.turn(&session, json!("words")).await;
    let setup = daemon.stop().await;
    fs::rename(&folder, &away).unwrap();

    let daemon = setup.start().await;
    let file = format!("{}/file?path=name.txt", routes_of(&daemon, 1).await);
    assert_eq!(daemon.get(&file).await.refusal(), (503, "workspace_unavailable"));
    assert!(entries(&daemon).await[1]["error"].as_str().unwrap().contains(&folder));
    assert!(daemon.get(&format!("/session/{session}/export?format=md")).await.body.to_string().contains("words"));
    assert_eq!(said(&daemon.turn(&daemon.session().await, json!("fine")).await), "fine");

    fs::rename(&away, &folder).unwrap();
    assert_eq!(daemon.get(&file).await.status, 200);
    assert_eq!(entries(&daemon).await[1]["error"], Value::Null);
}

#[tokio::test]
async fn resting_ones_hold_next_to_nothing_and_their_sessions_are_still_found_and_paged() {
    const COUNT: usize = 12;
    let daemon = Setup::default().flags(["--agent-idle-timeout-ms", "100"]).start().await;
    let (before, mut sessions) = (daemon.descriptors(), Vec::new());
    for number in 0..COUNT {
        let cwd = daemon.setup.folder(&format!("project-{number}"));
        daemon.post("/workspaces", json!({ "cwd": cwd })).await;
        let session = daemon.session_with(json!({ "cwd": cwd })).await;
        daemon.turn(&session, json!("words")).await;
        daemon.delete(&format!("/session/{session}")).await;
        sessions.insert(0, session);
    }
    until("all to rest", async || (daemon.descriptors() <= before + 2 * COUNT + 4).then_some(())).await;

    let cursor = daemon.get("/sessions?limit=5").await.text_at("nextCursor");
    assert_eq!(listed(&daemon, &format!("?limit=4&cursor={cursor}")).await, sessions[5..9]);
    assert_eq!(daemon.post(&format!("/session/{}/resume", sessions[COUNT - 1]), json!({})).await.status, 200);
}

#[tokio::test]
async fn a_limited_token_meets_no_trace_of_another_workspace() {
    let daemon = Setup::default().token("owner").also_serving("shop").start().await;
    let token = json!({ "name": "guest", "role": "admin", "workspaces": [daemon.setup.folder("shop")] });
    let secret = daemon.post("/tokens", token).await.text_at("token");
    let daemon = daemon.kill().await.start().await;
    let (guest, hidden) = (daemon.with_token(&secret), daemon.session().await);
    let mut events = daemon.events(&hidden, None).await;
    daemon.prompt(&hidden, json!([{ "permission": {} }])).await;
    let request = events.next_of("permission_request").await;

    assert_eq!(guest.get("/file?path=name.txt").await.text_at("content"), "shop");
    for path in ["/capabilities", "/daemon", "/sessions?waiting=true", "/agents", "/workspaces/other/list?path=."] {
        let shown = guest.get(path).await.body.to_string();
        assert!(!shown.contains(daemon.workspace().to_str().unwrap()) && !shown.contains(&hidden), "{path}: {shown}");
    }
    assert_eq!(guest.vote(&request, "allow_once").await.status, 404);
    assert_eq!(guest.post(&format!("/session/{hidden}/resume"), json!({})).await.status, 404);
    let loaded = Editor::connect(&guest).await.call("session/load", json!({ "sessionId": hidden })).await;
    assert_eq!(loaded["error"]["data"]["code"], "session_not_found");
    for (path, body) in [
        ("/tokens", json!({ "name": "wider", "role": "admin" })),
        ("/login-codes", json!({})),
        ("/workspaces", json!({ "cwd": daemon.setup.home })),
        ("/workspace/memory", json!({ "scope": "global", "content": "For all." })),
    ] {
        assert_eq!(guest.post(path, body).await.refusal(), (403, "forbidden"), "{path}");
    }
}
