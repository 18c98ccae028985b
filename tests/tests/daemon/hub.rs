//! A hub and its hosts, over REST and from the command line.

use std::process::Command;

use acpd_tests::{Client, Daemon, Setup, new_database, said, until};
use serde_json::{Value, json};

async fn mirrors(hub: &Daemon, host: &Daemon, session: &str) {
    let own = host.replay(session).await;
    let is_same = async || {
        let is_there = hub.get(&format!("/session/{session}/status")).await.status == 200;
        (is_there && hub.replay(session).await == own).then_some(())
    };
    until("the hub to have the host's events", is_same).await;
}

#[tokio::test]
async fn what_a_client_has_seen_outlives_the_host_and_the_hub() {
    let hub = Setup::hub().start().await;
    let (host, workspace) = hub.join("laptop", Setup::default()).await;
    let session = hub.session_with(json!({ "cwd": workspace })).await;
    let mut events = hub.events(&session, None).await;
    hub.prompt(&session, json!([{ "permission": { "title": "Edit" } }, { "say": "a\0b" }])).await;
    assert_eq!(hub.vote(&events.next_of("permission_request").await, "allow_once").await.status, 200);
    events.turn().await;
    let routes = ["history", "transcript", "conversation"].map(|route| format!("/session/{session}/{route}"));
    let mut own = Vec::new();
    for route in &routes {
        own.push(host.get(route).await.body);
    }
    assert!(own[0].to_string().contains(r"a\u0000b"));
    let trail = host.get("/workspace/audit?include=permissions").await.body;

    host.kill().await;
    events.next_of("host_offline").await;
    let hub = hub.kill().await.start().await;
    for (route, own) in routes.iter().zip(own) {
        assert_eq!(hub.get(route).await.body, own, "{route}");
    }
    assert_eq!(hub.get(&format!("/workspaces/{workspace}/audit?include=permissions")).await.body, trail);
    let refusal = hub.post(&format!("/session/{session}/cancel"), json!({})).await;
    assert_eq!((refusal.refusal(), &refusal.body["maybeDelivered"]), ((503, "host_offline"), &json!(false)));
}

#[tokio::test]
async fn a_host_tells_whether_its_link_is_up() {
    let hub = Setup::hub().start().await;
    let (host, _) = hub.join("laptop", Setup::default()).await;
    let says = async |text: &str| host.setup.run(&["status"]).await.1.contains(text).then_some(());
    until("the link to show", async || says("It has joined its hub.").await).await;
    let _setup = hub.kill().await;
    until("its loss to show", async || says("It has no link to its hub").await).await;
}

#[tokio::test]
async fn a_host_enforces_its_own_role_and_names_the_caller() {
    let hub = Setup::hub().start().await;
    let (host, workspace) = hub.join("guarded", Setup::default().flags(["--hub-role", "prompt"])).await;
    let alice =
        hub.with_token(&hub.post("/tokens", json!({ "name": "alice", "role": "admin" })).await.text_at("token"));
    // The hub takes this for a prompt token's request. Only the host knows that a mode needs more.
    let yolo = alice.post("/session", json!({ "cwd": workspace, "approvalMode": "yolo" })).await;
    assert_eq!(yolo.refusal(), (403, "forbidden"));
    let session = alice.session_with(json!({ "cwd": workspace })).await;
    alice.turn(&session, json!("hello")).await;
    assert_eq!(host.replay(&session).await[0]["originatorTokenName"], "alice@hub");
}

#[tokio::test]
async fn every_operation_of_a_daemon_is_known_to_a_hub() {
    let hub = Setup::hub().start().await;
    let (host, workspace) = hub.join("laptop", Setup::default().file("a.txt", "text")).await;
    let session = hub.session_with(json!({ "cwd": workspace })).await;
    hub.turn(&session, json!("hello")).await;
    let own_workspace = host.get("/capabilities").await.body["workspaces"][0]["id"].take();
    let paths = host.get("/openapi.json").await.body["paths"].take();
    let readings = paths.as_object().unwrap().iter().filter(|(path, methods)| {
        path.starts_with("/workspaces/{workspaceId}/") && !path.ends_with("/events") && methods.get("get").is_some()
    });
    let mut count = 0;
    for (path, _) in readings {
        let at = |id: &str| path.replace("{workspaceId}", id).replace("{sessionId}", &session) + "?path=a.txt&q=hello";
        let (through_hub, direct) =
            (hub.get(&at(&workspace)).await, host.get(&at(own_workspace.as_str().unwrap())).await);
        assert_eq!(through_hub.refusal(), direct.refusal(), "{path}");
        assert!(!through_hub.body.to_string().contains(&format!(r#""workspaceId":{own_workspace}"#)), "{path}");
        count += 1;
    }
    assert!(count > 30);
}

#[tokio::test]
async fn a_workspace_is_added_and_removed_through_the_hub() {
    let hub = Setup::hub().start().await;
    let (host, _) = hub.join("laptop", Setup::default()).await;
    let body = json!({ "cwd": host.setup.folder("second") });
    assert_eq!(hub.post("/workspaces", body.clone()).await.refusal(), (400, "host_required"));
    let id = hub.post("/workspaces?host=laptop", body).await.text_at("id");
    let session = hub.session_with(json!({ "cwd": id })).await;
    hub.prompt(&session, json!(["hang"])).await;

    let removal = hub.request("DELETE", &format!("/workspaces/{id}")).json(&json!({ "force": true }));
    assert_eq!(Client::send(removal).await.text_at("workspaceId"), id);
    assert_eq!(hub.get(&format!("/session/{session}/status")).await.body["online"], false);
    assert!(hub.replay(&session).await.iter().any(|event| event["type"] == "turn_error"));
    assert_eq!(hub.delete(&format!("/workspaces/{id}")).await.status, 200);
    assert_eq!(hub.get(&format!("/session/{session}/history")).await.refusal(), (404, "session_not_found"));
}

#[tokio::test]
async fn a_restored_host_has_the_last_word_also_on_an_open_stream() {
    let hub = Setup::hub().start().await;
    let (host, workspace) = hub.join("laptop", Setup::default()).await;
    let session = hub.session_with(json!({ "cwd": workspace })).await;
    hub.turn(&session, json!("kept")).await;
    let setup = host.kill().await;
    let (state, backup) = (setup.state_folder(), setup.root.join("backup"));
    assert!(Command::new("cp").arg("-r").args([&state, &backup]).status().unwrap().success());
    let host = setup.start().await;
    host.turn(&session, json!("lost")).await;
    let only_on_hub = host.session().await;
    host.turn(&only_on_hub, json!("newer")).await;
    for id in [&session, &only_on_hub] {
        mirrors(&hub, &host, id).await;
    }
    let mut events = hub.events(&session, None).await;

    let setup = host.kill().await;
    std::fs::remove_dir_all(&state).and_then(|()| std::fs::rename(backup, state)).unwrap();
    let host = setup.start().await;
    events.next_of("state_resync_required").await;
    assert_eq!(said(&events.through(&["replay_complete"]).await), "kept");
    mirrors(&hub, &host, &session).await;
    let is_lacking =
        async || (hub.get(&format!("/session/{only_on_hub}/status")).await.body["online"] == false).then_some(());
    until("the newer session to be offline", is_lacking).await;
    assert_eq!(
        hub.post("/sessions/delete", json!({ "sessionIds": [only_on_hub] })).await.body["removed"],
        json!([only_on_hub])
    );
}

#[tokio::test]
async fn a_deletion_while_the_hub_is_away_reaches_it() {
    let hub = Setup::hub().start().await;
    let (host, workspace) = hub.join("laptop", Setup::default()).await;
    let [deleted, unused] = [(); 2].map(|()| hub.session_with(json!({ "cwd": workspace })));
    let (deleted, unused) = (deleted.await, unused.await);
    hub.turn(&deleted, json!("hello")).await;
    let hub = hub.kill_keeping_port().await;
    host.post("/sessions/delete", json!({ "sessionIds": [deleted] })).await;
    host.delete(&format!("/session/{unused}")).await;
    let (_host, hub) = (host.kill().await.start().await, hub.start().await);
    until("an empty list", async || (hub.get("/sessions").await.body["sessions"] == json!([])).then_some(())).await;
}

#[tokio::test]
async fn commands_choose_a_host_or_name_the_choices() {
    let hub = Setup::hub().start().await;
    let (_laptop, (server, _)) =
        (hub.join("laptop", Setup::default()).await, hub.join("server", Setup::default()).await);
    let user = Setup::default().env("ACPD_URL", &hub.url).env("ACPD_TOKEN", "owner");
    let (code, _, unsure) = user.run(&["prompt", "hello"]).await;
    assert!(code == 1 && unsure.contains("laptop:/") && unsure.contains("server:/"), "{unsure}");
    assert_eq!(user.run(&["prompt", "--host", "server", "hello"]).await.1, "hello\n");
    assert_eq!(user.run(&["search", "--host", "server", "hello"]).await.0, 0);
    assert!(user.run(&["status"]).await.1.contains("runs as a hub"));

    assert!(user.run(&["hosts", "rm", "server"]).await.2.contains("is online"));
    server.stop().await;
    hub.workspace_of("server", false).await;
    let listed = user.run(&["ls", "--all"]).await.1;
    assert!(listed.contains("offline") && listed.contains("server:workspace"), "{listed}");
    assert_eq!(user.run(&["hosts", "rm", "server"]).await.0, 0);
    let hosts: Value = serde_json::from_str(&user.run(&["hosts", "--json"]).await.1).unwrap();
    assert_eq!(Vec::from_iter(hosts.as_array().unwrap().iter().map(|host| &host["name"])), ["laptop"]);
}

#[tokio::test]
async fn a_wrong_start_is_refused_in_one_line_without_a_secret() {
    assert!(Setup::default().flags(["--hub", "http://127.0.0.1:1"]).refusal().await.contains("ACPD_HUB_KEY"));
    for url in
        ["mysql://me:sesame@127.0.0.1/db", "postgres://me:sesame@127.0.0.1:1/db", "postgres://me:1/sesame@127.0.0.1/db"]
    {
        let refusal = Setup::hub().flags(["--database", url]).refusal().await;
        assert!(refusal.contains("database") && !refusal.contains("sesame"), "{refusal}");
    }
    let hub = Setup::hub().start().await;
    assert!(hub.setup.refusal().await.contains("already in use"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn hubs_on_one_database_stand_in_for_each_other() {
    let database = new_database().await;
    let start = || Setup::hub().flags(["--database", &database]).start();
    let (far, near) = tokio::join!(start(), start());
    let (host, workspace) = far.join("laptop", Setup::default()).await;
    let code = far.post("/login-codes", json!({})).await.text_at("code");
    let login = near.post("/login", json!({ "code": code })).await;
    assert_eq!(far.post("/login", json!({ "code": code })).await.status, 401);
    let client = near.with_token(&login.text_at("token"));
    let session = client.session_with(json!({ "cwd": workspace })).await;
    let mut events = client.events(&session, None).await;
    client.prompt(&session, json!([{ "permission": { "title": "Edit" } }, { "flood": 2000 }])).await;
    let mut seen = events.through(&["permission_request"]).await;

    let far = far.kill_keeping_port().await;
    host.vote(seen.last().unwrap(), "allow_once").await;
    let far = far.start().await;
    seen.extend(events.turn().await.into_iter().filter(|event| event["id"].is_u64()));
    assert_eq!(seen, host.replay(&session).await);
    far.delete(&format!("/tokens/{}", login.text_at("name"))).await;
    while events.next().await.is_some() {}
    assert_eq!(client.get("/sessions").await.status, 401);
}

#[tokio::test]
async fn a_host_joins_a_hub_whose_clients_have_taken_all_places() {
    let hub = Setup::hub().flags(["--max-connections", "1"]).start().await;
    hub.join("laptop", Setup::default()).await;
    assert_eq!(
        Client::new(hub.url.clone(), Some("owner")).get("/hosts").await.refusal(),
        (503, "too_many_connections")
    );
}

#[tokio::test]
async fn an_agents_payload_passes_untouched_however_deep_it_is() {
    let hub = Setup::hub().start().await;
    let (host, workspace) = hub.join("laptop", Setup::default()).await;
    let session = hub.session_with(json!({ "cwd": workspace })).await;
    let input = (0..120).fold(json!({ "workspaceId": "0123456789abcdef" }), |inner, _| json!([inner]));
    let mut events = hub.events(&session, None).await;
    hub.prompt(&session, json!([{ "permission": { "title": "Deep", "rawInput": input } }])).await;
    events.next_of("permission_request").await;
    let load = format!("/session/{session}/load");
    let [through_hub, direct] = [hub.post(&load, json!({})).await.body, host.post(&load, json!({})).await.body];
    assert_eq!(through_hub["liveJournal"], direct["liveJournal"]);
}
