//! Messages for a running turn.

use acpd_tests::{Daemon, Reply, Setup, said};
use serde_json::{Value, json};

async fn steer(daemon: &Daemon, session: &str, body: Value) -> Reply {
    daemon.post(&format!("/session/{session}/mid-turn-message"), body).await
}

#[tokio::test]
async fn an_agent_that_can_be_steered_gets_the_message_once_in_its_turn() {
    let daemon = Setup::default().env("STEERING", "1").start().await;
    let session = daemon.session().await;
    let mut events = daemon.events(&session, None).await;
    let prompt = daemon.prompt(&session, json!([{ "say": "begun " }, { "await": "go" }])).await;
    events.next_of("session_update").await;
    for _ in 0..2 {
        let reply = steer(&daemon, &session, json!({ "message": " left ", "messageId": "../m" })).await;
        assert_eq!(reply.body, json!({ "accepted": true, "messageId": "../m" }));
    }
    assert_eq!(events.next_of("mid_turn_message_injected").await["promptId"], prompt);
    std::fs::write(daemon.workspace().join("go"), "").unwrap();
    events.turn().await;
    assert_eq!(said(&daemon.replay(&session).await), "begun steered: \"left\"");
}

#[tokio::test]
async fn with_any_other_agent_it_runs_next_and_ahead_of_the_queue() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    let mut events = daemon.events(&session, None).await;
    daemon.prompt(&session, json!([{ "await": "go" }])).await;
    daemon.prompt(&session, json!("queued")).await;
    assert_eq!(daemon.setup.run(&["steer", "steered"]).await.0, 0);
    std::fs::write(daemon.workspace().join("go"), "").unwrap();
    let turns = [events.turn().await, events.turn().await, events.turn().await];
    assert_eq!(turns.map(|turn| said(&turn)), ["", "steered", "queued"]);
    assert_eq!(daemon.setup.run(&["wait"]).await, (0, "queued\n".to_owned(), String::new()));
}

#[tokio::test]
async fn an_idle_session_declines_it_and_records_nothing() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    let reply = steer(&daemon, &session, json!({ "message": "late" })).await;
    assert_eq!(reply.body, json!({ "accepted": false, "reason": "session_idle" }));
    assert_eq!(steer(&daemon, &session, json!({ "message": " " })).await.status, 400);
    assert_eq!(daemon.replay(&session).await, [(); 0].map(|()| Value::Null));
}

#[tokio::test]
async fn a_detached_prompt_can_be_waited_for_and_interrupted() {
    let daemon = Setup::default().start().await;
    let (_, session, _) = daemon.setup.run(&["prompt", "--detach", r#"["hang"]"#]).await;
    assert_eq!(daemon.setup.run(&["wait", "--timeout", "1s", session.trim()]).await.0, 124);
    daemon.setup.run(&["prompt", "--detach", "--interrupt", "instead"]).await;
    assert_eq!(daemon.setup.run(&["wait"]).await, (0, "instead\n".to_owned(), String::new()));
    assert_eq!(daemon.setup.run(&["close"]).await.0, 0);
    assert_eq!(daemon.setup.run(&["wait"]).await.1, "instead\n");
}
