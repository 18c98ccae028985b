use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

/// Locks a table whose every change is a single step, so that a panic elsewhere cannot have left it half done.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes work on one key take turns, while work on other keys goes on.
pub(crate) struct KeyedLock<K>(Mutex<HashMap<K, Weak<AsyncMutex<()>>>>);

pub(crate) type KeyGuard = OwnedMutexGuard<()>;

impl<K: Eq + Hash> KeyedLock<K> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) async fn lock(&self, key: K) -> KeyGuard {
        self.queue_of(key).lock_owned().await
    }

    pub(crate) fn try_lock(&self, key: K) -> Option<KeyGuard> {
        self.queue_of(key).try_lock_owned().ok()
    }

    fn queue_of(&self, key: K) -> Arc<AsyncMutex<()>> {
        let mut queues = lock(&self.0);
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(key, Arc::downgrade(&queue));
        queue
    }
}
