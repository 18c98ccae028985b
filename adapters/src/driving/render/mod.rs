//! Markdown and diffs for people, shared by the console, the export and the command line.

mod diff;
mod entry;
mod markdown;

pub use diff::line_diff;
pub(crate) use diff::{MAX_DIFF_LINES, bounded_diff};
pub(crate) use entry::{Entry, entries};
pub(crate) use markdown::{escaped, markdown};
use tokio::sync::Semaphore;

use crate::pool::on_pool;

/// A longer text may be one part of a message, and a part is no Markdown.
pub(crate) const MAX_RENDERED_BYTES: usize = 100_000;

/// Renders on the pool, but on so few of its threads that the rest stay free for files and the journal.
pub(crate) async fn one_at_a_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static THREADS: Semaphore = Semaphore::const_new(2);
    let permit = THREADS.acquire().await;
    on_pool(move || (work(), drop(permit)).0).await
}
