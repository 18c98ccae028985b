//! What the relay knows of the editor: its open requests, and how to bring a new connection to where the last one was.

use std::collections::BTreeMap;

use acpd_ports::{RawJson, RawObject};
use serde_json::{Value, json};

const INTERNAL_ERROR: i32 = -32603;

#[derive(Default)]
pub(super) struct Editor {
    open: Vec<OpenRequest>,
    /// The ids of the daemon's requests that the editor has yet to answer.
    asked: Vec<RawJson>,
    /// The same, of connections that are gone.
    withdrawn: Vec<RawJson>,
    /// The parameters of the `initialize` that succeeded.
    greeting: Option<RawObject>,
    /// For each session, the parameters that resume it.
    sessions: BTreeMap<String, RawObject>,
}

/// A request of the editor that has no response yet.
struct OpenRequest {
    id: RawJson,
    method: String,
    params: RawObject,
    /// The blocks of a prompt that have not come back yet.
    unechoed: Vec<RawJson>,
}

impl Editor {
    /// Takes note of a line of the editor. False if it answers a connection that is gone.
    pub(super) fn sends(&mut self, line: &str) -> bool {
        let Ok(message) = serde_json::from_str::<RawObject>(line) else { return true };
        let Some(id) = id_of(&message) else { return true };
        let Some(method) = message.text("method") else {
            if take(&mut self.withdrawn, |withdrawn| *withdrawn == id).is_some() {
                return false;
            }
            take(&mut self.asked, |asked| *asked == id);
            return true;
        };
        let mut params: RawObject = message.get("params").unwrap_or_default();
        let unechoed = params.remove("prompt").and_then(|blocks| blocks.parse().ok()).unwrap_or_default();
        self.open.push(OpenRequest { id, method, params, unechoed });
        true
    }

    /// Takes note of a frame of the daemon. False for the echo of the editor's own prompt, which it shows already.
    pub(super) fn receives(&mut self, frame: &str) -> bool {
        let Ok(message) = serde_json::from_str::<RawObject>(frame) else { return true };
        match (message.text("method"), id_of(&message)) {
            (None, Some(id)) => {
                if let Some((request, result)) = take(&mut self.open, |open| open.id == id).zip(message.get("result")) {
                    self.remember(request, &result);
                }
            }
            (Some(_), Some(id)) => self.asked.push(id),
            (Some(method), None) if method == "session/update" => {
                return self.take_echo(&message.get("params").unwrap_or_default()).is_none();
            }
            _ => {}
        }
        true
    }

    /// The lines that end all that was open between the two.
    pub(super) fn loses_connection(&mut self, cause: &str) -> Vec<String> {
        let mut lines: Vec<_> = self.open.drain(..).map(|open| failure(&open.id, INTERNAL_ERROR, cause)).collect();
        for id in self.asked.drain(..) {
            let params = RawObject::default().with("requestId", &id);
            lines.push(line_of(RawObject::default().with("method", "$/cancel_request").with("params", &params)));
            self.withdrawn.push(id);
        }
        lines
    }

    pub(super) fn greeting(&self) -> Option<&RawObject> {
        self.greeting.as_ref()
    }

    pub(super) fn sessions(&self) -> impl Iterator<Item = &RawObject> {
        self.sessions.values()
    }

    fn remember(&mut self, OpenRequest { method, params, .. }: OpenRequest, result: &RawObject) {
        let session = result.text("sessionId").or_else(|| params.text("sessionId"));
        match (method.as_str(), session) {
            ("initialize", _) => self.greeting = Some(params),
            ("session/new" | "session/load" | "session/resume", Some(id)) => {
                let resume = RawObject::default()
                    .with("sessionId", &id)
                    .with_optional("cwd", params.get::<RawJson>("cwd"))
                    .with_optional("mcpServers", params.get::<RawJson>("mcpServers"));
                self.sessions.insert(id, resume);
            }
            ("session/close" | "session/delete", Some(id)) => {
                self.sessions.remove(&id);
            }
            _ => {}
        }
    }

    fn take_echo(&mut self, params: &RawObject) -> Option<RawJson> {
        let update = params
            .get::<RawObject>("update")
            .filter(|update| update.get("sessionUpdate") == Some("user_message_chunk"))?;
        let (session, content) = (params.text("sessionId"), update.get::<RawJson>("content")?);
        let is_same = |block: &RawJson| {
            *block == content || block.parse::<Value>().is_ok_and(|block| content.parse::<Value>().ok() == Some(block))
        };
        let mut own = self.open.iter_mut().filter(|open| open.params.text("sessionId") == session);
        own.find_map(|open| take(&mut open.unechoed, is_same))
    }
}

/// A JSON-RPC message with these members.
pub(super) fn line_of(members: RawObject) -> String {
    RawJson::of(&members.with("jsonrpc", "2.0")).into()
}

pub(super) fn failure(id: &RawJson, code: i32, message: &str) -> String {
    line_of(RawObject::default().with("id", id).with("error", &json!({ "code": code, "message": message })))
}

pub(super) fn id_of(message: &RawObject) -> Option<RawJson> {
    message.get::<Option<RawJson>>("id").flatten()
}

fn take<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool) -> Option<T> {
    items.iter().position(is_it).map(|index| items.remove(index))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_or_refused_session_is_not_resumed() {
        let mut editor = Editor::default();
        for (request, response) in [
            (r#""session/new","params":{"cwd":"/w","mcpServers":[1]}"#, r#""result":{"sessionId":"a"}"#),
            (r#""session/load","params":{"sessionId":"b"}"#, r#""result":{}"#),
            (r#""session/load","params":{"sessionId":"c"}"#, r#""error":{}"#),
            (r#""session/close","params":{"sessionId":"b"}"#, r#""result":{}"#),
        ] {
            assert!(editor.sends(&format!(r#"{{"id":1,"method":{request}}}"#)));
            assert!(editor.receives(&format!(r#"{{"id":1,{response}}}"#)));
        }
        let resumed: Vec<Value> = editor.sessions().map(|params| RawJson::of(params).parse().unwrap()).collect();
        assert_eq!(resumed, [json!({ "sessionId": "a", "cwd": "/w", "mcpServers": [1] })]);
    }

    #[test]
    fn an_answer_to_a_lost_connection_reaches_no_other() {
        let (mut editor, question) = (Editor::default(), r#"{"id":"q","method":"session/request_permission"}"#);
        editor.receives(question);
        assert!(editor.loses_connection("lost")[0].contains("$/cancel_request"));
        editor.receives(question);
        assert_eq!([(); 2].map(|()| editor.sends(r#"{"id":"q","result":{}}"#)), [false, true]);
    }
}
