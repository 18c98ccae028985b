//! The last words of the agent, which often name what it lacks.

use std::sync::Arc;

use tokio::{io::AsyncReadExt, process::ChildStderr, sync::watch};

const KEPT_BYTES: usize = 8 << 10;
const SHOWN_LINES: usize = 12;
const SHOWN_BYTES: usize = 2 << 10;
/// A variable with one of these in its name is taken for a secret.
const SECRET_WORDS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"];
/// A shorter value, such as `true`, is a setting and would garble the text.
const MIN_SECRET_BYTES: usize = 6;

#[derive(Clone)]
pub(in crate::driven) struct StderrTail {
    bytes: watch::Receiver<Vec<u8>>,
    secrets: Arc<[String]>,
}

impl StderrTail {
    /// Drains `stderr` until its end, so that the agent never blocks on it.
    pub(super) fn follow(mut stderr: ChildStderr, secrets: Arc<[String]>) -> Self {
        let (sender, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut piece = vec![0; KEPT_BYTES];
            while let Ok(size @ 1..) =
                tokio::select! { read = stderr.read(&mut piece) => read, () = sender.closed() => Ok(0) }
            {
                sender.send_modify(|tail| {
                    tail.extend_from_slice(&piece[..size]);
                    tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
                });
            }
        });
        Self { bytes: receiver, secrets }
    }

    pub(super) async fn ended(&mut self) {
        while self.grew().await {}
    }

    /// False at its end.
    pub(in crate::driven) async fn grew(&mut self) -> bool {
        self.bytes.changed().await.is_ok()
    }

    /// Without terminal escapes, and without secrets, its own or those of the environment that it inherited.
    pub(in crate::driven) fn text(&self) -> String {
        let mut text = anstream::adapter::strip_str(&String::from_utf8_lossy(&self.bytes.borrow())).to_string();
        for secret in self.secrets.iter().filter(|secret| secret.len() >= MIN_SECRET_BYTES) {
            text = text.replace(secret, "[redacted]");
        }
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().to_ascii_uppercase();
            if value.len() >= MIN_SECRET_BYTES && SECRET_WORDS.iter().any(|word| name.contains(word)) {
                text = text.replace(&*value.to_string_lossy(), "[redacted]");
            }
        }
        let text = text.trim_end();
        let start = text.rmatch_indices('\n').nth(SHOWN_LINES - 1).map_or(0, |(at, _)| at + 1);
        text[start.max(text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES)))..].to_owned()
    }
}
