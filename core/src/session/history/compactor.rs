//! Compacts one turn within a limit of size: neighbouring chunks merge, and updates fold into their tool call.

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
    ops::ControlFlow,
};

use acpd_ports::{EventLine, RawJson, RawObject};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::walk::{Visitor, is_user_chunk};
use crate::session::{oversize::shortened, tool_call};

/// What may be done to a turn to make it fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Whole,
    /// Large values, such as images, are cut.
    Shortened,
    /// Events are dropped too: the oldest, but for the prompt.
    Tail,
}

/// A running turn's calls are not folded, since clients go on from its events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Calls {
    Folded,
    AsTheyCame,
}

pub(super) struct CompactTurn {
    pub events: Vec<RawJson>,
    pub bytes: usize,
    pub dropped_events: usize,
    pub is_whole: bool,
}

pub(super) struct Compactor {
    fit: Fit,
    max_bytes: usize,
    /// `None` if calls are not folded. Else the place of each among all entries, dropped ones included.
    calls: Option<HashMap<String, usize>>,
    prompt: Vec<RawJson>,
    entries: VecDeque<Entry>,
    bytes: usize,
    dropped: usize,
    is_shortened: bool,
    is_too_large: bool,
    run: Option<ChunkGroup>,
}

enum Entry {
    Plain(RawJson),
    Call { envelope: RawObject, call: RawObject },
}

/// Neighbouring text chunks of one kind.
struct ChunkGroup {
    /// Everything that must be equal for chunks to merge.
    key: (String, Option<String>, Option<String>),
    /// The insides of their JSON strings, so that a surrogate pair cut between two chunks is whole again.
    escaped: String,
    last: Vec<u8>,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    data: ChunkData<'a>,
}

#[derive(Deserialize)]
struct ChunkData<'a> {
    #[serde(borrow)]
    update: ChunkUpdate<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChunkUpdate<'a> {
    #[serde(borrow)]
    session_update: Cow<'a, str>,
    message_id: Option<String>,
    #[serde(borrow)]
    content: ChunkContent<'a>,
    #[serde(rename = "_meta", default)]
    meta: Option<ChunkMeta>,
}

#[derive(Deserialize)]
struct ChunkContent<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

/// Qwen Code marks the chunks of a subagent so.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChunkMeta {
    parent_tool_call_id: Option<String>,
}

impl Visitor for Compactor {
    fn visit(&mut self, line: EventLine<'_>) -> ControlFlow<()> {
        self.is_too_large = self.fit == Fit::Whole && line.json.len() > self.max_bytes;
        if !self.is_too_large {
            self.add(line);
            self.make_room();
        }
        if self.is_too_large { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Compactor {
    pub(super) fn new(fit: Fit, calls: Calls, max_bytes: usize) -> Self {
        Self {
            fit,
            max_bytes,
            calls: (calls == Calls::Folded).then(HashMap::new),
            prompt: Vec::new(),
            entries: VecDeque::new(),
            bytes: 0,
            dropped: 0,
            is_shortened: false,
            is_too_large: false,
            run: None,
        }
    }

    /// `None` if the turn does not fit.
    pub(super) fn finish(mut self) -> Option<CompactTurn> {
        self.end_run();
        self.make_room();
        if self.is_too_large {
            return None;
        }
        let events = self.prompt.into_iter().chain(self.entries.into_iter().filter_map(Entry::into_event)).collect();
        Some(CompactTurn {
            events,
            bytes: self.bytes,
            dropped_events: self.dropped,
            is_whole: self.dropped == 0 && !self.is_shortened,
        })
    }

    fn add(&mut self, line: EventLine<'_>) {
        if self.extend_run(line) {
            return;
        }
        self.end_run();
        let Ok(json) = serde_json::from_slice::<&RawValue>(line.json) else { return };
        let kept = if self.fit == Fit::Whole { usize::MAX } else { (self.max_bytes / 16).max(1024) };
        self.is_shortened |= line.json.len() > kept;
        let event = shortened(json, kept);
        let is_at_start =
            self.entries.is_empty() && self.dropped == 0 && self.bytes + event.as_str().len() < self.max_bytes / 2;
        if is_at_start && (line.is("pending_prompt_started") || is_user_chunk(line)) {
            self.bytes += event.as_str().len();
            self.prompt.push(event);
        } else if !self.fold_call(&event) {
            self.push(Entry::Plain(event));
        }
    }

    /// False if `line` is no text chunk, or one that must be shortened.
    fn extend_run(&mut self, line: EventLine<'_>) -> bool {
        if !line.is("session_update") || (self.fit > Fit::Whole && line.json.len() > self.max_bytes / 2) {
            return false;
        }
        let Ok(Chunk { data: ChunkData { update } }) = serde_json::from_slice(line.json) else { return false };
        let ChunkUpdate { session_update: kind, message_id, content, meta } = update;
        let Some(escaped) = content.text.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
            return false;
        };
        if kind != "agent_message_chunk" && kind != "agent_thought_chunk" {
            return false;
        }
        let key = (kind.into_owned(), message_id, meta.and_then(|meta| meta.parent_tool_call_id));
        // A tail is dropped entry by entry, so none may be a large part of it.
        let is_full = |run: &ChunkGroup| self.fit == Fit::Tail && run.escaped.len() > self.max_bytes / 8;
        if self.run.as_ref().is_some_and(|run| run.key != key || is_full(run)) {
            self.end_run();
        }
        let run = self.run.get_or_insert_with(|| ChunkGroup { key, escaped: String::new(), last: Vec::new() });
        run.escaped.push_str(escaped);
        line.json.clone_into(&mut run.last);
        true
    }

    fn end_run(&mut self) {
        let Some(ChunkGroup { escaped, last, .. }) = self.run.take() else { return };
        let merged = || {
            let text = RawValue::from_string(format!("\"{escaped}\"")).ok()?;
            let envelope: RawObject = serde_json::from_slice(&last).ok()?;
            let update = update_in(&envelope)?;
            let content = update.get::<RawObject>("content")?.with("text", &text);
            with_update(envelope, &update.with("content", &content))
        };
        if let Some(event) = merged() {
            self.push(Entry::Plain(event));
        }
    }

    /// False if `event` is not of a tool call, or calls are not folded.
    fn fold_call(&mut self, event: &RawJson) -> bool {
        let Some(calls) = self.calls.as_mut().filter(|_| event.as_str().contains("\"tool_call")) else { return false };
        let Some((envelope, update)) = split(event) else { return false };
        let Some(id) = update.text("toolCallId") else { return false };
        let known = calls.get(&id).and_then(|place| self.entries.get_mut(place.checked_sub(self.dropped)?));
        match known {
            Some(Entry::Call { call, .. }) if !tool_call::is_another_call(call, &update) => {
                self.bytes -= tool_call::size(call);
                tool_call::merge(call, &update);
                self.bytes += tool_call::size(call);
            }
            _ => {
                calls.insert(id, self.dropped + self.entries.len());
                self.push(Entry::Call { envelope, call: update });
            }
        }
        true
    }

    fn push(&mut self, entry: Entry) {
        self.bytes += entry.size();
        self.entries.push_back(entry);
    }

    fn make_room(&mut self) {
        while self.bytes + self.run.as_ref().map_or(0, |run| run.escaped.len()) > self.max_bytes {
            if self.fit < Fit::Tail {
                self.is_too_large = true;
                return;
            }
            let Some(oldest) = self.entries.pop_front() else { return };
            self.bytes -= oldest.size();
            self.dropped += 1;
        }
    }
}

impl Entry {
    fn size(&self) -> usize {
        match self {
            Self::Plain(event) => event.as_str().len(),
            Self::Call { envelope, call } => tool_call::size(envelope) + tool_call::size(call),
        }
    }

    fn into_event(self) -> Option<RawJson> {
        match self {
            Self::Plain(event) => Some(event),
            Self::Call { envelope, call } => with_update(envelope, &call),
        }
    }
}

/// An event's envelope with an empty update, and that update.
fn split(event: &RawJson) -> Option<(RawObject, RawObject)> {
    let envelope: RawObject = event.parse().ok()?;
    let update = update_in(&envelope)?;
    Some((with_update(envelope, &RawObject::default())?.parse().ok()?, update))
}

fn update_in(envelope: &RawObject) -> Option<RawObject> {
    envelope.get::<RawObject>("data")?.get("update")
}

fn with_update(envelope: RawObject, update: &RawObject) -> Option<RawJson> {
    let data = envelope.get::<RawObject>("data")?.with("update", update);
    Some(RawJson::of(&envelope.with("data", &data)))
}
