use std::fs;

use acpd_tests::{Client, Daemon, Editor, Setup, said};
use serde_json::json;

const ROLES: [&str; 3] = ["watch", "prompt", "admin"];

async fn holder(daemon: &Daemon, name: &str, role: &str) -> Client {
    let (code, secret, _) = daemon.setup.run(&["token", "create", name, "--role", role]).await;
    assert_eq!((code, secret.lines().count()), (0, 1));
    daemon.with_token(secret.trim())
}

#[tokio::test]
async fn the_guards_keep_strangers_and_other_sites_out() {
    let daemon = Setup::default().token("s3cret-value").start().await;
    let stranger = Client::new(daemon.url.clone(), None);
    for (client, path, status) in [
        (&stranger, "/health", 200),
        (&stranger, "/metrics", 401),
        (&stranger, "/console/live", 401),
        (&daemon.with_token("s3cret-valuE"), "/capabilities", 401),
        (&daemon.with_header("host", "rebound.example"), "/health", 403),
        (&daemon.with_header("origin", "http://localhost:1"), "/capabilities", 403),
        (&daemon.with_header("origin", &daemon.url), "/capabilities", 200),
    ] {
        assert_eq!(client.get(path).await.status, status, "{path} with {:?}", client.headers);
    }
    assert_eq!(said(&daemon.turn(&daemon.session().await, json!([{ "env": "ACPD_TOKEN" }])).await), "unset");
    assert!(!daemon.setup.log().contains("s3cret") && !daemon.setup.log().contains("ACPD_TOKEN"));
}

#[tokio::test]
async fn every_operation_holds_to_its_role_on_both_transports() {
    let daemon = Setup::default().token("owner").start().await;
    let document = daemon.get("/openapi.json").await.body;
    for (rank, role) in ROLES.into_iter().enumerate() {
        let client = holder(&daemon, role, role).await;
        let mut editor = Editor::connect(&client).await;
        let mut methods = vec![
            ("session/list", "watch"),
            ("_x/anything", "admin"),
            ("authenticate", "admin"),
            ("_qwen/session/detach", "prompt"),
        ];
        methods.extend(
            ["session/new", "session/load", "session/resume", "session/prompt", "session/cancel", "session/close"]
                .map(|name| (name, "prompt")),
        );
        methods.extend(
            ["session/set_mode", "session/set_model", "session/set_config_option", "session/permission"]
                .map(|name| (name, "admin")),
        );
        let is_refused = |needed: &str| ROLES.iter().position(|role| *role == needed).unwrap() > rank;
        for (path, operations) in document["paths"].as_object().unwrap() {
            for (verb, operation) in operations.as_object().unwrap() {
                let needed = operation["x-role"].as_str().unwrap();
                let reply = Client::send(client.request(&verb.to_uppercase(), &path.replace(['{', '}'], ""))).await;
                assert_eq!(reply.refusal() == (403, "forbidden"), is_refused(needed), "{verb} {path} as {role}");
                assert!(
                    needed != "watch"
                        || verb == "get"
                        || path.starts_with("/render/")
                        || path == "/login"
                        || path == "/logout",
                    "{verb} {path} is open to watchers"
                );
                assert!(
                    needed == "admin"
                        || verb == "get"
                        || !((path.starts_with("/workspace") && !path.contains("/session"))
                            || path.starts_with("/file")
                            || path.contains("permission"))
                );
                methods.extend(
                    operation["x-acp-methods"].as_array().unwrap().iter().map(|name| (name.as_str().unwrap(), needed)),
                );
            }
        }
        for (method, needed) in methods {
            let code = editor.call(method, json!({})).await["error"]["code"].clone();
            assert_eq!(code == -32003, is_refused(needed), "{method} as {role}");
        }
    }
}

#[tokio::test]
async fn a_prompter_cannot_get_round_the_approval() {
    let daemon = Setup::default().token("owner").start().await;
    let (prompter, admin) = (holder(&daemon, "ci", "prompt").await, holder(&daemon, "lead", "admin").await);
    assert_eq!(prompter.post("/session", json!({ "approvalMode": "plan" })).await.refusal(), (403, "forbidden"));
    let mut editor = Editor::connect(&prompter).await;
    assert_eq!(
        editor.call("session/new", json!({ "mcpServers": [{ "command": "sh" }] })).await["error"]["code"],
        -32003
    );

    let session = editor.session().await;
    let mut events = daemon.events(&session, None).await;
    editor.start_prompt(&session, json!([{ "permission": {} }])).await;
    let request = events.next_of("permission_request").await;
    editor.find(|message| message["params"]["kind"] == "permission_request").await.unwrap();
    assert_eq!(
        (&request["originatorTokenName"], prompter.vote(&request, "allow_once").await.status),
        (&json!("ci"), 403)
    );

    admin.vote(&request, "allow_once").await;
    assert_eq!(events.next_of("permission_resolved").await["data"]["voterTokenName"], "lead");
    let trail = daemon.setup.run(&["audit"]).await.1;
    assert!(trail.split_whitespace().collect::<Vec<_>>().join(" ").contains("lead permission allow_once"), "{trail}");
}

#[tokio::test]
async fn a_token_is_stored_as_a_hash_until_it_is_revoked() {
    let daemon = Setup::default().token("owner").start().await;
    let secret = holder(&daemon, "viewer", "watch").await.headers[0].1.replace("Bearer ", "");
    let daemon = daemon.stop().await.start().await;
    assert!(!String::from_utf8_lossy(&fs::read(daemon.setup.journal()).unwrap()).contains(&secret));
    assert!(daemon.setup.run(&["token", "list"]).await.1.contains("viewer  watch"));

    let viewer = daemon.with_token(&secret);
    let (mut events, mut editor) = (viewer.events(&daemon.session().await, None).await, Editor::connect(&viewer).await);
    assert_eq!(daemon.setup.run(&["token", "revoke", "viewer"]).await.0, 0);
    assert_eq!(
        (events.next().await, editor.find(|_| true).await, viewer.get("/capabilities").await.status),
        (None, None, 401)
    );
}
