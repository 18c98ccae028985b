//! Many agents side by side.

use acpd_tests::{Daemon, Setup, is_running, said, until};
use serde_json::{Value, json};

async fn who(daemon: &Daemon, session: &str) -> String {
    said(&daemon.turn(session, json!([{ "env": "AGENT" }])).await)
}

#[tokio::test]
async fn a_session_stays_with_its_agent_and_waits_while_that_is_not_configured() {
    let daemon = Setup::named_agent("north").configured_agents(&["south", "north"]).start().await;
    let (first, second) = (daemon.session().await, daemon.session_with(json!({ "agent": "south" })).await);
    assert_eq!([who(&daemon, &first).await, who(&daemon, &second).await], ["north", "south"]);
    let unknown = daemon.post("/session", json!({ "agent": "west" })).await;
    assert_eq!((unknown.refusal(), &unknown.body["allowed"]), ((400, "unknown_agent"), &json!(["north", "south"])));

    let daemon = daemon.kill().await.configured_agents(&["north"]).start().await;
    assert_eq!(
        daemon.post(&format!("/session/{second}/resume"), json!({})).await.refusal(),
        (409, "agent_unavailable")
    );
    assert_eq!(daemon.setup.run(&["prompt", r#"[{"env":"AGENT"}]"#]).await.1, "north\n");

    let daemon = daemon.kill().await.configured_agents(&["north", "south"]).start().await;
    assert_eq!(who(&daemon, &second).await, "south");
}

#[tokio::test]
async fn a_session_of_no_known_agent_is_not_started_afresh_while_another_may_have_it() {
    let daemon = Setup::default().start().await;
    let session = daemon.session().await;
    daemon.turn(&session, json!("one")).await;
    let refusal = json!({ "code": -32002, "message": "Resource not found" }).to_string();
    let mut setup = daemon.kill().await.configured_agents(&["north", "south"]).file("refusal", refusal);
    setup.agent.clear();

    let daemon = setup.start().await;
    let end = daemon.turn(&session, json!("two")).await.pop().unwrap();
    assert_eq!((&end["data"]["code"], &end["data"]["started"]), (&json!("agent_mismatch"), &json!(false)));
    let resume = format!("/session/{session}/resume");
    assert_eq!(daemon.get(&format!("/session/{session}/status")).await.body["agent"], Value::Null);
    assert_eq!(daemon.post(&resume, json!({ "agent": "south" })).await.text_at("agent"), "south");
    assert_eq!(who(&daemon, &session).await, "south");
    assert_eq!(daemon.post(&resume, json!({ "agent": "north" })).await.refusal(), (409, "agent_mismatch"));
}

#[tokio::test]
async fn one_agent_starts_dies_and_goes_idle_without_harm_to_another() {
    let daemon = Setup::default().configured_agents(&["other"]).flags(["--agent-idle-timeout-ms", "100"]).start().await;
    let family = said(&daemon.turn(&daemon.session().await, json!(["spawn"])).await);
    let session = daemon.session_with(json!({ "agent": "other" })).await;
    daemon.turn(&session, json!([{ "crash": "" }])).await;
    let others = said(&daemon.turn(&session, json!(["spawn"])).await);
    daemon.delete(&format!("/session/{session}")).await;

    until("the idle agent to end", async || (!others.split(' ').any(is_running)).then_some(())).await;
    assert!(family.split(' ').all(is_running));
    daemon.post(&format!("/session/{session}/resume"), json!({})).await;
    assert_eq!(who(&daemon, &session).await, "other");
}

#[tokio::test]
async fn an_agents_own_settings_show_nowhere_even_if_it_prints_them() {
    let config = "\u{feff}[agent.leaky]\r\ncommand = ['sh', '-c', 'echo $HTTP_PROXY $0 >&2', 'secret-argument']\r\n\
                  env.HTTP_PROXY = 'secret-value'\r\n";
    let daemon =
        Setup::named_agent("leaky").file("agents.toml", config).flags(["--config", "agents.toml"]).start().await;
    let failure = daemon.post("/session", json!({})).await.text_at("error");
    assert!(failure.contains("[redacted] [redacted]"), "{failure}");
    for path in ["/workspace/env", "/workspace/preflight", "/agents"] {
        assert!(!daemon.get(path).await.body.to_string().contains("secret-"), "{path}");
    }
    assert!(!daemon.setup.log().contains("secret-"));
}

#[tokio::test]
async fn a_bad_config_file_or_name_stops_the_start_and_changes_nothing() {
    let setup = Setup::default().file("a.toml", "[agent.a]\ncommand = ['a']\ncolour = 1").flags(["--config", "a.toml"]);
    assert!(setup.refusal().await.contains("a.toml: line 3: the key \"colour\" is unknown"));
    assert!(!setup.home.join(".local").exists());
    assert!(Setup::named_agent("west").configured_agents(&["north"]).refusal().await.contains("demo, north"));
}
