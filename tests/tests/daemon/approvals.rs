//! What a person is shown before a decision, and what the trail says of it afterwards.

use acpd_tests::{Setup, said};
use serde_json::{Value, json};

#[tokio::test]
async fn a_bare_request_is_shown_judged_and_audited_with_what_its_call_said_before() {
    let setup = Setup::default().file("rules.toml", "[[rule]]\naction = 'deny'\npaths = ['secrets']");
    let daemon = setup.flags(["--permission-rules", "rules.toml"]).start().await;
    let locations = json!([{ "path": "a.txt" }, { "path": "secrets/key" }]);
    let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "c", "title": "Copy", "locations": locations });
    let script = json!([{ "update": call }, { "permission": { "toolCallId": "c" } }]).to_string();

    let (_, stdout, stderr) = daemon.setup.run(&["prompt", &script]).await;
    assert!(stdout == "reject_once\n" && stderr.contains("The agent asks: Copy"), "{stdout}{stderr}");
    let entry: Value = serde_json::from_str(&daemon.setup.run(&["audit", "--json"]).await.1).unwrap();
    assert_eq!(entry["permission"]["title"], "Copy");
    assert_eq!(entry["permission"]["paths"], json!(["a.txt", "secrets/key"]));
}

#[tokio::test]
async fn an_overwrite_shows_what_it_removes() {
    let daemon = Setup::default().file("notes.md", "keep me\n").file("../outside.md", "secret\n").start().await;
    let diff = |path: &str| json!({ "type": "diff", "path": daemon.setup.root.join(path), "newText": "new\n" });
    let script = json!([{ "permission": { "content": [diff("workspace/notes.md"), diff("outside.md")] } }]);

    let (_, _, shown) = daemon.setup.run(&["prompt", "--permissions", "deny", &script.to_string()]).await;
    assert!(shown.contains("-keep me\n+new") && shown.contains("replaces a file"), "{shown}");
    assert!(!shown.contains("secret"));
}

#[tokio::test]
async fn a_slash_command_needs_the_role_that_could_do_what_it_does() {
    let daemon = Setup::default().token("owner").start().await;
    let secret = daemon.post("/tokens", json!({ "name": "ci", "role": "prompt" })).await.text_at("token");
    let (prompter, session) = (daemon.with_token(&secret), daemon.session().await);
    for (text, status) in [("/config set x", 403), ("\u{feff} /mode yolo", 403), ("/src/main.rs is broken", 202)] {
        let body = json!({ "prompt": [{ "type": "text", "text": text }] });
        assert_eq!(prompter.post(&format!("/session/{session}/prompt"), body).await.status, status, "{text}");
    }
    assert!(said(&daemon.turn(&daemon.session().await, json!("/config")).await).contains("/config"));

    daemon.delete("/tokens/ci").await;
    let trail = daemon.setup.run(&["audit"]).await.1;
    assert!(trail.matches("token ci (prompt)").count() == 2 && !trail.contains(&secret), "{trail}");
}

#[tokio::test]
async fn a_prompt_may_start_like_a_flag_but_an_unknown_flag_is_no_prompt() {
    let daemon = Setup::default().start().await;
    assert_eq!(daemon.setup.run(&["prompt", "- one", "--new", "--- two"]).await.1, "- one --- two\n");
    assert_eq!(daemon.setup.run(&["prompt", "--nwe", "hello"]).await.0, 2);
}
