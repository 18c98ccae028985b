//! The task that writes one stream: a session's events, and the responses that must follow certain of them.
//!
//! It reads the next events only when its sink has room, so an editor that stalls is just a cursor that stays behind.

use std::{collections::VecDeque, future::pending, sync::Arc, time::Duration};

use acpd_ports::{SessionId, StorageError};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until},
};

use super::{
    connection::{Connection, Outlet, Seat},
    lane::{Attendance, Control, Frame, GRACE, Inbox, Lane, Response, Sink},
    translate,
};
use crate::{driving::wire::sse::Position, sync::lock};

struct Writer {
    connection: Arc<Connection>,
    /// `None` for the connection's own stream.
    session: Option<SessionId>,
    sink: Option<Sink>,
    attachment: Option<Box<Attendance>>,
    has_left: bool,
    resume_at: Option<Position>,
    leave_at: Option<Instant>,
    unsent: Vec<Frame>,
    responses: VecDeque<Response>,
    barriers: Vec<(u64, oneshot::Sender<StorageError>)>,
}

enum Wakeup {
    Control(Option<Control>),
    Progress,
    SessionEnded,
    SinkClosed,
}

/// `session` is `None` for the connection's own stream.
pub(super) fn spawn(inbox: Inbox, connection: Arc<Connection>, session: Option<SessionId>) {
    let writer = Writer {
        sink: if let Outlet::Socket(sink) = &connection.outlet { Some(sink.clone()) } else { None },
        connection,
        session,
        attachment: None,
        has_left: false,
        resume_at: None,
        leave_at: None,
        unsent: Vec::new(),
        responses: VecDeque::new(),
        barriers: Vec::new(),
    };
    tokio::spawn(writer.run(inbox));
}

/// Makes the seat, with its lane, if there is none.
pub(super) fn with_seat<T>(
    connection: &Arc<Connection>,
    session: &SessionId,
    change: impl FnOnce(&mut Seat) -> T,
) -> T {
    let new_seat = || {
        let (lane, inbox) = Lane::new();
        spawn(inbox, connection.clone(), Some(session.clone()));
        Seat { lane, member: None, is_listened_to: false }
    };
    change(lock(&connection.sessions).entry(session.clone()).or_insert_with(new_seat))
}

impl Writer {
    async fn run(mut self, Inbox(mut inbox): Inbox) {
        let (connection, mut is_held) = (self.connection.clone(), true);
        while is_held || !self.responses.is_empty() {
            let leave_at = self.leave_at;
            let step = tokio::select! {
                biased;
                () = connection.ended() => return,
                control = inbox.recv(), if is_held => Wakeup::Control(control),
                () = at(leave_at) => Wakeup::SessionEnded,
                step = self.write() => step,
            };
            match step {
                Wakeup::Control(Some(control)) => self.obey(control).await,
                Wakeup::Control(None) => is_held = false,
                Wakeup::Progress => {}
                Wakeup::SessionEnded => self.leave().await,
                Wakeup::SinkClosed => self.lose_sink(),
            }
            if self.has_left && self.sink.is_none() {
                for response in self.responses.drain(..) {
                    connection.respond(response).await;
                }
            }
        }
    }

    async fn obey(&mut self, control: Control) {
        match control {
            Control::Listen(sink, position) => {
                (self.sink, self.leave_at, self.resume_at) = (Some(sink), None, position);
                self.note_listener();
                self.resume().await;
            }
            Control::Attach(attachment) => {
                (self.attachment, self.has_left) = (Some(attachment), false);
                self.resume().await;
            }
            Control::Respond(response) => self.responses.push_back(response),
            Control::Barrier(event, reached) => self.barriers.extend(self.sink.is_some().then_some((event, reached))),
            Control::Leave(_left) => self.leave().await,
        }
    }

    /// Goes to the position that the editor asked for, if any, and asks what is open from before it.
    async fn resume(&mut self) {
        let Some(Attendance { subscription, registration }) = self.attachment.as_deref_mut() else { return };
        if let Some(position) = self.resume_at.take() {
            // A session that has closed meanwhile still has its history.
            if let Ok(fresh) = registration.home.subscribe(&registration.session, self.connection.subscriber()).await {
                *subscription = fresh;
            }
            position.apply(subscription);
            self.unsent.retain(|frame| frame.event.is_none());
        }
        self.unsent.extend(translate::open_requests(&self.connection, subscription));
    }

    /// Writes what is due next, or fetches it. Dropping the future loses nothing.
    async fn write(&mut self) -> Wakeup {
        let Some(sink) = self.sink.clone() else { return pending().await };
        let Ok(room) = sink.reserve().await else { return Wakeup::SinkClosed };
        if !self.unsent.is_empty() {
            room.send(std::mem::take(&mut self.unsent));
            return Wakeup::Progress;
        }
        let written = match &self.attachment {
            Some(attachment) => attachment.subscription.position(),
            None if self.has_left => u64::MAX,
            None => 0,
        };
        self.barriers.retain(|(event, _)| *event > written);
        let due = self.responses.iter().position(|response| response.after <= written);
        let not_before = due.and_then(|index| self.responses[index].not_before).filter(|time| *time > Instant::now());
        if let Some(response) = due.filter(|_| not_before.is_none()).and_then(|index| self.responses.remove(index)) {
            room.send(vec![Frame::plain(response.json)]);
            return Wakeup::Progress;
        }
        // The lanes of a WebSocket share their sink, so none may keep a place in it while it waits.
        drop(room);
        tokio::select! {
            () = sink.closed() => return Wakeup::SinkClosed,
            () = at(not_before) => {}
            frames = next_frames(&self.connection, self.attachment.as_deref_mut()) => match frames {
                Some(frames) => self.unsent = frames,
                None => return Wakeup::SessionEnded,
            },
        }
        Wakeup::Progress
    }

    fn lose_sink(&mut self) {
        self.sink = None;
        self.barriers.clear();
        self.note_listener();
        let grace = if self.attachment.is_some() { GRACE } else { Duration::ZERO };
        self.leave_at = self.session.as_ref().map(|_| Instant::now() + grace);
    }

    fn note_listener(&self) {
        let mut sessions = lock(&self.connection.sessions);
        if let Some(seat) = self.session.as_ref().and_then(|session| sessions.get_mut(session)) {
            seat.is_listened_to = self.sink.is_some();
        }
    }

    /// The lane then ends, once the requests that hold it have been answered.
    async fn leave(&mut self) {
        if let Some(failure) = self.attachment.as_ref().and_then(|attachment| attachment.subscription.failure()) {
            // Whoever waits may have left.
            self.barriers.drain(..).for_each(|(_, waiter)| drop(waiter.send(failure.clone())));
        }
        let registration = self.attachment.take().map(|attachment| attachment.registration);
        (self.has_left, self.leave_at) = (true, None);
        let Some(session) = &self.session else { return };
        {
            let mut sessions = lock(&self.connection.sessions);
            // The editor may have attached anew, and that news be on its way here.
            let seated =
                sessions.get(session).map(|seat| seat.member.as_ref().and_then(|member| member.client.as_ref()));
            if seated == Some(registration.as_ref().map(|registration| &registration.client)) {
                sessions.remove(session);
            }
        }
        lock(&self.connection.asked).retain(|_, asked| asked.session() != session);
        if let Some(registration) = registration {
            registration.withdraw().await;
        }
    }
}

async fn next_frames(connection: &Connection, attachment: Option<&mut Attendance>) -> Option<Vec<Frame>> {
    let Some(Attendance { subscription, .. }) = attachment else { return pending().await };
    let delivery = subscription.next().await?;
    Some(translate::frames(connection, &subscription.began, delivery))
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}
