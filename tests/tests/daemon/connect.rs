//! `acpd connect`, as an editor runs it.

use std::process::Stdio;

use acpd_tests::{Setup, within_patience};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

pub(crate) struct Relay {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    said: String,
}

impl Relay {
    pub(crate) async fn start(setup: &Setup, args: &[&str]) -> Self {
        let mut child = setup.command(&[&["connect"], args].concat()).stdin(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut relay = Self { child, lines, said: String::new() };
        relay.call("initialize", json!({ "protocolVersion": 1 })).await;
        relay
    }

    pub(crate) async fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).await;
        self.until(|message| message["id"] == method).await
    }

    async fn send(&mut self, method: &str, params: Value) {
        let line = format!("{}\n", json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }));
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
    }

    async fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = within_patience("a line", self.lines.next_line()).await.unwrap().unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            self.said += message["params"]["update"]["content"]["text"].as_str().unwrap_or_default();
            if is_wanted(&message) {
                return message;
            }
        }
    }
}

fn prompt(session: &Value, text: &str) -> Value {
    json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] })
}

#[tokio::test]
async fn an_editor_goes_on_across_a_restart_on_another_port() {
    let daemon = Setup::default().token("owner").start().await;
    let mut editor = Relay::start(&daemon.setup, &[]).await;
    let session = editor.call("session/new", json!({ "mcpServers": [] })).await["result"]["sessionId"].clone();
    editor.send("session/prompt", prompt(&session, r#"[{"say":"one"},{"permission":{}}]"#)).await;
    let asked = editor.until(|message| message["method"] == "session/request_permission").await;

    let setup = daemon.kill().await;
    assert_eq!(editor.until(|message| message["id"] == "session/prompt").await["error"]["code"], -32603);
    let withdrawn = editor.until(|message| message["method"] == "$/cancel_request").await;
    assert_eq!(withdrawn["params"]["requestId"], asked["id"]);

    editor.send("session/prompt", prompt(&session, "two")).await;
    let _daemon = setup.start().await;
    assert_eq!(editor.until(|message| message["id"] == "session/prompt").await["result"]["stopReason"], "end_turn");
    assert_eq!(editor.said, "onetwo");
}

#[tokio::test]
async fn a_line_that_is_too_long_costs_only_its_request() {
    let daemon = Setup::default().start().await;
    let mut editor = Relay::start(&daemon.setup, &[]).await;
    let refusal = editor.call("session/prompt", prompt(&json!("any"), &"x".repeat(10 << 20))).await;
    assert!(refusal["error"]["code"] == -32600 && refusal.to_string().contains("10 MiB"));
    assert_eq!(editor.call("session/list", json!({})).await["result"]["sessions"], json!([]));
}
