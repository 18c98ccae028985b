//! Tokens and cost, as the agent reports them.

use acpd_tests::Setup;
use serde_json::{Value, json};

fn total_cost(amount: f64) -> Value {
    json!({ "update": { "sessionUpdate": "usage_update", "used": 9, "size": 99, "cost": { "amount": amount, "currency": "USD" } } })
}

fn tokens(input: i64) -> Value {
    let chunk = json!({ "type": "text", "text": "" });
    json!({ "update": { "sessionUpdate": "agent_message_chunk", "content": chunk, "_meta": { "usage": { "inputTokens": input } } } })
}

#[tokio::test]
async fn a_turn_has_its_own_share_and_the_totals_outlast_a_crash() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    let mut usages = Vec::new();
    for script in
        [json!([tokens(3), tokens(-1), tokens(4), total_cost(0.1)]), json!([total_cost(0.3)]), json!("nothing")]
    {
        usages.push(daemon.turn(&session, script).await.pop().unwrap()["data"]["usage"].take());
    }
    let cost = |amount| json!({ "amount": amount, "currency": "USD" });
    assert_eq!(json!(usages), json!([{ "inputTokens": 7, "cost": cost(0.1) }, { "cost": cost(0.2) }, null]));

    let daemon = daemon.kill().await.start().await;
    let report = daemon.get("/usage?by=session").await.body;
    let total = &report["total"];
    assert_eq!(
        json!([total["turns"], total["turnsWithoutUsage"], total["inputTokens"], total["outputTokens"], total["cost"]]),
        json!([3, 1, 7, null, { "USD": 0.3 }])
    );
    assert_eq!(report["rows"][0]["sessionId"], session);
    assert_eq!(daemon.get("/usage?since=2999-01-01").await.body["total"]["turns"], 0);
    assert_eq!(daemon.get("/usage?since=soon").await.status, 400);
    assert!(daemon.setup.run(&["usage", "--since", "1d"]).await.1.ends_with("0.3000 USD\n"));
}
