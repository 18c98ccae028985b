//! Signing in with a code.

use acpd_tests::{Client, Setup};
use serde_json::json;

#[tokio::test]
async fn the_code_in_a_link_gives_one_token_once() {
    let daemon = Setup::default().token("owner").flags(["--allow-host", "dev.example.com"]).start().await;
    let (_, printed, _) = daemon.setup.run(&["open", "--role", "watch", "--qr"]).await;
    let (link, drawing) = printed.split_once('\n').unwrap();
    assert!(drawing.starts_with("████") && drawing.chars().all(|c| "█▀▄ \n".contains(c)), "{printed}");
    let (code, stranger) =
        (link.strip_prefix("https://dev.example.com/#code=").unwrap(), Client::new(daemon.url.clone(), None));
    assert_eq!(daemon.with_token(code).get("/daemon").await.status, 401);

    let login = stranger.post("/login", json!({ "code": code })).await;
    assert_eq!(stranger.post("/login", json!({ "code": code })).await.refusal(), (401, "invalid_login_code"));
    let daemon = daemon.kill().await.start().await;
    assert_eq!(daemon.with_token(&login.text_at("token")).get("/daemon").await.text_at("role"), "watch");
    assert!(daemon.setup.run(&["audit"]).await.1.contains(&login.text_at("name")));
}
