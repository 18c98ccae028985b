//! The port `NoticeReceiver`: a webhook, or a program.

mod program;
mod webhook;

pub use program::NotifyProgram;
pub use webhook::{Webhook, WebhookSecret};
