//! What became of a run.

use std::collections::HashMap;

use acpd_core::session::{Change, Fold, Item, ItemBody, Outcome, PermissionOption, Speaker};
use acpd_ports::{RawJson, RawObject, SessionId};
use serde::Serialize;

use crate::{client::Event, commands::printer::text};

const SOMETHING_DENIED: u8 = 3;

/// The object of `--json`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub session_id: Option<SessionId>,
    text: String,
    stop_reason: Option<String>,
    denied: Vec<Denied>,
    usage: Option<RawJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip)]
    fold: Fold,
    /// The `data` of each open request, by its id.
    #[serde(skip)]
    requests: HashMap<String, RawObject>,
}

#[derive(Serialize)]
struct Denied {
    title: Option<String>,
}

impl Report {
    /// `event` is of the run's turn. True if that has ended with it.
    pub(super) fn take(&mut self, event: &Event) -> bool {
        let data = &event.data;
        match event.kind.as_str() {
            "session_update" => self.take_text(event),
            "permission_request" => {
                self.requests.insert(text(data, "requestId"), data.clone());
            }
            "permission_resolved" => self.take_decision(data),
            "turn_complete" => (self.stop_reason, self.usage) = (data.text("stopReason"), data.get("usage")),
            "turn_error" => (self.error, self.usage) = (Some(text(data, "message")), data.get("usage")),
            _ => {}
        }
        matches!(event.kind.as_str(), "turn_complete" | "turn_error")
    }

    /// Also why it is not 0.
    pub(super) fn exit_code(&self) -> (u8, Option<String>) {
        match (&self.error, self.stop_reason.as_deref()) {
            (Some(error), _) => (1, Some(error.clone())),
            _ if !self.denied.is_empty() => {
                let titles =
                    Vec::from_iter(self.denied.iter().map(|denied| denied.title.as_deref().unwrap_or("a request")));
                (SOMETHING_DENIED, Some(format!("denied: {}", titles.join("; "))))
            }
            (None, Some("end_turn")) => (0, None),
            (None, reason) => (1, Some(format!("the turn ended with {}", reason.unwrap_or("no reason")))),
        }
    }

    fn take_text(&mut self, event: &Event) {
        self.fold.take_settled();
        match self.fold.push(event.json.as_bytes()) {
            Some(Change::Added(Item { body: ItemBody::Text { speaker: Speaker::Agent, text, .. }, .. })) => {
                self.text += text
            }
            Some(Change::Extended {
                item: Item { body: ItemBody::Text { speaker: Speaker::Agent, .. }, .. },
                text,
            }) => {
                self.text += text;
            }
            _ => {}
        }
    }

    /// Whatever was not allowed counts as denied.
    fn take_decision(&mut self, decision: &RawObject) {
        let Some(request) = self.requests.remove(&text(decision, "requestId")) else { return };
        let options: Vec<PermissionOption> = request.get("options").unwrap_or_default();
        let is_allowed = match decision.get("outcome") {
            Some(Outcome::Selected { option_id }) => {
                options.iter().any(|option| option.option_id == option_id && option.kind.starts_with("allow"))
            }
            _ => false,
        };
        if !is_allowed {
            self.denied
                .push(Denied { title: request.get::<RawObject>("toolCall").and_then(|call| call.text("title")) });
        }
    }
}
