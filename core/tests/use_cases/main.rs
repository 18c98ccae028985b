//! The use-cases, on mock ports. A mock with no expectation fails the test when it is called.
#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod access;
mod bridge;
mod daemon;
mod workspace;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use acpd_ports::*;

const ROOT: &str = "/project";

fn request_from(client: Option<&str>) -> WorkspaceRequestContext {
    let actor = Actor { client: client.map(Into::into), token: None };
    WorkspaceRequestContext { actor, session: None, route: "test".into(), workspace_root: Path::new(ROOT).into() }
}

fn clock() -> Arc<MockClock> {
    let mut clock = MockClock::new();
    clock.expect_now().return_const(Timestamp(0));
    Arc::new(clock)
}

fn ids() -> Arc<MockIdSource> {
    let (mut ids, count) = (MockIdSource::new(), AtomicU64::new(0));
    ids.expect_uuid().returning(move || format!("id-{}", count.fetch_add(1, Ordering::Relaxed)));
    Arc::new(ids)
}
