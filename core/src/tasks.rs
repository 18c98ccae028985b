use std::sync::Mutex;

use tokio::task::AbortHandle;

use crate::locks::lock;

/// Tasks that end with their owner.
#[derive(Default)]
pub(crate) struct Tasks(Mutex<Vec<AbortHandle>>);

impl Tasks {
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        lock(&self.0).push(tokio::spawn(task).abort_handle());
    }

    pub(crate) fn abort(&self) {
        lock(&self.0).drain(..).for_each(|task| task.abort());
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.abort();
    }
}
