//! The one fold from a session's events to its conversation. It is pure, and its memory does not grow with the history.

mod content;
mod item;
mod note;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};

use acpd_ports::{DecidedBy, PromptId, RawObject, RequestId, Timestamp, TokenName, TurnError};
use content::Chunks;
pub use content::block_text;
pub use item::{Change, Item, ItemBody, Speaker};
use serde::Deserialize;

use super::{machine::PermissionOption, tool_call};

/// How much of the current turn is kept, since later events may still change it.
const KEPT_BYTES: usize = 256 << 10;
/// The same, behind a tool call that has yet to get its result.
const KEPT_FOR_CALL_BYTES: usize = 12 << 20;

/// Give it each event by [`Self::push`], and take what no event will change any more by [`Self::take_settled`].
#[derive(Default)]
pub struct Fold {
    kept: VecDeque<Item>,
    kept_bytes: usize,
    next_number: u64,
    /// The number of the current turn's first item.
    turn_start: u64,
    turn: Option<PromptId>,
    text: Option<OpenText>,
    /// The item of each tool call that is kept.
    calls: HashMap<String, u64>,
    requests: HashMap<RequestId, OpenRequest>,
    /// The text of each prompt that waits in the queue.
    queued: HashMap<PromptId, String>,
}

/// The text that the next chunk may extend.
struct OpenText {
    key: TextKey,
    /// `None` until it has a character.
    item: Option<u64>,
    chunks: Chunks,
}

/// All that chunks must have in common to be one text.
#[derive(PartialEq)]
struct TextKey {
    speaker: Speaker,
    prompt: Option<PromptId>,
    message: Option<String>,
    /// The call that started the subagent which speaks.
    parent_call: Option<String>,
}

struct OpenRequest {
    title: String,
    options: Vec<PermissionOption>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(default)]
    id: u64,
    #[serde(rename = "type")]
    kind: String,
    data: RawObject,
    prompt_id: Option<PromptId>,
    originator_token_name: Option<TokenName>,
    #[serde(rename = "_meta", default)]
    meta: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    server_timestamp: i64,
}

/// When, and for whom, something was said.
pub(in crate::session) struct Occasion {
    pub event: u64,
    pub time: Timestamp,
    pub prompt: Option<PromptId>,
    pub by: Option<TokenName>,
}

impl Fold {
    /// `event` is an envelope, as streams and snapshots give it. Most kinds change nothing.
    pub fn push(&mut self, event: &[u8]) -> Option<Change<'_>> {
        let Event { id, kind, mut data, prompt_id, originator_token_name, meta } =
            serde_json::from_slice(event).ok()?;
        let occasion = Occasion {
            event: id,
            time: Timestamp(meta.server_timestamp),
            prompt: prompt_id,
            by: originator_token_name,
        };
        let text = |key| data.text(key).unwrap_or_default();
        let body = match kind.as_str() {
            "session_update" => {
                let update = data.remove("update")?.parse().ok()?;
                return self.push_update(update, occasion);
            }
            "permission_request" => self.request(&data)?,
            "permission_resolved" => self.decision(&data)?,
            "pending_prompt_added" => {
                self.queued.insert(occasion.prompt.clone()?, text("text"));
                ItemBody::Queued
            }
            "pending_prompt_started" => return self.leave_queue(&occasion),
            "pending_prompt_completed" if data.get("state") != Some("removed") => return self.leave_queue(&occasion),
            "agent_context_lost" => ItemBody::ContextLost { reason: text("reason") },
            "turn_complete" => self.ending(&data, None, &occasion),
            "turn_error" => {
                self.ending(&data, Some(TurnError { message: text("message"), code: text("code") }), &occasion)
            }
            other => ItemBody::Note(note::sentence(other, &data)?),
        };
        // What happens to a queued prompt does not cut the running turn's text in two.
        if self.text.as_ref().is_some_and(|text| text.key.prompt == occasion.prompt) {
            self.text = None;
        }
        Some(self.add(body, occasion))
    }

    /// `update` is that of a `session/update`.
    pub(in crate::session) fn push_update(&mut self, update: RawObject, occasion: Occasion) -> Option<Change<'_>> {
        match update.get("sessionUpdate")? {
            "user_message_chunk" => self.chunk(Speaker::User, &update, occasion),
            "agent_message_chunk" => self.chunk(Speaker::Agent, &update, occasion),
            "agent_thought_chunk" => self.chunk(Speaker::Thought, &update, occasion),
            "tool_call" | "tool_call_update" => self.call(&update, occasion),
            "plan" => {
                self.text = None;
                Some(self.add(ItemBody::Plan(update.get("entries")?), occasion))
            }
            _ => None,
        }
    }

    /// The oldest items, as far as they are final, or have been kept for as long as memory allows.
    pub fn take_settled(&mut self) -> Vec<Item> {
        let mut settled = Vec::new();
        while let Some(oldest) = self.kept.front() {
            let room = if oldest.is_unfinished_call() { KEPT_FOR_CALL_BYTES } else { KEPT_BYTES };
            if oldest.number >= self.turn_start && self.kept_bytes <= room {
                break;
            }
            settled.extend(self.take_oldest());
        }
        settled
    }

    /// All that is left, at the end of the events.
    pub fn take_rest(&mut self) -> Vec<Item> {
        std::iter::from_fn(|| self.take_oldest()).collect()
    }

    /// The items that later events may still change, the oldest first.
    pub(in crate::session) fn unsettled(&self) -> impl Iterator<Item = &Item> {
        self.kept.iter()
    }

    pub(in crate::session) fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }

    fn chunk(&mut self, speaker: Speaker, update: &RawObject, occasion: Occasion) -> Option<Change<'_>> {
        let block: RawObject = update.get("content")?;
        // Qwen Code reports usage in empty chunks.
        if block.get("text") == Some("") {
            return None;
        }
        let parent_call = update.get::<RawObject>("_meta").and_then(|meta| meta.text("parentToolCallId"));
        let key = TextKey { speaker, prompt: occasion.prompt.clone(), message: update.text("messageId"), parent_call };
        if self.text.as_ref().is_none_or(|open| open.key != key) {
            let joins_turn = key.prompt.is_some() && key.prompt == self.turn;
            if speaker == Speaker::User && !joins_turn {
                (self.turn_start, self.turn, self.calls) = (self.next_number, key.prompt.clone(), HashMap::new());
            }
            self.text = Some(OpenText { key, item: None, chunks: Chunks::default() });
        }
        let open = self.text.as_mut()?;
        let (more, last) = (open.chunks.text_of(&block), open.item);
        if more.is_empty() {
            return None;
        }
        let image = (block.get("type") == Some("image")).then_some(occasion.event);
        let Some(index) = last.and_then(|number| self.index_of(number)) else {
            self.text.as_mut()?.item = Some(self.next_number);
            let continues_last = last.is_some_and(|number| number + 1 == self.next_number);
            let item = self.keep(ItemBody::Text { speaker, text: more, continues_last }, occasion);
            item.images.extend(image);
            return Some(Change::Added(item));
        };
        self.kept_bytes += more.len();
        self.kept[index].images.extend(image);
        if let ItemBody::Text { text, .. } = &mut self.kept[index].body {
            text.push_str(&more);
        }
        let item @ Item { body: ItemBody::Text { text, .. }, .. } = &self.kept[index] else { return None };
        Some(Change::Extended { item, text: &text[text.len() - more.len()..] })
    }

    fn call(&mut self, update: &RawObject, occasion: Occasion) -> Option<Change<'_>> {
        let id = update.text("toolCallId")?;
        let Some((index, _)) = self.known_call(&id).filter(|(_, known)| !tool_call::is_another_call(known, update))
        else {
            let mut call = RawObject::default();
            tool_call::merge(&mut call, update);
            self.calls.insert(id, self.next_number);
            self.text = None;
            return Some(self.add(ItemBody::ToolCall(call), occasion));
        };
        let item = &mut self.kept[index];
        let size_before = item.size();
        let ItemBody::ToolCall(call) = &mut item.body else { return None };
        let (former_title, former_status) = (call.text("title"), call.text("status"));
        tool_call::merge(call, update);
        self.kept_bytes = self.kept_bytes + item.size() - size_before;
        Some(Change::Revised { item, former_title, former_status })
    }

    fn request(&mut self, data: &RawObject) -> Option<ItemBody> {
        let (id, mut call): (RequestId, RawObject) = (data.get("requestId")?, data.get("toolCall")?);
        let known = call.text("toolCallId").and_then(|id| self.known_call(&id));
        if let Some((_, known)) = known.filter(|(_, known)| !tool_call::is_finished(known)) {
            call = tool_call::completed(&call, known);
        }
        let (title, options) = (call.text("title").unwrap_or_default(), data.get("options").unwrap_or_default());
        self.requests.insert(id.clone(), OpenRequest { title, options });
        Some(ItemBody::Request { id, call })
    }

    fn decision(&mut self, data: &RawObject) -> Option<ItemBody> {
        let request = self.requests.remove(&data.get("requestId")?);
        let (title, options) = request.map(|request| (request.title, request.options)).unwrap_or_default();
        let chosen = data.get::<RawObject>("outcome")?.text("optionId");
        let option = options.into_iter().find(|option| Some(&option.option_id) == chosen.as_ref());
        let (label, choice_kind) = option.map(|option| (option.label.0, option.kind)).unzip();
        let choice = label.filter(|label| !label.is_empty()).or(chosen);
        let decided_by = data.get("decidedBy").unwrap_or(DecidedBy::Person);
        Some(ItemBody::Decision { title, choice, choice_kind, decided_by, rule: data.get("rule") })
    }

    fn leave_queue(&mut self, occasion: &Occasion) -> Option<Change<'_>> {
        self.queued.remove(occasion.prompt.as_ref()?);
        None
    }

    /// The end of a prompt that never left the queue is not that of the running turn.
    fn ending(&mut self, data: &RawObject, error: Option<TurnError>, occasion: &Occasion) -> ItemBody {
        let text = occasion.prompt.as_ref().and_then(|prompt| self.queued.remove(prompt));
        if text.is_some() || (self.turn.is_some() && self.turn != occasion.prompt) {
            return ItemBody::PromptDropped { text, error };
        }
        let usage = data.get("usage").unwrap_or_default();
        match error {
            Some(error) => ItemBody::TurnFailed { error, usage },
            None => ItemBody::TurnEnded { stop_reason: data.text("stopReason").unwrap_or_default(), usage },
        }
    }

    fn add(&mut self, body: ItemBody, occasion: Occasion) -> Change<'_> {
        Change::Added(self.keep(body, occasion))
    }

    fn keep(&mut self, body: ItemBody, Occasion { event, time, prompt, by }: Occasion) -> &mut Item {
        let item = Item { number: self.next_number, event, time, prompt, by, body, images: Vec::new() };
        self.next_number += 1;
        self.kept_bytes += item.size();
        self.kept.push_back_mut(item)
    }

    fn take_oldest(&mut self) -> Option<Item> {
        let item = self.kept.pop_front()?;
        self.kept_bytes -= item.size();
        if let ItemBody::ToolCall(call) = &item.body
            && let Some(id) = call.text("toolCallId").filter(|id| self.calls.get(id) == Some(&item.number))
        {
            self.calls.remove(&id);
        }
        Some(item)
    }

    fn known_call(&self, id: &str) -> Option<(usize, &RawObject)> {
        let index = self.index_of(*self.calls.get(id)?)?;
        if let ItemBody::ToolCall(call) = &self.kept[index].body { Some((index, call)) } else { None }
    }

    fn index_of(&self, number: u64) -> Option<usize> {
        number.checked_sub(self.kept.front()?.number).map(|index| index as usize)
    }
}
