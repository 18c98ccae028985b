//! A session's open work in a form that can be stored, so that the next daemon can go on with a kept agent.
//!
//! Its JSON is part of the storage format.

use std::{collections::HashMap, sync::Arc};

use acpd_ports::{OpenPrompt, OpenRequest, PromptId, RawJson, SessionRecord, Timestamp, TurnError};
use serde::{Deserialize, Serialize};

use super::{
    Session,
    attachment::{Attachment, Phase},
    effect::{ContextLoss, Effect, ForAgent, Generation},
    ending::{Ending, Interruption},
    metering::Meter,
    permissions::Request,
    prompt::{CANCEL_GRACE, Content, Guard, Prompt, Steering, Turn},
    tool_request::ToolRequest,
};

/// The part that changes while a turn runs. It is small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::session) struct Progress {
    turn: Option<TurnProgress>,
    /// The prompt that the agent has yet to answer. Its turn may have ended.
    owed: Option<OpenPrompt>,
    /// Of the messages at the head of the queue.
    steering: Vec<Steering>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TurnProgress {
    started_at: Timestamp,
    is_cancelled: bool,
    is_removed: bool,
    guard: Guard,
    meter: Meter,
    /// The agent's answer, while the second checkpoint is made.
    ending: Option<StoredEnding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum StoredEnding {
    Answered(RawJson),
    Cancelled,
    Failed(TurnError),
}

/// What a prompt or a request is. It may be large, and is stored once.
#[derive(Serialize)]
#[serde(untagged)]
pub(in crate::session) enum Part {
    Prompt(PromptPart),
    Request(RequestPart),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::session) struct PromptPart {
    content: Arc<Content>,
    queued_at: Timestamp,
    allows_context_loss: bool,
    guard: Guard,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::session) struct RequestPart {
    call: RawJson,
    tool: Arc<ToolRequest>,
    event_id: u64,
    created_at: Timestamp,
}

/// All of it, as it was read back.
pub(in crate::session) struct OpenWork {
    progress: Progress,
    prompts: Vec<(OpenPrompt, PromptPart)>,
    requests: Vec<(OpenRequest, RequestPart)>,
}

/// The process in which a session goes on.
pub(in crate::session) struct KeptProcess {
    pub generation: Generation,
    /// The session only hears the rest of its output, and starts nothing.
    pub is_left_over: bool,
    pub takes_messages: bool,
}

impl OpenWork {
    /// `None` if a part is missing or damaged.
    pub(in crate::session) fn read(
        progress: Progress,
        record: &SessionRecord,
        parts: &HashMap<String, RawJson>,
    ) -> Option<Self> {
        let prompt = |open: &OpenPrompt| Some((open.clone(), parts.get(&prompt_name(open))?.parse().ok()?));
        let request = |open: &OpenRequest| Some((open.clone(), parts.get(&request_name(open))?.parse().ok()?));
        Some(Self {
            progress,
            prompts: record.open_prompts.iter().map(prompt).collect::<Option<_>>()?,
            requests: record.open_requests.iter().map(request).collect::<Option<_>>()?,
        })
    }

    pub(in crate::session) fn is_busy(&self) -> bool {
        !self.prompts.is_empty()
    }

    pub(in crate::session) fn owed_prompt(&self) -> Option<&PromptId> {
        self.progress.owed.as_ref().map(|prompt| &prompt.id)
    }

    /// The message of which the agent has yet to say whether it takes it.
    pub(in crate::session) fn offered_message(&self) -> Option<&PromptId> {
        let is_offered = matches!(self.progress.steering.first()?, Steering::Offered { .. });
        self.prompts.get(usize::from(self.progress.turn.is_some())).filter(|_| is_offered).map(|(open, _)| &open.id)
    }

    /// The running prompt, if its first checkpoint is made and its second is not.
    pub(in crate::session) fn guarded_prompt(&self) -> Option<&PromptId> {
        let is_guarded = matches!(self.progress.turn.as_ref()?.guard, Guard::Open | Guard::Closing);
        self.prompts.first().filter(|_| is_guarded).map(|(open, _)| &open.id)
    }
}

impl Session {
    /// `None` unless an agent holds the session and has done with loading it.
    pub(in crate::session) fn progress(&self) -> Option<Progress> {
        let owed = match self.attachment.phase().filter(|_| !self.is_finishing())? {
            Phase::Ready => None,
            Phase::Working(_) => self.running_prompt().cloned(),
            Phase::Draining { prompt, .. } => Some(prompt.clone()),
            Phase::Replaying { .. } | Phase::Restoring { .. } => return None,
        };
        let turn = self.durable.running.as_ref().map(|turn| TurnProgress {
            started_at: turn.started_at,
            is_cancelled: turn.give_up_at.is_some(),
            is_removed: turn.removed,
            guard: turn.prompt.guard,
            meter: turn.meter.clone(),
            ending: self.held_ending.as_ref().map(StoredEnding::of),
        });
        let steering = self.durable.queue.iter().map_while(|prompt| prompt.steering.clone()).collect();
        Some(Progress { turn, owed, steering })
    }

    /// Each under its name.
    pub(in crate::session) fn parts(&self) -> impl Iterator<Item = (String, Part)> {
        let prompts = self.durable.prompts().map(|prompt| {
            let part = PromptPart {
                content: prompt.content.clone(),
                queued_at: prompt.queued_at,
                allows_context_loss: prompt.context_loss == ContextLoss::Allowed,
                guard: prompt.guard,
            };
            (prompt_name(&prompt.open), Part::Prompt(part))
        });
        let requests = self.durable.requests.iter().map(|request| {
            let Request { call, tool, event_id, created_at, .. } = request.clone();
            (request_name(&request.open), Part::Request(RequestPart { call, tool, event_id, created_at }))
        });
        prompts.chain(requests)
    }

    /// What the agent is sent once this step is stored.
    pub(in crate::session) fn letters(&self) -> impl Iterator<Item = &ForAgent> {
        self.effects.iter().filter_map(|effect| match effect {
            Effect::Send { message, .. } if message.is_letter() => Some(message),
            _ => None,
        })
    }

    /// Puts a session that was just read back where the last daemon left it. Every time limit starts again.
    pub(in crate::session) fn go_on(&mut self, work: OpenWork, process: KeptProcess) {
        let OpenWork { progress: Progress { turn, owed, steering }, prompts, requests } = work;
        let now = self.now.instant;
        let KeptProcess { generation, is_left_over, takes_messages } = process;
        (self.is_winding_up, self.agent_takes_messages) = (is_left_over, takes_messages);
        for (open, PromptPart { content, queued_at, allows_context_loss, guard }) in prompts {
            let context_loss = if allows_context_loss { ContextLoss::Allowed } else { ContextLoss::Refused };
            let deadline = self.deadline_for(&content);
            let prompt =
                Prompt { open, content, queued_at, deadline, context_loss, guard, steering: None, report: None };
            self.durable.queue.push_back(prompt);
        }
        for (open, RequestPart { call, tool, event_id, created_at }) in requests {
            let deadline = self.request_deadline();
            self.durable.requests.push(Request { open, call, tool, event_id, created_at, deadline });
        }
        let phase = match owed {
            None => Phase::Ready,
            Some(prompt) if turn.is_some() => Phase::Working(prompt.id),
            Some(prompt) => Phase::Draining { prompt, give_up_at: now + CANCEL_GRACE },
        };
        self.attachment = Attachment::Attached { generation, phase };
        for (message, steering) in self.durable.queue.iter_mut().skip(usize::from(turn.is_some())).zip(steering) {
            message.steering = Some(steering);
        }
        self.offer_ends_at = self.offer_deadline();
        if let Some(turn) = turn {
            self.go_on_with_turn(turn);
        }
        self.advance();
    }

    fn go_on_with_turn(&mut self, progress: TurnProgress) {
        let TurnProgress { started_at, is_cancelled, is_removed, guard, meter, ending } = progress;
        let Some(mut prompt) = self.durable.queue.pop_front() else { return };
        prompt.guard = match guard {
            _ if self.is_winding_up => Guard::Off,
            Guard::Opening => Guard::Due,
            Guard::Closing => Guard::Open,
            other => other,
        };
        let (id, now) = (prompt.open.id.clone(), self.now.instant);
        let give_up_at = is_cancelled.then_some(now + CANCEL_GRACE);
        self.durable.running =
            Some(Turn { give_up_at, removed: is_removed, meter, ..Turn::new(prompt, now, started_at, 0) });
        if let Some(ending) = ending {
            self.end_turn_guarded(&id, ending.into_ending());
        }
    }
}

impl StoredEnding {
    fn of(ending: &Ending) -> Self {
        match ending {
            Ending::Answered(result) => Self::Answered(result.clone()),
            Ending::Cancelled => Self::Cancelled,
            Ending::Failed(cause) => Self::Failed(cause.describe()),
        }
    }

    fn into_ending(self) -> Ending {
        match self {
            Self::Answered(result) => Ending::Answered(result),
            Self::Cancelled => Ending::Cancelled,
            Self::Failed(error) => Ending::Failed(Interruption::Described(error)),
        }
    }
}

fn prompt_name(prompt: &OpenPrompt) -> String {
    format!("prompt:{}", prompt.id)
}

fn request_name(request: &OpenRequest) -> String {
    format!("request:{}", request.id)
}
