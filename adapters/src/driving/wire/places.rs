//! A limited number of connections, of which one that is not in use gives way to a new one.

use std::{
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{sync::watch, time::Instant};

use crate::sync::lock;

/// A client may take this long between two requests, or to send its first, and keep its place.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Places {
    limit: usize,
    taken: Mutex<Vec<Weak<Place>>>,
}

/// It is free again once it is dropped or vacated.
pub(crate) struct Place {
    /// How many are at work on it, and when the last has ended.
    uses: Mutex<(usize, Instant)>,
    is_vacated: watch::Sender<bool>,
    is_counted: AtomicBool,
}

/// Keeps a place from being given away.
pub(crate) struct Use(Arc<Place>);

impl Places {
    pub(crate) fn new(limit: Option<usize>) -> Self {
        Self { limit: limit.unwrap_or(usize::MAX), taken: Mutex::default() }
    }

    /// `None` if all are in use.
    pub(crate) fn take(&self) -> Option<Arc<Place>> {
        let mut taken = lock(&self.taken);
        if taken.len() >= self.limit || taken.len() == taken.capacity() {
            taken.retain(|place| place.upgrade().is_some_and(|place| place.is_counted.load(Ordering::Relaxed)));
        }
        if taken.len() >= self.limit {
            let idle =
                taken.iter().enumerate().filter_map(|(index, place)| Some((place.upgrade()?.idle_since()?, index)));
            let (_, index) = idle.min().filter(|(since, _)| since.elapsed() >= GRACE)?;
            if let Some(place) = taken.swap_remove(index).upgrade() {
                place.vacate();
            }
        }
        let place = Arc::new(Place {
            uses: Mutex::new((0, Instant::now())),
            is_vacated: watch::Sender::new(false),
            is_counted: AtomicBool::new(true),
        });
        taken.push(Arc::downgrade(&place));
        Some(place)
    }
}

impl Place {
    pub(crate) fn begin_use(self: &Arc<Self>) -> Use {
        lock(&self.uses).0 += 1;
        Use(self.clone())
    }

    /// Whoever has it stays, and no longer counts against the limit.
    pub(crate) fn exempt(&self) {
        self.is_counted.store(false, Ordering::Relaxed);
    }

    pub(crate) fn vacate(&self) {
        self.exempt();
        self.is_vacated.send_replace(true);
    }

    /// Resolves when whoever has the place must leave.
    pub(crate) async fn vacated(&self) {
        drop(self.is_vacated.subscribe().wait_for(|is_vacated| *is_vacated).await);
    }

    fn idle_since(&self) -> Option<Instant> {
        let (count, since) = *lock(&self.uses);
        (count == 0).then_some(since)
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        let mut uses = lock(&self.0.uses);
        *uses = (uses.0 - 1, Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_place_that_has_been_idle_for_a_while_gives_way() {
        let places = Places::new(Some(2));
        let (busy, idle) = (places.take().unwrap(), places.take().unwrap());
        let _use = busy.begin_use();
        assert!(places.take().is_none());

        tokio::time::advance(GRACE).await;
        let _newcomer = places.take().unwrap();
        assert_eq!([&busy, &idle].map(|place| place.vacated().now_or_never()), [None, Some(())]);
        assert!(places.take().is_none());
    }
}
