//! Follows one session for one subscriber of the hub. Its events come from the store, and its signals from the host.

use std::{
    collections::VecDeque,
    future::{pending, poll_fn},
    sync::{Arc, Mutex},
    time::Duration,
};

use acpd_ports::{
    Epoch, HostId, LinkId, RawObject, StorageError, WorkspaceId,
    hub::{Progress, Reading, SessionAddress, SessionCopy},
};
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, stream, stream::BoxStream};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use super::{
    Result,
    state::{Hub, POLL_INTERVAL},
    topics,
};
use crate::{
    locks::lock,
    session::{Advance, Delivery, Notice, SessionError, Signal, Standing, Subscriber, Tail},
    shipping::Sign,
};

/// A new stream waits this long for the host to say where the session stands.
const STANDING_TIME_LIMIT: Duration = Duration::from_secs(2);
/// Beyond them, the rest waits on the host.
const MAX_WAITING_SIGNALS: usize = 64;

pub(super) struct CopyTail {
    hub: Hub,
    session: SessionAddress,
    own_workspace: WorkspaceId,
    host: HostId,
    kind: Subscriber,
    /// Of the events that the subscriber has.
    epoch: Epoch,
    /// `None` once the copy is deleted.
    progress: Option<Progress>,
    session_changes: watch::Receiver<()>,
    host_changes: watch::Receiver<()>,
    /// When `progress` is read next.
    read_at: Instant,
    watcher: Option<Watcher>,
    /// Each with the event that it follows.
    signals: VecDeque<(u64, Signal)>,
    /// The host's last event, if it has told that over the present link.
    host_head: Option<u64>,
    is_hinted: bool,
    is_told_online: bool,
    has_ended: bool,
}

/// The subscriber's stand-in on the host.
struct Watcher {
    link: LinkId,
    /// It is in a mutex only so that a subscription can be shared between threads.
    signs: Mutex<BoxStream<'static, Sign>>,
}

impl CopyTail {
    pub(super) async fn open(hub: Hub, copy: SessionCopy, kind: Subscriber) -> Result<(Self, Standing)> {
        let session = SessionAddress { workspace: copy.workspace.id, id: copy.id };
        let mut tail = Self {
            session_changes: hub.0.topics.watch(topics::of_session(&session)),
            host_changes: hub.0.topics.watch(topics::of_host(&copy.workspace.host.id)),
            hub,
            session,
            own_workspace: copy.workspace.own_id,
            host: copy.workspace.host.id,
            kind,
            epoch: copy.epoch,
            progress: None,
            read_at: Instant::now(),
            watcher: None,
            signals: VecDeque::new(),
            host_head: None,
            is_hinted: false,
            is_told_online: true,
            has_ended: false,
        };
        tail.read().await?;
        let closed = SessionError::NotFound(tail.session.id.clone());
        let Some(Progress { epoch, last_event, .. }) = tail.progress.clone().filter(|now| now.is_live) else {
            return Err(closed.into());
        };
        tail.epoch = epoch.clone();
        let mut began =
            Standing { session: tail.session.id.clone(), epoch, last_event_id: last_event, waiting: Vec::new() };
        if tail.watcher.is_some() {
            match timeout(STANDING_TIME_LIMIT, next_sign(tail.watcher.as_ref())).await {
                Ok(Some(Sign::Standing(standing))) if standing.epoch == began.epoch => {
                    tail.host_head = Some(standing.last_event_id);
                    (began.last_event_id, began.waiting) = (standing.last_event_id, standing.waiting);
                }
                Ok(Some(Sign::Closed)) => return Err(closed.into()),
                Ok(Some(Sign::Crowded { limit })) => return Err(SessionError::TooManySubscribers { limit }.into()),
                Ok(None) => tail.watcher = None,
                Ok(Some(_)) | Err(_) => {}
            }
        }
        Ok((tail, began))
    }

    /// Reads the progress, and follows the session to the link that it has now.
    async fn read(&mut self) -> std::result::Result<(), StorageError> {
        self.session_changes.mark_unchanged();
        self.host_changes.mark_unchanged();
        let progress = self.hub.store().progress(&self.session).await;
        self.read_at = Instant::now() + POLL_INTERVAL;
        self.progress = progress?;
        let Some(progress) = &self.progress else { return Ok(()) };
        let link = progress.route.as_ref().map(|route| &route.link);
        if self.watcher.as_ref().is_some_and(|watcher| Some(&watcher.link) != link) {
            (self.watcher, self.host_head) = (None, None);
        }
        let has_heard_the_end = self.signals.back().is_some_and(|(_, signal)| is_last(signal));
        if let (None, Some(route), true) =
            (&self.watcher, progress.route.clone(), progress.is_live && !has_heard_the_end)
        {
            let (lines, link) = (self.hub.0.ports.lines.clone(), route.link.clone());
            let (workspace, id, kind) = (self.own_workspace.clone(), self.session.id.clone(), self.kind);
            let opening = async move { stream::iter(lines.signs(&route, &workspace, &id, kind).await).flatten() };
            self.watcher = Some(Watcher { link, signs: Mutex::new(opening.flatten_stream().boxed()) });
        }
        Ok(())
    }

    /// Gives a step if the subscriber turns out to be ahead of the host.
    fn hear(&mut self, sign: Option<Sign>, cursor: u64) -> Option<Advance> {
        match sign {
            Some(Sign::Standing(Standing { epoch, last_event_id, .. })) if epoch == self.epoch => {
                self.host_head = Some(last_event_id);
                // A copy that is ahead of its host is about to be replaced, and that starts over anyway.
                let is_copy_sound = self.progress.as_ref().is_some_and(|now| now.last_event <= last_event_id);
                return (cursor > last_event_id && is_copy_sound)
                    .then_some(Advance::StartOver { epoch, last_event_id });
            }
            Some(Sign::Standing(_)) => {}
            // An editor stays attached while its host restarts, as nothing would tell it to load the session again.
            Some(Sign::Notice { notice, .. }) if self.kind > Subscriber::Stream && is_shutdown(&notice) => {}
            Some(Sign::Notice { after, notice }) if is_plain(&notice) => {
                self.signals.push_back((after, Signal::Notice(Notice::Relayed(notice))));
            }
            Some(Sign::Notice { .. }) => {}
            Some(Sign::Extension { after, method, params }) => {
                self.signals.push_back((after, Signal::Extension { method: method.into(), params: Arc::new(params) }));
            }
            Some(Sign::Closed | Sign::Crowded { .. }) | None => self.watcher = None,
        }
        None
    }

    /// What is due without reading events.
    fn take_signal(&mut self, cursor: u64) -> Option<Signal> {
        let (session_id, host_id) = (self.session.id.clone(), self.host.clone());
        let is_online = self.progress.as_ref().is_none_or(|now| now.route.is_some());
        let has_all = self.progress.as_ref().is_none_or(|now| cursor >= now.last_event);
        if is_online && !std::mem::replace(&mut self.is_told_online, true) {
            return Some(Signal::Notice(Notice::HostOnline { session_id, host_id }));
        }
        let is_deleted = self.progress.is_none();
        if let Some((_, signal)) = self.signals.pop_front_if(|(after, _)| *after <= cursor || is_deleted) {
            return Some(signal);
        }
        // It has ended while no stand-in was there to hear it.
        let is_over = self.progress.as_ref().is_none_or(|now| !now.is_live && cursor >= now.host_head);
        if is_over && self.watcher.is_none() {
            let reason = if is_deleted { "deleted" } else { "closed" };
            return Some(Signal::Notice(Notice::SessionClosed { session_id, reason, closed_by: None }));
        }
        if !is_online && has_all && std::mem::replace(&mut self.is_told_online, false) {
            return Some(Signal::Notice(Notice::HostOffline { session_id, host_id }));
        }
        None
    }

    /// `None` also if the copy has just been replaced or deleted, or the store is away.
    async fn events_after(&self, cursor: u64) -> std::result::Result<Option<Advance>, StorageError> {
        match self.hub.store().events(&self.session, &self.epoch, cursor + 1, Reading::Forward).await {
            Ok(batch) => Ok(batch.map(|batch| Advance::Deliver(Delivery::Events(Arc::new(batch.after(cursor)))))),
            Err(error @ StorageError::Damaged(_)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// The stand-in, while there is room for what it says.
    fn audible(&self) -> Option<&Watcher> {
        self.watcher.as_ref().filter(|_| self.signals.len() < MAX_WAITING_SIGNALS)
    }
}

#[async_trait]
impl Tail for CopyTail {
    async fn after(&mut self, cursor: u64) -> std::result::Result<Option<Advance>, StorageError> {
        while !self.has_ended {
            while let Some(sign) = next_sign(self.audible()).now_or_never() {
                if let Some(step) = self.hear(sign, cursor) {
                    return Ok(Some(step));
                }
            }
            // A hint mostly means new events, so they do not wait for the reading of the progress.
            if std::mem::take(&mut self.is_hinted)
                && self.is_told_online
                && self.signals.is_empty()
                && let Some(events) = self.events_after(cursor).await?
            {
                return Ok(Some(events));
            }
            if self.read_at <= Instant::now() {
                // While the store is away, a stream waits.
                drop(self.read().await);
            }
            if let Some(now) = self.progress.as_ref().filter(|now| now.epoch != self.epoch) {
                self.epoch = now.epoch.clone();
                return Ok(Some(Advance::StartOver { epoch: now.epoch.clone(), last_event_id: now.host_head }));
            }
            if let Some(signal) = self.take_signal(cursor) {
                self.has_ended = is_last(&signal);
                return Ok(Some(Advance::Deliver(Delivery::Signal(signal))));
            }
            if self.progress.as_ref().is_some_and(|now| cursor < now.last_event)
                && let Some(events) = self.events_after(cursor).await?
            {
                return Ok(Some(events));
            }
            let audible = self.watcher.as_ref().filter(|_| self.signals.len() < MAX_WAITING_SIGNALS);
            tokio::select! {
                _ = self.session_changes.changed() => (self.read_at, self.is_hinted) = (Instant::now(), true),
                _ = self.host_changes.changed() => self.read_at = Instant::now(),
                () = sleep_until(self.read_at) => {}
                sign = next_sign(audible) => if let Some(step) = self.hear(sign, cursor) {
                    return Ok(Some(step));
                },
            }
        }
        Ok(None)
    }

    fn knows_the_end(&self) -> bool {
        self.host_head.is_some()
    }
}

async fn next_sign(watcher: Option<&Watcher>) -> Option<Sign> {
    match watcher {
        Some(watcher) => poll_fn(|context| lock(&watcher.signs).poll_next_unpin(context)).await,
        None => pending().await,
    }
}

fn is_last(signal: &Signal) -> bool {
    matches!(signal, Signal::Notice(notice) if notice.is_last())
}

fn is_shutdown(notice: &RawObject) -> bool {
    notice.get::<RawObject>("data").is_some_and(|data| data.get("reason") == Some("daemon_shutdown"))
}

/// A stream frames a notice by its type, and a client takes anything with an id for an event.
fn is_plain(notice: &RawObject) -> bool {
    let is_name = |kind: &str| kind.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
    notice.get("type").is_some_and(is_name) && notice.iter().all(|(key, _)| matches!(key, "type" | "data"))
}
