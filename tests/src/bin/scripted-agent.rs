//! A plain ACP agent that does what its prompt says. A prompt is a JSON list of [`Step`]s; other text is echoed.
//!
//! While its folder has a file `refusal`, it answers a resume with that error. With `STEERING` set, it takes a message
//! in the middle of a turn, and says it. With `IMAGES` set, it takes images.

use std::{
    collections::HashMap,
    io::Write,
    process::{Command, Stdio},
    sync::Mutex,
};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::oneshot,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Step {
    Say(String),
    Update(Value),
    /// Writes this line as it is.
    Raw(String),
    /// Says the numbers up to this one.
    Flood(u64),
    /// Asks permission for this tool call, and says the outcome.
    Permission(Value),
    /// Sends a request, and says its response.
    Request(String, Value),
    /// Sends `fs/write_text_file`, and says `written` or its error.
    Write(Value),
    /// Says the value of a variable.
    Env(String),
    /// Runs this in a shell, unseen by the daemon.
    Shell(String),
    /// Runs this in a shell, and says what it prints.
    Output(String),
    /// Says its own process id, and that of a child in a session of its own.
    Spawn,
    /// Says the mode that this process has for the session.
    Mode,
    /// Says this text this many times, in one chunk.
    Repeat(String, usize),
    /// Waits until its folder has a file of this name.
    Await(String),
    /// Waits for a cancel.
    Hang,
    /// Writes this to stderr, and exits with 3.
    Crash(String),
}

/// Those who wait for a response or a cancel, by request or session id.
static WAITING: Mutex<Option<HashMap<String, oneshot::Sender<Value>>>> = Mutex::new(None);

/// Forgotten with the process, as real agents do.
static MODE: Mutex<Value> = Mutex::new(Value::Null);

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let message: Value = serde_json::from_str(&line)?;
        let (id, session) =
            (message["id"].clone(), message["params"]["sessionId"].as_str().unwrap_or_default().to_owned());
        let modes = json!({ "currentModeId": "default", "availableModes": [{ "id": "default", "name": "Default" }, { "id": "plan", "name": "Plan" }] });
        match message["method"].as_str() {
            None => wake(id.as_str().unwrap_or_default(), message.clone()),
            Some("session/cancel") => wake(&session, Value::Null),
            Some("initialize") => send(
                json!({ "id": id, "result": { "protocolVersion": 1, "agentCapabilities": { "promptCapabilities": { "image": std::env::var("IMAGES").is_ok() }, "sessionCapabilities": { "resume": {} } }, "_meta": { "steering": { "supported": std::env::var("STEERING").is_ok() } } } }),
            ),
            Some("session/new") => send(
                json!({ "id": id, "result": { "sessionId": format!("{:016x}", fastrand::u64(..)), "modes": modes } }),
            ),
            Some("session/resume") => match std::fs::read("refusal") {
                Ok(error) => send(json!({ "id": id, "error": serde_json::from_slice::<Value>(&error)? })),
                Err(_) => send(json!({ "id": id, "result": { "modes": modes } })),
            },
            Some("session/set_mode") => {
                *MODE.lock().expect("one thread") = message["params"]["modeId"].clone();
                send(json!({ "id": id, "result": {} }));
            }
            Some("_session/steering") => {
                run(&session, vec![Step::Say(format!("steered: {}", message["params"]["prompt"][0]["text"]))]).await;
                send(json!({ "id": id, "result": { "outcome": "injected" } }));
            }
            Some("session/prompt") => {
                let text = message["params"]["prompt"][0]["text"].as_str().unwrap_or_default();
                let (steps, cancelled) =
                    (serde_json::from_str(text).unwrap_or_else(|_| vec![Step::Say(text.to_owned())]), wait(&session));
                tokio::spawn(async move {
                    let reason = tokio::select! { biased; _ = cancelled => "cancelled", () = run(&session, steps) => "end_turn" };
                    send(json!({ "id": id, "result": { "stopReason": reason } }));
                });
            }
            Some(_) => send(json!({ "id": id, "error": { "code": -32601, "message": "Method not found" } })),
        }
    }
    Ok(())
}

async fn run(session: &str, steps: Vec<Step>) {
    let update = |update: Value| {
        send(json!({ "method": "session/update", "params": { "sessionId": session, "update": update } }))
    };
    let say = |text: String| {
        update(json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }))
    };
    for step in steps {
        match step {
            Step::Say(text) => say(text),
            Step::Update(body) => update(body),
            Step::Raw(line) => println!("{line}"),
            Step::Flood(count) => (0..count).for_each(|number| say(format!("{number} "))),
            Step::Permission(mut call) => {
                if call["toolCallId"].is_null() {
                    call["toolCallId"] = fastrand::u64(..).to_string().into();
                }
                let options = ["allow_always", "allow_once", "reject_once"]
                    .map(|kind| json!({ "optionId": kind, "name": kind, "kind": kind }));
                let answer =
                    request(session, "session/request_permission", json!({ "toolCall": call, "options": options }))
                        .await;
                say(answer["result"]["outcome"]["optionId"].as_str().unwrap_or("cancelled").to_owned());
                say(answer["result"]["answers"]["0"].as_str().unwrap_or_default().to_owned());
            }
            Step::Request(method, params) => say(request(session, &method, params).await.to_string()),
            Step::Write(params) => {
                let response = request(session, "fs/write_text_file", params).await;
                say(response["error"]["data"]["errorKind"].as_str().unwrap_or("written").to_owned());
            }
            Step::Env(name) => say(std::env::var(name).unwrap_or_else(|_| "unset".to_owned())),
            Step::Shell(command) => {
                assert!(Command::new("sh").args(["-c", &command]).status().is_ok_and(|status| status.success()));
            }
            Step::Spawn => {
                let child =
                    Command::new("setsid").args(["sleep", "600"]).stdin(Stdio::null()).spawn().map(|child| child.id());
                say(format!("{} {}", std::process::id(), child.expect("setsid is installed")));
            }
            Step::Mode => say(MODE.lock().expect("one thread").as_str().unwrap_or("default").to_owned()),
            Step::Repeat(text, count) => say(text.repeat(count)),
            Step::Await(name) => {
                let mut ticks = tokio::time::interval(std::time::Duration::from_millis(5));
                while !std::path::Path::new(&name).exists() {
                    ticks.tick().await;
                }
            }
            Step::Output(command) => {
                let output = Command::new("sh").args(["-c", &command]).output().expect("a shell");
                say(String::from_utf8_lossy(&output.stdout).into_owned());
            }
            Step::Hang => std::future::pending().await,
            Step::Crash(last_words) => {
                eprintln!("{last_words}");
                std::process::exit(3);
            }
        }
    }
}

async fn request(session: &str, method: &str, mut params: Value) -> Value {
    let id = fastrand::u64(..).to_string();
    let response = wait(&id);
    params["sessionId"] = session.into();
    send(json!({ "id": id, "method": method, "params": params }));
    response.await.unwrap_or_default()
}

fn wait(key: &str) -> oneshot::Receiver<Value> {
    let (sender, receiver) = oneshot::channel();
    WAITING.lock().expect("one thread").get_or_insert_default().insert(key.to_owned(), sender);
    receiver
}

fn wake(key: &str, value: Value) {
    if let Some(waiter) = WAITING.lock().expect("one thread").get_or_insert_default().remove(key) {
        drop(waiter.send(value));
    }
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    drop(std::io::stdout().write_all(format!("{message}\n").as_bytes()));
}
