//! ACP's elicitation.

use acpd_tests::{Setup, said};
use serde_json::{Value, json};

fn asking(params: Value) -> Value {
    json!([{ "request": ["elicitation/create", params] }])
}

fn result_in(events: &[Value]) -> Value {
    serde_json::from_str::<Value>(&said(events)).unwrap()["result"].take()
}

#[tokio::test]
async fn the_first_answer_that_fits_reaches_the_agent_in_its_types() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    let mut events = daemon.events(&session, None).await;
    let properties = json!({
        "count": { "type": "integer", "maximum": 3 },
        "store": { "type": "string", "oneOf": [{ "const": "pg", "title": "PostgreSQL" }] },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["count"] });
    daemon.prompt(&session, asking(json!({ "mode": "form", "message": "Set up", "requestedSchema": schema }))).await;
    let request = events.next_of("permission_request").await["data"]["requestId"].take();
    let answer = async |count: &str| {
        let vote = json!({ "outcome": { "outcome": "selected", "optionId": "accept" }, "answers": { "0": count, "1": "PostgreSQL" } });
        daemon.post(&format!("/permission/{}", request.as_str().unwrap()), vote).await
    };
    for unfit in ["4", "two", ""] {
        assert_eq!(answer(unfit).await.refusal(), (400, "invalid_answer"));
    }
    assert_eq!(answer("2").await.status, 200);
    assert_eq!(
        result_in(&events.turn().await),
        json!({ "action": "accept", "content": { "count": 2, "store": "pg" } })
    );
}

#[tokio::test]
async fn neither_a_rule_nor_a_flag_answers_for_a_person() {
    let setup = Setup::default().file("rules.toml", "[[rule]]\naction = 'allow'\n");
    let daemon =
        setup.flags(["--permission-rules", "rules.toml", "--permission-response-timeout-ms", "500"]).start().await;
    let link =
        asking(json!({ "mode": "url", "message": "Sign in", "url": "https://example.com/a", "elicitationId": "1" }));
    let (_, stdout, stderr) = daemon.setup.run(&["prompt", "--permissions", "allow", &link.to_string()]).await;
    assert_eq!(serde_json::from_str::<Value>(&stdout).unwrap()["result"], json!({ "action": "cancel" }));
    assert!(stderr.contains("https://example.com/a"), "{stderr}");
}
