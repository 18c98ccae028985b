//! Text files, as both clients and the agent read and write them.

mod agent;
mod text;
mod window;

pub(crate) use agent::AgentFiles;
pub(crate) use text::{FormatChoice, MAX_WRITE_BYTES, TextFile, read_text, unmarked_encoding};
pub use text::{LineEnding, TextFormat};
pub use window::TextWindow;
pub(crate) use window::{MAX_READ_BYTES, Window, WindowRequest, read_window};
