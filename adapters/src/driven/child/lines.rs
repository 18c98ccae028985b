//! Cuts the agent's output into messages. Whatever is not JSON-RPC is skipped.

use acpd_ports::FromAgent;

use crate::{
    jsonrpc::{Flaw, Message},
    pool::on_pool,
};

pub(in crate::driven) const MAX_LINE_BYTES: usize = 64 << 20;
/// The most that one read takes, and so about the most that one commit holds.
const READ_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(in crate::driven) struct Lines {
    buffer: Vec<u8>,
    /// How much of `buffer` is known to hold no newline.
    searched: usize,
    skipped: u64,
    /// Where in the output the last complete line ends.
    pub taken_through: u64,
    /// Where each message ends that was last taken.
    pub positions: Vec<u64>,
}

pub(in crate::driven) struct LineTooLong;

impl LineTooLong {
    pub(in crate::driven) const FAULT: &str = "it wrote a line of more than 64 MiB";
}

impl Lines {
    /// The buffer, with room to read into.
    pub(in crate::driven) fn room(&mut self) -> &mut Vec<u8> {
        self.buffer.reserve(if self.buffer.len() < READ_BYTES / 2 {
            READ_BYTES - self.buffer.len()
        } else {
            READ_BYTES
        });
        &mut self.buffer
    }

    /// For a wait. Most agents are silent most of the time, and need no buffer then.
    pub(in crate::driven) fn rest(&mut self) {
        if self.buffer.is_empty() {
            self.buffer = Vec::new();
        }
    }

    /// The messages of all complete lines.
    pub(in crate::driven) async fn take(&mut self) -> Result<Vec<FromAgent>, LineTooLong> {
        let has_long_line =
            self.buffer.len() > 8 * READ_BYTES && memchr::memchr(b'\n', &self.buffer[self.searched..]).is_some();
        if !has_long_line {
            return self.parse();
        }
        let mut lines = std::mem::take(self);
        let (taken, lines) = on_pool(move || (lines.parse(), lines)).await;
        *self = lines;
        taken
    }

    fn parse(&mut self) -> Result<Vec<FromAgent>, LineTooLong> {
        let fresh = &self.buffer[self.searched..];
        if self.searched + memchr::memchr(b'\n', fresh).unwrap_or(fresh.len()) > MAX_LINE_BYTES {
            *self = Self::default();
            return Err(LineTooLong);
        }
        let end = memchr::memrchr(b'\n', fresh).map_or(0, |at| self.searched + at + 1);
        let (mut messages, mut start) = (Vec::new(), 0);
        self.positions.clear();
        for line_end in memchr::memchr_iter(b'\n', &self.buffer[..end]) {
            let (line, _) = encoding_rs::UTF_8.decode_with_bom_removal(&self.buffer[start..line_end]);
            start = line_end + 1;
            match message_in(&line) {
                Ok(Some(message)) => {
                    messages.push(message);
                    self.positions.push(self.taken_through + start as u64);
                }
                Err(flaw) if !line.trim_start().is_empty() => note_skipped(&mut self.skipped, line.len(), flaw),
                _ => {}
            }
        }
        self.taken_through += end as u64;
        self.buffer.drain(..end);
        self.searched = self.buffer.len();
        if end > 0 {
            self.buffer.shrink_to(READ_BYTES);
        }
        Ok(messages)
    }
}

/// `None` for an answer to a call that acpd cannot have made.
fn message_in(line: &str) -> Result<Option<FromAgent>, Flaw> {
    if line.starts_with('\x1b') {
        return message_in(&anstream::adapter::strip_str(line).to_string());
    }
    Ok(match Message::parse(line)? {
        Message::Call { id: None, method, params } if method == "session/update" => Some(FromAgent::Update(params)),
        Message::Call { id: None, method, params } => Some(FromAgent::Notification { method: method.into(), params }),
        Message::Call { id: Some(id), method, params } => {
            Some(FromAgent::Request { id, method: method.into(), params })
        }
        // Any spelling of the number will do.
        Message::Response { id, outcome } => {
            let id = id.as_str().trim_matches('"').parse::<f64>().ok().filter(|id| id.fract() == 0.0);
            id.map(|id| FromAgent::Response { id: id as u64, outcome })
        }
    })
}

/// The line itself may hold a prompt or a secret. A flood of them is logged ever more rarely.
fn note_skipped(count: &mut u64, bytes: usize, flaw: Flaw) {
    *count += 1;
    if count.is_power_of_two() {
        tracing::info!(bytes, so_far = *count, "a line of the agent's output was skipped: {flaw}");
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const UPDATE: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{"text":"é"}}"#;

    fn read(bytes: &[u8], piece: usize) -> Vec<FromAgent> {
        let mut lines = Lines::default();
        let feed = |piece: &[u8]| {
            lines.room().extend(piece);
            lines.parse().ok().unwrap()
        };
        bytes.chunks(piece).flat_map(feed).collect()
    }

    #[test]
    fn escapes_before_a_message_and_any_line_end_are_accepted() {
        let output = format!("\u{feff}{UPDATE}\r\n\n\x1b]0;title\x07\x1b[0m{UPDATE}\n");
        assert_eq!(read(output.as_bytes(), 7).len(), 2);
    }

    #[test]
    fn a_line_past_the_limit_is_refused_before_its_end() {
        let mut lines = Lines::default();
        lines.room().resize(MAX_LINE_BYTES + 1, b'x');
        assert!(lines.parse().is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_noise_costs_a_message(noise in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..80), 1..8), piece in 1..200usize) {
            let output: Vec<u8> = noise.iter().flat_map(|noise| [noise, &b"\n"[..], UPDATE.as_bytes(), b"\n"].concat()).collect();
            let messages = read(&output, piece);
            prop_assert_eq!(messages.len(), noise.len());
            for message in messages {
                prop_assert_eq!(message, FromAgent::Update(serde_json::from_str(r#"{"text":"é"}"#).unwrap()));
            }
        }
    }
}
