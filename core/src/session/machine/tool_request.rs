//! What the agent asks a person: a permission for a tool call, or answers.

use acpd_ports::{RawJson, RawObject};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    effect::Answer,
    vote::{Outcome, PermissionOption, Vote},
};
use crate::{
    session::{
        SessionError,
        form::{ACCEPT, DECLINE, Form},
        oversize::fitted,
        rules::Verdict,
    },
    text::first_chars,
};

const ELICITATION: &str = "elicitation";
/// Of a title, a kind or an option's label, which lists and the audit trail show.
const LABEL_CHARS: usize = 1024;
const LINK_CHARS: usize = 16_384;

/// The agent's `session/request_permission` or `elicitation/create`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::session) struct ToolRequest {
    /// As the agent sent them.
    pub(super) params: RawObject,
    is_elicitation: bool,
    /// The call as it is shown, judged and audited.
    pub tool_call: RawObject,
    pub options: Vec<PermissionOption>,
    /// The call's paths, as the audit trail gives them.
    pub paths: Vec<String>,
}

impl ToolRequest {
    pub(in crate::session) fn parse(params: RawJson) -> Option<Self> {
        let params: RawObject = fitted(&params).parse().ok()?;
        let mut options: Vec<PermissionOption> = params.get("options")?;
        for option in &mut options {
            option.label.0 = as_label(&option.label.0);
        }
        Some(Self { tool_call: params.get("toolCall")?, options, paths: Vec::new(), params, is_elicitation: false })
    }

    /// An elicitation, as a request of the kind that asks questions. `None` if its mode is not known.
    pub(in crate::session) fn of_elicitation(params: &RawJson, call_id: &str) -> Option<Self> {
        let elicitation: RawObject = fitted(params).parse().ok()?;
        let form = Form::parse(&elicitation)?;
        let meta =
            RawObject::default().with("qwenInteractionKind", "user_question").with("qwenQuestions", &form.questions());
        let tool_call = RawObject::default()
            .with("toolCallId", call_id)
            .with("title", &form.title())
            .with("kind", "other")
            .with("_meta", &meta);
        let options = json!([
            { "optionId": ACCEPT, "name": "Accept", "kind": "allow_once" },
            { "optionId": DECLINE, "name": "Decline", "kind": "reject_once" },
        ]);
        let params =
            RawObject::default().with("toolCall", &tool_call).with("options", &options).with(ELICITATION, &elicitation);
        Some(Self { is_elicitation: true, ..Self::parse(RawJson::of(&params))? })
    }

    pub(super) fn title(&self) -> Option<String> {
        let title = self.tool_call.text("title")?;
        // A link that is cut short leads nowhere.
        Some(if self.is_elicitation { first_chars(&title, LINK_CHARS).to_owned() } else { as_label(&title) })
    }

    pub(super) fn cancellation(&self) -> Answer {
        if self.is_elicitation { Answer::cancelled_form() } else { Answer::Vote(Vote::CANCELLED) }
    }

    /// What the agent is sent for a vote. `content` is that of an editor that has filled the form in itself.
    pub(super) fn answer_for(&self, vote: Vote, content: Option<RawJson>) -> Result<Answer, SessionError> {
        let form = self.params.get(ELICITATION).filter(|_| self.is_elicitation).and_then(|params| Form::parse(&params));
        let (Some(form), Outcome::Selected { option_id: action }) = (form, &vote.outcome) else {
            return Ok(if self.is_elicitation { self.cancellation() } else { Answer::Vote(vote) });
        };
        let result = RawObject::default().with("action", action);
        let result = match content {
            _ if action != ACCEPT => result,
            Some(content) => result.with("content", &content),
            None => {
                let content = form.content(&vote.answers.unwrap_or_default()).map_err(SessionError::InvalidAnswer)?;
                result.with_optional("content", content)
            }
        };
        Ok(Answer::Form(RawJson::of(&result)))
    }

    /// What a rule answers. `None` if it allows, and the agent offers no way to do so just once.
    pub(super) fn outcome_of(&self, verdict: Verdict) -> Option<Outcome> {
        let of_kind = |kind| {
            let option = self.options.iter().find(|option| option.kind == kind)?;
            Some(Outcome::Selected { option_id: option.option_id.clone() })
        };
        match verdict {
            Verdict::Allow => of_kind("allow_once"),
            Verdict::Deny => Some(of_kind("reject_once").unwrap_or(Outcome::Cancelled)),
        }
    }

    /// A question to the user is never for a rule to settle.
    pub(in crate::session) fn is_question(&self) -> bool {
        let input: RawObject = self.tool_call.get("rawInput").unwrap_or_default();
        self.questions().is_some() || input.get::<Vec<RawJson>>("questions").is_some()
    }

    /// The questions, if the agent asks for answers and not for an approval.
    pub(in crate::session) fn questions(&self) -> Option<Vec<RawObject>> {
        let meta: RawObject = self.tool_call.get("_meta")?;
        (meta.get("qwenInteractionKind") == Some("user_question"))
            .then(|| meta.get("qwenQuestions").unwrap_or_default())
    }
}

pub(super) fn as_label(text: &str) -> String {
    first_chars(text, LABEL_CHARS).to_owned()
}
