//! Numbers events and serialises each of them once.

use std::mem;

use acpd_ports::{Actor, ClientId, EventBatch, PromptId, RawJson, Timestamp, TokenName};
use serde::Serialize;

use crate::session::oversize::fitted;

/// A batch is one row of the journal and one write to each subscriber.
const BATCH_BYTES: usize = 64 << 10;
/// More than the id and the type of a `session_update` take.
const HEAD_BYTES: usize = 64;

#[derive(Clone)]
pub(super) struct Outbox {
    full: Vec<EventBatch>,
    lines: Vec<u8>,
    first_id: u64,
    next_id: u64,
}

/// The members that end an envelope, which all updates of one step share.
pub(super) struct Stamp(Vec<u8>);

impl Stamp {
    pub(super) fn new(prompt_id: Option<&PromptId>, by: &Actor, time: Timestamp) -> Self {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Members<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            prompt_id: Option<&'a PromptId>,
            #[serde(skip_serializing_if = "Option::is_none")]
            originator_client_id: Option<&'a ClientId>,
            #[serde(skip_serializing_if = "Option::is_none")]
            originator_token_name: Option<&'a TokenName>,
            #[serde(rename = "_meta")]
            meta: Meta,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Meta {
            server_timestamp: i64,
        }
        let members = RawJson::of(&Members {
            prompt_id,
            originator_client_id: by.client.as_ref(),
            originator_token_name: by.named_token(),
            meta: Meta { server_timestamp: time.0 },
        });
        Self([b",", &members.as_str().as_bytes()[1..], b"\n"].concat())
    }
}

impl Outbox {
    pub(super) fn after(last_id: u64) -> Self {
        Self { full: Vec::new(), lines: Vec::new(), first_id: last_id + 1, next_id: last_id + 1 }
    }

    pub(super) fn last_id(&self) -> u64 {
        self.next_id - 1
    }

    /// `event` is an object `{"type":…,"data":…}`.
    pub(super) fn push(&mut self, event: &RawJson, stamp: &Stamp) {
        let event = fitted(event);
        let object = event.as_str().as_bytes();
        self.push_members(b"", &object[1..object.len() - 1], stamp);
    }

    pub(super) fn push_update(&mut self, params: &RawJson, stamp: &Stamp) {
        self.push_members(br#""type":"session_update","data":"#, fitted(params).as_str().as_bytes(), stamp);
    }

    pub(super) fn take(&mut self) -> Vec<EventBatch> {
        self.seal();
        mem::take(&mut self.full)
    }

    fn push_members(&mut self, lead: &[u8], rest: &[u8], stamp: &Stamp) {
        let size = HEAD_BYTES + rest.len() + stamp.0.len();
        if self.lines.len() + size > BATCH_BYTES && !self.lines.is_empty() {
            self.seal();
            self.lines.reserve_exact(BATCH_BYTES);
        }
        self.lines.reserve(size);
        EventBatch::begin_line(&mut self.lines, self.next_id);
        for part in [lead, rest, &stamp.0] {
            self.lines.extend_from_slice(part);
        }
        self.next_id += 1;
    }

    fn seal(&mut self) {
        if !self.lines.is_empty() {
            self.full.push(EventBatch::new(self.first_id, self.last_id(), mem::take(&mut self.lines)));
            self.first_id = self.next_id;
        }
    }
}
