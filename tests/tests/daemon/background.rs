//! The background daemon, and commands that work across its workspaces.

use std::ops::Deref;

use acpd_tests::{Setup, is_running};
use serde_json::{Value, json};

use crate::connect::Relay;

/// Ends its daemon, even if the test fails.
struct Machine(Setup);

impl Machine {
    async fn up() -> Self {
        let machine = Self(Setup::default().configured_agents(&["north", "south"]));
        machine.output(&["up", "--port", "0", "--max-sessions", "7"]).await;
        machine
    }

    async fn output(&self, args: &[&str]) -> String {
        let (code, stdout, stderr) = self.run(args).await;
        assert_eq!(code, 0, "{args:?}: {stderr}");
        stdout
    }

    async fn failure(&self, args: &[&str]) -> String {
        let (code, _, stderr) = self.run(args).await;
        assert_eq!(code, 1, "{args:?}: {stderr}");
        stderr
    }

    async fn status(&self) -> Value {
        serde_json::from_str(&self.run(&["status", "--json"]).await.1).unwrap()
    }
}

impl Deref for Machine {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.0
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        drop(self.command(&["down"]).into_std().status());
    }
}

#[tokio::test]
async fn one_daemon_serves_every_folder_and_agent_and_outlasts_a_restart() {
    let machine = Machine::up().await;
    let shop = machine.folder("shop");
    machine.output(&["up", &shop]).await;
    machine.output(&["up", &machine.folder("shop/src")]).await;
    let script = r#"[{"env":"AGENT"},{"env":"PWD"}]"#;
    assert_eq!(
        machine.output(&["prompt", "--workspace", &shop, "--agent", "south", script]).await,
        format!("south{shop}\n")
    );
    let mut editor = Relay::start(&machine, &["--agent", "south"]).await;
    editor.call("session/new", json!({ "cwd": shop })).await;
    let before = machine.status().await;

    machine.output(&["restart"]).await;
    let after = machine.status().await;
    assert!(after["url"] == before["url"] && after["pid"] != before["pid"]);
    assert_eq!((after["workspaces"].as_array().unwrap().len(), &after["workspaces"][1]["sessions"]), (2, &json!(2)));
    let table = machine.output(&["ls", "--all"]).await;
    assert_eq!(table.lines().filter(|row| row.contains("shop") && row.contains("south")).count(), 2, "{table}");

    machine.output(&["forget", &shop]).await;
    assert!(machine.failure(&["forget"]).await.contains("only workspace"));
    machine.output(&["down"]).await;
    assert!(!is_running(&after["pid"].to_string()));
    assert_eq!(machine.status().await, json!({ "running": false }));
    assert!(machine.output(&["logs"]).await.contains("workspace removed"));
}

#[tokio::test]
async fn other_flags_need_a_restart_which_checks_them_before_it_ends_anything() {
    let machine = Machine::up().await;
    let pid = machine.status().await["pid"].clone();
    assert!(machine.failure(&["up", "--port", "0"]).await.contains("acpd restart"));
    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert!(
        machine
            .failure(&["restart", "--port", &busy.local_addr().unwrap().port().to_string()])
            .await
            .contains("in use")
    );
    assert!(machine.failure(&["restart", "--permission-rules", "missing.toml"]).await.contains("missing.toml"));
    assert_eq!(machine.status().await["pid"], pid);

    let (_, stdout, stderr) = machine.run(&["restart", "--port", "0", "--token", "given-secret"]).await;
    assert!(stdout.contains("listening on") && stderr.contains("--max-sessions"), "{stderr}");
    let command_line = std::fs::read_to_string(format!("/proc/{}/cmdline", machine.status().await["pid"])).unwrap();
    assert!(![stdout, stderr, command_line, machine.output(&["logs"]).await].concat().contains("given-secret"));
}

#[tokio::test]
async fn a_restart_that_changes_the_token_says_so() {
    let machine = Machine::up().await;
    assert!(!machine.run(&["restart"]).await.2.contains("another token"));
    Setup::finish(machine.command(&["restart"]).env("ACPD_TOKEN", "mine").spawn().unwrap()).await;
    assert!(machine.run(&["restart"]).await.2.contains("another token"));
}

#[tokio::test]
async fn a_prompt_from_another_checkout_inside_the_workspace_is_not_sent() {
    let machine = Machine(Setup::default().file(".git/HEAD", "").file("tree/.git", "gitdir: elsewhere"));
    machine.output(&["up", "--port", "0", "--agent", "demo"]).await;
    let prompt = machine.command(&["prompt", "hello"]).current_dir(machine.workspace.join("tree")).spawn().unwrap();
    assert!(Setup::finish(prompt).await.2.contains("tree is another checkout"));
    assert_eq!(machine.output(&["ls", "--json"]).await, "[]\n");
}
