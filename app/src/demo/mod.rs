//! The built-in agent. It has no model, but speaks real ACP on stdio, so that a fresh machine can try all of acpd.

mod commands;
mod memory;
mod peer;

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use commands::{COMMANDS, Turn};
use memory::{Memory, Mode};
use peer::Peer;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::oneshot,
};

type Outcome = Result<Value, (i32, String)>;

struct Agent {
    peer: Arc<Peer>,
    memory: Memory,
    /// Where each open session works.
    folders: HashMap<String, PathBuf>,
    /// Dropping one cancels that session's turn.
    turns: HashMap<String, oneshot::Sender<()>>,
}

pub(crate) async fn run(folder: PathBuf) -> anyhow::Result<()> {
    let mut agent =
        Agent { peer: Arc::default(), memory: Memory::at(folder), folders: HashMap::new(), turns: HashMap::new() };
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let Ok(message) = serde_json::from_str::<acpd_ports::RawObject>(&line) else { continue };
        let id = message.get::<Value>("id");
        match (message.text("method"), id) {
            (Some(method), id) => agent.serve(&method, id, &message.get("params").unwrap_or_default()),
            (None, Some(id)) => {
                agent.peer.settle(&id, message.get("result").ok_or_else(|| message.get("error").unwrap_or_default()))
            }
            (None, None) => {}
        }
    }
    Ok(())
}

impl Agent {
    fn serve(&mut self, method: &str, id: Option<Value>, params: &acpd_ports::RawObject) {
        let session = params.text("sessionId").unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let outcome = match method {
            "initialize" => Ok(introduction()),
            "session/new" => {
                self.memory.create(&session).map(|mode| json!({ "sessionId": session, "modes": modes(mode) }))
            }
            "session/resume" => self.memory.recall(&session).map(|notes| json!({ "modes": modes(notes.mode) })),
            "session/set_mode" => self.memory.set_mode(&session, params.get("modeId")),
            "session/delete" => self.memory.forget(&session),
            "session/cancel" | "session/close" => {
                self.turns.remove(&session);
                Ok(json!({}))
            }
            "session/prompt" => match self.memory.count_prompt(&session) {
                Ok(notes) => {
                    let Some(root) = self.folders.get(&session).cloned() else {
                        return self.peer.respond(id, Err((-32602, "the session is not open".to_owned())));
                    };
                    return self.start(Turn { peer: self.peer.clone(), session, root, notes }, id, params);
                }
                Err(error) => Err(error),
            },
            _ => Err((-32601, "Method not found".to_owned())),
        };
        let is_opened = outcome.is_ok() && matches!(method, "session/new" | "session/resume");
        self.peer.respond(id, outcome);
        if is_opened {
            self.folders.extend(params.get("cwd").map(|folder| (session.clone(), folder)));
            let commands = COMMANDS
                .map(|(name, hint, about)| json!({ "name": name, "description": about, "input": { "hint": hint } }));
            self.peer.update(
                &session,
                json!({ "sessionUpdate": "available_commands_update", "availableCommands": commands }),
            );
        }
    }

    fn start(&mut self, turn: Turn, id: Option<Value>, params: &acpd_ports::RawObject) {
        let blocks = params.get::<Vec<acpd_ports::RawObject>>("prompt").unwrap_or_default();
        // Later blocks are context, such as the news of an undo, and no part of the command.
        let text = blocks.iter().find_map(|block| block.text("text")).unwrap_or_default();
        let (cancel, cancelled) = oneshot::channel();
        self.turns.insert(turn.session.clone(), cancel);
        tokio::spawn(async move {
            let reason = tokio::select! { biased; _ = cancelled => "cancelled", () = turn.run(&text) => "end_turn" };
            turn.peer.respond(id, Ok(json!({ "stopReason": reason })));
        });
    }
}

fn introduction() -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": { "name": "acpd-demo", "title": "Demo agent", "version": env!("CARGO_PKG_VERSION") },
        "agentCapabilities": { "sessionCapabilities": { "resume": {}, "close": {}, "delete": {} } },
        "authMethods": [],
    })
}

fn modes(current: Mode) -> Value {
    json!({
        "currentModeId": current,
        "availableModes": [
            { "id": Mode::Default, "name": "Ask first", "description": "Asks before every write" },
            { "id": Mode::Plan, "name": "Read only", "description": "Never writes" },
        ],
    })
}
