//! Search, and the index behind it.

use acpd_tests::{Daemon, Setup};
use serde_json::{Value, json};

async fn snippets(daemon: &Daemon, text: &str) -> Vec<Value> {
    let (_, stdout, stderr) = daemon.setup.run(&["search", "--json", "--", text]).await;
    let hits: Vec<Value> = serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("{stderr}"));
    hits.into_iter().map(|mut hit| hit["snippet"].take()).collect()
}

async fn session_that_said(daemon: &Daemon, text: &str) -> String {
    let session = daemon.session().await;
    daemon.turn(&session, text.into()).await;
    session
}

#[tokio::test]
async fn a_query_is_literal_text_in_either_case_and_the_latest_session_comes_first() {
    let daemon = Setup::default().start().await;
    let (older, newer) = ("修复数据库 in parse_Config \"a\" OR b*", "PARSE_CONFIG ÉTÉ");
    for text in [older, newer] {
        session_that_said(&daemon, text).await;
    }
    assert_eq!(snippets(&daemon, "se_con").await, [newer, older]);
    for (query, found) in [("数据", older), ("\"a\" or b*", older), ("été", newer), ("*", older)] {
        assert_eq!(snippets(&daemon, query).await, [found], "{query}");
    }
    for absent in ["parse OR x", "%", "config*"] {
        assert_eq!(daemon.setup.run(&["search", absent]).await.0, 1, "{absent}");
    }
}

#[tokio::test]
async fn chunks_are_joined_and_thoughts_are_left_out() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    // Escapes keep the words out of the prompt itself.
    let thought =
        r#"{"update":{"sessionUpdate":"agent_thought_chunk","content":{"type":"text","text":"mus\u0069ng"}}}"#;
    daemon.turn(&session, format!(r#"[{thought},{{"say":"nee"}},{{"say":"dle"}}]"#).into()).await;
    assert_eq!(json!([snippets(&daemon, "needle").await, snippets(&daemon, "musing").await]), json!([["needle"], []]));
}

#[tokio::test]
async fn a_deleted_session_leaves_the_index() {
    let daemon = Setup::default().start().await;
    let session = session_that_said(&daemon, "forgettable").await;
    assert_eq!(snippets(&daemon, "forgettable").await.len(), 1);
    daemon.post("/sessions/delete", json!({ "sessionIds": [session] })).await;
    assert_eq!(snippets(&daemon, "forgettable").await.len(), 0);
    let index = std::fs::read(daemon.stop().await.state_folder().join("index.sqlite")).unwrap();
    assert!(!String::from_utf8_lossy(&index).contains("forgettable"));
}

#[tokio::test]
async fn an_index_that_is_removed_or_damaged_is_rebuilt() {
    let daemon = Setup::default().start().await;
    session_that_said(&daemon, "lasting").await;
    let index = daemon.setup.state_folder().join("index.sqlite");
    assert_eq!(snippets(&daemon, "lasting").await, ["lasting"]);
    std::fs::remove_file(&index).unwrap();
    assert_eq!(snippets(&daemon, "lasting").await, ["lasting"]);

    let setup = daemon.stop().await;
    std::fs::write(&index, [7; 8192]).unwrap();
    assert_eq!(snippets(&setup.start().await, "lasting").await, ["lasting"]);
}
